//! Opening a capture file, so that no other recorder writes to it at the same time.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use crate::capture::{Format, Writer};
use crate::os::{self, LockedFile};
use crate::record::{Record, Sink};

/// An open file, pipe or device that counts the bytes written to it.
pub(crate) struct Destination {
    pub(in crate::output) path: PathBuf,
    target: Target,
    len: u64,
}

enum Target {
    Regular(LockedFile),
    /// A device or an open pipe, which can be neither locked nor emptied.
    Stream(File),
    /// A named pipe is opened at the first write, since opening it waits for a reader.
    UnopenedPipe,
}

impl Destination {
    /// Opens the file at `path` and empties it.
    ///
    /// Returns an error of the kind `WouldBlock`, and leaves the file as it is, if another recorder has it open.
    pub(crate) fn create(path: &Path) -> io::Result<Destination> {
        let destination = Destination::open(path)?;
        destination.clear()?;
        Ok(destination)
    }

    /// Creates a file at `path`. Returns an error of the kind `AlreadyExists` if there is one.
    pub(in crate::output) fn create_new(path: &Path) -> io::Result<Destination> {
        Destination::from_file(path, File::create_new(path)?)
    }

    /// Opens or creates the file at `path`, and leaves its contents as they are.
    pub(super) fn open(path: &Path) -> io::Result<Destination> {
        if os::is_named_pipe(path) {
            return Ok(Destination { path: path.to_owned(), target: Target::UnopenedPipe, len: 0 });
        }
        let file = File::options().read(path.is_file()).write(true).create(true).truncate(false).open(path)?;
        Destination::from_file(path, file)
    }

    fn from_file(path: &Path, file: File) -> io::Result<Destination> {
        let file = os::above_stdio(file)?;
        let target =
            if file.metadata()?.is_file() { Target::Regular(LockedFile::new(file)?) } else { Target::Stream(file) };
        Ok(Destination { path: path.to_owned(), target, len: 0 })
    }

    /// Empties a regular file.
    pub(super) fn clear(&self) -> io::Result<()> {
        if let Some(mut file) = self.regular_file() {
            file.set_len(0)?;
            file.rewind()?;
        }
        Ok(())
    }

    /// Returns the file, unless this is a pipe or a device.
    pub(super) fn regular_file(&self) -> Option<&File> {
        match &self.target {
            Target::Regular(file) => Some(file),
            Target::Stream(_) | Target::UnopenedPipe => None,
        }
    }

    pub(super) fn is_regular(&self) -> bool {
        self.regular_file().is_some()
    }

    /// Returns the number of bytes written.
    pub(super) fn len(&self) -> u64 {
        self.len
    }

    /// Returns an error if the file has been removed. Writes to such a file still succeed, but nobody can read them.
    pub(super) fn check_not_removed(&self) -> io::Result<()> {
        let metadata = self.regular_file().and_then(|file| file.metadata().ok());
        if metadata.is_some_and(|metadata| os::is_removed(&metadata)) {
            return Err(io::Error::new(io::ErrorKind::NotFound, "the file has been removed"));
        }
        Ok(())
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file: &File = match &self.target {
            Target::Regular(file) => file,
            Target::Stream(file) => file,
            Target::UnopenedPipe => {
                let pipe = File::options().write(true).open(&self.path)?;
                self.target = Target::Stream(os::above_stdio(pipe)?);
                return self.write(bytes);
            }
        };
        let written = file.write(bytes)?;
        self.len += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A capture that is written in one go, such as a dump. Any fault is an error.
pub(in crate::output) struct Capture {
    writer: Writer<Vec<u8>>,
    destination: Destination,
}

impl Capture {
    /// Starts a capture in the format that the destination's name calls for.
    pub(in crate::output) fn new(destination: Destination) -> Capture {
        let format = Format::of_path(&destination.path);
        Capture { writer: Writer::new(Vec::new(), format), destination }
    }
}

impl Sink for Capture {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if let Record::Finish { .. } = record {
            self.destination.check_not_removed()?;
        }
        self.writer.write_to(record, &mut self.destination)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush_to(&mut self.destination)
    }
}
