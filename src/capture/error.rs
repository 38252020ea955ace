//! Why a capture cannot be read.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A capture cannot be read, or not any further. It prints as one line: the path, the byte offset and the cause.
pub struct ReadError(Box<Details>);

struct Details {
    path: Option<PathBuf>,
    offset: Option<u64>,
    kind: ReadErrorKind,
}

/// The cause of a [`ReadError`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadErrorKind {
    /// The system could not open or read the file.
    #[error(transparent)]
    Io(io::Error),
    /// The bytes are no capture of this crate.
    #[error("not a tracing-timeline capture: {0}")]
    Foreign(String),
    /// The capture has this format version, which a later release wrote.
    #[error("the capture has format version {0}, which this release cannot read; upgrade tracing-timeline")]
    NewerVersion(u64),
    /// The capture is wrong from here on.
    #[error("the capture is damaged: {0}")]
    Damaged(String),
    /// The capture would take this, which its [`Budget`](crate::stream::Budget) does not allow.
    #[error("the capture is over the limit for its size: it would take {0}")]
    OverBudget(String),
    /// This many bytes of a compact capture are damaged, and the reader goes on after them. It counts their records as
    /// lost, and keeps the stream well formed.
    #[error("the capture is damaged: a block is wrong or missing, and {0} bytes were skipped")]
    Skipped(u64),
}

impl ReadError {
    pub(super) fn new(path: Option<&Path>, offset: Option<u64>, kind: ReadErrorKind) -> ReadError {
        ReadError(Box::new(Details { path: path.map(Path::to_owned), offset, kind }))
    }

    /// The cause.
    pub fn kind(&self) -> &ReadErrorKind {
        &self.0.kind
    }

    /// Whether the reader has more to give.
    pub fn can_go_on(&self) -> bool {
        matches!(self.kind(), ReadErrorKind::Skipped(_))
    }

    /// Where in the capture it is, unless the file could not be opened.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }

    /// The file, if the reader opened it.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{}: ", path.display())?;
        }
        if let Some(offset) = self.offset() {
            write!(f, "at byte offset {offset}: ")?;
        }
        self.kind().fmt(f)
    }
}

/// The message, since this is what `?` in `main` and `unwrap` show.
impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The message has the system's own, so the source is only what lies behind that.
impl std::error::Error for ReadError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.kind().source()
    }
}

/// Its kind is the system's where the input has failed, and otherwise `InvalidData`. The `ReadError` is inside.
impl From<ReadError> for io::Error {
    fn from(error: ReadError) -> io::Error {
        let kind = if let ReadErrorKind::Io(cause) = error.kind() { cause.kind() } else { io::ErrorKind::InvalidData };
        io::Error::new(kind, error)
    }
}

impl ReadErrorKind {
    #[cold]
    pub(super) fn over(budget: &crate::stream::Budget) -> ReadErrorKind {
        ReadErrorKind::OverBudget(budget.excess())
    }
}
