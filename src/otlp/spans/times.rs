//! One call's busy and idle time, as a section's figures define them.

use crate::record::ThreadId;

/// A thread that is inside a call, and how often it has entered.
type Entries = (ThreadId, u32);

/// Small, since every entry and exit of a busy program's many open calls has to fetch it.
pub(super) struct Times {
    pub(super) begin: u64,
    /// Up to when `busy` and `idle` go.
    pub(super) until: u64,
    pub(super) busy: u64,
    pub(super) idle: u64,
    /// With no entries, no thread is inside.
    first: Entries,
    #[allow(clippy::box_collection, reason = "it is rarely there, and takes a third of the room")]
    others: Option<Box<Vec<Entries>>>,
}

impl Times {
    #[inline(always)]
    pub(super) fn new(begin: u64) -> Times {
        Times { begin, until: begin, busy: 0, idle: 0, first: (ThreadId(0), 0), others: None }
    }

    #[inline(always)]
    pub(super) fn advance(&mut self, time: u64) {
        let passed = time.saturating_sub(self.until);
        self.until += passed;
        if self.first.1 == 0 {
            self.idle += passed;
        } else {
            let threads = 1 + self.others.as_ref().map_or(0, |others| others.len() as u64);
            self.busy = self.busy.saturating_add(passed.saturating_mul(threads));
        }
    }

    #[inline(always)]
    pub(super) fn enter(&mut self, thread: ThreadId, time: u64) {
        self.advance(time);
        if self.first.1 == 0 || self.first.0 == thread {
            self.first = (thread, self.first.1.saturating_add(1));
            return;
        }
        let others = self.others.get_or_insert_default();
        match others.iter_mut().find(|(known, _)| *known == thread) {
            Some((_, entries)) => *entries = entries.saturating_add(1),
            None => others.push((thread, 1)),
        }
    }

    #[inline(always)]
    pub(super) fn exit(&mut self, thread: ThreadId, time: u64) {
        self.advance(time);
        let is_still_inside = |(known, entries): &mut Entries| {
            *entries = entries.saturating_sub((*known == thread).into());
            *entries > 0
        };
        let is_first_inside = is_still_inside(&mut self.first);
        if let Some(others) = &mut self.others {
            others.retain_mut(is_still_inside);
            if !is_first_inside {
                self.first = others.pop().unwrap_or(self.first);
            }
        }
    }

    pub(super) fn wall(&self) -> u64 {
        self.until - self.begin
    }
}
