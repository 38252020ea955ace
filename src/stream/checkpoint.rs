//! What an output must be told to take up a stream in its middle.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use foldhash::HashMap;

use crate::record::{
    CallId, CounterId, Fields, Number, Parent, Part, Process, Record, SectionId, ThreadId, Timestamp, TraceContext,
};
use crate::stream::{CallMap, Catalog};

struct Open {
    /// Its place among the Begins and the entries.
    order: u64,
    section: SectionId,
    parent: Parent,
    thread: ThreadId,
    time: Timestamp,
    /// The latest value of each.
    fields: Vec<u8>,
    remote: Option<Box<TraceContext>>,
    /// Whether its latest entry was made right inside its parent.
    ran_in_parent: bool,
}

/// An entry that has had no exit: its order, its call and its time.
type Entry = (u64, CallId, Timestamp);

/// Follows a stream, in memory that follows the number of open calls.
#[derive(Default)]
pub(crate) struct Checkpoint {
    process: Option<Process>,
    catalog: Catalog,
    keys: Vec<Arc<str>>,
    names: HashMap<ThreadId, (Timestamp, Option<String>)>,
    entries: HashMap<ThreadId, Vec<Entry>>,
    calls: CallMap<Open>,
    /// Field buffers of ended calls, for the next ones.
    spare: Vec<Vec<u8>>,
    order: u64,
    /// How many timeline records there have been.
    position: u64,
    latest: Timestamp,
    /// By counter.
    values: Vec<Number>,
    sampled: Timestamp,
    lost: Option<(Timestamp, u64)>,
}

