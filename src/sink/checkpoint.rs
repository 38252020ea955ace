//! What an output must be told to take up a stream in its middle.

use std::sync::Arc;

use foldhash::HashMap;

use crate::record::{
    CallId, CallMap, CounterId, Fields, Number, Parent, Process, Record, SectionId, ThreadId, Timestamp, TraceContext,
};
use crate::stats::Catalog;

#[derive(Clone)]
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
}

/// An entry that has had no exit: its order, its call and its time.
type Entry = (u64, CallId, Timestamp);

/// Follows a stream, in memory that follows the number of open calls.
#[derive(Clone, Default)]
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
    /// By counter.
    values: Vec<Number>,
    sampled: Timestamp,
    lost: Option<(Timestamp, u64)>,
}

impl Checkpoint {
    #[inline]
    pub(crate) fn follow(&mut self, record: &Record<'_>) {
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields: given } => {
                let mut fields = Vec::new();
                if !given.is_empty() {
                    given.update_keys(&mut self.keys);
                    fields = self.spare.pop().unwrap_or_default();
                    given.bytes.clone_into(&mut fields);
                }
                self.order += 1;
                self.calls
                    .insert(call, Open { order: self.order, section, parent, thread, time, fields, remote: None });
                if entered {
                    self.entries.entry(thread).or_default().push((self.order, call, time));
                }
            }
            Record::Enter { call, thread, time } => {
                self.order += 1;
                self.entries.entry(thread).or_default().push((self.order, call, time));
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
                self.calls.get_mut(call).into_iter().for_each(|open| fields.replace_in(&mut open.fields));
            }
            Record::Add { .. } => {}
            _ => self.follow_rare(record),
        }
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

    /// The start of a stream that the next record can follow: every declaration, and the open calls with their entries.
    pub(crate) fn replay(&self, mut out: impl FnMut(&Record<'_>)) {
        let Some(process) = &self.process else { return };
        out(&Record::Process(process));
        self.catalog.records_since([0; 3]).for_each(|record| out(&record));

        let mut calls: Vec<(CallId, &Open)> = self.calls.iter().collect();
        calls.sort_unstable_by_key(|(_, open)| open.order);
        let mut threads: Vec<ThreadId> =
            self.names.keys().copied().chain(calls.iter().map(|(_, it)| it.thread)).collect();
        threads.sort_unstable();
        threads.dedup();
        for &thread in &threads {
            let (time, name) =
                self.names.get(&thread).map_or((process.start, None), |(time, name)| (*time, name.as_deref()));
            out(&Record::ThreadStart { thread, time, name });
        }

        let entries = self.entries.iter().flat_map(|(&thread, all)| all.iter().map(move |&entry| (entry, thread)));
        let mut entries: Vec<(Entry, ThreadId)> = entries.collect();
        entries.sort_unstable();
        let mut entries = entries.into_iter().peekable();
        let enter = |((_, call, time), thread): (Entry, ThreadId)| Record::Enter { call, thread, time };
        for &(call, &Open { order, section, parent, thread, time, ref fields, ref remote }) in &calls {
            std::iter::from_fn(|| entries.next_if(|((at, ..), _)| *at < order)).for_each(|entry| out(&enter(entry)));
            let entered = entries.next_if(|((at, ..), _)| *at == order).is_some();
            let has_ended = matches!(parent, Parent::Call(parent) if self.calls.get(parent).is_none());
            let (parent, fields) =
                (if has_ended { Parent::Lost } else { parent }, Fields { keys: &self.keys, bytes: fields });
            out(&Record::Begin { call, section, parent, thread, time, entered, fields });
            remote.iter().for_each(|context| out(&Record::RemoteParent { call, context }));
        }
        entries.for_each(|entry| out(&enter(entry)));

        // A call can outlive the thread that made it.
        for thread in threads.into_iter().filter(|thread| !self.names.contains_key(thread)) {
            let made = calls.iter().rev().find(|(_, open)| open.thread == thread);
            out(&Record::ThreadEnd { thread, time: made.map_or(process.start, |(_, open)| open.time) });
        }
        self.lost.inspect(|&(time, total)| out(&Record::Lost { time, total }));
        self.replay_samples(out);
    }

    /// The latest value of every counter.
    pub(crate) fn replay_samples(&self, mut out: impl FnMut(&Record<'_>)) {
        let values: Vec<(CounterId, Number)> = (0..).map(CounterId).zip(self.values.iter().copied()).collect();
        if !values.is_empty() {
            out(&Record::Samples { time: self.sampled, values: &values });
        }
    }
}
