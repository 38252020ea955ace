//! A call that has not ended yet.

use std::sync::Arc;

use super::content::{Content, Site};
use crate::otlp::attributes::Row;
use crate::otlp::config::Limits;
use crate::otlp::wire::{Any, Put, signed};
use crate::record::{Fields, ThreadId};

/// Whatever is exported has been sampled, and we always know whether a parent or a link is remote.
const FLAGS: u32 = 0x101;
const IS_REMOTE: u32 = 0x200;

/// What becomes of the spans below one local root.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    Export,
    #[default]
    Ignore,
    /// The index of the part, among those that wait to see whether they are slow or fail.
    Wait(usize),
}

/// What a call passes on to its children.
#[derive(Clone, Default)]
pub(super) struct Trace {
    pub(super) id: u128,
    pub(super) state: Option<Arc<str>>,
    pub(super) fate: Fate,
    /// From the run's clock to Unix time.
    pub(super) offset: i64,
}

impl Trace {
    #[inline(always)]
    pub(super) fn unix(&self, time: u64) -> u64 {
        time.saturating_add_signed(self.offset)
    }

    /// Puts the fields that a `Span` and a `Link` both start with.
    #[inline(always)]
    fn put(&self, span_id: u64, out: &mut Vec<u8>) {
        out.bytes(1, &self.id.to_be_bytes());
        out.bytes(2, &span_id.to_be_bytes());
        self.state.iter().for_each(|state| out.text(3, state));
    }

    pub(super) fn put_link(&self, span_id: u64, link: &mut Vec<u8>) {
        self.put(span_id, link);
        link.fixed32(6, FLAGS);
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Above {
    #[default]
    Nothing,
    Local(u64),
    Remote(u64),
    Lost,
}

/// One call's busy and idle time, as a section's figures define them.
#[derive(Default)]
pub(super) struct Times {
    pub(super) begin: u64,
    /// Up to when `busy` and `idle` go.
    pub(super) until: u64,
    busy: u64,
    idle: u64,
    /// Each thread that is inside, with how often it has entered.
    inside: Vec<(ThreadId, u32)>,
}

impl Times {
    #[inline(always)]
    pub(super) fn start(&mut self, time: u64) {
        self.inside.clear();
        (self.begin, self.until, self.busy, self.idle) = (time, time, 0, 0);
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, time: u64) {
        let passed = time.saturating_sub(self.until);
        self.until += passed;
        match self.inside.len() {
            0 => self.idle += passed,
            threads => self.busy = self.busy.saturating_add(passed.saturating_mul(threads as u64)),
        }
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, thread: ThreadId, time: u64) {
        self.advance(time);
        match self.inside.iter_mut().find(|(known, _)| *known == thread) {
            Some((_, entries)) => *entries = entries.saturating_add(1),
            None => self.inside.push((thread, 1)),
        }
    }

    #[inline(always)]
    pub(super) fn exit(&mut self, thread: ThreadId, time: u64) {
        self.advance(time);
        self.inside.retain_mut(|(known, entries)| {
            *entries -= u32::from(*known == thread);
            *entries > 0
        });
    }

    pub(super) fn wall(&self) -> u64 {
        self.until - self.begin
    }
}

#[derive(Default)]
pub(super) struct Span {
    pub(super) id: u64,
    pub(super) section: usize,
    pub(super) trace: Trace,
    pub(super) above: Above,
    pub(super) times: Times,
    /// The attributes of the thread that made it.
    pub(super) thread: Option<Arc<Row>>,
    /// The fields that it was made with, as recorded. Those of a span that is not exported are never read.
    pub(super) unread: Vec<u8>,
    pub(super) content: Content,
}

impl Span {
    pub(super) fn is_local_root(&self) -> bool {
        !matches!(self.above, Above::Local(_))
    }

    #[inline(always)]
    pub(super) fn content(&mut self, keys: &[Arc<str>], limits: &Limits) -> &mut Content {
        if !self.unread.is_empty() {
            self.content.add_fields(Fields { keys, bytes: &self.unread }, limits);
            self.unread.clear();
        }
        &mut self.content
    }

    /// Puts the fields of a `Span`. Its content has been read.
    pub(super) fn put(&mut self, site: &Site, limits: &Limits, out: &mut Vec<u8>) {
        let (attributes, rules) = (&mut self.content.attributes, limits.of_span());
        attributes.offer_all(&site.attributes, rules);
        self.thread.iter().for_each(|thread| attributes.offer_all(thread, rules));
        attributes.offer("busy_ns", Any::Int(signed(self.times.busy)), rules);
        attributes.offer("idle_ns", Any::Int(signed(self.times.idle)), rules);

        self.trace.put(self.id, out);
        match self.above {
            Above::Local(parent) | Above::Remote(parent) => out.bytes(4, &parent.to_be_bytes()),
            Above::Lost => attributes.offer("timeline.parent_lost", Any::Bool(true), rules),
            Above::Nothing => {}
        }
        out.fixed32(16, if matches!(self.above, Above::Remote(_)) { FLAGS | IS_REMOTE } else { FLAGS });
        out.fixed64(7, self.trace.unix(self.times.begin));
        out.fixed64(8, self.trace.unix(self.times.until));
        self.content.put(site, out);
    }
}
