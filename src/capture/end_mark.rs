//! Telling whether a capture is whole, without reading all of it.

use std::convert::Infallible;
use std::io::{self, Read, Seek, SeekFrom};

use super::{Reader, compact, packets};

/// How much of a file's end is read. The last block of a compact capture is much smaller.
const TAIL_LEN: u64 = 256 << 10;

/// Returns `true` if `file` is a capture, in either format, that ends with its end mark.
pub(crate) fn ends_with_end_mark(file: &mut (impl Read + Seek)) -> io::Result<bool> {
    let len = file.seek(SeekFrom::End(0))?;
    let head = read_range(file, 0, compact::FILE_HEADER_LEN as u64)?;
    let tail_start = len.saturating_sub(TAIL_LEN).max(head.len() as u64);
    let tail = read_range(file, tail_start, TAIL_LEN)?;
    if !head.starts_with(&compact::MAGIC) {
        return Ok(packets::is_end_mark_last(&tail));
    }
    // To the reader, the part that is left out is damage, after which it finds the next block.
    let mut ends = head.as_slice().chain(tail.as_slice());
    let Ok(summary) = Reader::of_dyn(&mut ends).read_with(|_| Ok::<(), Infallible>(()));
    Ok(summary.has_end_mark)
}

fn read_range(file: &mut (impl Read + Seek), start: u64, max_len: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(max_len).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;
    use std::time::SystemTime;

    use super::*;
    use crate::capture::{Format, Writer};
    use crate::record::{Process, Record, RunId, Sink, Timestamp};

    fn capture(format: Format, watermarks: u64, is_finished: bool) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), format);
        let process = Process::new(RunId(1), "test", Timestamp(0), SystemTime::UNIX_EPOCH);
        writer.write(&Record::Process(&process)).unwrap();
        let mut random = 1u64;
        for _ in 0..watermarks {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            writer.write(&Record::watermark(Timestamp(random))).unwrap();
        }
        if is_finished {
            writer.write(&Record::finish(Timestamp(0))).unwrap();
        }
        writer.into_inner().unwrap()
    }

    #[test]
    fn only_a_whole_capture_ends_with_the_end_mark() {
        let is_whole = |bytes: &[u8]| ends_with_end_mark(&mut Cursor::new(bytes)).unwrap();
        for format in [Format::Packets, Format::Compact] {
            for watermarks in [0, 40_000] {
                let whole = capture(format, watermarks, true);
                assert_eq!(whole.len() as u64 > TAIL_LEN, watermarks > 0);
                assert!(is_whole(&whole));
                assert!(!is_whole(&whole[..whole.len() - 1]));
                assert!(!is_whole(&capture(format, watermarks, false)));
            }
        }
        assert!(!is_whole(b""));
    }
}
