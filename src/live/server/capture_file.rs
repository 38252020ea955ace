//! The file that one connection's bytes or records are saved in.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::capture::{Format, Writer};
use crate::os;
use crate::record::Record;

/// The most characters of a program's name that go into the name of its file.
const MAX_NAME_CHARS: usize = 48;

/// A capture that is being written. Other commands can read it while the program runs.
pub(super) struct CaptureFile {
    file: File,
    /// The writer of a compact file. Without one, the file gets the bytes of the connection, unbuffered.
    compact: Option<Box<Writer<Vec<u8>>>>,
    path: PathBuf,
}

/// Creates `folder` if it is missing, and checks that a file can be created in it.
///
/// The user thus learns of a bad folder when the server starts, and not when the first program connects.
pub(super) fn prepare_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder).map_err(|error| with_path(error, "make the folder", folder))?;
    let CaptureFile { file, path, .. } = CaptureFile::create(folder, "listen", std::process::id(), Format::Packets)?;
    drop(file);
    fs::remove_file(path)
}

impl CaptureFile {
    /// Creates `NAME-PID.timeline` in `folder`, or `NAME-PID-2.timeline` and so on if that exists. A compact file
    /// ends in `.timelinez`.
    ///
    /// It never opens an existing file, and never follows a symbolic link.
    pub(super) fn create(folder: &Path, name: &str, pid: u32, format: Format) -> io::Result<CaptureFile> {
        let stem = format!("{}-{pid}", safe_file_name(name));
        let extension = if format == Format::Compact { "timelinez" } else { "timeline" };
        let mut path = folder.join(format!("{stem}.{extension}"));
        let mut number: u64 = 1;
        loop {
            match File::create_new(&path).and_then(os::above_stdio) {
                Ok(file) => {
                    let compact = (format == Format::Compact).then(|| Box::new(Writer::new(Vec::new(), format)));
                    return Ok(CaptureFile { file, compact, path });
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    number += 1;
                    path = folder.join(format!("{stem}-{number}.{extension}"));
                }
                Err(error) => return Err(with_path(error, "save a capture in", folder)),
            }
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    /// Takes the next bytes of the connection. A compact file ignores them.
    pub(super) fn write_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.compact.is_some() {
            return Ok(());
        }
        self.file.write_all(bytes).map_err(|error| with_path(error, "write", &self.path))
    }

    /// Takes the next record of the connection. Only a compact file needs it.
    pub(super) fn write_record(&mut self, record: &Record<'_>) -> io::Result<()> {
        let Some(writer) = &mut self.compact else { return Ok(()) };
        writer.write_to(record, &mut self.file).map_err(|error| with_path(error, "write", &self.path))
    }

    /// Writes the records that are buffered.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        let Some(writer) = &mut self.compact else { return Ok(()) };
        writer.flush_to(&mut self.file).map_err(|error| with_path(error, "write", &self.path))
    }
}

/// Converts a program's name to ASCII letters, digits, `_` and `-`.
///
/// Leading dashes are removed, because commands would take such a file name for an option.
fn safe_file_name(name: &str) -> String {
    let name = name.trim_start_matches('-');
    if name.is_empty() {
        return "program".to_owned();
    }
    let convert = |character: char| if character.is_ascii_alphanumeric() || character == '-' { character } else { '_' };
    name.chars().take(MAX_NAME_CHARS).map(convert).collect()
}

/// Adds the action that failed, and its path, to the message of `error`.
fn with_path(error: io::Error, action: impl Display, path: &Path) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}
