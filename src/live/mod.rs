//! The live link: Arm NN's protocol over a socket, to gatord or to `tracing-timeline listen`.

mod address;
pub mod server;

pub use address::{Address, AddressError};
