//! A call that has not ended yet.

use std::sync::Arc;

use super::content::{Content, Site};
use super::times::Times;
use crate::otlp::attributes::Row;
use crate::otlp::config::Limits;
use crate::otlp::wire::{Any, Put, signed};
use crate::record::TraceContext;

/// We always know whether a parent or a link is remote.
const HAS_IS_REMOTE: u32 = 0x100;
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
    /// As its remote parent says.
    pub(super) is_random: bool,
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

    #[inline(always)]
    fn flags(&self, is_sampled: bool) -> u32 {
        HAS_IS_REMOTE | u32::from(TraceContext::flags_of(is_sampled, self.is_random))
    }

    pub(super) fn put_link(&self, span_id: u64, link: &mut Vec<u8>) {
        self.put(span_id, link);
        link.fixed32(6, self.flags(self.fate == Fate::Export));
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

#[derive(Default)]
pub(super) struct Span {
    pub(super) id: u64,
    pub(super) section: usize,
    pub(super) trace: Trace,
    pub(super) above: Above,
    /// The attributes of the thread that made it.
    pub(super) thread: Option<Arc<Row>>,
    /// The fields that it was made with, as recorded. Those of a span that is not exported are never read.
    pub(super) unread: Vec<u8>,
    /// Once it has had more than those.
    pub(super) content: Option<Box<Content>>,
}

impl Span {
    pub(super) fn is_local_root(&self) -> bool {
        !matches!(self.above, Above::Local(_))
    }

    /// Puts the fields of a `Span`.
    pub(super) fn put(&self, times: &Times, content: &mut Content, site: &Site, limits: &Limits, out: &mut Vec<u8>) {
        let (attributes, rules) = (&mut content.attributes, limits.of_span());
        attributes.offer_all(&site.attributes, rules);
        self.thread.iter().for_each(|thread| attributes.offer_all(thread, rules));
        attributes.offer("busy_ns", Any::Int(signed(times.busy)), rules);
        attributes.offer("idle_ns", Any::Int(signed(times.idle)), rules);

        self.trace.put(self.id, out);
        match self.above {
            Above::Local(parent) | Above::Remote(parent) => out.bytes(4, &parent.to_be_bytes()),
            Above::Lost => attributes.offer("timeline.parent_lost", Any::Bool(true), rules),
            Above::Nothing => {}
        }
        // Whatever is exported has been sampled, if only after the fact.
        out.fixed32(16, self.trace.flags(true) | if matches!(self.above, Above::Remote(_)) { IS_REMOTE } else { 0 });
        out.fixed64(7, self.trace.unix(times.begin));
        out.fixed64(8, self.trace.unix(times.until));
        content.put(site, out);
    }
}
