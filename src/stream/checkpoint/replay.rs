//! Turns a checkpoint back into records.

use std::collections::BTreeMap;

use super::{Checkpoint, OpenCall, OpenEntry};
use crate::record::{CallId, CounterId, Fields, Number, Parent, Part, Process, Record, ThreadId, Timestamp};
use crate::stream::ChargedVec;

/// The kind of stream that starts from a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NewStream {
    /// A stream that is never joined with others, such as a selection or a live connection.
    Standalone,
    /// A rotated file, which is marked as a [`Part`] of the run.
    RotatedFile,
    /// A dump of the flight recorder, which is also marked as a [`Part`].
    Dump,
}

/// The open calls and entries of a checkpoint, each sorted by the order in which they happened.
struct OpenState<'a> {
    calls: ChargedVec<(CallId, &'a OpenCall)>,
    entries: ChargedVec<(ThreadId, &'a OpenEntry)>,
}

impl OpenState<'_> {
    /// Returns the number of timeline records that repeat this state.
    fn record_count(&self) -> u64 {
        let remote_parents = self.calls.iter().filter(|(_, open)| open.remote_parent.is_some()).count();
        let is_part_of_begin =
            |entry: &OpenEntry| self.calls.binary_search_by_key(&entry.order, |(_, open)| open.order).is_ok();
        let separate_entries = self.entries.iter().filter(|(_, entry)| !is_part_of_begin(entry)).count();
        (self.calls.len() + remote_parents + separate_entries) as u64
    }
}

impl Checkpoint {
    /// Passes to `out` the start of a stream that the next record can follow: all declarations, the data about the whole
    /// run, the open calls with their entries, the loss so far, and the counters' values.
    pub(crate) fn replay<E>(
        &self,
        kind: NewStream,
        out: &mut dyn FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(process) = &self.process else { return Ok(()) };
        let state = self.open_state();
        let part = (kind != NewStream::Standalone).then(|| Part {
            is_dump: kind == NewStream::Dump,
            position: self.position,
            carried: state.record_count(),
        });
        out(&Record::Process(&Process { part, ..process.clone() }))?;
        for record in self.catalog.records().chain(self.extensions.records()) {
            out(&record)?;
        }

        // A call can outlive the thread that made it. Such a thread is declared for the Begin, and then ended again.
        let mut ended_threads = BTreeMap::<ThreadId, Timestamp>::new();
        for (_, open) in &state.calls {
            if self.walker.threads.find(open.thread).is_none_or(|thread| thread.data.is_none()) {
                ended_threads.insert(open.thread, open.begin);
            }
        }
        let mut threads = self.walker.threads.ids();
        threads.extend(ended_threads.keys());
        threads.sort_unstable();
        threads.dedup();
        for thread in threads {
            if let Some(start) = self.walker.threads.find(thread).and_then(|known| known.data.as_ref()) {
                out(&Record::ThreadStart { thread, time: start.time, name: start.name.as_deref() })?;
            } else if ended_threads.contains_key(&thread) {
                out(&Record::ThreadStart { thread, time: process.start, name: None })?;
            }
        }
        self.replay_calls(&state, out)?;
        for (thread, time) in ended_threads {
            out(&Record::ThreadEnd { thread, time })?;
        }

        if let Some(loss) = &self.last_loss {
            out(loss)?;
        }
        let values: Vec<(CounterId, Number)> = (0..).map(CounterId).zip(self.counter_values.iter().copied()).collect();
        if !values.is_empty() {
            out(&Record::Samples { time: self.last_sample_time, values: &values })?;
        }
        Ok(())
    }

    fn open_state(&self) -> OpenState<'_> {
        let mut calls = ChargedVec::new(&self.budget);
        calls.extend(self.walker.calls.iter());
        calls.sort_unstable_by_key(|(_, open)| open.order);

        let mut entries = ChargedVec::new(&self.budget);
        for (id, thread) in self.walker.threads.iter() {
            entries.extend(thread.stack.iter().map(|entry| (id, entry)));
        }
        entries.sort_unstable_by_key(|(_, entry)| entry.order);
        OpenState { calls, entries }
    }

    /// Passes on the Begins and the entries, merged into their original order.
    fn replay_calls<E>(
        &self,
        state: &OpenState<'_>,
        out: &mut dyn FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut entries = state.entries.iter().copied().peekable();
        for &(call, open) in &state.calls {
            while let Some((thread, entry)) = entries.next_if(|(_, entry)| entry.order < open.order) {
                out(&Record::Enter { call: entry.call, thread, time: entry.time })?;
            }
            let entered = entries.next_if(|(_, entry)| entry.order == open.order).is_some();
            let parent = match open.parent {
                Parent::Call(parent) if !self.walker.calls.contains(parent) => Parent::Lost,
                parent => parent,
            };
            let fields = Fields { keys: &self.field_names, bytes: open.fields.as_deref().unwrap_or_default() };
            let OpenCall { section, thread, begin: time, .. } = *open;
            out(&Record::Begin { call, section, parent, thread, time, entered, fields })?;
            if let Some(remote) = &open.remote_parent {
                out(&Record::RemoteParent { call, context: &remote.context })?;
            }
        }
        for (thread, entry) in entries {
            out(&Record::Enter { call: entry.call, thread, time: entry.time })?;
        }
        Ok(())
    }
}
