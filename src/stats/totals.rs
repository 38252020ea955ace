//! The sum of all threads' deltas, over the whole run and since the last reset.

use std::mem::take;
use std::time::Duration;

use super::average::{Averages, PerPeriod};
use super::by_section::BySection;
use super::delta::{Counts, Row, StatsDelta};
use super::series::{PerSeries, SeriesKind, Summary};
use super::shared::SharedHistograms;
use crate::record::{
    Distribution, EventId, Figures, Measured, SectionId, Statistics, Timestamp, add_to_sorted_buckets, bucket_of,
    long_duration,
};
use crate::stream::heap_size;

/// Copies the buckets of a histogram out of the totals. It may join neighbours, which saves time and memory.
pub(crate) type CopyBuckets = fn(&[(u16, u64)]) -> Vec<(u16, u64)>;

#[derive(Debug, Default)]
struct SeriesTotal {
    summary: Summary,
    /// The buckets that are not empty, in order, with their counts.
    buckets: Vec<(u16, u64)>,
}

impl SeriesTotal {
    fn distribution(&self, ema: f64, copy_buckets: CopyBuckets) -> Distribution {
        let Summary { sum, min, max } = self.summary;
        Distribution::from_parts(long_duration(sum), min, max, ema, copy_buckets(&self.buckets)).unwrap_or_default()
    }
}

#[derive(Debug, Default)]
struct SectionTotal {
    counts: Counts,
    /// The number of wall samples, kept so that it can be read without summing the buckets.
    calls: u64,
    series: PerSeries<SeriesTotal>,
}

impl SectionTotal {
    fn add_samples(&mut self, kind: SeriesKind, summary: &Summary, buckets: &[(u16, u64)]) {
        if kind == SeriesKind::Wall {
            self.calls += buckets.iter().map(|&(_, count)| count).sum::<u64>();
        }
        self.series[kind].summary.merge(summary);
        add_to_sorted_buckets(&mut self.series[kind].buckets, buckets);
    }

    fn busy(&self, now: u64) -> Duration {
        Duration::from_nanos(self.counts.busy.read(now))
    }

    fn self_time(&self, now: u64) -> Duration {
        self.busy(now).saturating_sub(Duration::from_nanos(self.counts.child.read(now)))
    }

    fn figures(&self, ema: PerSeries<f64>, now: u64, copy_buckets: CopyBuckets) -> Figures {
        Figures {
            open: self.counts.open,
            errors: self.counts.errors,
            cancelled: self.counts.cancelled,
            late_closes: self.counts.late_closes,
            stray_exits: self.counts.stray_exits,
            busy: self.busy(now),
            self_time: self.self_time(now),
            idle: long_duration(self.counts.idle),
            last_start: self.counts.last_start.get().map(Timestamp),
            wall: self.series.wall.distribution(ema.wall, copy_buckets),
            interval: self.series.interval.distribution(ema.interval, copy_buckets),
            ..Figures::default()
        }
    }
}

/// The totals of the whole run, or of the time since the last reset.
#[derive(Debug, Default)]
struct Period {
    sections: BySection<SectionTotal>,
    /// The count of each event, indexed by its id.
    events: Vec<u64>,
    lost_records: u64,
}

impl Period {
    fn add_events(&mut self, counts: &[u64]) {
        if counts.len() > self.events.len() {
            self.events.resize(counts.len(), 0);
        }
        for (total, count) in self.events.iter_mut().zip(counts) {
            *total += count;
        }
    }

    /// `select` picks this period's average from the two that are kept.
    fn statistics(
        &self,
        averages: &mut BySection<PerSeries<ThreadAverages>>,
        select: fn(PerPeriod<f64>) -> f64,
        measured: Measured,
        now: u64,
        copy_buckets: CopyBuckets,
    ) -> Statistics {
        let mut sections = Vec::with_capacity(self.sections.len());
        for (section, total) in self.sections.iter() {
            let threads = averages.get(section);
            let ema = PerSeries { wall: select(threads.wall.merged()), interval: select(threads.interval.merged()) };
            let figures = total.figures(ema, now, copy_buckets);
            if figures != Figures::default() {
                sections.push((section, figures.with_usage(total.counts.usage, measured)));
            }
        }
        let events = (0..).map(EventId).zip(self.events.iter().copied()).filter(|&(_, count)| count > 0).collect();
        Statistics { time: Timestamp(now), lost_records: self.lost_records, sections, events, ..Statistics::default() }
    }
}

/// Each thread's latest averages for one series.
#[derive(Debug, Default)]
struct ThreadAverages {
    /// Sorted by the index of the thread.
    running: Vec<(usize, Averages)>,
    /// The averages of all threads that have ended, merged.
    ended: Averages,
}

impl ThreadAverages {
    fn update(&mut self, thread: usize, averages: Averages) {
        match self.running.binary_search_by_key(&thread, |&(known, _)| known) {
            Ok(position) => self.running[position] = (thread, averages),
            Err(position) => {
                // Most sections run on one thread, so spare capacity would be wasted many times over.
                self.running.reserve_exact(1);
                self.running.insert(position, (thread, averages));
            }
        }
    }

    fn end(&mut self, thread: usize, last: &Averages) {
        self.running.retain(|&(known, _)| known != thread);
        self.ended.merge(last);
    }

    fn reset(&mut self) {
        self.ended.reset();
        for (_, averages) in &mut self.running {
            averages.reset();
        }
    }

