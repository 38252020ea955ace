//! The unwind table of one file, which has an entry for each function whose caller can be found.

use std::ops::{Deref, Range};
use std::sync::Arc;

use framehop::ExplicitModuleSectionInfo;
use gimli::{BaseAddresses, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian, UnwindSection};

const ADDRESS_BYTES: u8 = size_of::<u64>() as u8;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone)]
pub(super) enum Bytes {
    /// Memory of the executable, which is never unloaded.
    Loaded(&'static [u8]),
    Copied(Arc<[u8]>),
}

/// framehop needs this for the sections that a file lacks.
impl Default for Bytes {
    fn default() -> Bytes {
        Bytes::Loaded(&[])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Loaded(bytes) => bytes,
            Bytes::Copied(bytes) => bytes,
        }
    }
}

#[derive(Clone)]
pub(super) struct Section {
    /// Where the loader has put it.
    pub(super) address: u64,
    pub(super) bytes: Bytes,
}

#[derive(Clone)]
pub(super) struct UnwindTable {
    /// `.eh_frame_hdr`
    pub(super) index: Section,
    /// `.eh_frame`
    pub(super) frames: Section,
}

/// The entry of one function, with all that it takes to read its rules.
#[cfg_attr(target_arch = "x86_64", expect(dead_code, reason = "only framehop reads the rules there"))]
pub(super) struct Entry<'a> {
    pub(super) function: FrameDescriptionEntry<Reader<'a>>,
    pub(super) frames: EhFrame<Reader<'a>>,
    pub(super) bases: BaseAddresses,
}

impl UnwindTable {
    /// Returns the entry of the function that contains `address`. It does not allocate.
    pub(super) fn entry_at(&self, address: u64) -> Option<Entry<'_>> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.index.address).set_eh_frame(self.frames.address);
        let index = EhFrameHdr::new(&self.index.bytes, LittleEndian).parse(&bases, ADDRESS_BYTES).ok()?;
        let frames = EhFrame::new(&self.frames.bytes, LittleEndian);
        let function = index.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset).ok()?;
        Some(Entry { function, frames, bases })
    }

    /// Returns the table as framehop takes it. `bias` is the offset that the loader has added to the file's addresses.
    pub(super) fn to_module(&self, code: Range<u64>, bias: u64) -> framehop::Module<Bytes> {
        let addresses_in_file = |section: &Section| {
            let start = section.address.wrapping_sub(bias);
            start..start + section.bytes.len() as u64
        };
        let sections = ExplicitModuleSectionInfo {
            eh_frame_hdr_svma: Some(addresses_in_file(&self.index)),
            eh_frame_hdr: Some(self.index.bytes.clone()),
            eh_frame_svma: Some(addresses_in_file(&self.frames)),
            eh_frame: Some(self.frames.bytes.clone()),
            ..ExplicitModuleSectionInfo::default()
        };
        framehop::Module::new(String::new(), code, bias, sections)
    }
}
