//! From the records of calls to encoded spans.

mod content;
mod outlet;
mod span;
mod spares;
mod tail;
mod times;

use std::sync::Arc;

use content::{Content, Room, Site};
use foldhash::HashMap;
use outlet::Outlet;
use span::{Above, Fate, Span, Trace};
use spares::Spares;
use tail::Tail;
use times::Times;

use super::Config;
use super::attributes::{Row, label};
use super::config::Limits;
use super::metrics::{Exemplar, Exemplars};
use super::request::{ITEM, Request};
use super::wire::{Any, Put};
use crate::record::{CallId, Fields, Parent, Process, Record, Sampler, ThreadId, TraceContext};
use crate::stream::CallMap;

/// The most bytes of events and links in all open spans together.
const MOST_OPEN_BYTES: usize = 64 << 20;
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
    open: CallMap<(Times, Box<Span>)>,
    open_bytes: usize,
    spares: Spares,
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
            open: CallMap::default(),
            open_bytes: 0,
            spares: Spares::default(),
            scratch: Row::default(),
            tail: Tail::new(config),
            outlet: Outlet::new(request, config),
        }
    }

    /// A record that refers to something unknown is ignored.
    #[inline(always)]
    pub(super) fn add(&mut self, record: &Record<'_>) {
        self.latest = self.latest.max(record.reached().0);
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields } => {
                let (mut times, mut span) = (Times::new(time.0), self.begin(parent, fields));
                (span.id, span.section) = (self.process.span_id(call), section.0 as usize);
                span.thread = self.threads.get(&thread).cloned();
                if span.is_local_root() {
                    span.trace = self.start_trace(self.process.trace_id(call), None, time.0, self.offset);
                }
                if entered {
                    times.enter(thread, time.0);
                }
                self.open.insert(call, (times, span));
            }
            Record::Enter { call, thread, time } => {
                self.open.get_mut(call).into_iter().for_each(|(times, _)| times.enter(thread, time.0));
            }
            Record::Exit { call, thread, time, .. } => {
                self.open.get_mut(call).into_iter().for_each(|(times, _)| times.exit(thread, time.0));
            }
            Record::End { call, time, section, .. } => {
                let Some((times, mut span)) = self.open.remove(call) else { return };
                span.section = section.map_or(span.section, |section| section.0 as usize);
                self.end(times, span, time.0);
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
    fn begin(&mut self, parent: Parent, fields: Fields<'_>) -> Box<Span> {
        let mut span = self.spares.span(fields);
        span.above = if parent == Parent::Root { Above::Nothing } else { Above::Lost };
        if let Parent::Call(parent) = parent
            && let Some((_, parent)) = self.open.get_mut(parent)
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
        Trace { id, state, fate, is_random: remote.is_some_and(TraceContext::is_random), offset }
    }

    fn set_remote_parent(&mut self, call: CallId, context: &TraceContext) {
        let Some((times, mut span)) = self.open.remove(call) else { return };
        if let Fate::Wait(part) = span.trace.fate {
            self.tail.leave(part);
        }
        span.trace = self.start_trace(context.trace_id(), Some(context), times.begin, span.trace.offset);
        span.above = Above::Remote(context.span_id());
        self.open.insert(call, (times, span));
    }

    /// Lets `change` add to a span, within the room that all open ones share. That is done even for one that is not
    /// sampled, since it may yet get a remote parent.
    #[inline(always)]
    fn change(&mut self, call: CallId, change: impl FnOnce(&mut Content, &Trace, &[Site], Room<'_>)) {
        let Some((_, span)) = self.open.get_mut(call) else { return };
        let mut content = self.spares.content(span, &self.limits);
        let (before, bytes) = (content.extras.len(), MOST_OPEN_BYTES - self.open_bytes);
        change(
            &mut content,
            &span.trace,
            &self.events,
            Room { limits: &self.limits, bytes, scratch: &mut self.scratch },
        );
        self.open_bytes += span.content.insert(content).extras.len() - before;
    }

    fn add_to(&mut self, call: CallId, event: Option<usize>, time: u64, fields: Fields<'_>) {
        self.change(call, |content, trace, sites, room| match event.map(|event| sites.get(event)) {
            Some(Some(site)) => content.add_event(site, trace.unix(time), fields, room),
            Some(None) => {}
            None => content.add_fields(fields, room.limits),
        });
    }

    fn link(&mut self, call: CallId, cause: CallId) {
        let cause = self.open.get_mut(cause).map(|(_, cause)| (cause.trace.clone(), cause.id));
        self.change(call, |content, _, _, room| match cause {
            Some((trace, id)) => content.add_link(room, |link| trace.put_link(id, link)),
            None => content.drop_link(),
        });
    }

    fn end(&mut self, mut times: Times, mut span: Box<Span>, time: u64) {
        times.advance(time);
        self.open_bytes -= span.content.as_ref().map_or(0, |content| content.extras.len());
        match (self.sections.get(span.section), span.trace.fate) {
            (None, Fate::Wait(part)) => self.tail.leave(part),
            (None, _) | (_, Fate::Ignore) => {}
            (Some(site), fate) => {
                let mut content = self.spares.content(&mut span, &self.limits);
                let exemplar = Exemplar {
                    section: span.section,
                    trace_id: span.trace.id,
                    span_id: span.id,
                    time: span.trace.unix(times.until),
                    wall: times.wall(),
                    has_failed: content.has_failed(),
                };
                let write = |out: &mut Vec<u8>| {
                    let item = out.open(ITEM);
                    span.put(&times, &mut content, site, &self.limits, out);
                    out.close(item);
                };
                if let Fate::Wait(part) = fate {
                    self.tail.end(part, (&exemplar, span.is_local_root()), &mut self.outlet, write);
                    self.tail.make_room(self.latest, &mut self.outlet);
                } else {
                    self.outlet.add(&exemplar, write);
                }
                span.content = Some(content);
            }
        }
        self.spares.give_back(span);
    }

    pub(super) fn flush(&mut self, at_once: bool) {
        self.outlet.flush(at_once);
    }

    /// Of the spans that were exported since the last call.
    pub(super) fn take_exemplars(&mut self) -> Exemplars {
        std::mem::take(&mut self.outlet.exemplars)
    }

    /// Ends the calls that are still open at the last known time, and marks them, so that no trace lacks its root.
    pub(super) fn finish(&mut self) {
        let mut open: Vec<_> = std::mem::take(&mut self.open).into_entries().collect();
        open.sort_unstable_by_key(|(call, (times, _))| std::cmp::Reverse((times.begin, *call)));
        // They are in no histogram, so they are no exemplars.
        let exemplars = self.take_exemplars();
        for (_, (times, mut span)) in open {
            let content = self.spares.content(&mut span, &self.limits);
            span.content.insert(content).attributes.offer(
                "timeline.unfinished",
                Any::Bool(true),
                self.limits.of_span(),
            );
            self.end(times, span, self.latest);
        }
        self.outlet.exemplars = exemplars;
        self.flush(true);
    }
}
