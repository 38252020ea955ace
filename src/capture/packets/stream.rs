//! Timeline messages on their way into packets, and Arm's building blocks made of them.

use std::io::{self, Write};

use super::names::{guid, key, tag};
use crate::packet::{
    ByteOrder, Guid, Header, Message, MessageLayout, Packet, PacketKind, RelationshipKind, well_known,
};
use crate::record::{ThreadId, Timestamp};

/// Large enough to make a write cheap, and small enough that a cut loses little.
const PACKET: usize = 256 << 10;
/// Longer text goes in pieces.
pub(super) const LONGEST_LABEL: usize = 32 << 10;

pub(super) struct Stream<W> {
    pub(super) output: W,
    /// The packet being filled, from its header on.
    packet: Box<[u8]>,
    len: usize,
    serial: u64,
    /// Kept until the end of the record, so that the many small steps need not return it.
    error: Option<io::Error>,
}

impl<W: Write> Stream<W> {
    pub(super) fn new(output: W) -> Self {
        Stream { output, packet: vec![0; PACKET].into(), len: Header::LEN, serial: 0, error: None }
    }

    #[inline(always)]
    pub(super) fn result(&mut self) -> io::Result<()> {
        if self.error.is_none() { Ok(()) } else { self.error.take().map_or(Ok(()), Err) }
    }

    pub(super) fn buffered(&self) -> usize {
        self.len - Header::LEN
    }

    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.send();
        self.result().and_then(|()| self.output.flush())
    }

    fn send(&mut self) {
        let len = std::mem::replace(&mut self.len, Header::LEN);
        if len > Header::LEN && self.error.is_none() {
            let header = Header { kind: PacketKind::Timeline, length: (len - Header::LEN) as u32 };
            let encoded = header.encode(ByteOrder::Little, &mut self.packet[..]).map_err(io::Error::other);
            self.error = encoded.and_then(|_| self.output.write_all(&self.packet[..len])).err();
        }
    }

    /// Writes a packet of another kind, after the messages so far.
    pub(super) fn packet(&mut self, packet: &Packet<'_>) {
        self.send();
        if self.error.is_none() {
            let bytes = packet.to_vec(ByteOrder::Little).map_err(io::Error::other);
            self.error = bytes.and_then(|bytes| self.output.write_all(&bytes)).err();
        }
    }

    #[inline(always)]
    pub(super) fn message(&mut self, message: Message<'_>) {
        if self.len + message.encoded_len(MessageLayout::DEFAULT) > self.packet.len() {
            self.send();
        }
        match message.encode(MessageLayout::DEFAULT, &mut self.packet[self.len..]) {
            Ok(len) => self.len += len,
            Err(error) => self.error = Some(io::Error::other(error)),
        }
    }

    #[inline(always)]
    pub(super) fn fresh(&mut self, tag: u64) -> Guid {
        self.serial += 1;
        guid(tag, self.serial)
    }

    #[inline(always)]
    pub(super) fn link(&mut self, kind: RelationshipKind, head: Guid, tail: Guid, attribute: Guid) {
        let guid = self.fresh(tag::OTHER);
        self.message(Message::Relationship { kind, guid, head, tail, attribute });
    }

    #[inline]
    pub(super) fn label(&mut self, text: &str) -> Guid {
        let guid = Guid::of_text(text);
        self.message(Message::Label { guid, text });
        guid
    }

    #[inline(always)]
    pub(super) fn typed(&mut self, entity: Guid, kind: Guid) {
        self.message(Message::Entity { guid: entity });
        self.link(RelationshipKind::Label, entity, kind, well_known::TYPE);
    }

    /// Gives `head` a label under `key`. It is declared again for each use, so neither side keeps a table of values.
    pub(super) fn tagged(&mut self, head: Guid, key: Guid, mut text: &str) {
        while let Some((piece, rest)) = text.split_at_checked(LONGEST_LABEL) {
            let label = self.label(piece);
            self.link(RelationshipKind::Label, head, label, key::MORE);
            text = rest;
        }
        let label = self.label(text);
        self.link(RelationshipKind::Label, head, label, key);
    }

    #[inline(always)]
    pub(super) fn child(&mut self, parent: Guid, child: Guid) {
        self.link(RelationshipKind::Retention, parent, child, well_known::CHILD);
    }

    #[inline(always)]
    pub(super) fn run_of(&mut self, what: Guid, run: Guid) {
        self.link(RelationshipKind::Retention, what, run, well_known::EXECUTION_OF);
    }

    #[inline(always)]
    pub(super) fn event(&mut self, tag: u64, time: Timestamp, thread: ThreadId) -> Guid {
        let guid = self.fresh(tag);
        self.message(Message::Event { timestamp: time.0, thread: thread.0.into(), guid });
        guid
    }

    /// Says what `event` was, and to whom.
    #[inline(always)]
    pub(super) fn happened(&mut self, entity: Guid, event: Guid, class: Guid) {
        self.link(RelationshipKind::Execution, entity, event, class);
    }

    #[inline(always)]
    pub(super) fn happen(&mut self, entity: Guid, class: Guid, time: Timestamp, thread: ThreadId) {
        let event = self.event(tag::OTHER, time, thread);
        self.happened(entity, event, class);
    }
}
