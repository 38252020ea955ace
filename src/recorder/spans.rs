//! Creating, entering, exiting and closing a span.
//!
//! Each entry point tries the [fast path](super::fast_path) first. The general path here handles every case.
//!
//! The parent module defines *action*, *lane*, *slot* and *key*. This file also uses these terms:
//!
//! - Two records are **joined** when one stands for both. A Begin is joined with a first entry that promptly follows
//!   it, and an exit with the End that directly follows it. So a plain span takes two records and not four.
//! - A call is **lost** if its Begin did not fit into the buffer. Its later records are dropped too.
//! - A **stretch** is the time since the thread's previous action, split into running, blocked and preempted time.
//! - A **mention** is a record that refers to a call from outside it. The call's End is ordered after it.
//! - A **muted** thread ignores its own spans and events.

use super::Recorder;
use super::action::{Action, Admission, ParentRef, Referenced};
use super::batch::{self, Ending, Header, Kind};
use super::cancellation;
use super::key::SpanKey;
use super::outcome::CallStatus;
use super::slot::{CallState, Slot};
use super::slots::Claim;
use super::thread_state::{Entry, Lane, LastAction, TakenLane};
use super::threads::{self, Backpressure};
use super::watch::CallEnd;
use crate::host::muted;
use crate::record::{CallId, Outcome, SectionId, Usage};

/// The description of a new call.
#[derive(Clone, Copy)]
pub(crate) struct NewCall<'a> {
    /// The section of the span's callsite.
    pub(crate) base: SectionId,
    /// The section of its group, or `base` if it has none.
    pub(crate) section: SectionId,
    /// Its fields, already encoded.
    pub(crate) fields: &'a [u8],
}

/// Who chooses the key of a new call, and decides when it closes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum KeySource {
    /// The subscriber that our layer sits on.
    Registry(SpanKey),
    /// The recorder, which also counts the span's handles. This serves our own subscriber.
    Recorder,
    /// The explicit profiler.
    Explicit(SpanKey),
}

/// The circumstances of an exit.
#[derive(Clone, Copy)]
pub(super) struct ExitCause {
    /// Whether it comes from another thread than the one that entered.
    is_stray: bool,
    /// Whether a panic is unwinding through it.
    is_unwinding: bool,
}

impl ExitCause {
    /// An exit that the recorder makes, because the program's own will never come.
    const FORCED: ExitCause = ExitCause { is_stray: false, is_unwinding: false };

    /// An exit that the calling thread makes now.
    pub(super) fn by_program() -> ExitCause {
        ExitCause { is_stray: false, is_unwinding: std::thread::panicking() }
    }
}

impl Recorder {
    /// Returns the slot of a span, if it is open and being recorded.
    #[inline]
    pub(crate) fn find(&self, key: SpanKey) -> Option<&Slot> {
        self.slots.find(key)
    }

    /// Begins a call, and returns its key if it is recorded.
    #[inline(always)]
    pub(crate) fn begin(&self, source: KeySource, new: NewCall<'_>, parent: ParentRef<'_>) -> Option<SpanKey> {
        if let Some(key) = self.try_begin(source, new, parent) {
            return Some(key);
        }
        self.begin_general(source, new, parent)
    }

    #[cold]
    fn begin_general(&self, source: KeySource, new: NewCall<'_>, parent: ParentRef<'_>) -> Option<SpanKey> {
        self.act_or_count_ignored(|action| action.begin(source, new, parent))
    }

    #[inline(always)]
    pub(crate) fn enter(&self, slot: &Slot, key: SpanKey) {
        if self.try_enter(slot, key).is_none() {
            self.enter_general(slot, key);
        }
    }

    #[cold]
    fn enter_general(&self, slot: &Slot, key: SpanKey) {
        self.with_own_lane(Backpressure::WaitUnlessFirstEntry(slot), |lane| {
            self.act_on_call(lane, slot, key, |action, call| action.enter(slot, key, call))
        });
    }

    #[inline(always)]
    pub(crate) fn exit(&self, slot: &Slot, key: SpanKey) {
        if self.try_exit(slot, key).is_none() {
            self.exit_general(slot, key);
        }
    }

