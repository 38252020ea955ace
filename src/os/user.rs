//! Whose process this is.
#![allow(unsafe_code)]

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
#[cfg(unix)]
pub(crate) fn check_private_folder(folder: &std::path::Path) -> std::io::Result<()> {
    use std::io;
    use std::os::unix::fs::MetadataExt;

    let metadata = std::fs::symlink_metadata(folder)?;
    if metadata.is_dir() && metadata.uid() == user_id() && metadata.mode() & 0o077 == 0 {
        return Ok(());
    }
    let problem = format!("{} is not a folder that only this user can open", folder.display());
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}
