//! What only some systems can tell of a file.

use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

#[cfg(unix)]
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// Tells a file that is no longer written to from another that has been put in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileIdentity {
    /// The device and the inode, which the system may give to a later file.
    number: Option<(u64, u64)>,
    len: u64,
    created: Option<SystemTime>,
}

impl FileIdentity {
    pub(crate) fn of(metadata: &Metadata) -> FileIdentity {
        #[cfg(unix)]
        let number = Some((metadata.dev(), metadata.ino()));
        #[cfg(not(unix))]
        let number = None;
        FileIdentity { number, len: metadata.len(), created: metadata.created().ok() }
    }
}

/// Whether an open file has no name any more. Only Unix tells.
pub(crate) fn is_removed(_metadata: &Metadata) -> bool {
    #[cfg(unix)]
    return _metadata.nlink() == 0;
    #[cfg(not(unix))]
    false
}

pub(crate) fn is_named_pipe(_path: &Path) -> bool {
    #[cfg(unix)]
    return std::fs::metadata(_path).is_ok_and(|metadata| metadata.file_type().is_fifo());
    #[cfg(not(unix))]
    false
}