    fn merged(&self) -> PerPeriod<f64> {
        let mut all = self.ended;
        for (thread, averages) in &self.running {
            // A collection takes samples only now and then, so its average can be very old.
            if *thread == Totals::COLLECTOR_THREAD {
                all.fill_from(averages);
            } else {
                all.merge(averages);
            }
        }
        all.values
    }
}

/// The statistics that have been collected from [`StatsDelta`]s.
#[derive(Debug, Default)]
pub(crate) struct Totals {
    run: Period,
    /// `None` until the first reset.
    since_reset: Option<Period>,
    averages: BySection<PerSeries<ThreadAverages>>,
    /// The time at which running stopwatches are read.
    now: u64,
    measured: Measured,
}

impl Totals {
    /// The index for the samples that a collection takes itself. It must be the largest, so that their average is
    /// merged after those of all real threads.
    pub(super) const COLLECTOR_THREAD: usize = usize::MAX;

    /// Says which figures the run measures. The others are `None` in the statistics.
    pub(crate) fn set_measured(&mut self, measured: Measured) {
        self.measured = measured;
    }

    /// Returns the memory that collecting a section allocates, apart from its histograms.
    pub(super) fn section_size() -> usize {
        heap_size::<SectionTotal>(1) + heap_size::<PerSeries<ThreadAverages>>(1)
    }

    /// Moves the content of `delta` into the totals. `thread` must differ between threads that run at the same time.
    pub(crate) fn collect(&mut self, thread: usize, delta: &mut StatsDelta) {
        self.advance(delta.latest);
        for (section, row) in delta.rows.iter_mut() {
            self.collect_row(thread, section, row);
        }
        for (section, moved) in delta.moves_across_reset.drain(..) {
            self.run.sections.get(section).counts.merge(&moved);
        }
        for (section, nanos) in delta.intervals_across_reset.drain(..) {
            let summary = Summary { sum: nanos.into(), min: nanos, max: nanos };
            self.run.sections.get(section).add_samples(SeriesKind::Interval, &summary, &[(bucket_of(nanos) as u16, 1)]);
        }
        for period in self.periods() {
            period.add_events(&delta.events);
            period.lost_records += delta.lost_records;
        }
        delta.events.fill(0);
        delta.lost_records = 0;
    }

    fn collect_row(&mut self, thread: usize, section: SectionId, row: &mut Row) {
        let counts = take(&mut row.counts);
        for period in self.periods() {
            period.sections.get(section).counts.merge(&counts);
        }

        let ended_threads = row.ended_threads.take();
        for kind in SeriesKind::ALL {
            let series = &mut row.series[kind];
            let threads = &mut self.averages.get(section)[kind];
            if let Some(ended) = &ended_threads {
                threads.end(thread, &ended[kind]);
            }
            if !series.averages.is_empty() {
                threads.update(thread, take(&mut series.averages));
            }
            if !series.summary.is_empty() {
                self.add_samples(section, kind, &take(&mut series.summary), &series.buckets.drain());
            }
        }
    }

    /// Moves the content of the histograms that belong to the deltas just collected into the totals.
    pub(crate) fn collect_shared(&mut self, shared: &SharedHistograms) {
        shared.drain(|section, kind, buckets| self.add_samples(section, kind, &Summary::default(), &buckets));
    }

    fn add_samples(&mut self, section: SectionId, kind: SeriesKind, summary: &Summary, buckets: &[(u16, u64)]) {
        for period in self.periods() {
            period.sections.get(section).add_samples(kind, summary, buckets);
        }
    }

    fn periods(&mut self) -> impl Iterator<Item = &mut Period> {
        std::iter::once(&mut self.run).chain(&mut self.since_reset)
    }

    /// Moves the time at which running stopwatches are read forward to `now`.
    pub(crate) fn advance(&mut self, now: u64) {
        self.now = self.now.max(now);
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.now)
    }

    /// Starts the period of [`since_reset`](Self::since_reset) anew.
    pub(crate) fn reset(&mut self) {
        let period = self.since_reset.insert(Period::default());
        for (section, total) in self.run.sections.iter() {
            period.sections.get(section).counts = total.counts.restarted(self.now);
        }
        for (_, threads) in self.averages.iter_mut() {
            threads.wall.reset();
            threads.interval.reset();
        }
    }

    /// Returns the id, calls, busy time and self time of each section over the whole run, without copying histograms.
    pub(crate) fn sums(&self) -> impl Iterator<Item = (SectionId, u64, Duration, Duration)> {
        let sections = self.run.sections.iter();
        sections.map(|(section, total)| (section, total.calls, total.busy(self.now), total.self_time(self.now)))
    }

    pub(crate) fn lost_records(&self) -> u64 {
        self.run.lost_records
    }

    /// Returns the statistics of the whole run.
    pub(crate) fn of_run(&mut self) -> Statistics {
        self.of_run_with(<[_]>::to_vec)
    }

    /// Like [`of_run`](Self::of_run), with the buckets that `copy_buckets` returns.
    pub(crate) fn of_run_with(&mut self, copy_buckets: CopyBuckets) -> Statistics {
        self.run.statistics(&mut self.averages, |values| values.run, self.measured, self.now, copy_buckets)
    }

    /// Returns the statistics since the last reset, or of the whole run if there has been none.
    pub(crate) fn since_reset(&mut self) -> Statistics {
        let period = self.since_reset.as_ref().unwrap_or(&self.run);
        period.statistics(&mut self.averages, |values| values.since_reset, self.measured, self.now, <[_]>::to_vec)
    }
}
