//! One connection: its bytes go to its file, to the dialogue, and through a reader into its figures.

use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;
use std::sync::{Mutex, OnceLock};
use std::time::Instant;

use super::dialogue::Dialogue;
use super::file::Capture;
use super::socket::Stream;
use super::{Program, ServerBuilder, Update};
use crate::capture::Reader;
use crate::os::lock;
use crate::packet::StreamMetadata;
use crate::record::{FieldWriter, Record};
use crate::stats::{Replay, Snapshot};
use crate::stream::Budget;

const LONGEST_NAME: usize = 256;
/// A budget grows with the bytes that come, and a connection has no end of those.
const MOST_MEMORY: u64 = 1 << 30;

/// The atomics are relaxed: each is one value on its own.
pub(super) struct Connection {
    id: u64,
    stream: Stream,
    since: Instant,
    /// From its stream metadata.
    program: OnceLock<Program>,
    /// The metadata has only ASCII. Our own programs give their real name later.
    name: OnceLock<String>,
    bytes: AtomicU64,
    budget: Budget,
    /// Until the connection ends.
    replay: Mutex<Option<Replay>>,
    is_over: AtomicBool,
}

impl Connection {
    pub(super) fn new(id: u64, stream: Stream) -> Connection {
        let budget = Budget::up_to(MOST_MEMORY);
        Connection {
            id,
            stream,
            since: Instant::now(),
            program: OnceLock::new(),
            name: OnceLock::new(),
            bytes: AtomicU64::new(0),
            replay: Mutex::new(Some(Replay::new().with_budget(&budget))),
            budget,
            is_over: AtomicBool::new(false),
        }
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(Relaxed)
    }

    /// When it connected, unless it has said who it is.
    pub(super) fn stranger_since(&self) -> Option<Instant> {
        self.program.get().is_none().then_some(self.since)
    }

    /// Its thread then reads what has come already, and ends.
    pub(super) fn close(&self) {
        self.stream.close();
    }

    fn program(&self) -> Option<Program> {
        let program = self.program.get()?;
        let name = self.name.get().unwrap_or(&program.name).clone();
        Some(Program { name, bytes: self.bytes.load(Relaxed), ..program.clone() })
    }

    pub(super) fn figures(&self) -> Option<(Program, Snapshot)> {
        Some((self.program()?, lock(&self.replay).as_mut()?.snapshot()))
    }

    pub(super) fn run(&self, options: &ServerBuilder, updates: &SyncSender<Update>) {
        let dialogue = Dialogue::new(options.counter_period);
        let mut tap = Tap { connection: self, updates, dialogue, capture: None, hears: true };
        let last = match tap.greet(options) {
            Ok(Some(first_bytes)) => self.follow(io::Cursor::new(first_bytes).chain(tap)),
            // Another server looks whether this one lives by connecting and leaving.
            Ok(None) => None,
            Err(reason) => Some(Update::Refused { reason }),
        };
        // Its place is free by the time that anyone learns of its end.
        self.is_over.store(true, Relaxed);
        self.close();
        match last {
            Some(refusal @ Update::Refused { .. }) => drop(updates.try_send(refusal)),
            Some(end) => drop(updates.send(end)),
            None => {}
        }
    }

    /// Reads to the end, or to the first thing that is wrong.
    fn follow(&self, bytes: impl Read) -> Option<Update> {
        let mut reader = Reader::new(bytes).with_budget(&self.budget).without_delay();
        let error = loop {
            match reader.read() {
                Ok(Some(record)) => {
                    if let Record::Process(process) = record {
                        self.name.get_or_init(|| FieldWriter::shorten(&process.name, LONGEST_NAME).to_owned());
                    }
                    lock(&self.replay).as_mut()?.add(&record);
                }
                end => break end.err(),
            }
        };
        let mut run = lock(&self.replay).take()?.finish();
        run.is_complete &= error.is_none();
        Some(Update::Ended { program: self.program()?, run: Box::new(run), error })
    }
}

/// The bytes of the socket, which it saves and answers as they pass.
struct Tap<'a> {
    connection: &'a Connection,
    updates: &'a SyncSender<Update>,
    dialogue: Dialogue,
    capture: Option<Capture>,
    /// Whether answers can still be sent. A program that takes none may have more to say all the same.
    hears: bool,
}

impl Tap<'_> {
    /// Reads until the stream metadata is whole, and gives all the bytes so far. `None` if there were none.
    fn greet(&mut self, options: &ServerBuilder) -> Result<Option<Vec<u8>>, String> {
        let (mut bytes, mut buffer) = (Vec::new(), [0; 1024]);
        let (metadata, answers) = loop {
            let len = self.receive(&mut buffer).map_err(|error| error.to_string())?;
            if len == 0 {
                return if bytes.is_empty() { Ok(None) } else { Err("it ended within its stream metadata".to_owned()) };
            }
            bytes.extend_from_slice(&buffer[..len]);
            let answers = self.dialogue.hear(&buffer[..len]);
            match (self.dialogue.metadata(), self.dialogue.problem()) {
                (Some(metadata), _) => break (metadata, answers),
                (None, Some(problem)) => return Err(problem.to_owned()),
                (None, None) => {}
            }
        };
        let StreamMetadata { process_id: pid, process_name: ref name, .. } = *metadata;
        let name = FieldWriter::shorten(name, LONGEST_NAME).to_owned();
        let capture = options.folder.as_deref().map(|folder| Capture::create(folder, &name, pid)).transpose();
        let file = capture.iter().flatten().next().map(|capture| capture.path().to_owned());
        let program = Program { id: self.connection.id, name, pid, file, bytes: bytes.len() as u64 };
        self.connection.program.get_or_init(|| program.clone());
        self.answer(&answers);
        let _ = self.updates.send(Update::Connected(program));
        match capture {
            Ok(capture) => self.capture = capture,
            Err(error) => self.give_up_saving(error),
        }
        self.save(&bytes);
        Ok(Some(bytes))
    }

    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = loop {
            match self.connection.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // How the system reports a program that has ended without reading all its answers.
                Err(error) if error.kind() == ErrorKind::ConnectionReset => break 0,
                result => break result?,
            }
        };
        self.connection.bytes.fetch_add(len as u64, Relaxed);
        Ok(len)
    }

    fn answer(&mut self, answers: &[u8]) {
        self.hears = self.hears && self.connection.stream.write_all(answers).is_ok();
    }

    fn save(&mut self, bytes: &[u8]) {
        if let Some(Err(error)) = self.capture.as_mut().map(|capture| capture.write(bytes)) {
            self.give_up_saving(error);
        }
    }

    fn give_up_saving(&mut self, error: io::Error) {
        self.capture = None;
        if let Some(program) = self.connection.program() {
            let _ = self.updates.send(Update::NotSaved { program, error });
        }
    }
}

impl Read for Tap<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.receive(buffer)?;
        self.save(&buffer[..len]);
        if self.hears {
            let answers = self.dialogue.hear(&buffer[..len]);
            self.answer(&answers);
        }
        Ok(len)
    }
}
