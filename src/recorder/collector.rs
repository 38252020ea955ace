//! Reading the statistics of all threads.

use std::sync::MutexGuard;

use super::{Recorder, lock, muted};
use crate::record::{Statistics, Timestamp};
use crate::stats::{Catalog, Snapshot, Totals};

pub(super) struct Collector {
    totals: Totals,
    catalog: Catalog,
    /// The last reset, or else the start.
    since: Timestamp,
    /// Once it has, time stands still for spans that are still entered.
    has_finished: bool,
}

impl Collector {
    pub(super) fn new(start: Timestamp) -> Collector {
        Collector { totals: Totals::default(), catalog: Catalog::default(), since: start, has_finished: false }
    }
}

impl Recorder {
    /// The time for the worker. It never decreases, and never passes the end of the run.
    pub(super) fn now(&self) -> u64 {
        let (time, is_final) = &mut *lock(&self.horizon);
        if !*is_final {
            *time = self.clock.now().max(*time);
        }
        *time
    }

    fn collect(&self, reset: bool) -> MutexGuard<'_, Collector> {
        let mut collector = lock(&self.collector);
        if !collector.has_finished {
            // Read first: a span that is exited while we wait for other threads must not run on meanwhile.
            collector.totals.advance(self.clock.now());
            let side = self.lanes.collect_sheets(reset, |lane, sheet| collector.totals.collect(lane, sheet));
            collector.totals.collect_shared(&self.shared[side]);
        }
        collector
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        muted(|| {
            let collector = &mut *self.collect(false);
            self.declarations.update(&mut collector.catalog, None);
            Snapshot::new(collector.totals.since_reset(), &collector.catalog, self.start, collector.since)
        })
    }

    pub(crate) fn reset(&self) {
        muted(|| {
            let mut collector = self.collect(true);
            collector.totals.reset();
            collector.since = collector.totals.now();
        });
    }

    /// The statistics of the whole run, whatever was reset.
    pub(super) fn statistics(&self) -> Statistics {
        self.collect(false).totals.of_run()
    }

    /// Turns all later actions away, and takes in the earlier ones.
    pub(crate) fn finish(&self) {
        self.lanes.close();
        muted(|| {
            let (mut collector, mut horizon) = (self.collect(false), lock(&self.horizon));
            collector.totals.advance(horizon.0);
            (collector.has_finished, *horizon) = (true, (collector.totals.now().0, true));
        });
    }
}
