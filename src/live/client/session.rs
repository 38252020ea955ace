//! The client's side of the protocol on one connection. It turns commands into answers, and does no I/O.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::CounterSample;
use crate::capture::packets::Directory;
use crate::packet::{ByteOrder, Decoder, Header, MessageDirectory, Packet, PeriodicSelection};
use crate::record::{Counter, CounterId, sorting};

/// The shortest sampling period, as in Arm NN. gatord always asks for 1 ms, and accepts what it gets.
const MIN_PERIOD_US: u32 = 10_000;
/// Twice the length of the longest real command, which selects every counter.
const MAX_COMMAND_BYTES: usize = 256 << 10;

/// A header has announced a length that no command has, so the start of the next command cannot be found.
#[derive(Debug)]
pub(super) struct FramingError;

/// The server's request concerning the timeline.
#[derive(Clone, Copy, Debug)]
pub(super) enum TimelineRequest {
    Activate,
    Deactivate,
}

#[derive(Default)]
pub(super) struct Session {
    /// The received part of an incomplete command.
    input: Vec<u8>,
    /// Whole packets that wait to be sent.
    pub(super) output: Vec<u8>,
    /// Whether the server has acknowledged our metadata. Until then, all other commands are ignored.
    pub(super) is_acknowledged: bool,
    /// The latest request that the connection has not acted on yet.
    pub(super) timeline_request: Option<TimelineRequest>,
    /// Whether a selection has arrived since the last sample.
    pub(super) has_new_selection: bool,
    directory: Directory,
    /// Directories are sent after all commands at hand have been read, so that many requests in a row get one answer.
    owes_counter_directory: bool,
    owes_message_directory: bool,
    has_sent_counter_directory: bool,
    selection: PeriodicSelection,
}

impl Session {
    /// Appends a packet to the output.
    pub(super) fn send(&mut self, packet: &Packet<'_>) {
        self.output.extend(packet.to_vec(ByteOrder::Little).unwrap_or_default());
    }

    /// Handles bytes from the server. Like Arm NN, it ignores commands that are unknown, malformed or out of place.
    pub(super) fn receive(&mut self, bytes: &[u8]) -> Result<(), FramingError> {
        let mut input = take(&mut self.input);
        input.extend_from_slice(bytes);
        let mut rest = &input[..];
        while let Some(packet) = split_off_packet(&mut rest)? {
            if let Ok(Some((command, _len))) = Decoder::with_byte_order(ByteOrder::Little).decode(packet) {
                self.handle(command);
            }
        }
        self.input = rest.to_vec();
        self.send_owed_directories();
        Ok(())
    }

    fn handle(&mut self, command: Packet<'_>) {
        if !self.is_acknowledged {
            if matches!(command, Packet::ConnectionAck) {
                self.is_acknowledged = true;
                self.owes_counter_directory = true;
            }
            return;
        }
        match command {
            Packet::RequestCounterDirectory => {
                self.owes_counter_directory = true;
                self.owes_message_directory = true;
            }
            Packet::ActivateTimeline => self.timeline_request = Some(TimelineRequest::Activate),
            Packet::DeactivateTimeline => self.timeline_request = Some(TimelineRequest::Deactivate),
            Packet::PeriodicSelection(selection) => self.select(selection.unwrap_or_default()),
            _ => {}
        }
    }

    /// Accepts as much of a selection as is valid, and echoes that.
    fn select(&mut self, requested: PeriodicSelection) {
        let mut uids = requested.uids;
        uids.retain(|&uid| self.directory.is_listed(uid) && requested.period_us > 0);
        sorting::sort_by(&mut uids, Ord::cmp);
        uids.dedup();
        // The echo names uids, so the server must have had a directory before it.
        if !self.has_sent_counter_directory {
            self.send_owed_directories();
        }
        let period_us = if uids.is_empty() { 0 } else { requested.period_us.max(MIN_PERIOD_US) };
        self.selection = PeriodicSelection { period_us, uids };
        self.has_new_selection = true;
        self.directory.postpone_remainders();
        self.send(&Packet::PeriodicSelection(Some(self.selection.clone())));
    }

    fn send_owed_directories(&mut self) {
        if take(&mut self.owes_counter_directory) {
            self.has_sent_counter_directory = true;
            let directory = self.directory.packet();
            self.send(&directory);
        }
        if take(&mut self.owes_message_directory) {
            self.send(&Packet::MessageDirectory(MessageDirectory::default()));
        }
    }

    /// Adds the new ones among `counters` to the directory, and sends it again if it has grown.
    pub(super) fn update_directory(&mut self, counters: &[Arc<Counter>]) {
        for counter in counters.iter().skip(self.directory.len()) {
            self.directory.add(counter);
        }
        if self.is_acknowledged
            && let Some(directory) = self.directory.packet_if_grown()
        {
            self.send(&directory);
        }
    }

    /// Returns the sampling period, or `None` while no counter is selected.
    pub(super) fn period(&self) -> Option<Duration> {
        (self.selection.period_us > 0).then(|| Duration::from_micros(self.selection.period_us.into()))
    }

    /// Sends the value of every selected counter, changed or not.
    pub(super) fn send_sample(&mut self, sample: &CounterSample) {
        let mut selected = Vec::new();
        for &uid in &self.selection.uids {
            if let Some(&value) = sample.values.get(usize::from(uid)) {
                selected.push((CounterId(uid.into()), value));
            }
        }
        if let Some(capture) = self.directory.capture_packet(sample.time, &selected) {
            self.send(&capture);
        }
    }

    /// Sends the last sample of the run, and then whatever was too large for the packets so far.
    pub(super) fn send_last_sample(&mut self, sample: &CounterSample) {
        self.send_sample(sample);
        let leftovers = Vec::from_iter(self.directory.last_captures(sample.time));
        for capture in &leftovers {
            self.send(capture);
        }
    }
}

/// Removes the first packet from `bytes` and returns it, or returns `None` if it is incomplete.
fn split_off_packet<'a>(bytes: &mut &'a [u8]) -> Result<Option<&'a [u8]>, FramingError> {
    // A header is two words: the packet's kind, and the length of its body.
    let Some(&[_, _, _, _, length_word @ ..]) = bytes.first_chunk::<{ Header::LEN }>() else { return Ok(None) };
    let body_len = u32::from_le_bytes(length_word) as usize;
    if body_len > MAX_COMMAND_BYTES {
        return Err(FramingError);
    }
    Ok(bytes.split_off(..Header::LEN + body_len))
}
