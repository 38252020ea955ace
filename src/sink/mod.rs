//! Outputs to files and to memory, and what keeps an output from harming the program or the others.

mod checkpoint;
mod file;
mod flight;
mod names;
mod relay;
mod rotation;
mod status;
mod thinner;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use file::{Destination, SingleFile};
pub use flight::DumpSummary;
pub(crate) use flight::{Dumps, Figures, Flight, FlightOptions, PANIC_TAG, Triggers};
pub(crate) use names::{Numbered, expand};
pub(crate) use relay::{Queue, Relay};
pub(crate) use rotation::{Limits, Rotation};
pub(crate) use status::{Notifier, Status};
pub(crate) use thinner::Thinner;
