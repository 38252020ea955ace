//! What a span or an event does to the statistics and to the timeline. A `key` is a span's `tracing` id.

use super::Recorder;
use super::batch::{self, Header, kind};
use super::lane::{Action, Entered, Previous};
use super::slots::{Live, Slot};
use super::threads::Here;
use crate::record::{CallId, EventId, SectionId};

/// A first entry is the call's Begin only if it follows the creation within this many nanoseconds.
pub(super) const PROMPT_ENTRY: u64 = 1_000_000;

impl Recorder {
    /// The open call of a span, if it is being recorded.
    #[inline(always)]
    pub(crate) fn find(&self, key: u64) -> Option<&Slot> {
        self.slots.find(key)
    }

    /// `base` is the section of the span's callsite, and `section` that of its group, or the same.
    #[inline]
    pub(crate) fn begin(&self, key: u64, base: SectionId, section: SectionId, parent: Option<&Slot>, fields: &[u8]) {
        let Some(here) = Here::enter(self).map(Here::after_waiting) else { return };
        let (slot, mut live, shadows) = self.slots.claim(key);
        self.act(here.lane, |action| {
            action.read_clock();
            let parent_word = match parent.map(|parent| action.refer_to(parent)) {
                None => batch::ROOT,
                Some((_, true)) => batch::LOST_PARENT,
                Some((parent, false)) => parent.0,
            };
            let (id, time) = (action.new_call(), action.lane.time);
            let header = Header { kind: kind::BEGIN, id: section.0, time, call: id };
            let written = action.offer(true, header, [parent_word, batch::NOT_ENTERED], fields);
            let call = action.lane.times.begin(action.sheet, section, time);
            *live = Live { call, base, section, lane: action.lane.index, parent: parent.map_or(0, Slot::key), shadows };
            slot.open(key, id, !written, time);
            action.lane.previous = Previous::Created(id);
        });
    }

    #[inline]
    pub(crate) fn enter(&self, slot: &Slot, key: u64) {
        let Some(mut here) = Here::enter(self) else { return };
        if here.must_wait() && slot.lock(key).is_some_and(|live| live.call.was_entered) {
            here = here.after_waiting();
        }
        let Some(mut live) = slot.lock(key) else { return };
        self.act(here.lane, |action| action.enter(slot, &mut live, key));
    }

    #[inline]
    pub(crate) fn exit(&self, slot: &Slot, key: u64) {
        let Some(here) = Here::enter(self) else { return };
        let Some(mut live) = slot.lock(key) else { return };
        if self.act(here.lane, |action| action.exit(slot.call().0, &mut live, kind::EXIT)) == Some(false) {
            self.stray_exit(&here, slot, &mut live);
        }
    }

    /// This thread exits a span that it has not entered: the guard has come from another thread.
    #[cold]
    fn stray_exit(&self, here: &Here<'_>, slot: &Slot, live: &mut Live) {
        // In a thread-local's destructor it is no mistake: the thread's end has made the exit already.
        if !self.exit_anywhere(slot.call().0, live, kind::STRAY_EXIT) && !here.is_late {
            self.act(here.lane, |action| {
                action.sheet.count_stray_exit(live.call.section);
                action.add(kind::STRAY_EXIT, 0, Some(slot), &[]);
            });
        }
    }

    /// Takes one entry of the call off the stack of whichever thread has one. Says whether there was any.
    #[cold]
    fn exit_anywhere(&self, call: CallId, live: &mut Live, kind: u8) -> bool {
        let mut lanes = [live.lane as usize].into_iter().chain(0..self.lanes.count());
        live.call.inside > 0 && lanes.any(|lane| self.act(lane, |action| action.exit(call, live, kind)) == Some(true))
    }

    /// Exits all that a lane has entered, because the real exits will never reach it.
    pub(super) fn exit_all(&self, lane: usize) {
        while let Some(Some(top)) = self.act(lane, |action| action.lane.times.top().copied()) {
            let slot = self.find(top.extra.key);
            let mut live = slot.and_then(|slot| slot.lock(top.extra.key).filter(|_| slot.call().0 == top.call));
            // The call has no slot while a newer one with the same id has borrowed it.
            let mut stand_in = Live::default();
            self.act(lane, |action| action.exit(top.call, live.as_deref_mut().unwrap_or(&mut stand_in), kind::EXIT));
        }
    }

    #[inline]
    pub(crate) fn close(&self, slot: &Slot, key: u64) {
        let Some(here) = Here::enter(self) else { return };
        let Some(mut live) = slot.lock(key) else { return };
        while live.call.inside > 0 && self.exit_anywhere(slot.call().0, &mut live, kind::EXIT) {}
        self.act(here.lane, |action| action.close(slot, &mut live));
        self.slots.release(slot, &mut live);
    }

    #[inline]
    pub(crate) fn event(&self, event: EventId, is_error: bool, parent: Option<&Slot>, fields: &[u8]) {
        let Some(here) = Here::enter(self).map(Here::after_waiting) else { return };
        if is_error && let Some(mut live) = parent.and_then(|slot| slot.lock(slot.key())) {
            live.call.failed = true;
        }
        self.act(here.lane, |action| {
            action.sheet.count_event(event);
            action.add(kind::EVENT, event.0, parent, fields);
        });
    }

