//! A block: the unit that is compressed, checked, and lost.
//!
//! | At | Header |
//! |---|---|
//! | 0 | `f5 42 4c 4b` |
//! | 4 | `u32` length of the zstd frame that follows |
//! | 8 | `u32` length of its content |
//! | 12 | `u64` number of timeline records in all blocks before |
//! | 20 | `u32` CRC-32 of the frame |
//! | 24 | `u32` CRC-32 of the header so far |

const MARK: [u8; 4] = *b"\xf5BLK";
pub(super) const HEADER: usize = 28;
/// For a block's frame and for its content. One record is at most 16 MiB, and the usual block is far smaller.
pub(super) const LARGEST: usize = 32 << 20;

#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) frame: usize,
    pub(super) content: usize,
    pub(super) records_before: u64,
    pub(super) checksum: u32,
}

impl Header {
    pub(super) fn encode(self) -> Vec<u8> {
        let [frame, content] = [self.frame, self.content].map(|len| (len as u32).to_le_bytes());
        let mut bytes =
            [&MARK[..], &frame, &content, &self.records_before.to_le_bytes(), &self.checksum.to_le_bytes()].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` unless `bytes` start with a sound header.
    pub(super) fn decode(bytes: &[u8]) -> Option<Header> {
        let bytes: &[u8; HEADER] = bytes.first_chunk().filter(|bytes| bytes.starts_with(&MARK))?;
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        let records_before = u64::from(word(3)) | u64::from(word(4)) << 32;
        let header = Header { frame: word(1) as usize, content: word(2) as usize, records_before, checksum: word(5) };
        (crc32fast::hash(&bytes[..HEADER - 4]) == word(6)).then_some(header)
    }
}
