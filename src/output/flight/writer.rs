//! The dump thread, which writes the automatic dumps.
//!
//! It is started with the recorder, because an overloaded process may be unable to start a thread. Normally it writes
//! the excerpt that the worker takes on reaching an incident. If the worker is far behind, it first writes an *early*
//! dump of what the ring holds so far, and replaces that file when the excerpt comes.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::Dumps;
use super::ring::Excerpt;
use super::triggers::Incident;
use crate::output::{Destination, Numbered};
use crate::stats::Readable;

/// How often the thread looks for hangs and for overdue dumps, while either can occur.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) enum Message {
    /// An incident has happened.
    Announced(Arc<Incident>),
    /// The worker has reached an announced incident.
    Reached(Arc<Incident>, Excerpt),
    /// The worker has ended.
    Stop,
}

/// How long an incident waits for the worker before it gets an early dump.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub(crate) usual: Duration,
    /// For a panic or a signal.
    pub(crate) urgent: Duration,
}

/// An incident that waits for its excerpt.
struct Waiting {
    incident: Arc<Incident>,
    since: Instant,
    early_dump: EarlyDump,
}

enum EarlyDump {
    NotTried,
    Written(PathBuf),
    Failed,
}

pub(super) struct DumpThread {
    dumps: Arc<Dumps>,
    names: Numbered,
    patience: Patience,
    waiting: Vec<Waiting>,
}

impl DumpThread {
    pub(super) fn new(dumps: Arc<Dumps>, names: Numbered, patience: Patience) -> DumpThread {
        DumpThread { dumps, names, patience, waiting: Vec::new() }
    }

    /// Handles messages until the worker has ended.
    pub(super) fn run(mut self, messages: &Receiver<Message>) {
        self.dumps.register_dump_thread();
        loop {
            let must_poll = self.dumps.incidents.triggers.hang.is_some() || !self.waiting.is_empty();
            let timeout = if must_poll { POLL_INTERVAL } else { Duration::MAX };
            match messages.recv_timeout(timeout) {
                Ok(Message::Announced(incident)) => {
                    self.waiting.push(Waiting { incident, since: Instant::now(), early_dump: EarlyDump::NotTried });
                }
                Ok(Message::Reached(incident, excerpt)) => self.write_final(&incident, excerpt),
                Ok(Message::Stop) | Err(RecvTimeoutError::Disconnected) => return,
                // The worker searches too, but it may be busy with a backlog for a long time.
                Err(RecvTimeoutError::Timeout) => self.dumps.search_for_hangs(),
            }
            self.write_one_overdue();
        }
    }

    fn write_final(&mut self, incident: &Arc<Incident>, excerpt: Excerpt) {
        let index = self.waiting.iter().position(|waiting| Arc::ptr_eq(&waiting.incident, incident));
        let early_dump = index.map(|index| self.waiting.remove(index).early_dump);
        if let Some(EarlyDump::Written(path)) = early_dump {
            if let Err(error) = self.replace(&path, excerpt) {
                self.dumps.notifier.tell(format_args!("cannot complete the dump {}: {error}", path.display()));
                self.dumps.note_failure(error);
            }
        } else {
            self.write_new(incident, excerpt, "");
        }
        self.dumps.note_done();
    }

    /// Writes an early dump for the oldest incident that has waited too long, if there is one.
    fn write_one_overdue(&mut self) {
        let is_overdue = |waiting: &Waiting| {
            let patience = if waiting.incident.is_urgent { self.patience.urgent } else { self.patience.usual };
            matches!(waiting.early_dump, EarlyDump::NotTried) && waiting.since.elapsed() >= patience
        };
        let Some(index) = self.waiting.iter().position(is_overdue) else { return };
        let Some(end) = self.dumps.ring.end() else { return };
        let incident = self.waiting[index].incident.clone();
        let lack = match incident.time.duration_since(end) {
            Duration::ZERO => "may lack its last records".to_owned(),
            gap => format!("ends {} before that", Readable(gap)),
        };
        let remark =
            format!(" The recorder is behind, so the timeline {lack}. The file is replaced when it has caught up.");
        let excerpt = self.dumps.ring.excerpt(end);
        let path = self.write_new(&incident, excerpt, &remark);
        self.waiting[index].early_dump = path.map_or(EarlyDump::Failed, EarlyDump::Written);
    }

    /// Writes a dump under the next free number, and tells the user. Returns its path, or `None` if it failed.
    fn write_new(&mut self, incident: &Incident, excerpt: Excerpt, remark: &str) -> Option<PathBuf> {
        let reason = &incident.reason;
        match self.write_numbered(excerpt) {
            Ok(path) => {
                self.dumps.note_written(path.clone());
                self.dumps.notifier.tell(format_args!("wrote {}, because {reason}.{remark}", path.display()));
                Some(path)
            }
            Err(error) => {
                self.dumps.notifier.tell(format_args!("cannot write a dump, called for because {reason}: {error}"));
                self.dumps.note_failure(error);
                None
            }
        }
    }

    fn write_numbered(&mut self, excerpt: Excerpt) -> io::Result<PathBuf> {
        let file = self.names.create()?;
        let path = file.path.clone();
        self.write(excerpt, file)?;
        Ok(path)
    }

    /// Replaces an early dump in one step, so that a whole dump is at `path` even if the process dies meanwhile.
    fn replace(&self, path: &Path, excerpt: Excerpt) -> io::Result<()> {
        // A prefix keeps the extension, which chooses the format.
        let mut name = OsString::from(".partial-");
        name.push(path.file_name().unwrap_or_default());
        let partial = path.with_file_name(name);
        let written = self.write(excerpt, Destination::create(&partial)?);
        let replaced = written.and_then(|()| std::fs::rename(&partial, path));
        if replaced.is_err() {
            let _ = std::fs::remove_file(&partial);
        }
        replaced
    }

    fn write(&self, excerpt: Excerpt, file: Destination) -> io::Result<()> {
        super::file::write_dump(excerpt, &self.dumps.recorder.figures(), file)
    }
}
