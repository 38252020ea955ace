//! Reading the counters, with those that follow from the statistics.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Recorder;
use super::collector::Collector;
use crate::counters::{Counters, Sums};
use crate::os::lock;
use crate::record::{CounterId, Number, Timestamp};

/// Collecting from many threads and sections takes long, so samples spend at most one part in this many on it.
const COLLECTING_SHARE: u32 = 50;

impl Recorder {
    /// Reads the counters, as of the last collection. Only a sample gives each section its own.
    pub(super) fn read_counters(&self, collector: &mut Collector, is_sample: bool) {
        let (mut all, mut sections) = (Sums::default(), BTreeMap::<usize, Sums>::new());
        self.declarations.update(&mut collector.catalog, None);
        for (id, calls, busy, own) in collector.totals.sums() {
            all.add(calls, own);
            if is_sample
                && (calls > 0 || !busy.is_zero())
                && let Some(section) = collector.catalog.section(id)
            {
                let add = || self.counters.section(&section.callsite.label(section.group.as_ref()));
                let first = *collector.section_counters.entry(id).or_insert_with(add);
                first.inspect(|&first| sections.entry(first).or_default().add(calls, busy));
            }
        }
        self.counters.read(collector.totals.lost_records(), all, sections, is_sample);
    }

    /// The time, and each counter's value by its id. Without `has_news`, the sections' figures are taken to be as before.
    ///
    /// Also says whether they are fresh. The caller is muted.
    pub(crate) fn sample(&self, has_news: bool) -> (Timestamp, Vec<Number>, bool) {
        let started = Instant::now();
        let mut collector = lock(&self.collector);
        let is_due = has_news && started >= collector.next_sample;
        if is_due {
            self.collect_into(&mut collector, false);
            collector.next_sample = started + (started.elapsed() * COLLECTING_SHARE).min(Duration::from_secs(10));
        }
        self.read_counters(&mut collector, true);
        (Timestamp(self.now()), self.counters.values(), is_due)
    }
}

/// The worker's samples: at a period, and of what has changed.
pub(super) struct Samples {
    period: Duration,
    pub(super) due: Instant,
    /// By id, as last given out.
    values: Vec<Number>,
    given: Instant,
    /// Whether there have been records since the sections' figures were last collected, and in the last round.
    has_news: bool,
    is_busy: bool,
}

impl Samples {
    pub(super) fn new(period: Duration) -> Samples {
        // A year is as good as never, and can be added to any `Instant`.
        let (now, period) = (Instant::now(), period.min(Duration::from_secs(365 * 86_400)));
        Samples { period, due: now, values: Vec::new(), given: now, has_news: false, is_busy: false }
    }

    /// How far from its time a sample may be, to go with a round and spare the worker a wake-up.
    pub(super) fn slack(&self) -> Duration {
        self.period / 4
    }

    pub(super) fn note_round(&mut self, had_records: bool) {
        (self.has_news, self.is_busy) = (self.has_news || had_records, had_records);
    }

    /// The values that have changed, if a sample is due and there are any.
    pub(super) fn take(
        &mut self,
        recorder: &Recorder,
        is_final: bool,
    ) -> Option<(Timestamp, Vec<(CounterId, Number)>)> {
        let now = Instant::now();
        if now + self.slack() < self.due && !is_final {
            return None;
        }
        self.due = now + self.period;
        let (time, values, is_fresh) = recorder.sample(self.has_news || self.is_busy);
        self.has_news &= !is_fresh;
        // Sampling takes CPU time too, and that alone must not make an idle program's capture grow.
        let hundredth = (now - self.given).as_micros() as u64 / 100;
        if !is_final && Counters::is_idle(&self.values, &values, hundredth) {
            return None;
        }
        let old = std::mem::replace(&mut self.values, values).into_iter().chain(std::iter::repeat(Number::default()));
        let changed =
            (0..).map(CounterId).zip(self.values.iter().copied()).zip(old).filter(|((_, new), old)| new != old);
        self.given = now;
        Some((time, changed.map(|(changed, _)| changed).collect::<Vec<_>>())).filter(|(_, values)| !values.is_empty())
    }
}
