//! The common case of each action, with no wait.
//!
//! Each function first checks that the case is common. If it is not, the function returns `None` and has changed nothing
//! that matters, and the caller takes the general path in [`spans`](super::spans) or [`events`](super::events). The two
//! must give the same result, which the model test checks by running with and without the fast paths.
//!
//! They read their [`Ticks`] before they lock a call, so that the processor overlaps the two slow steps.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Recorder;
use super::action::{Action, ParentRef, Referenced};
use super::batch::{self, Ending, Header, Kind};
use super::cancellation;
use super::key::SpanKey;
use super::outcome::LATE_CLOSE;
use super::slot::{CallState, Slot};
use super::slots::Claim;
use super::spans::{KeySource, NewCall};
use super::thread_state::{Entry, HeldLane, LastAction, PROMPT_ENTRY, ThreadState};
use crate::os::Ticks;
use crate::record::{CallId, EventId, SectionId};
use crate::stats::StatsDelta;

static IS_ENABLED: AtomicBool = AtomicBool::new(true);

/// Makes all threads that have not recorded anything yet take the general paths. This is for tests.
pub fn disable_fast_paths() {
    IS_ENABLED.store(false, Relaxed);
}

/// The fast paths do not check this themselves. They need the thread's cached lane, which is then never set.
pub(super) fn is_enabled() -> bool {
    IS_ENABLED.load(Relaxed)
}

/// The result of closing a call.
pub(super) struct Closed {
    pub(super) parent: Option<SpanKey>,
}

impl Recorder {
    #[inline(always)]
    pub(super) fn try_begin(&self, source: KeySource, new: NewCall<'_>, parent: ParentRef<'_>) -> Option<SpanKey> {
        let mut lane = self.try_hold_lane()?;
        let ticks = Ticks::now();
        let mut action = Action::new(self, &mut lane);
        let key = match source {
            KeySource::Registry(key) | KeySource::Explicit(key) => key,
            KeySource::Recorder => *action.thread.free_keys.last()?,
        };
        let Claim { slot, mut call } = self.slots.try_claim(key)?;
        let time = action.try_advance_to(ticks)?;
        let parent = match parent {
            ParentRef::None => None,
            ParentRef::Current => action.thread.try_current()?.call,
            ParentRef::Call(parent) => Some(action.thread.try_current()?.call.filter(|top| top.id == parent.id())?),
        };
        let words = batch::begin_words(Referenced::as_parent(parent), None);
        if !action.can_write_at_once(size_of_val(&words) + new.fields.len()) {
            return None;
        }
        // If the next step fails, this id goes unused, which does no harm.
        let id = action.thread.call_ids.next().map(CallId)?;
        let times = action.thread.times.try_begin(action.stats, new.section, time)?;

        let parent_key = parent.map(|parent| parent.key);
        *call = CallState::new(times, new.base, action.thread.lane, parent_key);
        slot.open(key, id, time);
        drop(call);
        action.thread.last_action = LastAction::created(id).in_batch();
        if source == KeySource::Recorder {
            action.thread.free_keys.pop();
        }
        let header = Header::new(Kind::BEGIN, time, id).with_detail(new.section.0);
        action.batch.try_write(header, &words, new.fields);
        self.link_to_parent(slot, source, parent_key);
        Some(key)
    }

    #[inline(always)]
    pub(super) fn try_enter(&self, slot: &Slot, key: SpanKey) -> Option<()> {
        if std::thread::panicking() {
            return None;
        }
        let announced = self.lanes.announce()?;
        let ticks = Ticks::now();
        let (mut lane, mut call) = self.lanes.try_hold_with(announced, || slot.try_lock(key))?;
        let mut action = Action::new(self, &mut lane);
        let time = action.try_advance_to(ticks)?;
        let id = slot.id();

        let is_same_lane = call.lane == action.thread.lane;
        let is_first = !call.times.was_entered;
        let base = call.base;

        if action.thread.last_action == LastAction::created(id).in_batch() {
            // The first entry, right after the creation. It is the call's Begin.
            if !is_same_lane || time - call.times.begin > PROMPT_ENTRY || slot.last_mention().is_some() {
                return None;
            }
            let verdict = cancellation::judge_begin(&call, action.thread);
            action.try_push_entry(id, key, &mut call, time)?;
            call.cancellation = verdict.cancellation;
            call.times.begin = time;
            drop(call);
            action.batch.set_last_begin_entered(time);
        } else {
            // Any other entry, such as the next poll of a future.
            let may_be_begin = is_first && action.thread.last_action == LastAction::created(id);
            let needs_rank = !is_same_lane && time <= call.times.latest;
            if may_be_begin || needs_rank || slot.is_lost() || !action.can_write_at_once(0) {
                return None;
            }
            if !cancellation::is_routine_entry(&call, action.thread) {
                return None;
            }
            action.try_push_entry(id, key, &mut call, time)?;
            call.lane = action.thread.lane;
            drop(call);
            action.batch.try_write(Header::new(Kind::ENTER, time, id), &[], &[]);
        }
        if is_first {
            self.count_first_entry(action.thread, action.stats, base, time);
        }
        Some(())
    }

