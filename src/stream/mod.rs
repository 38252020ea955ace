//! What those need who follow a stream of records: its declarations and open calls, ways to keep it well formed, and a
//! limit on what it can make them hold.

mod budget;
mod call_map;
mod catalog;
mod checkpoint;
mod dense;
mod mend;
mod thinner;

pub use budget::Budget;
pub(crate) use budget::{Share, key_size, weight};
pub(crate) use call_map::CallMap;
pub(crate) use catalog::Catalog;
pub(crate) use checkpoint::Checkpoint;
pub(crate) use mend::Mender;
pub(crate) use thinner::Thinner;
