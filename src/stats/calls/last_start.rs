//! The state through which all threads measure the intervals of one callsite.
//!
//! An interval runs from one *start*, which is a call's first entry, to the next start on any thread. Normally each
//! start replaces the time of the last in one shared word. That word's cache line would limit a callsite to a few million
//! starts a second, however many cores there are.
//!
//! So a callsite that threads race for becomes *contended*. Each thread then only appends its starts to a [`StartLog`]
//! of its own. When a log is half full, its thread takes the starts out of all logs, and counts their intervals in order.
//! A snapshot does the same first.
//!
//! ```text
//! log of thread 1    10      30  40
//! log of thread 2        25          45       taken together: 10 25 30 40 45
//! ```
//!
//! No thread ever waits here. Each start is taken once, and the word only moves forward, so the number and the sum of the
//! intervals are exact. A start that arrives after a later one has been counted gets an interval of zero.
//! That happens to a whole batch if its thread loses its core while it takes it, and another log fills up meanwhile.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use once_cell::race::OnceBox;

use crate::os;
use crate::stats::delta::StartTime;

const LOG_LEN: u64 = 128;
/// A write prefetches the entry that is this many ahead, since another core was the last to read it.
const PREFETCH_DISTANCE: u64 = 16;
/// A callsite becomes contended when one thread finds this many times, within [`CONTENDED_WITHIN`] nanoseconds, that
/// another made the previous start.
const CONTENDED_STARTS: u32 = 256;
const CONTENDED_WITHIN: u64 = 2_000_000;
/// It is quiet when the mean interval of the logged starts is longer than this many nanoseconds.
const QUIET_INTERVAL: u64 = 20_000;

/// The latest start of one callsite that has been counted, and the starts that are still in logs.
///
/// The alignment keeps other data out of its cache lines.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct LastStart {
    /// The bits of a [`StartTime`].
    time: AtomicU64,
    /// The number of resets before that time.
    resets: AtomicU64,
    /// Every start reads it, so it is apart from `time`, which starts write.
    is_contended: OwnCacheLine<AtomicBool>,
    /// Whether the last starts taken out of the logs were far apart. The next start then ends the logging.
    is_quiet: AtomicBool,
    /// Whether a thread is emptying the logs. It keeps others from splitting the same starts with it, and guards no data.
    is_being_emptied: AtomicBool,
    /// One for each lane that has made a start while the callsite was contended.
    logs: OnceBox<boxcar::Vec<Arc<StartLog>>>,
}

/// It is aligned to 64 bytes and not to 128, to save memory: every section has a [`LastStart`].
#[derive(Debug, Default)]
#[repr(align(64))]
struct OwnCacheLine<T>(T);

impl LastStart {
    pub(super) fn get(&self) -> StartTime {
        StartTime { bits: self.time.load(Relaxed) }
    }

    /// Replaces the latest start, if it is `expected`.
    #[inline]
    pub(super) fn try_replace(&self, expected: StartTime, start: StartTime) -> Option<()> {
        self.time.compare_exchange(expected.bits, start.bits, Relaxed, Relaxed).ok()?;
        Some(())
    }

    /// Moves the latest start forward to `start`, and returns the one before.
    pub(super) fn advance(&self, start: StartTime) -> StartTime {
        StartTime { bits: self.time.fetch_max(start.bits, Relaxed) }
    }

    /// Returns `true` to the first caller that knows of this many resets.
    pub(super) fn is_first_since_reset(&self, resets: u64) -> bool {
        self.resets.load(Relaxed) < resets && self.resets.fetch_max(resets, Relaxed) < resets
    }

    #[inline]
    pub(super) fn is_contended(&self) -> bool {
        self.is_contended.0.load(Relaxed)
    }

    pub(super) fn is_quiet(&self) -> bool {
        self.is_quiet.load(Relaxed)
    }

    /// Ends the logging. The caller must have emptied the logs since it saw that the callsite is quiet, and so has
    /// every thread that appended meanwhile. Otherwise later starts would be counted before those in the logs.
    pub(super) fn clear_contended(&self) {
        self.is_contended.0.store(false, Relaxed);
    }

    pub(super) fn set_contended(&self) {
        self.is_quiet.store(false, Relaxed);
        self.is_contended.0.store(true, Relaxed);
    }

    pub(super) fn has_logs(&self) -> bool {
        self.logs.get().is_some()
    }

    #[cold]
    pub(super) fn add_log(&self) -> Arc<StartLog> {
        let log = Arc::new(StartLog::new());
        self.logs.get_or_init(Box::default).push(log.clone());
        log
    }

    /// As [`LastStart::take_logged`], but returns `None` if another thread is doing that now.
    pub(super) fn try_take_logged(&self, until: u64, starts: &mut Vec<u64>) -> Option<StartTime> {
        // Reading first keeps the cache line shared while the flag is set.
        if self.is_being_emptied.load(Relaxed) || self.is_being_emptied.swap(true, Acquire) {
            return None;
        }
        let previous = self.take_logged(until, starts);
        self.is_being_emptied.store(false, Release);
        Some(previous)
    }