impl Checkpoint {
    #[inline]
    pub(crate) fn follow(&mut self, record: &Record<'_>) {
        self.position += u64::from(record.is_timeline());
        self.latest = self.time_with(record);
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields: given } => {
                let mut fields = Vec::new();
                if !given.is_empty() {
                    given.update_keys(&mut self.keys);
                    fields = self.spare.pop().unwrap_or_default();
                    given.bytes.clone_into(&mut fields);
                }
                self.order += 1;
                let ran_in_parent = entered && self.enter(call, thread, time) == parent;
                self.calls.insert(
                    call,
                    Open { order: self.order, section, parent, thread, time, fields, remote: None, ran_in_parent },
                );
            }
            Record::Enter { call, thread, time } => {
                self.order += 1;
                let within = self.enter(call, thread, time);
                self.calls.get_mut(call).into_iter().for_each(|open| open.ran_in_parent = within == open.parent);
            }
            Record::Exit { call, thread, .. } => self.leave(call, thread),
            Record::End { call, thread, exits, .. } => {
                if exits {
                    self.leave(call, thread);
                }
                self.spare.extend(self.calls.remove(call).map(|open| open.fields).filter(|it| it.capacity() > 0));
            }
            Record::Add { event: None, call: Some(call), fields, .. } => {
                fields.update_keys(&mut self.keys);
                if let Some(open) = self.calls.get_mut(call) {
                    // Its End gives a buffer back, so it must take one.
                    if open.fields.capacity() == 0 {
                        open.fields = self.spare.pop().unwrap_or_default();
                        open.fields.clear();
                    }
                    fields.replace_in(&mut open.fields);
                }
            }
            Record::Add { .. } => {}
            _ => self.follow_rare(record),
        }
    }

    /// Gives what the thread was in.
    #[inline]
    fn enter(&mut self, call: CallId, thread: ThreadId, time: Timestamp) -> Parent {
        let entries = self.entries.entry(thread).or_default();
        let within = entries.last().map_or(Parent::Root, |&(_, call, _)| Parent::Call(call));
        entries.push((self.order, call, time));
        within
    }

    #[inline]
    fn leave(&mut self, call: CallId, thread: ThreadId) {
        if let Some(entries) = self.entries.get_mut(&thread) {
            entries.iter().rposition(|&(_, entered, _)| entered == call).map(|at| entries.remove(at));
        }
    }

    #[inline(never)]
    fn follow_rare(&mut self, record: &Record<'_>) {
        match *record {
            Record::Process(process) => self.process = Some(process.clone()),
            Record::ThreadStart { thread, time, name } => {
                _ = self.names.insert(thread, (time, name.map(str::to_owned)))
            }
            Record::ThreadEnd { thread, .. } => _ = (self.names.remove(&thread), self.entries.remove(&thread)),
            Record::RemoteParent { call, context } => {
                self.calls.get_mut(call).into_iter().for_each(|open| open.remote = Some(Box::new(context.clone())));
            }
            Record::Samples { time, values } => {
                self.values.resize(self.catalog.counters.len(), Number::default());
                self.sampled = time;
                for &(id, value) in values {
                    self.values.get_mut(id.0 as usize).into_iter().for_each(|known| *known = value);
                }
            }
            Record::Lost { time, total } => self.lost = Some((time, total)),
            _ => _ = self.catalog.declare(record),
        }
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// How far the timeline has come with this record.
    #[inline]
    pub(crate) fn time_with(&self, record: &Record<'_>) -> Timestamp {
        self.latest.max(record.reached())
    }

    /// How far the timeline has come.
    pub(crate) fn latest(&self) -> Timestamp {
        self.latest
    }

    /// The section and the time that an open call began with.
    #[inline]
    pub(crate) fn begin_of(&self, call: CallId) -> Option<(SectionId, Timestamp)> {
        self.calls.get(call).map(|open| (open.section, open.time))
    }

    /// The open calls whose Begin `is_old`, newest first, but for those that only a background child keeps open.
    ///
    /// A call that nobody is inside, and that has children, is taken to be waiting for one that is unfinished itself and
    /// that ran within it when it last ran. That is how an awaited future is polled, and a spawned one is not.
    pub(crate) fn unfinished(&self, is_old: impl Fn(Timestamp) -> bool) -> Vec<(CallId, SectionId, Timestamp)> {
        if !self.calls.iter().any(|(_, open)| is_old(open.time)) {
            return Vec::new();
        }
        let mut calls: Vec<_> = self.calls.iter().collect();
        // So that each comes before its parent.
        calls.sort_unstable_by_key(|(_, open)| std::cmp::Reverse(open.order));
        let mut is_unfinished: HashMap<CallId, bool> =
            self.entries.values().flatten().map(|entry| (entry.1, true)).collect();
        calls.retain(|(call, open)| {
            let goes_on = is_unfinished.remove(call).unwrap_or(true);
            if let Parent::Call(parent) = open.parent {
                *is_unfinished.entry(parent).or_default() |= goes_on && open.ran_in_parent;
            }
            goes_on && is_old(open.time)
        });
        calls.into_iter().map(|(call, open)| (call, open.section, open.time)).collect()
    }

    /// The start of a stream that the next record can follow: every declaration, and the open calls with their entries.
    ///
    /// With `is_dump`, the stream is a [`Part`].
    pub(crate) fn replay<E>(
        &self,
        is_dump: Option<bool>,
        mut out: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(process) = &self.process else { return Ok(()) };
        let mut calls: Vec<(CallId, &Open)> = self.calls.iter().collect();
        calls.sort_unstable_by_key(|(_, open)| open.order);
        let entries = self.entries.iter().flat_map(|(&thread, all)| all.iter().map(move |&entry| (entry, thread)));
        let mut entries: Vec<(Entry, ThreadId)> = entries.collect();
        entries.sort_unstable();
        let mut carried = 0;
        let Ok(()) = self.replay_calls(&calls, &entries, |_| {
            carried += 1;
            Ok::<(), Infallible>(())
        });
        let part = is_dump.map(|is_dump| Part { is_dump, position: self.position, carried });
        out(&Record::Process(&Process { part, ..process.clone() }))?;
        self.catalog.records_since([0; 3]).try_for_each(|record| out(&record))?;

        // A call can outlive the thread that made it.
        let ended: BTreeMap<ThreadId, Timestamp> = calls
            .iter()
            .map(|(_, open)| (open.thread, open.time))
            .filter(|(it, _)| !self.names.contains_key(it))
            .collect();
        let running = self.names.iter().map(|(&thread, (time, name))| (thread, (*time, name.as_deref())));
        let threads: BTreeMap<_, _> =
            running.chain(ended.keys().map(|&thread| (thread, (process.start, None)))).collect();
        threads.into_iter().try_for_each(|(thread, (time, name))| out(&Record::ThreadStart { thread, time, name }))?;
        self.replay_calls(&calls, &entries, &mut out)?;
        ended.into_iter().try_for_each(|(thread, time)| out(&Record::ThreadEnd { thread, time }))?;

        self.lost.into_iter().try_for_each(|(time, total)| out(&Record::Lost { time, total }))?;
        let values: Vec<(CounterId, Number)> = (0..).map(CounterId).zip(self.values.iter().copied()).collect();
        if values.is_empty() { Ok(()) } else { out(&Record::Samples { time: self.sampled, values: &values }) }
    }

    /// Both are in order.
    fn replay_calls<E>(
        &self,
        calls: &[(CallId, &Open)],
        entries: &[(Entry, ThreadId)],
        mut out: impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut entries = entries.iter().copied().peekable();
        let enter = |((_, call, time), thread): (Entry, ThreadId)| Record::Enter { call, thread, time };
        for &(call, &Open { order, section, parent, thread, time, ref fields, ref remote, .. }) in calls {
            std::iter::from_fn(|| entries.next_if(|((at, ..), _)| *at < order)).try_for_each(|it| out(&enter(it)))?;
            let entered = entries.next_if(|((at, ..), _)| *at == order).is_some();
            let has_ended = matches!(parent, Parent::Call(parent) if self.calls.get(parent).is_none());
            let (parent, fields) =
                (if has_ended { Parent::Lost } else { parent }, Fields { keys: &self.keys, bytes: fields });
            out(&Record::Begin { call, section, parent, thread, time, entered, fields })?;
            remote.iter().try_for_each(|context| out(&Record::RemoteParent { call, context }))?;
        }
        entries.try_for_each(|entry| out(&enter(entry)))
    }
}
