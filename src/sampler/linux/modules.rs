//! Lists the executable and the shared libraries that are loaded, with their unwind tables.
//!
//! The program can unload a library at any time. So a library's tables are copied while the loader is locked, and
//! nothing else ever reads its memory. Those of the executable are used where they are.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use spin::mutex::SpinMutex;

use super::table::{Bytes, Section, UnwindTable};
use crate::os::{self, ForkHooks};

/// The most bytes of tables that are copied. A sample ends in a library that is beyond this.
const MAX_COPIED_BYTES: usize = 64 << 20;
/// How `.eh_frame_hdr` starts: its version, and that the address of `.eh_frame` follows as a relative 32-bit number.
const INDEX_START: [u8; 2] = [1, 0x1b];
/// Where in `.eh_frame_hdr` that address is.
const FRAMES_POINTER: Range<usize> = 4..8;

/// Held while the loader is locked, and across a fork. The child would otherwise inherit the locked loader.
static LISTING: SpinMutex<(), spin::Yield> = SpinMutex::new(());

/// A loaded file.
pub(super) struct Module {
    /// `None` for the executable.
    pub(super) path: Option<PathBuf>,
    /// The offset that the loader has added to each address in the file.
    pub(super) bias: u64,
    pub(super) code: Range<u64>,
    pub(super) fingerprint: Option<Fingerprint>,
    pub(super) unwind_table: Option<UnwindTable>,
    copied_bytes: usize,
}

/// The checksum of a file's `.eh_frame_hdr`, which lists the start of each function.
///
/// It tells whether the file on the disk is still the one that was loaded.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Fingerprint {
    pub(super) file_offset: u64,
    pub(super) len: u64,
    pub(super) checksum: u32,
}

/// How many files the loader has loaded and unloaded so far.
#[derive(Clone, Copy, Default, PartialEq)]
struct Changes {
    loads: u64,
    unloads: u64,
}

#[derive(Default)]
pub(super) struct Modules {
    /// In the order of their addresses.
    all: Vec<Arc<Module>>,
    changes: Changes,
}

impl Modules {
    pub(super) fn load() -> Modules {
        Modules::default().reload()
    }

    pub(super) fn all(&self) -> &[Arc<Module>] {
        &self.all
    }

    /// Returns `true` if no file has been loaded or unloaded since the list was made.
    pub(super) fn is_current(&self) -> bool {
        let mut changes = self.changes;
        for_each_file(&mut |file| {
            changes = file.changes();
            ControlFlow::Break(())
        });
        changes == self.changes
    }

    pub(super) fn has_unloads_since(&self, earlier: &Modules) -> bool {
        self.changes.unloads != earlier.changes.unloads
    }

    /// Returns the list as it is now. It shares the modules that are still loaded with this one.
    pub(super) fn reload(&self) -> Modules {
        let mut new = Modules::default();
        let mut room = MAX_COPIED_BYTES;
        let mut is_executable = true;
        for_each_file(&mut |file| {
            new.changes = file.changes();
            // The loader lists the executable first.
            if let Some(module) = self.keep_or_read(file, std::mem::take(&mut is_executable), room) {
                room = room.saturating_sub(module.copied_bytes);
                new.all.push(module);
            }
            ControlFlow::Continue(())
        });
        new.all.sort_by_key(|module| module.code.start);
        new
    }

    fn keep_or_read(&self, file: &LoadedFile<'_>, is_executable: bool, room: usize) -> Option<Arc<Module>> {
        let code = file.code()?;
        let path = (!is_executable).then(|| file.path());
        let fingerprint = file.fingerprint();
        let is_same = |known: &&Arc<Module>| {
            known.code == code && known.path.as_deref() == path && known.fingerprint == fingerprint
        };
        if let Some(known) = self.all.iter().find(is_same) {
            return Some(known.clone());
        }

        let bias = file.0.dlpi_addr;
        let path = path.map(Path::to_owned);
        let mut module = Module { path, bias, code, fingerprint, unwind_table: None, copied_bytes: 0 };
        if let Some((index, frames)) = file.unwind_sections() {
            let copied_bytes = if is_executable { 0 } else { index.len() + frames.len() };
            if copied_bytes <= room {
                module.copied_bytes = copied_bytes;
                let index = keep_section(index, is_executable);
                let frames = keep_section(frames, is_executable);
                module.unwind_table = Some(UnwindTable { index, frames });
            }
        }
        Some(Arc::new(module))
    }
}

