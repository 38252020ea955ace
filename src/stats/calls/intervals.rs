//! Takes the samples of the intervals between a callsite's starts. [`last_start`](super::last_start) has the method.

use std::sync::Arc;

use super::last_start::{Contention, Fill, LastStart, StartLog};
use super::samples::ThreadSamples;
use crate::record::SectionId;
use crate::stats::Totals;
use crate::stats::average::Weights;
use crate::stats::delta::{StartTime, StatsDelta};
use crate::stats::series::{SeriesKind, as_float};

/// A thread keeps room for this many logged starts. Without a limit, memory would grow with the square of the threads.
const KEPT_CAPACITY: usize = 1024;
/// A collection tries this many times to have a callsite's logs to itself, and then shares them.
const COLLECTION_TRIES: usize = 1000;

/// One thread's state for the starts of one callsite.
#[derive(Debug, Default)]
pub(super) struct ThreadStarts {
    shared: Option<Arc<LastStart>>,
    /// The value that this thread last left in `shared`. A reset clears it.
    expected: StartTime,
    contention: Contention,
    log: Option<Arc<StartLog>>,
}

impl ThreadStarts {
    pub(super) fn reset(&mut self) {
        self.expected = StartTime::default();
    }
}

impl ThreadSamples {
    /// The fast path of [`start`](Self::start), for when this thread also made the callsite's previous start.
    #[inline(always)]
    pub(in crate::stats) fn try_start(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        base: SectionId,
        time: u64,
    ) -> Option<()> {
        let state = self.sections.existing(base)?;
        let shared = state.starts.shared.as_deref().filter(|shared| !shared.is_contended())?;
        // Guess the previous value instead of loading it. Under contention, a load would fetch the cache line once to
        // read it and again to write it.
        let previous = state.starts.expected;
        let start = StartTime::new(time);
        let interval = previous.interval_until(start)?;
        let row = delta.rows.existing(base)?;
        let slot = row.series.interval.slot_for(interval)?;
        shared.try_replace(previous, start)?;

        row.counts.last_start = start;
        state.starts.expected = start;
        slot.count(state.averages.interval.add(as_float(interval), weights));
        Some(())
    }

    /// Counts the interval that a call's first entry ends. `base` is the section of the call's callsite.
    #[cold]
    #[inline(never)]
    pub(in crate::stats) fn start(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        base: SectionId,
        time: u64,
        last_start: impl FnOnce() -> Arc<LastStart>,
    ) {
        let starts = &mut self.sections.get(base).starts;
        let shared = starts.shared.get_or_insert_with(last_start);
        let start = StartTime::new(time);
        let previous = shared.advance(start);
        starts.expected = previous.max(start);
        self.count_intervals(delta, weights, base, previous, &[time]);
    }

    /// As [`start`](Self::start), for a thread that can race with others. A contended callsite logs the start.
    #[inline(never)]
    pub(super) fn start_or_log(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        base: SectionId,
        time: u64,
        last_start: impl Fn() -> Arc<LastStart>,
    ) {
        let starts = &mut self.sections.get(base).starts;
        let shared = starts.shared.get_or_insert_with(&last_start);
        if !shared.is_contended() {
            let follows_other_thread = shared.get() != starts.expected;
            if follows_other_thread && starts.contention.count(time) {
                shared.set_contended();
            }
            self.start(delta, weights, base, time, last_start);
            return;
        }
        let log = starts.log.get_or_insert_with(|| shared.add_log());
        let previous = match log.append(time) {
            _ if shared.is_quiet() => {
                let previous = shared.take_logged(time, &mut self.taken_starts);
                shared.clear_contended();
                Some(previous)
            }
            Fill::Low => None,
            Fill::High => shared.try_take_logged(time, &mut self.taken_starts),
            // The thread that is emptying the logs is slow or has lost its core, and this one must not wait.
            Fill::Full => Some(shared.take_logged(time, &mut self.taken_starts)),
        };
        if let Some(previous) = previous {
            self.count_logged(delta, weights, base, previous);
        }
    }

    /// Counts the intervals of the starts that have just been taken out of a callsite's logs.
    #[inline(never)]
    fn count_logged(&mut self, delta: &mut StatsDelta, weights: &Weights, base: SectionId, previous: StartTime) {
        let mut times = std::mem::take(&mut self.taken_starts);
        if !times.is_empty() {
            times.sort_unstable();
            self.count_intervals(delta, weights, base, previous, &times);
        }
        times.clear();
        times.shrink_to(KEPT_CAPACITY);
        self.taken_starts = times;
    }

    /// Counts the intervals from `previous` through the starts at `times`, which are in order.
    fn count_intervals(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        base: SectionId,
        mut previous: StartTime,
        times: &[u64],
    ) {
        let state = self.sections.get(base);
        let shared = state.starts.shared.as_deref();
        let mut spans_reset = shared.is_some_and(|shared| shared.is_first_since_reset(self.resets));
        // The loop works on a copy, which can stay in registers.
        let mut averages = state.averages.interval;
        let mut row = delta.rows.get(base);
        for &time in times {
            // Taking the maximum makes the intervals add up to the last start minus the first, in whatever order racing
            // threads arrive.
            let start = previous.max(StartTime::new(time));
            // The first call of a callsite has no interval.
            if let Some(interval) = previous.interval_until(start) {
                averages.add(as_float(interval), weights);
                if spans_reset {
                    // The interval began before the reset, so it counts only for the whole run.
                    averages.reset();
                    row.series.interval.averages = averages;
                    delta.intervals_across_reset.push((base, interval));
                } else if let Some(slot) = row.series.interval.slot_for(interval) {
                    slot.count(averages);
                } else {
                    delta.sample(base, SeriesKind::Interval, interval, averages);
                    row = delta.rows.get(base);
                }
            }
            previous = start;
            spans_reset = false;
        }
        row.counts.last_start = previous;
        state.averages.interval = averages;
    }
}

/// Counts the starts that are still in logs when the statistics are collected. It works as one more thread.
#[derive(Debug)]
pub(crate) struct LoggedStarts {
    samples: ThreadSamples,
    weights: Weights,
    delta: StatsDelta,
}

impl LoggedStarts {
    /// `gamma` is the γ of the exponential averages.
    pub(crate) fn new(gamma: f64) -> LoggedStarts {
        LoggedStarts { samples: ThreadSamples::default(), weights: Weights::new(gamma), delta: StatsDelta::default() }
    }

    /// Empties the logs of one callsite.
    pub(crate) fn take_from(&mut self, base: SectionId, shared: &Arc<LastStart>) {
        if !shared.has_logs() {
            return;
        }
        let starts = &mut self.samples.taken_starts;
        let taken_alone = (0..COLLECTION_TRIES).find_map(|_| {
            std::hint::spin_loop();
            shared.try_take_logged(u64::MAX, starts)
        });
        let previous = taken_alone.unwrap_or_else(|| shared.take_logged(u64::MAX, starts));
        self.samples.sections.get(base).starts.shared.get_or_insert_with(|| shared.clone());
        self.samples.count_logged(&mut self.delta, &self.weights, base, previous);
    }

    /// Moves what has been counted into `totals`.
    pub(crate) fn add_to(&mut self, totals: &mut Totals) {
        totals.collect(Totals::COLLECTOR_THREAD, &mut self.delta);
    }

    /// Notes one more reset.
    pub(crate) fn reset(&mut self) {
        self.samples.set_resets(self.samples.resets + 1);
    }
}
