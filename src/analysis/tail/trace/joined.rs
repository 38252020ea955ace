//! Puts one episode together from those of several runs.

use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::{Entry, TraceWaterfall};
use crate::analysis::tail::Waterfall;
use crate::analysis::tail::episode::{Episode, Event, Part, PartFields, Work};
use crate::analysis::tail::path::PathFinder;
use crate::analysis::{Name, RunInfo};
use crate::record::{CallId, EventId, EventSite, FieldBuffer, Fields, Record, Section, SectionId, ThreadId, Timestamp};
use crate::stats::text::Readable;

/// One episode that is being put together from those of several runs.
pub(super) struct Joined<'a> {
    first: Entry<'a>,
    episode: Episode,
    /// The first run's declarations, followed by those of the others under new ids.
    info: RunInfo,
    names: Vec<Name>,
    /// The offsets of the ids of each run that has been declared.
    offsets: HashMap<usize, IdOffsets>,
    fields: FieldBuffer,
    /// The episode that each part comes from.
    origins: Vec<Entry<'a>>,
    /// The runs and the calls of the parts.
    calls: HashSet<(usize, CallId)>,
    /// The most that a callee began before its caller, according to their clocks.
    largest_lead: u64,
    /// Whether a callee went on long after its caller.
    has_late_callee: bool,
    /// The real ends of the parts that are taken to end with their callers, by their indexes.
    real_ends: HashMap<usize, u64>,
}

#[derive(Clone, Copy, Default)]
struct IdOffsets {
    section: u32,
    event: u32,
}

