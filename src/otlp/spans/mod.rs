//! From the records of calls to encoded spans.

mod content;
mod outlet;
mod span;
mod tail;

use std::sync::Arc;

use content::{Content, Room, Site};
use foldhash::HashMap;
use outlet::Outlet;
use span::{Above, Fate, Span, Trace};
use tail::Tail;

use super::Config;
use super::attributes::{Row, label};
use super::config::Limits;
use super::metrics::{Exemplar, Exemplars};
use super::request::{ITEM, Request};
use super::wire::{Any, Put};
use crate::record::{CallId, CallMap, Fields, Parent, Process, Record, Sampler, ThreadId, TraceContext};

/// The most bytes of events and links in all open spans together.
const MOST_OPEN_BYTES: usize = 64 << 20;
/// The memory of ended spans serves the next ones, up to this many of up to this size.
const MOST_SPARES: usize = 1024;
const LARGEST_SPARE: usize = 4 << 10;
/// A child keeps its parent's way of telling the time unless the wall clock has moved this far from it, so that a
/// request's spans nest exactly, and those under a span that stays open for days are still on time.
const TOLERATED_DRIFT: u64 = 10_000_000;

pub(super) struct Spans {
    process: Process,
    sampler: Sampler,
    limits: Limits,
    /// From the run's clock to Unix time.
    pub(super) offset: i64,
    latest: u64,
    sections: Vec<Site>,
    events: Vec<Site>,
    threads: HashMap<ThreadId, Arc<Row>>,
    keys: Vec<Arc<str>>,
    open: CallMap<Box<Span>>,
    open_bytes: usize,
    #[allow(clippy::vec_box, reason = "they move to `open` and back")]
    spares: Vec<Box<Span>>,
    scratch: Row,
    tail: Tail,
    outlet: Outlet,
}

impl Spans {
    pub(super) fn new(process: &Process, offset: i64, config: &Config, request: Request) -> Spans {
        Spans {
            process: process.clone(),
            sampler: config.sampler,
            limits: config.limits,
            offset,
            latest: process.start.0,
            sections: Vec::new(),
            events: Vec::new(),
            threads: HashMap::default(),
            keys: Vec::new(),
            open: CallMap::default(),
            open_bytes: 0,
            spares: Vec::new(),
            scratch: Row::default(),
            tail: Tail::new(config),
            outlet: Outlet::new(request, config),
        }
    }

