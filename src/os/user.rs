//! Whose process this is.
#![allow(unsafe_code)]

use std::io;
use std::path::Path;

#[cfg(unix)]
pub(crate) fn user_id() -> u32 {
    // SAFETY: `geteuid` takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

#[cfg(not(unix))]
pub(crate) fn user_id() -> u32 {
    0
}

/// Fails unless `folder` belongs to this user, is closed to all others, and is no link.
pub(crate) fn check_private_folder(folder: &Path) -> io::Result<()> {
    let metadata = std::fs::symlink_metadata(folder)?;
    #[cfg(unix)]
    let is_private = {
        use std::os::unix::fs::MetadataExt;
        metadata.uid() == user_id() && metadata.mode() & 0o077 == 0
    };
    #[cfg(not(unix))]
    let is_private = false;
    if metadata.is_dir() && is_private {
        return Ok(());
    }
    let problem = format!("{} is not a folder that only this user can open", folder.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}
