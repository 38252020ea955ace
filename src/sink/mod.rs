//! Outputs to files and to memory, and what keeps an output from harming the program or the others.

mod file;
mod flight;
mod names;
mod relay;
mod rotation;

pub(crate) use file::{Destination, SingleFile};
pub use flight::DumpSummary;
pub(crate) use flight::{Dumps, Flight, FlightOptions, StatisticsSource, Triggers};
pub(crate) use names::{Numbered, expand};
pub(crate) use relay::{Queue, Relay};
pub(crate) use rotation::{Limits, Rotation};
