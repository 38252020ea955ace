//! One connection to the server, and the thread that serves it.
//!
//! ```text
//! socket ─► SocketReader ─► capture::Reader ─► Replay, which keeps the figures
//!                │                  └─► CaptureFile, if it is compact
//!                ├─► CaptureFile
//!                └─► Responder ─► replies on the socket
//! ```

use std::cell::RefCell;
use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::capture_file::CaptureFile;
use super::options::Options;
use super::responder::Responder;
use super::socket::Stream;
use super::update::{Program, Update, UpdateSender};
use crate::capture::{Format, Reader, packets};
use crate::os::lock;
use crate::packet::StreamMetadata;
use crate::record::{FieldWriter, Record};
use crate::stats::{Replay, Snapshot};
use crate::stream::Budget;

/// The length in bytes that a program's name is cut to.
const MAX_NAME_LEN: usize = 256;
/// The ceiling of a connection's budget. A budget grows with the bytes that are read, and those may never end.
const MAX_MEMORY: u64 = 1 << 30;
/// How many bytes are read at a time until the stream metadata is complete.
const HANDSHAKE_BUFFER_LEN: usize = 1024;

/// The state of a connection, which its own thread writes and the server's other threads read.
///
/// The atomics use relaxed ordering, because no other data is published with them.
pub(super) struct Connection {
    id: u64,
    stream: Stream,
    connected_at: Instant,
    /// The program, as its stream metadata describes it. It is unset until that has arrived.
    program: OnceLock<Program>,
    /// The name from the `Process` record. It replaces the name in the metadata, which is limited to ASCII.
    full_name: OnceLock<String>,
    bytes_received: AtomicU64,
    /// The budget that the reader and the replay share.
    budget: Budget,
    /// The figures so far. They are taken out when the connection ends.
    replay: Mutex<Option<Replay>>,
    has_ended: AtomicBool,
}

impl Connection {
    pub(super) fn new(id: u64, stream: Stream) -> Connection {
        let budget = Budget::up_to(MAX_MEMORY);
        Connection {
            id,
            stream,
            connected_at: Instant::now(),
            program: OnceLock::new(),
            full_name: OnceLock::new(),
            bytes_received: AtomicU64::new(0),
            replay: Mutex::new(Some(Replay::new().with_budget(&budget))),
            budget,
            has_ended: AtomicBool::new(false),
        }
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// Returns `true` once the program has sent its stream metadata.
    pub(super) fn is_identified(&self) -> bool {
        self.program.get().is_some()
    }

    /// Returns the time since the connection was accepted.
    pub(super) fn age(&self) -> Duration {
        self.connected_at.elapsed()
    }

    /// Shuts the socket down. The connection's thread then reads the bytes that have already arrived, and ends.
    pub(super) fn close(&self) {
        self.stream.close();
    }

    /// Returns the current description of the program, or `None` if it has not identified itself.
    fn program(&self) -> Option<Program> {
        let mut program = self.program.get()?.clone();
        if let Some(name) = self.full_name.get() {
            program.name.clone_from(name);
        }
        program.bytes = self.bytes_received.load(Relaxed);
        Some(program)
    }

    /// Returns the program with its figures so far, or `None` if the connection is unidentified or has ended.
    pub(super) fn figures(&self) -> Option<(Program, Snapshot)> {
        let program = self.program()?;
        let snapshot = lock(&self.replay).as_mut()?.snapshot();
        Some((program, snapshot))
    }

    /// Serves the connection until it ends. This is the body of the connection's thread.
    pub(super) fn run(&self, options: &Options, updates: &UpdateSender) {
        let result = self.serve(options, updates);
        // Free the place first, so that whoever learns of the end can connect again at once.
        self.has_ended.store(true, Relaxed);
        self.close();
        match result {
            Ok(Some(ended)) => updates.send(ended),
            Ok(None) => {}
            Err(reason) => updates.send_refusal(reason),
        }
    }

    /// Returns the final update, or the reason for refusing the connection.
    fn serve(&self, options: &Options, updates: &UpdateSender) -> Result<Option<Update>, String> {
        let responder = Responder::new(options.counter_period);
        let saver = Saver { connection: self, updates, file: RefCell::new(None) };
        let mut socket = SocketReader { connection: self, updates, responder, saver: &saver, can_reply: true };
        let Some(handshake) = socket.read_metadata()? else {
            // Another server connects and leaves without a word to see if this one is alive. That needs no report.
            return Ok(None);
        };
        socket.announce(&handshake, options);
        Ok(self.read_records(&mut io::Cursor::new(handshake.received).chain(socket), &saver))
    }

    /// Adds records to the figures until the stream ends or has an error. Returns the `Ended` update.
    fn read_records(&self, bytes: &mut dyn Read, saver: &Saver<'_>) -> Option<Update> {
        let mut reader = Reader::of_dyn(bytes).with_budget(&self.budget).with_unknown_extensions(true).without_delay();
        let error = loop {
            let record = match reader.read() {
                Ok(Some(record)) => record,
                Ok(None) => break None,
                Err(error) => break Some(error),
            };
            if let Record::Process(process) = record {
                self.full_name.get_or_init(|| shorten_name(&process.name));
            }
            lock(&self.replay).as_mut()?.add(&record);
            saver.save(|file| file.write_record(&record));
        };
        saver.save(CaptureFile::flush);
        saver.file.take();
        let replay = lock(&self.replay).take()?;
        let mut run = replay.finish();
        if error.is_some() {
            run.is_complete = false;
        }
        Some(Update::Ended { program: self.program()?, run: Box::new(run), error })
    }
}

fn shorten_name(name: &str) -> String {
    FieldWriter::shorten(name, MAX_NAME_LEN).to_owned()
}

/// The start of a connection, up to the end of its stream metadata.
struct Handshake {
    metadata: StreamMetadata,
    /// All bytes that have been read. They can go beyond the metadata.
    received: Vec<u8>,
    /// The replies to those bytes, which have not been sent yet.
    replies: Vec<u8>,
}

/// The file of a connection, which gets the bytes before the reader and the records after it.
struct Saver<'a> {
    connection: &'a Connection,
    updates: &'a UpdateSender,
    file: RefCell<Option<CaptureFile>>,
}

