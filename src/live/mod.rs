//! The live link: Arm NN's protocol over a socket, to gatord or to `tracing-timeline listen`.

mod address;
mod client;
pub mod server;

pub use address::{Address, AddressError};
pub use client::LiveSummary;
pub(crate) use client::{Client, CounterSource};