    /// Later fields of a span, which may move its call to another `section`.
    pub(crate) fn record(&self, slot: &Slot, section: Option<SectionId>, fields: &[u8]) {
        let Some(here) = Here::enter(self).map(Here::after_waiting) else { return };
        if let Some(section) = section
            && let Some(mut live) = slot.lock(slot.key())
        {
            live.section = section;
        }
        self.act(here.lane, |action| {
            if !fields.is_empty() {
                action.add(kind::FIELDS, 0, Some(slot), fields);
            }
        });
    }

    pub(crate) fn follows_from(&self, slot: &Slot, cause: &Slot) {
        let Some(here) = Here::enter(self).map(Here::after_waiting) else { return };
        self.act(here.lane, |action| {
            action.read_clock();
            action.refer_to(slot);
            // Each reference may move the time past the other's mention.
            let ((cause, cause_lost), (call, lost)) = (action.refer_to(cause), action.refer_to(slot));
            let header = Header { kind: kind::FOLLOWS, id: 0, time: action.lane.time, call };
            action.offer(!lost && !cause_lost, header, [cause.0], &[]);
        });
    }
}

impl Action<'_> {
    #[inline(always)]
    fn enter(&mut self, slot: &Slot, live: &mut Live, key: u64) {
        let ((call, lost), time) = (slot.call(), self.time_in(live));
        let mut is_begin = false;
        if !live.call.was_entered {
            is_begin = self.previous == Previous::Created(call)
                && time - live.call.begin <= PROMPT_ENTRY
                && slot.last_mention().is_none();
            if is_begin {
                live.call.begin = time;
            }
            match self.recorder.declarations.note_start(live.base, time, self.resets()) {
                (previous, false) => self.lane.times.start(self.sheet, live.base, time, previous),
                (previous, true) => self.lane.times.start_after_reset(self.sheet, live.base, time, previous),
            }
        }
        let written = if !is_begin {
            self.offer(!lost, Header { kind: kind::ENTER, id: 0, time, call }, [], &[])
        } else if lost {
            false
        } else {
            match self.batch.last_entry() {
                Some(begin) => batch::set_entered(begin, time),
                None => self.write_if(true, Header { kind: kind::FIRST_ENTER, id: 0, time, call }, [], &[]),
            }
            true
        };
        self.lane.times.enter(self.sheet, call, &mut live.call, time, Entered { key, written });
    }

    /// Says whether the call was on this lane's stack.
    #[inline(always)]
    fn exit(&mut self, call: CallId, live: &mut Live, kind: u8) -> bool {
        let Some(position) = self.lane.times.position(call) else {
            // Nothing has happened here, and the lane may be another thread's.
            self.lane.previous = self.previous;
            return false;
        };
        let time = self.time_in(live);
        let Entered { written, .. } = self.lane.times.exit(self.sheet, position, &mut live.call, time);
        self.write_if(written, Header { kind, id: 0, time, call }, [], &[]);
        if kind == kind::EXIT {
            self.lane.previous = Previous::Exited(call, written);
        } else {
            self.sheet.count_stray_exit(live.call.section);
        }
        true
    }

    #[inline(always)]
    fn close(&mut self, slot: &Slot, live: &mut Live) {
        let ((call, lost), moved) = (slot.call(), batch::moved(live.call.section, live.section));
        let parent = (live.parent != 0 && self.lane.times.top().is_none_or(|top| top.extra.key != live.parent))
            .then(|| self.recorder.find(live.parent))
            .flatten();
        // The usual close comes right after the last exit. Then the two are one record, and need no time of their own.
        let joins = self.previous == Previous::Exited(call, !lost)
            && live.lane == self.lane.index
            && slot.last_mention().is_none();
        let end = if joins {
            match self.batch.last_entry() {
                _ if lost => {}
                Some(exit) => batch::set_ended(exit, moved),
                None => self.write_end(kind::END_AFTER_EXIT, true, call, moved, live.call.latest),
            }
            live.call.latest
        } else {
            self.time_in(live);
            let now = slot.last_mention().map_or(self.lane.time, |time| self.order_after(time));
            let end = if live.call.was_entered { live.call.latest } else { now };
            self.write_end(kind::END, !lost, call, moved, end);
            end
        };
        if let Some(parent) = parent {
            parent.mention(self.lane.time);
        }
        self.lane.times.end(self.sheet, &live.call, live.section, end);
    }

    #[inline(never)]
    fn write_end(&mut self, kind: u8, wanted: bool, call: CallId, moved: u32, end: u64) {
        self.write_if(wanted, Header { kind, id: moved, time: self.lane.time, call }, [end], &[]);
    }

    #[inline(always)]
    fn add(&mut self, kind: u8, id: u32, call: Option<&Slot>, fields: &[u8]) {
        self.read_clock();
        let (call, lost) = call.map_or((CallId(batch::ROOT), false), |slot| self.refer_to(slot));
        self.offer(!lost, Header { kind, id, time: self.lane.time, call }, [], fields);
    }
}