    /// A record that refers to something unknown is ignored.
    #[inline(always)]
    pub(super) fn add(&mut self, record: &Record<'_>) {
        self.latest = self.latest.max(record.time().unwrap_or_default().0);
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields } => {
                let mut span = self.begin(parent, time.0, fields);
                (span.id, span.section) = (self.process.span_id(call), section.0 as usize);
                span.thread = self.threads.get(&thread).cloned();
                if span.is_local_root() {
                    span.trace = self.start_trace(self.process.trace_id(call), None, time.0, self.offset);
                }
                if entered {
                    span.times.enter(thread, time.0);
                }
                self.open.insert(call, span);
            }
            Record::Enter { call, thread, time } => {
                self.open.get_mut(call).into_iter().for_each(|span| span.times.enter(thread, time.0));
            }
            Record::Exit { call, thread, time, .. } => {
                self.open.get_mut(call).into_iter().for_each(|span| span.times.exit(thread, time.0));
            }
            Record::End { call, time, section, .. } => {
                let Some(mut span) = self.open.remove(call) else { return };
                span.section = section.map_or(span.section, |section| section.0 as usize);
                self.end(span, time.0);
            }
            Record::Add { event, call: Some(call), time, fields, .. } => {
                self.add_to(call, event.map(|event| event.0 as usize), time.0, fields);
            }
            _ => self.add_rare(record),
        }
    }

    #[inline(never)]
    fn add_rare(&mut self, record: &Record<'_>) {
        match *record {
            Record::Section(section) if section.id.0 as usize == self.sections.len() => {
                self.sections.push(Site::of_span(&section.callsite, &self.limits));
            }
            Record::EventSite(site) if site.id.0 as usize == self.events.len() => {
                self.events.push(Site::of_event(&site.callsite, &self.limits));
            }
            Record::ThreadStart { thread, name, .. } => {
                let (mut row, rules) = (Row::default(), self.limits.of_span().unlimited());
                row.set("thread.id", Any::Int(thread.0.into()), rules);
                name.iter().for_each(|name| row.set("thread.name", Any::Text(label(name)), rules));
                self.threads.insert(thread, Arc::new(row));
            }
            Record::ThreadEnd { thread, .. } => drop(self.threads.remove(&thread)),
            Record::FollowsFrom { call, cause } => self.link(call, cause),
            Record::RemoteParent { call, context } => self.set_remote_parent(call, context),
            _ => {}
        }
    }

    #[inline(always)]
    fn begin(&mut self, parent: Parent, time: u64, fields: Fields<'_>) -> Box<Span> {
        let mut span = self.spares.pop().unwrap_or_default();
        span.times.start(time);
        span.unread.extend_from_slice(fields.bytes);
        if let Some(new @ [_, ..]) = fields.keys.get(self.keys.len()..) {
            self.keys.extend_from_slice(new);
        }
        span.above = if parent == Parent::Root { Above::Nothing } else { Above::Lost };
        if let Parent::Call(parent) = parent
            && let Some(parent) = self.open.get_mut(parent)
        {
            (span.above, span.trace) = (Above::Local(parent.id), parent.trace.clone());
            if span.trace.offset.abs_diff(self.offset) > TOLERATED_DRIFT {
                span.trace.offset = self.offset;
            }
            if let Fate::Wait(part) = span.trace.fate {
                self.tail.join(part);
            }
        }
        span
    }

    #[inline(always)]
    fn start_trace(&mut self, id: u128, remote: Option<&TraceContext>, time: u64, offset: i64) -> Trace {
        let fate = match self.sampler.decide(id, remote) {
            true => Fate::Export,
            false => self.tail.start(time).map_or(Fate::Ignore, Fate::Wait),
        };
        let state = remote.map(TraceContext::tracestate).filter(|state| !state.is_empty()).map(Arc::from);
        Trace { id, state, fate, offset }
    }

    fn set_remote_parent(&mut self, call: CallId, context: &TraceContext) {
        let Some(mut span) = self.open.remove(call) else { return };
        if let Fate::Wait(part) = span.trace.fate {
            self.tail.leave(part);
        }
        span.trace = self.start_trace(context.trace_id(), Some(context), span.times.begin, span.trace.offset);
        span.above = Above::Remote(context.span_id());
        self.open.insert(call, span);
    }

    /// Lets `change` add to a span, within the room that all open ones share. That is done even for one that is not
    /// sampled, since it may yet get a remote parent.
    #[inline(always)]
    fn change(&mut self, call: CallId, change: impl FnOnce(&mut Content, &Trace, &[Site], Room<'_>)) {
        let Some(span) = self.open.get_mut(call) else { return };
        let (before, bytes) = (span.content(&self.keys, &self.limits).extras.len(), MOST_OPEN_BYTES - self.open_bytes);
        let room = Room { limits: &self.limits, bytes, scratch: &mut self.scratch };
        change(&mut span.content, &span.trace, &self.events, room);
        self.open_bytes += span.content.extras.len() - before;
    }

    fn add_to(&mut self, call: CallId, event: Option<usize>, time: u64, fields: Fields<'_>) {
        self.change(call, |content, trace, sites, room| match event.map(|event| sites.get(event)) {
            Some(Some(site)) => content.add_event(site, trace.unix(time), fields, room),
            Some(None) => {}
            None => content.add_fields(fields, room.limits),
        });
    }

    fn link(&mut self, call: CallId, cause: CallId) {
        let cause = self.open.get_mut(cause).map(|cause| (cause.trace.clone(), cause.id));
        self.change(call, |content, _, _, room| match cause {
            Some((trace, id)) => content.add_link(room, |link| trace.put_link(id, link)),
            None => content.drop_link(),
        });
    }

    fn end(&mut self, mut span: Box<Span>, time: u64) {
        span.times.advance(time);
        self.open_bytes -= span.content.extras.len();
        let (fate, is_root) = (span.trace.fate, span.is_local_root());
        match self.sections.get(span.section) {
            Some(site) if fate != Fate::Ignore => {
                let exemplar = Exemplar {
                    has_failed: span.content(&self.keys, &self.limits).has_failed(),
                    section: span.section,
                    trace_id: span.trace.id,
                    span_id: span.id,
                    time: span.trace.unix(span.times.until),
                    wall: span.times.wall(),
                };
                let write = |out: &mut Vec<u8>| out.message(ITEM, |out| span.put(site, &self.limits, out));
                if let Fate::Wait(part) = fate {
                    self.tail.end(part, (&exemplar, is_root), &mut self.outlet, write);
                    self.tail.make_room(self.latest, &mut self.outlet);
                } else {
                    self.outlet.add(&exemplar, write);
                }
            }
            _ => {
                if let Fate::Wait(part) = fate {
                    self.tail.leave(part);
                }
            }
        }
        if self.spares.len() < MOST_SPARES && span.content.capacity() + span.unread.capacity() <= LARGEST_SPARE {
            span.content.clear();
            span.unread.clear();
            self.spares.push(span);
        }
    }

    pub(super) fn flush(&mut self, at_once: bool) {
        self.outlet.flush(at_once);
    }

    /// Of the spans that were exported since the last call.
    pub(super) fn take_exemplars(&mut self) -> Exemplars {
        std::mem::take(&mut self.outlet.exemplars)
    }

    /// Ends the calls that are still open at the last time that is known, and marks them, so that no trace lacks its root.
    pub(super) fn finish(&mut self) {
        let mut open: Vec<_> = std::mem::take(&mut self.open).into_entries().collect();
        open.sort_unstable_by_key(|(call, span)| std::cmp::Reverse((span.times.begin, *call)));
        // They are in no histogram, so they are no exemplars.
        let exemplars = self.take_exemplars();
        for (_, mut span) in open {
            let attributes = &mut span.content(&self.keys, &self.limits).attributes;
            attributes.offer("timeline.unfinished", Any::Bool(true), self.limits.of_span());
            self.end(span, self.latest);
        }
        self.outlet.exemplars = exemplars;
        self.flush(true);
    }
}
