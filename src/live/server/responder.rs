//! Computes the server's replies from the bytes that a program sends. This module does no I/O.
//!
//! | The program sends | The server replies with |
//! |---|---|
//! | its first stream metadata | an acknowledgement, and "activate timeline" if the version table lists that |
//! | a counter directory with different uids than before | a selection of all its counters |
//!
//! All other packets are skipped without being buffered.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::packet::{CounterDirectory, Decoder, Header, Packet, PacketKind, PeriodicSelection, StreamMetadata};
use crate::record::sorting;

/// The longest stream metadata that is accepted, which bounds the memory of an unidentified connection. Arm NN's has
/// 179 bytes.
const MAX_METADATA_LEN: u32 = 64 << 10;
/// The longest counter directory that is accepted. Ours have at most 512 KiB. Decoding one can take twenty times its
/// size.
const MAX_DIRECTORY_LEN: u32 = 2 << 20;

/// The server's side of the protocol, for one connection.
pub(super) struct Responder {
    /// The sampling period to ask for, in microseconds.
    period_us: u32,
    decoder: Decoder,
    /// The bytes of the current packet that have arrived so far.
    partial_packet: Vec<u8>,
    /// The number of bytes that are left of a packet that needs no reply.
    bytes_to_skip: usize,
    metadata: Option<StreamMetadata>,
    /// The newest directory that has not been replied to. Older ones do not matter, since each replaces the last.
    new_directory: Option<CounterDirectory>,
    /// The uids of the last selection, as returned by [`uid_ranges`].
    selected: Vec<RangeInclusive<u16>>,
    error: Option<String>,
}

impl Responder {
    pub(super) fn new(counter_period: Duration) -> Responder {
        let period_us = u32::try_from(counter_period.as_micros()).unwrap_or(u32::MAX);
        Responder {
            // A period of 0 would stop the sampling.
            period_us: period_us.max(1),
            decoder: Decoder::new(),
            partial_packet: Vec::new(),
            bytes_to_skip: 0,
            metadata: None,
            new_directory: None,
            selected: Vec::new(),
            error: None,
        }
    }

    /// Returns the program's stream metadata, once it has arrived.
    pub(super) fn metadata(&self) -> Option<&StreamMetadata> {
        self.metadata.as_ref()
    }

    /// Returns the error in the program's stream, if there was one. All bytes after it are ignored.
    pub(super) fn error(&self) -> Option<&str> {
        self.error.as_deref()
    }

    /// Consumes the program's next bytes, which may end anywhere in a packet. Returns whole packets to send back.
    pub(super) fn respond(&mut self, mut bytes: &[u8]) -> Vec<u8> {
        let had_metadata = self.metadata.is_some();
        while !bytes.is_empty() && self.error.is_none() {
            self.error = self.consume(&mut bytes).err();
        }

        let mut replies = Vec::new();
        if !had_metadata && let Some(metadata) = &self.metadata {
            self.encode(&Packet::ConnectionAck, &mut replies);
            if metadata.lists(PacketKind::ActivateTimeline) {
                self.encode(&Packet::ActivateTimeline, &mut replies);
            }
        }
        if let Some(selection) = self.new_selection() {
            self.encode(&Packet::PeriodicSelection(Some(selection)), &mut replies);
        }
        replies
    }

    /// Returns a selection of all counters if a new directory has changed their uids.
    fn new_selection(&mut self) -> Option<PeriodicSelection> {
        let ranges = uid_ranges(&self.new_directory.take()?);
        if ranges == self.selected {
            return None;
        }
        let uids = ranges.iter().cloned().flatten().collect();
        self.selected = ranges;
        Some(PeriodicSelection { period_us: self.period_us, uids })
    }

    /// Appends `reply` to `out`, in the program's byte order.
    fn encode(&self, reply: &Packet<'_>, out: &mut Vec<u8>) {
        // Neither step can fail: replies come after the metadata, which sets the order, and they hold only numbers.
        if let Some(order) = self.decoder.byte_order()
            && let Ok(bytes) = reply.to_vec(order)
        {
            out.extend(bytes);
        }
    }

    /// Consumes at least one byte from the front of `bytes`, and at most the rest of the current packet.
    fn consume(&mut self, bytes: &mut &[u8]) -> Result<(), String> {
        if self.bytes_to_skip > 0 {
            self.bytes_to_skip -= take_up_to(bytes, self.bytes_to_skip).len();
            return Ok(());
        }

        // The decoder needs more than the header of the first packet to learn the byte order, so always make progress.
        self.buffer_up_to(Header::LEN.max(self.partial_packet.len() + 1), bytes);
        let header = self.decoder.header(&self.partial_packet).map_err(|error| error.to_string())?;
        let Some(Header { kind, length }) = header else { return Ok(()) };
        let limit = match kind {
            PacketKind::StreamMetadata if self.metadata.is_none() => MAX_METADATA_LEN,
            PacketKind::CounterDirectory => MAX_DIRECTORY_LEN,
            _ => {
                self.bytes_to_skip = length as usize;
                self.partial_packet.clear();
                return Ok(());
            }
        };
        if length > limit {
            return Err(format!("its {kind} packet claims {length} bytes, and the limit is {limit}"));
        }

        self.buffer_up_to(Header::LEN + length as usize, bytes);
        match self.decoder.decode(&self.partial_packet).map_err(|error| error.to_string())? {
            Some((Packet::StreamMetadata(metadata), _)) => self.metadata = Some(metadata),
            Some((Packet::CounterDirectory(directory), _)) => self.new_directory = Some(directory),
            // The packet is not complete yet.
            _ => return Ok(()),
        }
        // Free the buffer, which may be large and is rarely needed again.
        self.partial_packet = Vec::new();
        Ok(())
    }

    /// Moves bytes from the front of `bytes` to the current packet, until that has `len` bytes or `bytes` is empty.
    fn buffer_up_to(&mut self, len: usize, bytes: &mut &[u8]) {
        let missing = len.saturating_sub(self.partial_packet.len());
        self.partial_packet.extend_from_slice(take_up_to(bytes, missing));
    }
}

/// Removes at most `len` bytes from the front of `bytes`, and returns them.
fn take_up_to<'a>(bytes: &mut &'a [u8], len: usize) -> &'a [u8] {
    let (front, rest) = bytes.split_at(len.min(bytes.len()));
    *bytes = rest;
    front
}

/// Returns the uids of a directory's counters, as sorted ranges that neither overlap nor touch.
///
/// Merging the ranges keeps a directory with many overlapping counters from multiplying the work.
fn uid_ranges(directory: &CounterDirectory) -> Vec<RangeInclusive<u16>> {
    let counters = directory.categories.iter().flat_map(|category| &category.counters);
    let mut ranges: Vec<_> = counters.map(|counter| counter.uid..=counter.max_uid).collect();
    ranges.retain(|range| !range.is_empty());
    sorting::sort_by_key(&mut ranges, |range| *range.start());

    let mut merged: Vec<RangeInclusive<u16>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if *range.start() <= last.end().saturating_add(1) => {
                let end = *last.end().max(range.end());
                *last = *last.start()..=end;
            }
            _ => merged.push(range),
        }
    }
    merged
}
