//! Adding up the statistics of all threads, for a snapshot, for the outputs, and at the end of the run.
//!
//! The collector's lock is taken before `Recorder::horizon`.

use std::collections::HashMap;
use std::sync::MutexGuard;
use std::time::Instant;

use super::Recorder;
use crate::host::muted;
use crate::os::lock;
use crate::record::{Measured, SectionId, Statistics, Timestamp};
use crate::stats::{CopyBuckets, LoggedStarts, Snapshot, Totals};
use crate::stream::Catalog;

/// The statistics that have been collected from the threads so far.
pub(super) struct Collector {
    pub(super) totals: Totals,
    /// A copy of the declarations, which is brought up to date at each collection.
    pub(super) catalog: Catalog,
    /// The id of the first of each section's counters, or `None` if the section could not get any.
    pub(super) section_counters: HashMap<SectionId, Option<usize>>,
    /// The earliest time at which a sample of the counters may collect again.
    pub(super) next_sample: Instant,
    logged_starts: LoggedStarts,
    /// The time of the last reset, or else the start of the run.
    last_reset: Timestamp,
    /// Whether the run has ended. From then on, time stands still for spans that are still entered.
    has_finished: bool,
}

impl Collector {
    pub(super) fn new(start: Timestamp, measured: Measured, gamma: f64) -> Collector {
        let mut totals = Totals::default();
        totals.set_measured(measured);
        Collector {
            totals,
            catalog: Catalog::default(),
            section_counters: HashMap::new(),
            next_sample: Instant::now(),
            logged_starts: LoggedStarts::new(gamma),
            last_reset: start,
            has_finished: false,
        }
    }
}

/// The latest time that the worker was given. It has its own lock, so that the worker does not wait for a snapshot.
pub(super) struct Horizon {
    time: u64,
    is_end_of_run: bool,
}

impl Horizon {
    pub(super) fn new(start: Timestamp) -> Horizon {
        Horizon { time: start.0, is_end_of_run: false }
    }
}

impl Recorder {
    /// Returns the current time for the worker. It never decreases, and never passes the end of the run.
    pub(crate) fn now(&self) -> u64 {
        let mut horizon = lock(&self.horizon);
        if !horizon.is_end_of_run {
            horizon.time = self.clock.now().max(horizon.time);
        }
        horizon.time
    }

    /// Collects from all threads, updates the counters, and returns the locked collector.
    fn collect(&self, is_reset: bool) -> MutexGuard<'_, Collector> {
        self.settle_usage();
        let mut collector = lock(&self.collector);
        self.collect_into(&mut collector, is_reset);
        self.read_counters(&mut collector, false);
        collector
    }

    /// Moves each thread's changes since the last collection into the totals.
    pub(super) fn collect_into(&self, collector: &mut Collector, is_reset: bool) {
        if collector.has_finished {
            return;
        }
        // This comes before the lanes. If a thread empties the logs instead, its action is then part of this collection.
        self.collect_logged_starts(collector);
        // The clock is read first. A span that is exited while this waits for other threads must not run on meanwhile.
        collector.totals.advance(self.clock.now());
        let side = self.lanes.collect_stats(is_reset, |lane, delta| collector.totals.collect(lane, delta));
        collector.totals.collect_shared(&self.shared[side]);
        // Starts that were logged meanwhile must not be left for the next period, or after the end of the run.
        if is_reset || self.lanes.is_closed() {
            self.collect_logged_starts(collector);
        }
    }

    /// Counts the intervals of the starts that are waiting in the logs of contended callsites.
    fn collect_logged_starts(&self, collector: &mut Collector) {
        for (base, starts) in self.declarations.all_starts() {
            collector.logged_starts.take_from(base, starts);
        }
        collector.logged_starts.add_to(&mut collector.totals);
    }

    /// Returns the statistics since the last reset. In a forked child they are empty.
    pub(crate) fn snapshot(&self) -> Snapshot {
        if self.is_forked() {
            return Snapshot::default();
        }
        muted(|| {
            let collector = &mut *self.collect(false);
            let statistics = Statistics { counters: self.counters.readings(true), ..collector.totals.since_reset() };
            self.counters.update(&mut collector.catalog.counters);
            Snapshot::new(statistics, &collector.catalog, self.start, collector.last_reset)
        })
    }

    /// Makes later snapshots start from now.
    pub(crate) fn reset(&self) {
        if self.is_forked() {
            return;
        }
        muted(|| {
            let mut collector = self.collect(true);
            collector.totals.reset();
            collector.logged_starts.reset();
            self.counters.reset();
            collector.last_reset = collector.totals.now();
        });
    }

    /// Returns the statistics of the whole run, regardless of resets. The caller must be muted.
    pub(crate) fn statistics(&self) -> Statistics {
        self.statistics_with(<[_]>::to_vec)
    }

    /// Like [`Recorder::statistics`], with the buckets that `copy_buckets` returns.
    pub(crate) fn statistics_with(&self, copy_buckets: CopyBuckets) -> Statistics {
        let mut collector = self.collect(false);
        Statistics { counters: self.counters.readings(false), ..collector.totals.of_run_with(copy_buckets) }
    }

    /// Ends the run: later actions are ignored, and the earlier ones are collected.
    pub(crate) fn finish(&self) {
        muted(|| self.finish_usage());
        self.lanes.close();
        muted(|| {
            let mut collector = self.collect(false);
            let mut horizon = lock(&self.horizon);
            // The run must not end before a time that the worker has already written.
            collector.totals.advance(horizon.time);
            *horizon = Horizon { time: collector.totals.now().0, is_end_of_run: true };
            collector.has_finished = true;
            self.read_counters(&mut collector, false);
            self.counters.finish();
        });
    }
}
