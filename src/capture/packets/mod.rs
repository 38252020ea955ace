//! Records as Arm NN's timeline messages. `docs/formats.md` describes the mapping.

mod assemble;
mod directory;
mod framing;
mod labels;
mod names;
mod read;
mod statistics;
mod stream;
mod write;

pub(crate) use directory::Directory;
pub use framing::PacketReader;
pub(super) use read::Reader;
pub(crate) use write::{Writer, metadata};

const VERSION: u64 = 1;
/// The `info` of the stream metadata, by which a reader knows our captures from Arm NN's.
const INFO: &str = "tracing-timeline";
/// Ends the software version of a live link's stream, which starts again at each activation.
const LIVE: &str = " (live)";
/// Arm's own 4096 would hold only about 30 counters, and gatord fails above 1 MiB.
const MAX_DATA_LENGTH: u32 = 512 << 10;
