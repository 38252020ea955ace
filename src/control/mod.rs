//! The control socket, through which `tracing-timeline ctl` reads and steers a running program.
//!
//! ```text
//! ctl ─► client ═ socket ═ server ─► requests ─┬► the recorder, the filter, the flight recorder
//!                                              └► record ◄─ recording ◄─ tap ◄─ worker
//! ```
//!
//! The server is an output, whose sink is the `tap`. Beside other outputs, the run's worker feeds that. Alone, it has a
//! timeline on demand: each recording starts a worker of its own, and nothing but a blocked thread exists in between.
//!
//! A request never names a path. Captures go over the socket, and the command writes them.

#[cfg(any(test, fuzzing))]
mod checks;
mod client;
mod folder;
mod late_start;
mod protocol;
mod record;
mod recording;
mod requests;
mod server;
mod tap;

#[cfg(any(test, fuzzing))]
pub(crate) use checks::check_messages;
pub use client::{Answer, Connection, Controlled, Interrupter};
pub use folder::FOLDER_VARIABLE;
pub use protocol::{MAX_RECORDING, Request, key};
pub(crate) use record::OnDemand;
pub(crate) use requests::Target;
pub(crate) use server::Server;
