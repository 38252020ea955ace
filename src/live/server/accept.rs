//! Taking connections, up to the limit.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::connection::Connection;
use super::socket::{Listener, Stream};
use super::{ServerBuilder, Update};
use crate::os::{self, lock};

/// The standard library cannot wake a blocked `accept`, so the listener is polled. A program waits this long at most.
const POLL: Duration = Duration::from_millis(2);
/// After an error such as too many open files.
const RETRY: Duration = Duration::from_millis(250);
/// Programs send their metadata at once.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long a connection is safe from being closed to make room for another.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct Shared {
    options: ServerBuilder,
    /// Oldest first.
    connections: Mutex<Vec<Arc<Connection>>>,
    /// Relaxed: nothing else is published with it.
    is_stopping: AtomicBool,
}

impl Shared {
    pub(super) fn new(options: ServerBuilder) -> Shared {
        Shared { options, connections: Mutex::default(), is_stopping: AtomicBool::new(false) }
    }

    pub(super) fn connections(&self) -> Vec<Arc<Connection>> {
        lock(&self.connections).clone()
    }

    pub(super) fn stop(&self) {
        self.is_stopping.store(true, Relaxed);
    }

    /// Returns once it has been stopped and all connections have ended.
    pub(super) fn serve(&self, listener: Listener, updates: &SyncSender<Update>) {
        let (mut threads, mut accepted) = (Vec::<JoinHandle<()>>::new(), 0);
        let refuse = |reason: String| drop(updates.try_send(Update::Refused { reason }));
        while !self.is_stopping.load(Relaxed) {
            let stream = listener.accept();
            threads.retain(|thread| !thread.is_finished());
            lock(&self.connections).retain(|connection| !connection.is_over());
            if self.close_stranger(PATIENCE) {
                refuse(format!("it sent no stream metadata within {} s", PATIENCE.as_secs()));
            }
            let started = stream.and_then(|stream| {
                if self.make_room(&refuse) {
                    accepted += 1;
                    threads.push(self.start(accepted, stream, updates)?);
                } else {
                    refuse(format!("the limit of {} programs is reached", self.options.max_connections));
                }
                Ok(())
            });
            match started {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => thread::sleep(POLL),
                Err(error) => {
                    refuse(error.to_string());
                    thread::sleep(RETRY);
                }
            }
        }
        drop(listener);
        self.connections().iter().for_each(|connection| connection.close());
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn start(&self, id: u64, stream: Stream, updates: &SyncSender<Update>) -> io::Result<JoinHandle<()>> {
        let connection = Arc::new(Connection::new(id, stream));
        // Listed before it can send an update, so that whoever takes that finds it.
        let mut connections = lock(&self.connections);
        let thread = os::spawn("timeline-client", {
            let (connection, options, updates) = (connection.clone(), self.options.clone(), updates.clone());
            move || connection.run(&options, &updates)
        })?;
        connections.push(connection);
        Ok(thread)
    }

    /// `false` if programs have all the places. Connections that say nothing cannot keep a program out.
    fn make_room(&self, refuse: &impl Fn(String)) -> bool {
        while !self.is_stopping.load(Relaxed) {
            let mut connections = self.connections();
            connections.retain(|connection| !connection.is_over());
            if connections.len() < self.options.max_connections {
                return true;
            } else if connections.iter().all(|connection| connection.stranger_since().is_none()) {
                return false;
            } else if self.close_stranger(GRACE) {
                refuse("it sent no stream metadata, and its place was needed".to_owned());
            } else {
                thread::sleep(POLL);
            }
        }
        false
    }

    /// Closes the oldest connection that has not said who it is, if it is older than `age`.
    fn close_stranger(&self, age: Duration) -> bool {
        let is_old = |since: Instant| since.elapsed() >= age;
        let mut connections = lock(&self.connections);
        let found = connections.iter().position(|connection| connection.stranger_since().is_some_and(is_old));
        found.map(|index| connections.remove(index).close()).is_some()
    }
}