    #[cold]
    fn exit_general(&self, slot: &Slot, key: SpanKey) {
        let cause = ExitCause::by_program();
        let was_on_stack = self.with_own_lane(Backpressure::Ignore, |lane| self.exit_in(lane, slot, key, cause));
        if was_on_stack == Some(false) {
            self.stray_exit(slot, key, ExitCause { is_stray: true, ..cause });
        }
    }

    /// Exits a call in `lane`, and returns whether it was on that lane's stack.
    ///
    /// Returns `None` if the call has ended or the recorder has finished.
    pub(super) fn exit_in(&self, lane: TakenLane<'_>, slot: &Slot, key: SpanKey, cause: ExitCause) -> Option<bool> {
        self.act_on_call(lane, slot, key, |action, call| action.exit(slot.id(), call, cause))
    }

    /// Handles the exit of a span that this thread has not entered, as when a guard is held across an `.await`.
    fn stray_exit(&self, slot: &Slot, key: SpanKey, cause: ExitCause) {
        if self.exit_on_any_thread(slot, key, cause) {
            return;
        }
        // This is expected in a thread-local's destructor: the recorder exited the call when the thread ended.
        if threads::is_ending() {
            return;
        }
        self.with_own_lane(Backpressure::Ignore, |lane| {
            let section = slot.lock(key)?.times.section;
            self.act(lane, |action| {
                action.stats.count_stray_exit(section);
                action.add(Kind::STRAY_EXIT, None, ParentRef::Call(slot), &[]);
            })
        });
    }

    /// Takes one entry of a call off the stack of whichever thread has one. Returns `false` if none has.
    pub(super) fn exit_on_any_thread(&self, slot: &Slot, key: SpanKey, cause: ExitCause) -> bool {
        if self.is_forked() {
            return false;
        }
        let likely_lane = match slot.lock(key) {
            Some(call) if call.times.inside > 0 => call.lane as usize,
            _ => return false,
        };
        let exit = |lane: &Lane| self.exit_in(lane.visit(), slot, key, cause) == Some(true);
        muted(|| self.lanes.get(likely_lane).is_some_and(exit) || self.lanes.all().any(exit))
    }

    /// Exits every call on a lane's stack, because the real exits will never reach it. The caller must be muted.
    pub(super) fn exit_all(&self, lane: &Lane) {
        while let Some(top) = self.act(lane.visit(), |action| action.thread.top().copied()).flatten() {
            let taken = lane.visit();
            let key = top.extra.key;
            let slot = self.find(key).filter(|slot| slot.id() == top.call);
            let mut locked = slot.and_then(|slot| slot.lock(key));
            // A call has no slot while a newer one with the same key is using it.
            let mut placeholder = CallState::default();
            let call = locked.as_deref_mut().unwrap_or(&mut placeholder);
            self.act(taken, |action| action.exit(top.call, call, ExitCause::FORCED));
        }
    }

    /// Ends a call, and returns the key of its parent. Set `recycles_key` if the recorder made `key`, to use it again.
    #[inline(always)]
    pub(crate) fn close(&self, slot: &Slot, key: SpanKey, recycles_key: bool) -> Option<SpanKey> {
        match self.try_close(slot, key, recycles_key) {
            Some(closed) => closed.parent,
            None => self.close_general(slot, key, recycles_key),
        }
    }

    #[inline(never)]
    pub(super) fn close_general(&self, slot: &Slot, key: SpanKey, recycles_key: bool) -> Option<SpanKey> {
        // A span whose guard was forgotten closes while it is still entered.
        while self.exit_on_any_thread(slot, key, ExitCause::FORCED) {}

        self.with_own_lane(Backpressure::Ignore, |lane| {
            let mut call = slot.lock(key)?;
            let mut held = self.lanes.hold(lane)?;
            let mut action = Action::new(self, &mut held);
            let ended = action.close(slot, &mut call);
            let parent = call.parent;
            let was_awaited = call.cancellation.is_awaited();
            if slot.has_anchor() {
                self.anchors.remove(slot.id());
            }
            self.slots.release(slot, key, &mut call);
            // Only one slot may be locked at a time, and the parent's comes next.
            drop(call);

            if recycles_key {
                action.recycle_key(key);
            }
            if let Some(parent) = parent {
                action.update_parent(parent, ended, was_awaited);
            }
            parent
        })
    }
}