/// Returns a section of a loaded file in a form that stays valid when the file is unloaded.
fn keep_section(loaded: &[u8], is_of_executable: bool) -> Section {
    let bytes = if is_of_executable {
        // SAFETY: the executable is never unloaded, and nothing writes to its unwind tables.
        Bytes::Loaded(unsafe { std::slice::from_raw_parts(loaded.as_ptr(), loaded.len()) })
    } else {
        Bytes::Copied(loaded.into())
    };
    Section { address: loaded.as_ptr().addr() as u64, bytes }
}

/// A file that cannot be unloaded while this is borrowed.
struct LoadedFile<'a>(&'a libc::dl_phdr_info);

impl LoadedFile<'_> {
    fn changes(&self) -> Changes {
        Changes { loads: self.0.dlpi_adds, unloads: self.0.dlpi_subs }
    }

    fn path(&self) -> &Path {
        if self.0.dlpi_name.is_null() {
            return Path::new("");
        }
        // SAFETY: the loader gives a C string.
        Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(self.0.dlpi_name) }.to_bytes()))
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &libc::Elf64_Phdr> {
        // SAFETY: the loader gives the address and the number of the program headers.
        let headers = (0..self.0.dlpi_phnum).map(|index| unsafe { &*self.0.dlpi_phdr.add(index.into()) });
        headers.filter(move |header| header.p_type == kind)
    }

    fn addresses(&self, segment: &libc::Elf64_Phdr) -> Range<u64> {
        let start = self.0.dlpi_addr.wrapping_add(segment.p_vaddr);
        start..start.saturating_add(segment.p_filesz)
    }

    fn code(&self) -> Option<Range<u64>> {
        let executable = self.segments(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_X != 0);
        let ranges = executable.map(|segment| self.addresses(segment));
        ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end))
    }

    /// Returns the bytes from `start` to the end of the readable segment that it is in.
    fn bytes_from(&self, start: u64) -> Option<&[u8]> {
        let readable = self.segments(libc::PT_LOAD).filter(|segment| segment.p_flags & libc::PF_R != 0);
        let segment = readable.map(|segment| self.addresses(segment)).find(|segment| segment.contains(&start))?;
        let pointer = std::ptr::with_exposed_provenance(start as usize);
        // SAFETY: the bytes are in a segment that is mapped and readable.
        Some(unsafe { std::slice::from_raw_parts(pointer, (segment.end - start) as usize) })
    }

    /// Returns `.eh_frame_hdr`, and its program header.
    fn unwind_index(&self) -> Option<(&[u8], &libc::Elf64_Phdr)> {
        let segment = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        let bytes = self.bytes_from(self.addresses(segment).start)?.get(..segment.p_filesz as usize)?;
        Some((bytes, segment))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let (index, segment) = self.unwind_index()?;
        Some(Fingerprint { file_offset: segment.p_offset, len: segment.p_filesz, checksum: crc32fast::hash(index) })
    }

    /// Returns `.eh_frame_hdr` and `.eh_frame`. Nothing in memory has the length of the latter, so it goes on to the
    /// end of its segment, where linkers put it.
    fn unwind_sections(&self) -> Option<(&[u8], &[u8])> {
        let (index, _) = self.unwind_index().filter(|(index, _)| index.starts_with(&INDEX_START))?;
        let pointer = index.get(FRAMES_POINTER)?;
        let distance = i32::from_le_bytes(pointer.try_into().ok()?);
        let frames = self.bytes_from((pointer.as_ptr().addr() as u64).checked_add_signed(distance.into())?)?;
        Some((index, frames))
    }
}

type Visitor<'a> = &'a mut dyn FnMut(&LoadedFile<'_>) -> ControlFlow<()>;

/// Calls `visit` for each loaded file, while the loader is locked.
fn for_each_file(mut visit: Visitor<'_>) {
    unsafe extern "C" fn call(info: *mut libc::dl_phdr_info, _len: usize, visit: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        let flow = unsafe { (*visit.cast::<Visitor<'_>>())(&LoadedFile(&*info)) };
        flow.is_break().into()
    }
    static FORK_HOOKS: Once = Once::new();
    FORK_HOOKS.call_once(|| {
        os::at_fork(ForkHooks { before: lock_listing, in_parent: unlock_listing, in_child: unlock_listing });
    });

    let _listing = LISTING.lock();
    // SAFETY: `visit` outlives the call, and has the type that `call` expects.
    unsafe { libc::dl_iterate_phdr(Some(call), (&raw mut visit).cast()) };
}

extern "C" fn lock_listing() {
    std::mem::forget(LISTING.lock());
}

extern "C" fn unlock_listing() {
    // SAFETY: this thread took the lock in `lock_listing`, before the fork, and has forgotten its guard.
    unsafe { LISTING.force_unlock() };
}
