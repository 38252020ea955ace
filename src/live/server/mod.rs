//! The server's end of the live link, which `tracing-timeline listen` is made of.
//!
//! A [`Server`] takes the programs that connect to it: those that use this crate, and those that use Arm NN. It
//! activates their timelines, selects all their counters, saves what they send, and keeps their figures.
//!
//! ```
//! use std::time::Duration;
//! use tracing_timeline::live::server::{Server, Update};
//!
//! // With the port 0, the system chooses one.
//! let server = Server::builder().listen(&"127.0.0.1:0".parse()?)?;
//!
//! // Usually another process.
//! let (subscriber, guard) = tracing_timeline::builder().with_live(server.address().to_string()).build_subscriber()?;
//! tracing::subscriber::with_default(subscriber, || tracing::info_span!("work").in_scope(|| {}));
//! guard.finish()?;
//!
//! while let Some(update) = server.next_update(Duration::from_secs(10)) {
//!     if let Update::Ended { program, run, .. } = update {
//!         println!("{} has ended:\n{}", program.pid, run.snapshot());
//!         break;
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod accept;
mod connection;
mod dialogue;
mod file;
mod socket;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fmt, io};

use accept::Shared;
use socket::Listener;

use super::Address;
use crate::capture::ReadError;
use crate::os;
use crate::stats::{Run, Snapshot};

const DEFAULT_MAX_CONNECTIONS: usize = 64;
/// Often enough for a timeline, and little work for the program.
const DEFAULT_COUNTER_PERIOD: Duration = Duration::from_millis(100);
const MOST_UPDATES: usize = 256;

/// Sets up a [`Server`].
#[derive(Clone, Debug)]
#[must_use = "nothing listens until `listen` is called"]
pub struct ServerBuilder {
    folder: Option<PathBuf>,
    max_connections: usize,
    counter_period: Duration,
}

impl Default for ServerBuilder {
    fn default() -> ServerBuilder {
        ServerBuilder { folder: None, max_connections: DEFAULT_MAX_CONNECTIONS, counter_period: DEFAULT_COUNTER_PERIOD }
    }
}

impl ServerBuilder {
    /// Saves the bytes of each connection in this folder, which is made if it is missing. By default nothing is saved.
    ///
    /// A file is named `NAME-PID.timeline`, with one more number if that exists.
    pub fn with_folder(self, folder: impl Into<PathBuf>) -> ServerBuilder {
        ServerBuilder { folder: Some(folder.into()), ..self }
    }

    /// How many programs may be connected at once, 64 by default. Each has a thread and a reader of its own.
    pub fn with_max_connections(self, max_connections: usize) -> ServerBuilder {
        ServerBuilder { max_connections, ..self }
    }

    /// How often programs are asked to sample their counters, 100 ms by default. They may choose a longer period.
    pub fn with_counter_period(self, counter_period: Duration) -> ServerBuilder {
        ServerBuilder { counter_period, ..self }
    }

    /// Starts listening. Once it returns, programs can connect.
    ///
    /// A Unix socket can be opened only by this user. One that a dead server has left is replaced, and nothing else is.
    ///
    /// # Errors
    ///
    /// If the address is taken or not allowed, or no file can be made in the folder. The message names which.
    pub fn listen(self, address: &Address) -> io::Result<Server> {
        let place = if *address == Address::Local { &Address::Unix(Address::local_path()) } else { address };
        let listener = Listener::bind(address).map_err(|error| explained(format_args!("listen on {place}"), error))?;
        self.folder.as_deref().map_or(Ok(()), file::prepare)?;
        let (sender, updates) = mpsc::sync_channel(MOST_UPDATES);
        let (address, shared) = (listener.address().clone(), Arc::new(Shared::new(self)));
        let thread = os::spawn("timeline-listen", {
            let shared = shared.clone();
            move || shared.serve(listener, &sender)
        })?;
        Ok(Server { address, shared, updates, thread: Some(thread) })
    }
}

/// Serves programs on threads of its own, until it is stopped or dropped.
///
/// Take its [updates](Server::next_update): while 256 of them wait, a program that connects or ends waits too.
pub struct Server {
    address: Address,
    shared: Arc<Shared>,
    updates: Receiver<Update>,
    thread: Option<JoinHandle<()>>,
}

/// One connection whose program has said who it is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Program {
    /// Tells it from the server's other connections.
    pub id: u64,
    /// What the program calls itself. It can be any text, so escape its control characters for a terminal.
    pub name: String,
    /// The process id that it gives.
    pub pid: u32,
    /// The capture that its bytes are saved in.
    pub file: Option<PathBuf>,
    /// How many bytes it has sent.
    pub bytes: u64,
}

/// Something that has happened to a [`Server`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Update {
    /// A program has connected.
    Connected(Program),
    /// A program's bytes cannot be saved, or not any further. Its figures go on.
    #[non_exhaustive]
    NotSaved {
        /// The program.
        program: Program,
        /// Why, with the path.
        error: io::Error,
    },
    /// A program's connection has ended, and its file is closed.
    #[non_exhaustive]
    Ended {
        /// The program.
        program: Program,
        /// What it has told of its run.
        run: Box<Run>,
        /// What was wrong with its bytes, if the server ended the connection for that.
        error: Option<ReadError>,
    },
    /// A connection was closed, for this reason, before it became a program's. It is dropped if many updates wait.
    #[non_exhaustive]
    Refused {
        /// Why.
        reason: String,
    },
}

impl Server {
    /// Starts setting one up.
    pub fn builder() -> ServerBuilder {
        ServerBuilder::default()
    }

    /// Where it listens: with the path for [`Address::Local`], and with the port that the system chose for port 0.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The next update, or `None` if there is none within `timeout`.
    pub fn next_update(&self, timeout: Duration) -> Option<Update> {
        self.updates.recv_timeout(timeout).ok()
    }

    /// The programs that are connected, oldest first, each with the figures of its timeline so far.
    pub fn programs(&self) -> Vec<(Program, Snapshot)> {
        self.shared.connections().iter().filter_map(|connection| connection.figures()).collect()
    }

    /// Ends every connection, removes the socket, and gives the updates that have not been taken.
    pub fn stop(mut self) -> Vec<Update> {
        self.wind_down()
    }

    fn wind_down(&mut self) -> Vec<Update> {
        self.shared.stop();
        let updates = self.updates.iter().collect();
        let _ = self.thread.take().map(JoinHandle::join);
        updates
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.wind_down();
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}

fn explained(action: impl fmt::Display, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}