/// When and how a call has ended.
#[derive(Clone, Copy)]
struct Ended {
    /// The time of its End.
    time: u64,
    /// When its span closed, which can be later.
    closed_at: u64,
    outcome: Outcome,
}

impl Action<'_> {
    fn begin(&mut self, source: KeySource, new: NewCall<'_>, parent: ParentRef<'_>) -> SpanKey {
        let key = match source {
            KeySource::Registry(key) | KeySource::Explicit(key) => key,
            KeySource::Recorder => self.new_key(),
        };
        let Claim { slot, mut call } = self.recorder.slots.claim(key);
        let id = self.new_call_id();
        self.read_clock();
        // Referring to the parent can move the time forward.
        let parent = self.refer_to_parent(parent);
        let time = self.thread.time;

        let times = self.thread.times.begin(self.stats, new.section, time);
        let parent_key = parent.map(|parent| parent.key);
        *call = CallState { shadows: call.shadows, ..CallState::new(times, new.base, self.thread.lane, parent_key) };
        self.thread.last_action = LastAction::created(id);

        let header = Header::new(Kind::BEGIN, time, id).with_detail(new.section.0);
        let words = batch::begin_words(Referenced::as_parent(parent), None);
        let is_written = self.write(Admission::WithinBudget, header, &words, new.fields);
        slot.open(key, id, time);
        if !is_written {
            slot.set_lost();
        }
        drop(call);
        self.recorder.link_to_parent(slot, source, parent_key);
        key
    }

    fn enter(&mut self, slot: &Slot, key: SpanKey, call: &mut CallState) {
        self.count_allocations();
        let mut stretch = self.advance_clock_to_enter();
        let time = self.time_for(call);
        let is_begin = self.thread.is_begin(slot, call, time);
        self.thread.last_action = LastAction::OTHER;
        // Joining needs the Begin to be the lane's last record, so in that case the stretch is written afterwards.
        if let Some(stretch) = stretch.take_if(|_| !is_begin) {
            self.write_stretch(stretch, Admission::WithinBudget);
        }

        let verdict = if is_begin {
            cancellation::judge_begin(call, self.thread)
        } else {
            cancellation::judge_entry(call, key, self.thread, time)
        };
        call.cancellation = verdict.cancellation;

        if !call.times.was_entered {
            let starts = || self.recorder.declarations.starts(call.base);
            self.thread.times.start(self.stats, call.base, time, starts);
        }
        let is_written = if is_begin {
            call.times.begin = time;
            self.join_entry_with_begin(slot, time)
        } else {
            let admission = Admission::WithinBudget.unless_lost(slot.is_lost());
            self.write(admission, Header::new(Kind::ENTER, time, slot.id()), &[], &[])
        };
        if let Some(stretch) = stretch {
            self.write_stretch(stretch, Admission::WithinBudget);
        }
        let entry = Entry {
            key,
            drop_deadline: verdict.drop_deadline,
            is_written,
            is_call_lost: slot.is_lost(),
            began_in_panic: std::thread::panicking(),
            unrecorded_above: 0,
        };
        self.thread.times.enter(self.stats, slot.id(), &mut call.times, time, entry);
    }

    /// Marks the call's Begin, which is this lane's last record, as its first entry too. Returns `false` if it is lost.
    fn join_entry_with_begin(&mut self, slot: &Slot, time: u64) -> bool {
        if slot.is_lost() {
            return false;
        }
        if !self.batch.set_last_begin_entered(time) {
            // The worker has taken the Begin already, and will join the two.
            self.write(Admission::Always, Header::new(Kind::FIRST_ENTER, time, slot.id()), &[], &[]);
        }
        true
    }

    /// Returns `false` if the call is not on this lane's stack.
    fn exit(&mut self, id: CallId, call: &mut CallState, cause: ExitCause) -> bool {
        if !self.thread.times.has(id) {
            return false;
        }
        self.count_allocations();
        // Written even beyond the budget, or else a call that looks complete would seem to have been on the CPU.
        if let Some(stretch) = self.advance_clock() {
            self.write_stretch(stretch, Admission::Always);
        }
        let time = self.time_for(call);
        let Some(entry) = self.thread.times.exit(self.stats, id, &mut call.times, time) else { return false };

        if cause.is_unwinding && !entry.began_in_panic {
            call.status.update(CallStatus::Panicked);
        }
        if let Some(deadline) = entry.drop_deadline {
            call.cancellation.exit_drop(deadline, time);
        }
        if cause.is_stray {
            self.stats.count_stray_exit(call.times.section);
        }

        let can_join_close = !cause.is_stray && (entry.is_written || entry.is_call_lost);
        self.thread.last_action = if can_join_close { LastAction::exited(id) } else { LastAction::OTHER };
        let kind = if cause.is_stray { Kind::STRAY_EXIT } else { Kind::EXIT };
        self.write(Admission::Always.unless_lost(!entry.is_written), Header::new(kind, time, id), &[], &[]);
        true
    }

    fn close(&mut self, slot: &Slot, call: &mut CallState) -> Ended {
        let follows_exit = self.thread.last_action.in_any_batch() == LastAction::exited(slot.id())
            && call.lane == self.thread.lane
            && slot.last_mention().is_none();
        self.thread.last_action = LastAction::OTHER;
        let usage = self.take_usage(slot, call);
        let ended = if follows_exit {
            self.close_after_exit(slot, call, usage)
        } else {
            self.close_separately(slot, call, usage)
        };

        self.thread.times.end(self.stats, &call.times, call.section, ended.time);
        self.stats.count_outcome(call.section, ended.outcome);
        let wall = ended.time.saturating_sub(call.times.begin);
        self.report_end(CallEnd {
            id: slot.id(),
            section: call.section,
            wall,
            status: call.status,
            outcome: ended.outcome,
        });
        ended
    }

    /// Writes the End of a call whose last exit was this thread's latest action. The two become one record.
    fn close_after_exit(&mut self, slot: &Slot, call: &CallState, usage: Usage) -> Ended {
        // The record keeps the time of the exit, so the lane's time must not move.
        let now = self.thread.clock.now().max(self.thread.time);
        self.thread.close_timer.refill(now);
        let outcome = self.outcome_after_exit(call, now);
        let ended = Ended { time: call.times.latest, closed_at: now, outcome };

        let ending = Ending { moved_to: call.moved_to(), outcome: ended.outcome };
        let has_exit = usage.allocations == 0 || self.write_allocations_before_exit(slot, usage);
        if slot.is_lost() {
            return ended;
        }
        let is_joined = has_exit && self.batch.set_last_exit_ended(ending);
        if !is_joined {
            // The worker has taken the exit already, and will join the two.
            self.write_end(Kind::END_AFTER_EXIT, slot, ending, ended.time);
        }
        ended
    }

    /// Writes the End as a record of its own, for a call whose close does not directly follow its exit.
    fn close_separately(&mut self, slot: &Slot, call: &mut CallState, usage: Usage) -> Ended {
        self.read_clock();
        let mut now = self.time_for(call);
        let mut last_use = call.times.latest;
        if let Some(mention) = slot.last_mention() {
            now = self.order_after(mention);
            last_use = last_use.max(mention);
        }
        let ended = if call.times.was_entered {
            Ended { time: call.times.latest, closed_at: now, outcome: call.outcome(now.saturating_sub(last_use)) }
        } else {
            Ended { time: now, closed_at: now, outcome: call.outcome(0) }
        };
        let ending = Ending { moved_to: call.moved_to(), outcome: ended.outcome };
        if usage.allocations > 0 {
            self.write_allocations(slot, usage);
        }
        self.write_end(Kind::END, slot, ending, ended.time);
        ended
    }

    fn write_end(&mut self, kind: Kind, slot: &Slot, ending: Ending, end: u64) {
        let header = Header::new(kind, self.thread.time, slot.id()).with_detail(ending.encode());
        self.write(Admission::Always.unless_lost(slot.is_lost()), header, &[end], &[]);
    }

    /// Updates the parent of a call that has just ended.
    fn update_parent(&mut self, parent: SpanKey, child: Ended, was_awaited: bool) {
        // If this thread is inside the parent, it will exit it later, which orders the parent's End after the child's.
        if self.thread.is_directly_in(parent) {
            return;
        }
        let Some(slot) = self.recorder.find(parent) else { return };
        slot.mention(child.closed_at);
        if was_awaited
            && (child.outcome.cancelled || child.outcome.closed_late)
            && let Some(mut call) = slot.lock(parent)
        {
            cancellation::note_child_ending(&mut call, child.outcome, child.time);
        }
    }
}