    /// Samples the interval of a callsite. It is not inlined, so that it does not compete for registers with the entry.
    #[inline(never)]
    fn count_first_entry(&self, thread: &mut ThreadState, stats: &mut StatsDelta, base: SectionId, time: u64) {
        thread.times.start(stats, base, time, move || self.declarations.starts(base));
    }

    #[inline(always)]
    pub(super) fn try_exit(&self, slot: &Slot, key: SpanKey) -> Option<()> {
        if std::thread::panicking() {
            return None;
        }
        let announced = self.lanes.announce()?;
        let ticks = Ticks::now();
        let (mut lane, mut call) = self.lanes.try_hold_with(announced, || slot.try_lock(key))?;
        let mut action = Action::new(self, &mut lane);
        let time = action.try_advance_to(ticks)?;
        if call.lane != action.thread.lane || !action.can_write_at_once(0) {
            return None;
        }
        let id = slot.id();
        let is_plain = |entry: &Entry| entry.is_written && entry.drop_deadline.is_none();
        action.thread.times.try_exit(action.stats, id, &mut call.times, time, is_plain)?;

        drop(call);
        action.thread.last_action = LastAction::exited(id).in_batch();
        action.batch.try_write(Header::new(Kind::EXIT, time, id), &[], &[]);
        Some(())
    }

    /// Closes a call that ends normally, directly after its last exit and inside its parent.
    #[inline(always)]
    pub(super) fn try_close(&self, slot: &Slot, key: SpanKey, recycles_key: bool) -> Option<Closed> {
        let announced = self.lanes.announce()?;
        let (mut lane, call) = self.lanes.try_hold_with(announced, || slot.try_lock(key))?;
        let mut action = Action::new(self, &mut lane);
        let end = call.times.latest;
        let is_common = action.thread.last_action == LastAction::exited(slot.id()).in_batch()
            && call.lane == action.thread.lane
            && slot.last_mention().is_none()
            && !slot.is_in_any_table()
            && !call.shadows
            && call.times.inside == 0
            && call.moved_to().is_none()
            && call.ends_normally()
            && end.wrapping_sub(call.times.begin) <= action.thread.slow_threshold
            && call.parent.is_none_or(|parent| action.thread.is_directly_in(parent));
        if !is_common {
            return None;
        }
        if action.thread.close_timer.take_turn() && action.thread.clock.try_now()?.saturating_sub(end) >= LATE_CLOSE {
            return None;
        }
        action.thread.times.try_end(action.stats, &call.times, end)?;

        action.batch.set_last_exit_ended(Ending::default());
        action.thread.last_action = LastAction::OTHER;
        slot.free();
        let parent = call.parent;
        drop(call);
        if recycles_key {
            action.recycle_key(key);
        }
        Some(Closed { parent })
    }

    /// Records an event in the thread's current call.
    #[inline(always)]
    pub(super) fn try_event(&self, event: EventId, fields: &[u8]) -> Option<()> {
        let mut lane = self.try_hold_lane()?;
        let mut action = Action::new(self, &mut lane);
        let time = action.try_advance_to(Ticks::now())?;
        let header = match action.thread.try_current()?.call {
            Some(parent) => Header::new(Kind::EVENT, time, parent.id),
            None => Header::without_call(Kind::EVENT, time),
        };
        if !action.can_write_at_once(fields.len()) {
            return None;
        }
        action.stats.try_count_event(event)?;

        action.thread.last_action = LastAction::OTHER;
        action.batch.try_write(header.with_detail(event.0), &[], fields);
        Some(())
    }

    /// Takes the thread's cached lane, if it is free and there has been no collection since its last action.
    #[inline(always)]
    fn try_hold_lane(&self) -> Option<HeldLane<'_>> {
        let taken = self.lanes.cached()?.try_take()?;
        self.lanes.try_hold(taken)
    }
}

impl Action<'_> {
    /// Returns `true` if a record with a payload of this length needs no new chunk.
    #[inline]
    fn can_write_at_once(&self, payload_len: usize) -> bool {
        self.batch.has_room(payload_len) || !self.thread.has_timeline
    }

    /// Puts an entry on the stack, if that needs no allocation and its section is not there already.
    #[inline(always)]
    fn try_push_entry(&mut self, id: CallId, key: SpanKey, call: &mut CallState, time: u64) -> Option<()> {
        let entry = Entry {
            key,
            drop_deadline: None,
            is_written: true,
            is_call_lost: false,
            began_in_panic: false,
            unrecorded_above: 0,
        };
        self.thread.times.try_enter(self.stats, id, &mut call.times, time, entry)?;
        self.thread.last_action = LastAction::OTHER;
        Some(())
    }
}

/// The thread's current call.
struct Current {
    /// `None` outside all spans.
    call: Option<Referenced>,
}

impl ThreadState {
    /// Returns `None` if the current call is not simply the top of the stack, or if its Begin was lost.
    #[inline]
    fn try_current(&self) -> Option<Current> {
        let Some(top) = self.top() else { return Some(Current { call: None }) };
        if top.is_re_entry() || top.extra.is_call_lost || top.extra.unrecorded_above > 0 {
            return None;
        }
        Some(Current { call: Some(Referenced { id: top.call, key: top.extra.key, is_lost: false }) })
    }
}
