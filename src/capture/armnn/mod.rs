//! The streams that Arm NN itself writes, as records. `docs/arm.md` describes the mapping.
//!
//! ```text
//! messages ─► facts ─► graph ─► threads ─► queue ─► records
//!             one form  what ran  stacks    merged by time
//! ```

mod counters;
mod facts;
mod graph;
mod queue;
mod read;
mod tables;
mod threads;

pub(super) use read::Reader;

use super::ReadErrorKind;

/// Each thread sends its packet when its inference has ended, so this many records wait for earlier ones to come.
pub(super) const WINDOW: usize = 1 << 16;

type Checked<T> = Result<T, ReadErrorKind>;

#[cold]
fn damaged(problem: &str) -> ReadErrorKind {
    ReadErrorKind::Damaged(problem.to_owned())
}
