//! What one thread has added to the statistics since they were last collected.
//!
//! Everything on a sheet is a change, so sheets add up in any order: a call may begin on one and end on another.

use std::time::Duration;

use super::average::Averages;
use super::buckets::Buckets;
use crate::record::{Distribution, EventId, SectionId, long_duration};

/// Time that may still be running, as `offset + running × now`.
///
/// This form adds up like any count, so a snapshot includes the time of spans that are entered right now without
/// looking at any thread's stack. The parts wrap; their total over all sheets does not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Stopwatch {
    offset: u64,
    running: u64,
}

impl Stopwatch {
    #[inline(always)]
    pub(super) fn start(&mut self, time: u64) {
        (self.offset, self.running) = (self.offset.wrapping_sub(time), self.running.wrapping_add(1));
    }

    #[inline(always)]
    pub(super) fn stop(&mut self, time: u64) {
        (self.offset, self.running) = (self.offset.wrapping_add(time), self.running.wrapping_sub(1));
    }

    /// Adds time, or with a negated amount takes it away.
    pub(super) fn adjust(&mut self, nanos: u64) {
        self.offset = self.offset.wrapping_add(nanos);
    }

    fn merge(&mut self, other: Stopwatch) {
        self.adjust(other.offset);
        self.running = self.running.wrapping_add(other.running);
    }

    pub(super) fn read(self, now: u64) -> Duration {
        let nanos = self.offset.wrapping_add(self.running.wrapping_mul(now)) as i64;
        Duration::from_nanos(nanos.max(0) as u64)
    }

    /// One that reads zero at `now`, and runs as this one does.
    fn restarted(self, now: u64) -> Stopwatch {
        Stopwatch { offset: self.running.wrapping_mul(now).wrapping_neg(), running: self.running }
    }
}

/// The figures of a section that are plain numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    /// Wraps below zero on the sheet of a thread that ends other threads' calls.
    pub(super) open: u64,
    pub(super) errors: u64,
    pub(super) stray_exits: u64,
    /// 64 bits are not enough: a million connections are idle for 584 years in five hours.
    pub(super) idle: u128,
    pub(super) busy: Stopwatch,
    pub(super) own: Stopwatch,
    pub(super) last_start: Option<u64>,
}

impl Counts {
    pub(super) fn merge(&mut self, other: &Counts) {
        self.open = self.open.wrapping_add(other.open);
        self.errors += other.errors;
        self.stray_exits += other.stray_exits;
        self.idle += other.idle;
        self.busy.merge(other.busy);
        self.own.merge(other.own);
        self.last_start = self.last_start.max(other.last_start);
    }

    /// What is left after a reset at `now`: the open calls, and the time that goes on running.
    pub(super) fn restarted(&self, now: u64) -> Counts {
        Counts { open: self.open, busy: self.busy.restarted(now), own: self.own.restarted(now), ..Counts::default() }
    }
}

/// Samples of wall time, or of intervals.
#[derive(Debug)]
pub(super) struct Series {
    sum: u128,
    min: u64,
    max: u64,
    buckets: Buckets,
    /// The thread's averages, if they have changed. Unlike the rest, they replace what was collected before.
    pub(super) averages: Option<Averages>,
    /// The last averages of threads that have ended.
    pub(super) ended: Averages,
}

impl Default for Series {
    fn default() -> Series {
        Series {
            sum: 0,
            min: u64::MAX,
            max: 0,
            buckets: Buckets::default(),
            averages: None,
            ended: Averages::default(),
        }
    }
}

impl Series {
    #[inline(always)]
    pub(super) fn add(&mut self, nanos: u64) {
        self.sum += u128::from(nanos);
        self.min = self.min.min(nanos);
        self.max = self.max.max(nanos);
        self.buckets.count(nanos);
    }

    /// Takes the samples out. The average of the result is not set.
    pub(super) fn drain(&mut self) -> Distribution {
        if self.min > self.max {
            return Distribution::default();
        }
        let buckets = self.buckets.drain();
        Distribution {
            count: buckets.iter().map(|&(_, count)| count).sum(),
            sum: long_duration(std::mem::take(&mut self.sum)),
            min: std::mem::replace(&mut self.min, u64::MAX),
            max: std::mem::take(&mut self.max),
            ema: 0.0,
            buckets,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Row {
    pub(super) counts: Counts,
    pub(super) wall: Series,
    pub(super) interval: Series,
}

/// A value for each section that is in use. A thread that uses few of many sections pays a pointer for the others.
#[derive(Debug)]
pub(super) struct BySection<T>(Vec<Option<Box<T>>>);

impl<T> Default for BySection<T> {
    fn default() -> Self {
        BySection(Vec::new())
    }
}

impl<T: Default> BySection<T> {
    #[inline(always)]
    pub(super) fn get(&mut self, section: SectionId) -> &mut T {
        let index = section.0 as usize;
        if !matches!(self.0.get(index), Some(Some(_))) {
            return self.make(index);
        }
        self.0[index].get_or_insert_default()
    }

    #[cold]
    #[inline(never)]
    fn make(&mut self, index: usize) -> &mut T {
        if index >= self.0.len() {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index].get_or_insert_default()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (SectionId, &T)> {
        (0..).map(SectionId).zip(&self.0).filter_map(|(section, value)| Some((section, value.as_deref()?)))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (SectionId, &mut T)> {
        (0..).map(SectionId).zip(&mut self.0).filter_map(|(section, value)| Some((section, value.as_deref_mut()?)))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Sheet {
    pub(super) rows: BySection<Row>,
    pub(super) events: Vec<u64>,
    /// Intervals that began before the last reset, at most one a section. They count for the run only.
    pub(super) across_reset: Vec<(SectionId, u64)>,
    /// No time on this sheet is later.
    pub(crate) latest: u64,
    pub(crate) lost_records: u64,
}

impl Sheet {
    #[inline]
    pub(crate) fn count_event(&mut self, event: EventId) {
        let index = event.0 as usize;
        if index >= self.events.len() {
            self.events.resize(index + 1, 0);
        }
        self.events[index] += 1;
    }

    pub(crate) fn count_stray_exit(&mut self, section: SectionId) {
        self.rows.get(section).counts.stray_exits += 1;
    }
}
