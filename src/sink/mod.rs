//! Outputs that keep part of a stream, and what they share.

mod checkpoint;

pub(crate) use checkpoint::Checkpoint;
