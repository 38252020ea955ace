//! The link's thread: connects, again and again, and moves the bytes.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::CounterSource;
use super::outbox::{Chunk, Outbox};
use super::session::Session;
use super::socket::{self, Socket, is_pause};
use crate::capture::packets;
use crate::live::Address;
use crate::record::{Counter, Process};

/// The pause after a failed connection doubles from the first to the second.
const RETRY: [Duration; 2] = [Duration::from_millis(25), Duration::from_secs(1)];
/// The thread waits at the socket, and so learns this late of new packets from the worker.
const TICK: Duration = Duration::from_millis(20);
/// As in Arm NN: the metadata is repeated this often, and the first records wait for a server this long.
const METADATA_INTERVAL: Duration = Duration::from_secs(1);
const EARLY_PATIENCE: Duration = Duration::from_secs(3);
/// For how long a run that has ended still waits for the server's first words, and for it to close its end.
const LAST_PATIENCE: Duration = Duration::from_millis(500);
/// gatord answers each directory, so one that keeps growing is sent no more often.
const DIRECTORY_INTERVAL: Duration = Duration::from_millis(100);
/// While this much of our answers is unsent, no more commands are read and no samples are made.
const MOST_ANSWERS: usize = 2 << 20;

pub(super) struct Link<C> {
    pub(super) address: Address,
    pub(super) process: Process,
    pub(super) counters: C,
    pub(super) outbox: Arc<Outbox>,
}

impl<C: CounterSource> Link<C> {
    pub(super) fn run(self) {
        let (mut pause, mut counters) = (RETRY[0], Vec::new());
        loop {
            if let Ok(socket) = socket::connect(&self.address) {
                let mut connection = Connection::new(&self, socket, &mut counters);
                // Whatever has gone wrong, the remedy is another connection.
                let _ = connection.serve();
                pause = if connection.opened.elapsed() > RETRY[1] { RETRY[0] } else { pause };
            }
            self.outbox.deactivate(true);
            self.outbox.pause(pause);
            if self.outbox.is_complete() {
                return self.outbox.close(Instant::now());
            }
            pause = RETRY[1].min(pause * 2);
        }
    }
}

struct Connection<'a, C> {
    link: &'a Link<C>,
    socket: Box<dyn Socket>,
    counters: &'a mut Vec<Arc<Counter>>,
    session: Session,
    /// What is being sent, and how much of it has been.
    sending: Chunk,
    sent: usize,
    opened: Instant,
    /// When the metadata, the directory and a sample are next due.
    due: [Instant; 3],
}

impl<'a, C: CounterSource> Connection<'a, C> {
    fn new(link: &'a Link<C>, socket: Box<dyn Socket>, counters: &'a mut Vec<Arc<Counter>>) -> Self {
        let (opened, sending) = (Instant::now(), Chunk { bytes: Vec::new(), records: 0 });
        Connection { link, socket, counters, session: Session::default(), sending, sent: 0, opened, due: [opened; 3] }
    }

    fn serve(&mut self) -> io::Result<()> {
        let outbox = &*self.link.outbox;
        while !outbox.is_complete() || (outbox.is_early() && self.opened.elapsed() < LAST_PATIENCE) {
            if outbox.is_overflowing() {
                return Err(io::ErrorKind::TimedOut.into());
            }
            if self.opened.elapsed() > EARLY_PATIENCE && outbox.is_early() {
                outbox.deactivate(false);
            }
            let wait = self.make_packets();
            self.socket.set_timeout(wait)?;
            let is_busy = self.write(false)?;
            self.read(is_busy)?;
        }
        if self.session.is_acknowledged { self.say_farewell() } else { Ok(()) }
    }

    /// Makes those that are due, and says how long it is until more are.
    fn make_packets(&mut self) -> Duration {
        let (now, session, [metadata, directory, sample]) = (Instant::now(), &mut self.session, &mut self.due);
        if session.output.len() >= MOST_ANSWERS {
            return TICK;
        }
        if !session.is_acknowledged && now >= *metadata {
            session.send(&packets::metadata(&self.link.process, true));
            *metadata = now + METADATA_INTERVAL;
        }
        if now >= *directory || !session.is_acknowledged {
            self.link.counters.update(self.counters);
            session.offer(self.counters);
            *directory = now + DIRECTORY_INTERVAL;
        }
        let Some(period) = session.period() else { return TICK };
        if std::mem::take(&mut session.has_new_selection) || now >= *sample {
            session.capture(self.link.counters.sample(), false);
            *sample = if now >= *sample && now < *sample + period { *sample } else { now } + period;
        }
        (*sample - now).clamp(Duration::from_micros(100), TICK)
    }

    /// Makes one write, and says whether there was anything to write. Answers go before the timeline.
    fn write(&mut self, is_ending: bool) -> io::Result<bool> {
        if self.sent == self.sending.bytes.len() {
            let answers = Some(std::mem::take(&mut self.session.output)).filter(|bytes| !bytes.is_empty());
            let next = answers.map(|bytes| Chunk { bytes, records: 0 }).or_else(|| self.link.outbox.take(is_ending));
            let Some(next) = next else { return Ok(false) };
            // They count as lost until all of them are out, whenever the run ends.
            self.link.outbox.count(|summary| summary.lost_records += next.records);
            (self.sending, self.sent) = (next, 0);
        }
        match self.socket.write(&self.sending.bytes[self.sent..]) {
            Ok(len) => self.sent += len,
            Err(error) if is_pause(&error) => {}
            Err(error) => return Err(error),
        }
        if let records @ 1.. = self.sending.records
            && self.sent == self.sending.bytes.len()
        {
            self.link.outbox.count(|summary| {
                summary.lost_records -= records;
                summary.sent_records += records;
            });
        }
        Ok(true)
    }

    fn read(&mut self, is_hurried: bool) -> io::Result<()> {
        if self.session.output.len() >= MOST_ANSWERS {
            return Ok(());
        }
        let (mut bytes, was_acknowledged) = ([0; 4096], self.session.is_acknowledged);
        is_hurried.then(|| self.socket.set_hurried(true)).transpose()?;
        let read = self.socket.read(&mut bytes);
        is_hurried.then(|| self.socket.set_hurried(false)).transpose()?;
        match read {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(len) => self.session.receive(&bytes[..len]).map_err(|_| io::ErrorKind::InvalidData)?,
            Err(error) if is_pause(&error) => return Ok(()),
            Err(error) => return Err(error),
        }
        if self.session.is_acknowledged && !was_acknowledged {
            self.link.outbox.count(|summary| summary.connections += 1);
        }
        match self.session.timeline.take() {
            Some(true) => self.link.outbox.activate(),
            Some(false) => self.link.outbox.deactivate(false),
            None => {}
        }
        Ok(())
    }

    /// Sends the last sample and the rest of the timeline, whose end mark is the last thing on the connection.
    fn say_farewell(&mut self) -> io::Result<()> {
        if self.session.period().is_some() {
            self.session.capture(self.link.counters.sample(), true);
        }
        self.socket.set_timeout(TICK)?;
        while !self.link.outbox.is_closed() && self.write(true)? {}
        // Closing with commands unread would reset a TCP connection, and could cost the server what it has not read.
        self.socket.end_writing()?;
        let started = Instant::now();
        while started.elapsed() < LAST_PATIENCE {
            match self.socket.read(&mut [0; 4096]) {
                Ok(1..) => {}
                Err(error) if is_pause(&error) => {}
                _ => break,
            }
        }
        Ok(())
    }
}
