//! The client's side of the protocol on one connection: commands in, answers out, and no I/O.

use std::sync::Arc;
use std::time::Duration;

use crate::capture::packets::Directory;
use crate::packet::{ByteOrder, Decoder, Header, MessageDirectory, Packet, PeriodicSelection};
use crate::record::{Counter, CounterId, Number, Timestamp};

/// As in Arm NN. gatord always asks for 1 ms, and takes what it gets.
const SHORTEST_PERIOD_US: u32 = 10_000;
/// A selection of every uid is half as long.
const LONGEST_COMMAND: usize = 256 << 10;

/// The server has sent something that no command is as long as, so the framing is lost.
#[derive(Debug)]
pub(super) struct Nonsense;

#[derive(Default)]
pub(super) struct Session {
    /// The start of a command.
    input: Vec<u8>,
    /// Whole packets, to be sent.
    pub(super) output: Vec<u8>,
    pub(super) is_acknowledged: bool,
    /// Whether the server last asked to activate the timeline or to deactivate it, until that has been seen to.
    pub(super) timeline: Option<bool>,
    /// Whether a selection has come since the last sample.
    pub(super) has_new_selection: bool,
    directory: Directory,
    /// Many requests in a row get one answer.
    owes_directories: [bool; 2],
    has_sent_directory: bool,
    selection: PeriodicSelection,
}

impl Session {
    pub(super) fn send(&mut self, packet: &Packet<'_>) {
        self.output.extend(packet.to_vec(ByteOrder::Little).unwrap_or_default());
    }

    /// Takes bytes from the server. Commands that are unknown, malformed or out of place are ignored, as Arm NN does.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> Result<(), Nonsense> {
        let mut input = std::mem::take(&mut self.input);
        input.extend_from_slice(bytes);
        let mut rest = &input[..];
        while let Some(&[_, _, _, _, length @ ..]) = rest.first_chunk::<{ Header::LEN }>() {
            let length =
                Some(u32::from_le_bytes(length) as usize).filter(|&it| it <= LONGEST_COMMAND).ok_or(Nonsense)?;
            let Some(packet) = rest.split_off(..Header::LEN + length) else { break };
            if let Ok(Some((command, _))) = Decoder::with_byte_order(ByteOrder::Little).decode(packet) {
                self.obey(command);
            }
        }
        self.input = rest.to_vec();
        self.send_directories();
        Ok(())
    }

    fn obey(&mut self, command: Packet<'_>) {
        match command {
            Packet::ConnectionAck if !self.is_acknowledged => {
                (self.is_acknowledged, self.owes_directories[0]) = (true, true);
            }
            _ if !self.is_acknowledged => {}
            Packet::RequestCounterDirectory => self.owes_directories = [true; 2],
            Packet::ActivateTimeline => self.timeline = Some(true),
            Packet::DeactivateTimeline => self.timeline = Some(false),
            Packet::PeriodicSelection(selection) => self.select(selection.unwrap_or_default()),
            _ => {}
        }
    }

    fn select(&mut self, PeriodicSelection { period_us, mut uids }: PeriodicSelection) {
        uids.retain(|&uid| self.directory.has(uid) && period_us > 0);
        uids.sort_unstable();
        uids.dedup();
        // The echo names uids, so the server must have them first. A request for the directory can wait.
        if !self.has_sent_directory {
            self.send_directories();
        }
        let period_us = if uids.is_empty() { 0 } else { period_us.max(SHORTEST_PERIOD_US) };
        (self.selection, self.has_new_selection) = (PeriodicSelection { period_us, uids }, true);
        self.directory.postpone_leftovers();
        self.send(&Packet::PeriodicSelection(Some(self.selection.clone())));
    }

    fn send_directories(&mut self) {
        let [counters, messages] = std::mem::take(&mut self.owes_directories);
        self.has_sent_directory |= counters;
        counters.then(|| self.directory.packet()).inspect(|directory| self.send(directory));
        messages.then(|| self.send(&Packet::MessageDirectory(MessageDirectory::default())));
    }

    /// Takes in the counters that are new, and sends the directory again if there are any.
    pub(super) fn offer(&mut self, counters: &[Arc<Counter>]) {
        counters.iter().skip(self.directory.len()).for_each(|counter| self.directory.add(counter));
        if self.is_acknowledged {
            self.directory.if_grown().inspect(|directory| self.send(directory));
        }
    }

    /// `None` while no counter is selected.
    pub(super) fn period(&self) -> Option<Duration> {
        (self.selection.period_us > 0).then(|| Duration::from_micros(self.selection.period_us.into()))
    }

    /// Sends every selected counter, changed or not. `values` are by id.
    pub(super) fn capture(&mut self, (time, values): (Timestamp, Vec<Number>), is_last: bool) {
        let value = |&uid: &u16| Some((CounterId(uid.into()), *values.get(usize::from(uid))?));
        let selected: Vec<(CounterId, Number)> = self.selection.uids.iter().filter_map(value).collect();
        let mut captures = Vec::from_iter(self.directory.changes(time, &selected));
        captures.extend(is_last.then(|| self.directory.last_captures(time)).into_iter().flatten());
        captures.iter().for_each(|capture| self.send(capture));
    }
}
