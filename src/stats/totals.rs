//! The sum of all sheets: over the whole run, and since the last reset.

use std::collections::BTreeMap;
use std::mem::take;

use super::average::{Average, Averages};
use super::sheet::{BySection, Counts, Series, Sheet};
use crate::record::{Distribution, EventId, Figures, Statistics, Timestamp, long_duration};

#[derive(Debug, Default)]
struct Total {
    counts: Counts,
    wall: Distribution,
    interval: Distribution,
}

#[derive(Debug, Default)]
struct Period {
    sections: BySection<Total>,
    events: Vec<u64>,
    lost_records: u64,
}

/// The averages of one series over all threads.
#[derive(Debug, Default)]
struct Threads {
    running: BTreeMap<usize, Averages>,
    ended: Averages,
}

impl Threads {
    fn collect(&mut self, thread: usize, series: &mut Series) -> Distribution {
        self.running.extend(series.averages.take().map(|averages| (thread, averages)));
        self.ended.merge(take(&mut series.ended));
        series.drain()
    }

    fn merged(&self, pick: fn(&Averages) -> Average) -> f64 {
        let mut all = pick(&self.ended);
        self.running.values().for_each(|averages| all.merge(pick(averages)));
        all.value
    }
}

#[derive(Debug, Default)]
pub(crate) struct Totals {
    run: Period,
    /// `None` until the first reset.
    since_reset: Option<Period>,
    /// Of wall, and of interval.
    averages: BySection<[Threads; 2]>,
    /// The time that running stopwatches are read at.
    now: u64,
}

impl Totals {
    /// Empties `sheet` into the totals. `thread` tells the sheets of threads that run side by side apart.
    pub(crate) fn collect(&mut self, thread: usize, sheet: &mut Sheet) {
        self.advance(sheet.latest);
        for (section, row) in sheet.rows.iter_mut() {
            let [wall, interval] = self.averages.get(section);
            let (wall, interval) = (wall.collect(thread, &mut row.wall), interval.collect(thread, &mut row.interval));
            let counts = take(&mut row.counts);
            for period in [&mut self.run].into_iter().chain(&mut self.since_reset) {
                let total = period.sections.get(section);
                total.counts.merge(&counts);
                total.wall.merge(&wall);
                total.interval.merge(&interval);
            }
        }
        for (section, interval) in sheet.across_reset.drain(..) {
            self.run.sections.get(section).interval.merge(&Distribution::of(interval));
        }
        for period in [&mut self.run].into_iter().chain(&mut self.since_reset) {
            period.events.resize(period.events.len().max(sheet.events.len()), 0);
            period.events.iter_mut().zip(&sheet.events).for_each(|(total, count)| *total += count);
            period.lost_records += sheet.lost_records;
        }
        sheet.lost_records = 0;
        sheet.events.fill(0);
    }

    pub(crate) fn advance(&mut self, now: u64) {
        self.now = self.now.max(now);
    }

    pub(crate) fn now(&self) -> Timestamp {
        Timestamp(self.now)
    }

    pub(crate) fn reset(&mut self) {
        let period = self.since_reset.insert(Period::default());
        for (section, total) in self.run.sections.iter() {
            period.sections.get(section).counts = total.counts.restarted(self.now);
        }
        for threads in self.averages.iter_mut().flat_map(|(_, both)| both) {
            threads.running.values_mut().chain([&mut threads.ended]).for_each(Averages::reset);
        }
    }

    pub(crate) fn of_run(&mut self) -> Statistics {
        statistics(&self.run, &mut self.averages, |averages| averages.run, self.now)
    }

    pub(crate) fn since_reset(&mut self) -> Statistics {
        let period = self.since_reset.as_ref().unwrap_or(&self.run);
        statistics(period, &mut self.averages, |averages| averages.since_reset, self.now)
    }
}

fn statistics(
    period: &Period,
    averages: &mut BySection<[Threads; 2]>,
    pick: fn(&Averages) -> Average,
    now: u64,
) -> Statistics {
    let sections = period.sections.iter().map(|(section, Total { counts, wall, interval })| {
        let [wall_ema, interval_ema] = averages.get(section).each_ref().map(|threads| threads.merged(pick));
        let figures = Figures {
            open: counts.open,
            errors: counts.errors,
            stray_exits: counts.stray_exits,
            busy: counts.busy.read(now),
            self_time: counts.own.read(now),
            idle: long_duration(counts.idle),
            last_start: counts.last_start.map(Timestamp),
            wall: Distribution { ema: wall_ema, ..wall.clone() },
            interval: Distribution { ema: interval_ema, ..interval.clone() },
        };
        (section, figures)
    });
    Statistics {
        time: Timestamp(now),
        lost_records: period.lost_records,
        sections: sections.filter(|(_, figures)| *figures != Figures::default()).collect(),
        events: (0..).map(EventId).zip(period.events.iter().copied()).filter(|&(_, count)| count > 0).collect(),
        ..Statistics::default()
    }
}
