//! Capture files: records to bytes, and back.
//!
//! A capture is a stream of Arm NN's profiling [packets](crate::packet). Any prefix of one can be read.
//!
//! ```no_run
//! use tracing_timeline::{capture::Reader, record::Record};
//!
//! let mut reader = Reader::open("app.timeline")?;
//! while let Some(record) = reader.read()? {
//!     if let Record::Add { time, fields, .. } = record {
//!         println!("{time:?} {:?}", fields.get("message"));
//!     }
//! }
//! # Ok::<(), tracing_timeline::capture::ReadError>(())
//! ```

mod error;
mod packets;
mod reader;
mod source;
mod writer;

pub use error::{ReadError, ReadErrorKind};
pub use packets::PacketReader;
pub use reader::Reader;
pub use writer::Writer;

/// The most that a reader takes of each kind of declaration, and the longest record. They bound its memory.
const MOST_DECLARATIONS: usize = 1 << 20;
const LONGEST_RECORD: usize = 128 << 20;