impl Saver<'_> {
    /// Calls `write` if there is a file. After an error, there is none.
    fn save(&self, write: impl FnOnce(&mut CaptureFile) -> io::Result<()>) {
        let result = self.file.borrow_mut().as_mut().map_or(Ok(()), write);
        if let Err(error) = result {
            self.stop(error);
        }
    }

    fn stop(&self, error: io::Error) {
        self.file.take();
        if let Some(program) = self.connection.program() {
            self.updates.send(Update::NotSaved { program, error });
        }
    }
}

/// Reads from a connection's socket. It also saves the bytes that it reads, and replies to the packets among them.
struct SocketReader<'a> {
    connection: &'a Connection,
    updates: &'a UpdateSender,
    responder: Responder,
    saver: &'a Saver<'a>,
    /// This is cleared when a reply cannot be sent. Reading goes on, since the program may have more to send.
    can_reply: bool,
}

impl SocketReader<'_> {
    /// Reads until the stream metadata is complete. Returns `None` if the connection ends without a single byte.
    fn read_metadata(&mut self) -> Result<Option<Handshake>, String> {
        let mut received = Vec::new();
        let mut buffer = [0; HANDSHAKE_BUFFER_LEN];
        loop {
            let len = self.receive(&mut buffer).map_err(|error| error.to_string())?;
            if len == 0 && received.is_empty() {
                return Ok(None);
            }
            if len == 0 {
                return Err("it ended within its stream metadata".to_owned());
            }
            received.extend_from_slice(&buffer[..len]);
            let replies = self.responder.respond(&buffer[..len]);
            if let Some(metadata) = self.responder.metadata() {
                return Ok(Some(Handshake { metadata: metadata.clone(), received, replies }));
            }
            if let Some(error) = self.responder.error() {
                return Err(error.to_owned());
            }
        }
    }

    /// Creates the program's file, acknowledges the program, and reports it as connected.
    fn announce(&mut self, handshake: &Handshake, options: &Options) {
        let name = shorten_name(&handshake.metadata.process_name);
        let pid = handshake.metadata.process_id;
        let mut file_error = None;
        if let Some(folder) = &options.folder {
            let is_ours = handshake.metadata.info == packets::INFO;
            let format = if options.is_compact && is_ours { Format::Compact } else { Format::Packets };
            match CaptureFile::create(folder, &name, pid, format) {
                Ok(file) => *self.saver.file.borrow_mut() = Some(file),
                Err(error) => file_error = Some(error),
            }
        }

        let program = Program {
            id: self.connection.id,
            name,
            pid,
            file: self.saver.file.borrow().as_ref().map(|file| file.path().to_owned()),
            bytes: handshake.received.len() as u64,
        };
        self.connection.program.get_or_init(|| program.clone());
        self.reply(&handshake.replies);
        self.updates.send(Update::Connected(program));

        if let Some(error) = file_error {
            self.saver.stop(error);
        }
        self.saver.save(|file| file.write_bytes(&handshake.received));
    }

    /// Reads from the socket and counts the bytes. Returns 0 at the end of the stream.
    fn receive(&self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match self.connection.stream.read(buffer) {
                Ok(len) => {
                    self.connection.bytes_received.fetch_add(len as u64, Relaxed);
                    return Ok(len);
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                // This is how the system reports a program that has ended without reading all replies.
                Err(error) if error.kind() == ErrorKind::ConnectionReset => return Ok(0),
                Err(error) => return Err(error),
            }
        }
    }

    fn reply(&mut self, replies: &[u8]) {
        if self.connection.stream.write_all(replies).is_err() {
            self.can_reply = false;
        }
    }
}

impl Read for SocketReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // The reader has used up the earlier bytes, and the next ones may be long in coming.
        self.saver.save(CaptureFile::flush);
        let len = self.receive(buffer)?;
        self.saver.save(|file| file.write_bytes(&buffer[..len]));
        if self.can_reply {
            let replies = self.responder.respond(&buffer[..len]);
            self.reply(&replies);
        }
        Ok(len)
    }
}
