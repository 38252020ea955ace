//! The files that a command is given.

use std::fmt;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

/// A path, or `-` for standard input.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a Path);

impl Input<'_> {
    fn is_stdin(self) -> bool {
        self.0 == Path::new("-")
    }

    pub fn open(self) -> Result<Box<dyn Read>, String> {
        if self.is_stdin() && io::stdin().is_terminal() {
            Err(self.error("it is a terminal; pipe a capture into it"))
        } else if self.is_stdin() {
            Ok(Box::new(io::stdin().lock()))
        } else {
            Ok(Box::new(File::open(self.0).map_err(|error| self.error(error))?))
        }
    }

    pub fn error(self, cause: impl fmt::Display) -> String {
        format!("{self}: {cause}")
    }

    /// For bytes that end, at `offset`, before they have declared a process.
    pub fn too_short(self, offset: u64) -> String {
        self.error(format_args!(
            "at byte offset {offset}: it is empty, or ends within a capture's header; was the program killed as it \
             started, or the disk full?"
        ))
    }
}

impl fmt::Display for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_stdin() { f.write_str("standard input") } else { self.0.display().fmt(f) }
    }
}