impl<'a> Joined<'a> {
    pub(super) fn new(first: Entry<'a>) -> Joined<'a> {
        let info = first.part.info.clone();
        let mut joined = Joined {
            first,
            episode: first.collected.episode.clone(),
            names: info.names(),
            offsets: HashMap::from_iter([(first.run, IdOffsets::default())]),
            fields: FieldBuffer::continuing(info.fields(&[]).keys),
            info,
            origins: Vec::new(),
            calls: HashSet::default(),
            largest_lead: 0,
            has_late_callee: false,
            real_ends: HashMap::default(),
        };
        joined.note_origin(first);
        joined
    }

    fn note_origin(&mut self, entry: Entry<'a>) {
        self.origins.resize(self.episode.parts.len(), entry);
        let calls = entry.collected.episode.parts.iter().filter_map(|part| part.call);
        self.calls.extend(calls.map(|call| (entry.run, call)));
    }

    /// Appends each of `entries` that one of the parts has called, and then those that these have called.
    pub(super) fn with_callees(mut self, entries: &[Entry<'a>]) -> Joined<'a> {
        let mut callees = HashMap::<u64, Vec<Entry<'a>>>::default();
        for &entry in entries {
            if let Some(parent) = entry.remote_parent() {
                callees.entry(parent).or_default().push(entry);
            }
        }
        let mut caller = 0;
        while caller < self.episode.parts.len() && !callees.is_empty() {
            let span = self.episode.parts[caller].call.and_then(|call| self.origins[caller].part.span_id(call));
            for callee in span.and_then(|span| callees.remove(&span)).unwrap_or_default() {
                // A call can be both a local descendant and a remote one.
                if !self.calls.contains(&(callee.run, callee.collected.call)) {
                    self.append(callee, caller);
                }
            }
            caller += 1;
        }
        self
    }

    /// Returns the time on the first run's clock at which `callee` begins.
    fn place(&mut self, callee: Entry<'a>, caller: Part) -> u64 {
        let since_first = i128::from(callee.start()) - i128::from(self.first.start());
        let by_clock = i128::from(self.episode.root().begin) + since_first;
        let wall = callee.collected.episode.wall();
        if let Ok(begin) = u64::try_from(by_clock)
            && begin >= caller.begin
        {
            return begin;
        }
        // The clocks differ. The best guess is that the way there took as long as the way back.
        let lead = i128::from(caller.begin) - by_clock;
        self.largest_lead = self.largest_lead.max(u64::try_from(lead).unwrap_or(u64::MAX));
        caller.begin.saturating_add(caller.wall.unwrap_or(0).saturating_sub(wall) / 2)
    }

    /// Appends the episode of `callee` below the part with the index `caller`.
    fn append(&mut self, callee: Entry<'a>, caller: usize) {
        let theirs = &callee.collected.episode;
        let offsets = self.declare(callee);
        let begin = self.place(callee, self.episode.parts[caller]);
        let shift = |time: u64| begin.saturating_add(time.saturating_sub(theirs.root().begin));
        let first_part = self.episode.parts.len() as u32;

        for part in &theirs.parts {
            self.episode.parts.push(Part {
                parent: first_part + part.parent,
                task: first_part + part.task,
                section: SectionId(offsets.section + part.section.0),
                begin: shift(part.begin),
                until: if part.wall.is_some() { shift(part.until) } else { part.until },
                ..*part
            });
        }
        let root = &mut self.episode.parts[first_part as usize];
        root.parent = caller as u32;
        root.wall = root.wall.filter(|_| !callee.collected.is_open);
        self.end_with_caller(first_part as usize, caller);
        for work in &theirs.work {
            self.episode.work.push(Work {
                task: first_part + work.task,
                part: first_part + work.part,
                thread: work.thread,
                start: shift(work.start),
                end: shift(work.end),
            });
        }
        for fields in &theirs.fields {
            let bytes = self.store(callee.part.info.fields(&theirs.bytes[fields.bytes.clone()]));
            self.episode.fields.push(PartFields { part: first_part + fields.part, bytes });
        }
        for event in &theirs.events {
            let fields = self.store(callee.part.info.fields(&theirs.bytes[event.fields.clone()]));
            let site = EventId(offsets.event.saturating_add(event.site.0));
            self.episode.events.push(Event { part: first_part + event.part, site, time: shift(event.time), fields });
        }
        self.episode.events_left_out += theirs.events_left_out;
        self.note_origin(callee);
    }

    /// Puts the callee that was appended last on the critical path if it ends just after its caller. `first` is its root.
    ///
    /// A server often closes its span only after the client has the answer. A callee that spends most of its time after
    /// the caller's end was not waited for.
    fn end_with_caller(&mut self, first: usize, caller: usize) {
        let caller_end = self.episode.parts[caller].until;
        let Part { begin, until, .. } = self.episode.parts[first];
        if until <= caller_end {
            return;
        }
        if until - caller_end > caller_end.saturating_sub(begin) {
            self.has_late_callee = true;
            return;
        }
        for (index, part) in self.episode.parts.iter_mut().enumerate().skip(first) {
            if part.begin < caller_end && (caller_end + 1..=until).contains(&part.until) {
                self.real_ends.insert(index, part.until);
                part.until = caller_end;
            }
        }
    }

    /// Declares the sections and event sites of the entry's run, unless that has been done.
    fn declare(&mut self, entry: Entry<'a>) -> IdOffsets {
        if let Some(&offsets) = self.offsets.get(&entry.run) {
            return offsets;
        }
        let ours = &self.info.catalog;
        let offsets = IdOffsets { section: ours.sections.len() as u32, event: ours.events.len() as u32 };
        let theirs = &entry.part.info;
        for section in theirs.catalog.sections.iter() {
            let id = SectionId(offsets.section + section.id.0);
            let base = SectionId(offsets.section + theirs.base_of(section.id).0);
            self.info.add(&Record::Section(&Section { id, base, ..Section::clone(section) }));
        }
        for site in &theirs.catalog.events {
            let id = EventId(offsets.event + site.id.0);
            self.info.add(&Record::EventSite(&EventSite::new(id, site.callsite.clone())));
        }
        self.names.extend(theirs.names());
        self.offsets.insert(entry.run, offsets);
        offsets
    }

    /// Copies fields of another run into the episode, under the names that `info` knows. Returns their range.
    fn store(&mut self, fields: Fields<'_>) -> Range<usize> {
        self.fields.copy_from(fields);
        let fields = self.fields.fields();
        self.info.add(&Record::add(None, None, ThreadId(0), Timestamp(0)).with_fields(fields));
        let start = self.episode.bytes.len();
        self.episode.bytes.extend_from_slice(fields.bytes);
        start..self.episode.bytes.len()
    }

    pub(super) fn draw(self) -> TraceWaterfall {
        let warnings = self.warnings();
        let parts = self.episode.parts.to_vec();
        let mut waterfall = Waterfall::new(self.episode, &mut PathFinder::default(), &self.info, &self.names);
        let mut origins = Vec::new();
        for step in &mut waterfall.steps {
            let origin = self.origins[step.part];
            let has_outcomes = origin.part.info.process.as_ref().is_some_and(|process| process.has_outcomes);
            step.cancelled = has_outcomes.then_some(parts[step.part].outcome.cancelled);
            if let Some(end) = self.real_ends.get(&step.part) {
                step.end = Duration::from_nanos(end.saturating_sub(parts[0].begin)).min(waterfall.wall);
            }
            origins.push((origin.run, parts[step.part].call));
        }
        if self.first.collected.is_open {
            waterfall.steps[0].wall = None;
        }
        let remote_parent = self.first.remote_parent();
        TraceWaterfall { waterfall, origins, start_unix_nanos: self.first.start(), remote_parent, warnings }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.largest_lead > 0 {
            warnings.push(format!(
                "The clocks of the processes differ: a call began {} before the call that caused it. It is drawn in \
                 the middle of its caller, so its start is a guess.",
                Readable(Duration::from_nanos(self.largest_lead))
            ));
        }
        if self.has_late_callee {
            warnings.push(
                "A call in another process ended long after the call that caused it. Either that did not wait for it, or \
                 their clocks differ."
                    .to_owned(),
            );
        }
        let not_followed: HashMap<usize, u64> =
            self.origins.iter().map(|origin| (origin.run, origin.part.calls_not_followed)).collect();
        let not_followed: u64 = not_followed.values().sum();
        if not_followed > 0 {
            warnings.push(format!(
                "{not_followed} calls were not followed for lack of memory, so their time counts for their callers."
            ));
        }
        warnings
    }
}
