//! Decides the [`Outcome`] of a call. This is the only place that does: all outputs and readers take it from the End.

use super::action::Action;
use super::slot::CallState;
use crate::record::Outcome;

/// A span has closed late if it closes this many nanoseconds after it was last used.
pub(super) const LATE_CLOSE: u64 = 10_000_000;
/// How many closes a thread times on the fast path within each [`LATE_CLOSE`].
const TIMED_CLOSES: u16 = 256;

/// The status of an open call, as OpenTelemetry defines it.
///
/// A status can only be replaced by a later one of this list. So `Ok` overrides an error, as the specification demands,
/// and a panic overrides everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CallStatus {
    #[default]
    Unset,
    /// Set by a field.
    Error,
    /// Set by an event of the level ERROR.
    ErrorEvent,
    Ok,
    Panicked,
}

impl CallStatus {
    pub(crate) fn update(&mut self, new: CallStatus) {
        *self = new.max(*self);
    }

    fn is_failure(self) -> bool {
        !matches!(self, CallStatus::Unset | CallStatus::Ok)
    }
}

impl CallState {
    /// Returns the outcome of a call that closes `unused_for` nanoseconds after it was last used.
    pub(super) fn outcome(&self, unused_for: u64) -> Outcome {
        let panicked = self.status == CallStatus::Panicked;
        let cancelled = self.cancellation.is_cancelled() && !panicked;
        let is_late = unused_for >= LATE_CLOSE || self.cancellation.has_late_child();
        let closed_late = is_late && !cancelled && !self.cancellation.is_known();
        Outcome { failed: self.status.is_failure(), panicked, cancelled, closed_late }
    }

    /// Returns `true` if nothing has happened that could change the outcome, other than a late close.
    #[inline]
    pub(super) fn ends_normally(&self) -> bool {
        self.status == CallStatus::Unset && self.cancellation.is_plain()
    }
}

impl Action<'_> {
    /// Returns the outcome of a call that closes at `now`, and whose last exit was this thread's latest action.
    pub(super) fn outcome_after_exit(&mut self, call: &CallState, now: u64) -> Outcome {
        let unused_for = now.saturating_sub(call.times.latest);
        if unused_for < LATE_CLOSE {
            return call.outcome(unused_for);
        }
        // On a busy machine a thread often loses its core just here, because the exit has asked the kernel for its CPU
        // time. That says nothing about the call.
        let preempted = self.preempted_since_last_action(now).unwrap_or(0);
        call.outcome(unused_for.saturating_sub(preempted))
    }
}

/// Limits how often the fast path reads the clock only to see whether a close is late.
///
/// A close that directly follows its exit needs no time of its own, and reading the clock would add 5% to the cost of a
/// plain span. So a thread that makes spans at a very high rate checks only some of those closes.
#[derive(Debug, Default)]
pub(super) struct CloseTimer {
    remaining: u16,
    next_refill: u64,
}

impl CloseTimer {
    /// Returns `true` if the next close is to be timed.
    #[inline]
    pub(super) fn take_turn(&mut self) -> bool {
        if self.remaining == 0 {
            return false;
        }
        self.remaining -= 1;
        true
    }

    /// Called by the general path, which a running thread takes at least every 16 ms to adjust its clock.
    #[inline]
    pub(super) fn refill(&mut self, now: u64) {
        if now >= self.next_refill {
            self.remaining = TIMED_CLOSES;
            self.next_refill = now.saturating_add(LATE_CLOSE);
        }
    }
}