    /// Fills `starts` with the logged starts up to the time `until`, in no order. Returns the start before them.
    pub(super) fn take_logged(&self, until: u64, starts: &mut Vec<u64>) -> StartTime {
        starts.clear();
        if let Some(logs) = self.logs.get() {
            for (_, log) in logs.iter() {
                log.take(until, starts);
            }
        }
        let Some(&latest) = starts.iter().max() else { return StartTime::default() };
        let previous = self.advance(StartTime::new(latest));
        let elapsed = previous.interval_until(StartTime::new(latest)).unwrap_or(0);
        if elapsed > QUIET_INTERVAL * starts.len() as u64 {
            self.is_quiet.store(true, Relaxed);
        }
        previous
    }
}

/// Finds out whether one thread's starts of a callsite follow another's often enough to make it contended.
#[derive(Debug, Default)]
pub(super) struct Contention {
    count: u32,
    since: u64,
}

impl Contention {
    /// Counts a start at `time` that follows another thread's. Returns `true` if the callsite should become contended.
    pub(super) fn count(&mut self, time: u64) -> bool {
        if time.saturating_sub(self.since) > CONTENDED_WITHIN {
            *self = Contention { count: 0, since: time };
        }
        self.count += 1;
        if self.count < CONTENDED_STARTS {
            return false;
        }
        self.count = 0;
        true
    }
}

/// How full a log is after a start has been appended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fill {
    Low,
    /// The starts should be taken out, unless another thread is doing that.
    High,
    /// They must be taken out before the next one is appended.
    Full,
}

/// A ring of start times in rising order. One thread appends to it, and any thread can take from it.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct StartLog {
    /// How many starts have ever been appended, and how many taken.
    appended: AtomicU64,
    taken: AtomicU64,
    times: [AtomicU64; LOG_LEN as usize],
}

impl StartLog {
    fn new() -> StartLog {
        StartLog { appended: AtomicU64::new(0), taken: AtomicU64::new(0), times: [const { AtomicU64::new(0) }; _] }
    }

    #[inline]
    fn entry(&self, number: u64) -> &AtomicU64 {
        &self.times[(number % LOG_LEN) as usize]
    }

    #[inline]
    pub(super) fn append(&self, time: u64) -> Fill {
        let number = self.appended.load(Relaxed);
        os::prefetch_for_write(self.entry(number + PREFETCH_DISTANCE).as_ptr().cast());
        self.entry(number).store(time, Relaxed);
        self.appended.store(number + 1, Release);
        // `Acquire` orders the reads of the taken entries before the writes that reuse them.
        match number + 1 - self.taken.load(Acquire) {
            LOG_LEN.. => Fill::Full,
            len if len >= LOG_LEN / 2 => Fill::High,
            _ => Fill::Low,
        }
    }

    /// Moves the starts up to the time `until` to the end of `starts`.
    fn take(&self, until: u64, starts: &mut Vec<u64>) {
        let len_before = starts.len();
        loop {
            let first = self.taken.load(Acquire);
            let end = self.appended.load(Acquire).min(first + LOG_LEN);
            let times = (first..end).map(|number| self.entry(number).load(Relaxed));
            starts.extend(times);
            let count = starts[len_before..].partition_point(|&time| time <= until);
            starts.truncate(len_before + count);
            // If another thread has taken any meanwhile, the copies may be of entries that were overwritten.
            if first == end || self.taken.compare_exchange(first, first + count as u64, AcqRel, Relaxed).is_ok() {
                return;
            }
            starts.truncate(len_before);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn racing_threads_take_each_start_once() {
        const THREADS: u64 = 4;
        const STARTS: u64 = 50_000;
        let shared = LastStart::default();
        let append_and_take = |thread: u64| {
            let log = shared.add_log();
            let mut starts = Vec::new();
            let mut taken = Vec::new();
            for time in (0..STARTS).map(|number| number * THREADS + thread) {
                if log.append(time) == Fill::Full {
                    shared.take_logged(time, &mut starts);
                    taken.append(&mut starts);
                }
            }
            taken
        };
        let mut taken: Vec<u64> = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || append_and_take(thread))).collect();
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
        });
        let mut rest = Vec::new();
        shared.take_logged(u64::MAX, &mut rest);
        taken.append(&mut rest);
        taken.sort_unstable();
        assert!(taken.into_iter().eq(0..THREADS * STARTS));
    }

    #[test]
    fn only_a_high_rate_makes_a_callsite_contended_and_a_low_one_makes_it_quiet() {
        let becomes_contended = |interval: u64| {
            let mut contention = Contention::default();
            (0..10_000).any(|number| contention.count(number * interval))
        };
        assert!(becomes_contended(7_000));
        assert!(!becomes_contended(8_000));

        let shared = LastStart::default();
        shared.advance(StartTime::new(0));
        shared.set_contended();
        let log = shared.add_log();
        for (time, is_quiet) in [(20_000, false), (40_001, true)] {
            log.append(time);
            shared.take_logged(time, &mut Vec::new());
            assert_eq!((shared.is_contended(), shared.is_quiet()), (true, is_quiet));
        }
    }
}
