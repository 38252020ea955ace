//! The file of a Unix socket: private, replaced only when it is stale, and removed at the end.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::live::Address;

pub(super) struct SocketFile {
    path: PathBuf,
    identity: (u64, u64),
}

fn identity(metadata: Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

/// Gives the path of the socket in it.
pub(super) fn make_local_folder() -> io::Result<PathBuf> {
    let path = Address::local_path();
    match path.parent().map_or(Ok(()), |folder| DirBuilder::new().mode(0o700).create(folder)) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Address::check_local_folder().map(|()| path),
    }
}

pub(super) fn bind(path: &Path) -> io::Result<(UnixListener, SocketFile)> {
    let listener = match UnixListener::bind(path) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            remove_stale(path).and_then(|()| UnixListener::bind(path))
        }
        result => result,
    }?;
    let file = SocketFile { path: std::path::absolute(path)?, identity: identity(fs::symlink_metadata(path)?) };
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((listener, file))
}

fn remove_stale(path: &Path) -> io::Result<()> {
    if !fs::symlink_metadata(path)?.file_type().is_socket() {
        return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists, and is not a socket"));
    }
    match UnixStream::connect(path) {
        Ok(_) => Err(io::Error::new(ErrorKind::AddrInUse, "another server is listening there")),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) => Err(error),
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        // Someone may have removed it, and another server taken the path.
        if fs::symlink_metadata(&self.path).is_ok_and(|metadata| identity(metadata) == self.identity) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
