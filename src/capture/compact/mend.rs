//! Keeps a stream well formed across a block that had to be skipped.

use foldhash::HashSet;

use crate::record::{CallId, CallMap, Parent, Record, ThreadId, Timestamp};

/// Follows which calls are open and entered, so that after a gap it knows what the records can still refer to.
#[derive(Default)]
pub(super) struct Mender {
    open: CallMap<()>,
    entries: Vec<(CallId, ThreadId)>,
    threads: HashSet<ThreadId>,
    latest: Timestamp,
    has_gap: bool,
    /// What the recorder has lost, and what has been skipped or dropped here.
    recorded_loss: u64,
    pub(super) own_loss: u64,
    told_loss: u64,
    /// Records to give out before the next one from the file, the first at the end.
    pub(super) queue: Vec<Record<'static>>,
}

impl Mender {
    pub(super) fn has_gap(&self) -> bool {
        self.has_gap
    }

    /// Nothing says when the entries that were going on have ended, so they end here, and no time is invented.
    pub(super) fn gap(&mut self) {
        let time = self.latest;
        self.queue.extend(self.entries.drain(..).map(|(call, thread)| Record::Exit {
            call,
            thread,
            time,
            stray: false,
        }));
        self.has_gap = true;
    }

    /// The record that tells of loss that is new since the last one.
    pub(super) fn loss(&mut self) -> Option<Record<'static>> {
        let total = self.recorded_loss.saturating_add(self.own_loss);
        (std::mem::replace(&mut self.told_loss, total) < total).then_some(Record::Lost { time: self.latest, total })
    }

    #[inline(always)]
    fn leave(&mut self, call: CallId, thread: ThreadId) -> bool {
        self.entries.pop_if(|last| *last == (call, thread)).is_some()
            || self
                .entries
                .iter()
                .rposition(|&entry| entry == (call, thread))
                .map(|at| self.entries.remove(at))
                .is_some()
    }

    /// Follows a record of a stream that has had no gap.
    #[inline(always)]
    pub(super) fn follow(&mut self, record: &Record<'_>) {
        match *record {
            Record::Begin { call, thread, time, entered, .. } => {
                self.open.insert(call, ());
                if entered {
                    self.entries.push((call, thread));
                }
                self.latest = time;
            }
            Record::Enter { call, thread, time } => (self.entries.push((call, thread)), self.latest = time).0,
            Record::Exit { call, thread, time, .. } => (self.leave(call, thread), self.latest = time).1,
            Record::End { call, thread, time, exits, .. } => {
                self.open.remove(call);
                if exits && self.leave(call, thread) {
                    self.latest = time;
                }
            }
            Record::ThreadStart { thread, .. } => _ = self.threads.insert(thread),
            Record::ThreadEnd { thread, .. } => _ = self.threads.remove(&thread),
            Record::Lost { total, .. } => {
                (self.recorded_loss, self.told_loss) = (total, total.saturating_add(self.own_loss))
            }
            _ => self.latest = self.latest.max(record.time().unwrap_or_default()),
        }
    }

    /// Whether a record that borrows from its reader can be given out. One that cannot is counted.
    pub(super) fn admits(&mut self, record: &Record<'_>) -> bool {
        let is_orphan =
            matches!(*record, Record::RemoteParent { call, .. } if self.has_gap && self.open.get_mut(call).is_none());
        self.own_loss = self.own_loss.saturating_add(is_orphan.into());
        !is_orphan
    }

    /// After a gap: follows a record, and queues what is to be given out in its place.
    pub(super) fn mend(&mut self, mut record: Record<'static>) {
        let mut is_open = |call: CallId| self.open.get_mut(call).is_some();
        let (is_sound, thread) = match &mut record {
            Record::Begin { parent, thread, .. } => {
                if matches!(*parent, Parent::Call(call) if !is_open(call)) {
                    *parent = Parent::Lost;
                }
                (true, Some(*thread))
            }
            Record::Enter { call, thread, .. } => (is_open(*call), Some(*thread)),
            Record::Exit { call, thread, .. } => (self.entries.contains(&(*call, *thread)), Some(*thread)),
            Record::End { call, thread, exits, .. } => {
                *exits &= self.entries.contains(&(*call, *thread));
                (is_open(*call), Some(*thread))
            }
            Record::Add { call, thread, .. } => (call.is_none_or(is_open), Some(*thread)),
            Record::FollowsFrom { call, cause } => (is_open(*call) && is_open(*cause), None),
            Record::ThreadEnd { thread, .. } => (true, Some(*thread)),
            _ => (true, None),
        };
        if !is_sound {
            self.own_loss = self.own_loss.saturating_add(1);
            return;
        }
        let start = thread.filter(|&thread| self.threads.insert(thread));
        let start =
            start.map(|thread| Record::ThreadStart { thread, time: record.time().unwrap_or_default(), name: None });
        self.follow(&record);
        if let Record::Lost { total, .. } = &mut record {
            *total = self.told_loss;
        }
        let loss = matches!(record, Record::Watermark { .. } | Record::Finish { .. }).then(|| self.loss()).flatten();
        self.queue.extend([Some(record), start, loss].into_iter().flatten());
    }
}
