//! The clocks that a recorder can read its times from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{native, ticks, unlikely};

/// The source of a recorder's times.
///
/// The default is the system's monotonic time (`CLOCK_MONOTONIC_RAW` on Linux). It is read through the processor's tick
/// counter if that runs at a constant rate. If a clock steps back, recorded time stands still until it has caught up.
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
    /// The system's time, estimated from the tick counter between two readings.
    Ticks,
    System,
    Manual(ManualClock),
}

impl Default for Clock {
    fn default() -> Clock {
        if ticks::is_usable() { Clock(Source::Ticks) } else { Clock::system() }
    }
}

impl Clock {
    /// Returns a clock that asks the system for every reading, and never uses the tick counter.
    pub fn system() -> Clock {
        Clock(Source::System)
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.0, Source::Manual(_))
    }

    /// Returns the time in nanoseconds. Hot paths use a [`ThreadClock`], which is faster.
    pub(crate) fn now(&self) -> u64 {
        match &self.0 {
            Source::Ticks | Source::System => native::now(),
            Source::Manual(clock) => clock.0.load(SeqCst),
        }
    }

    /// Returns a view of this clock for one thread.
    pub(crate) fn for_thread(&self) -> ThreadClock {
        ThreadClock { anchor: ticks::Anchor::default(), clock: self.clone(), deadline: None }
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Clock {
        Clock(Source::Manual(clock))
    }
}

/// A clock that moves only when told to, so that tests can assert exact times. Its clones share one time.
///
/// ```
/// use std::time::Duration;
/// use tracing_subscriber::prelude::*;
///
/// let clock = tracing_timeline::ManualClock::new();
/// let (layer, guard) = tracing_timeline::builder().with_clock(clock.clone()).build()?;
/// tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
///     tracing::info_span!("load").in_scope(|| clock.advance(Duration::from_nanos(1234)));
/// });
/// assert_eq!(guard.snapshot().section("load").unwrap().figures.busy.as_nanos(), 1234);
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// The clock stops at this time, which is 292 years after zero.
    const MAX_NANOS: u64 = i64::MAX as u64;

    /// Creates a clock that stands at zero.
    pub fn new() -> ManualClock {
        ManualClock::default()
    }

    /// Returns the time since zero.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(SeqCst))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let advanced = |now: u64| Some(now.saturating_add(Self::nanos(by)).min(Self::MAX_NANOS));
        // The update cannot fail, because `advanced` always returns a value.
        let _ = self.0.fetch_update(SeqCst, SeqCst, advanced);
    }

    /// Sets the time since zero. It may be earlier than the current time.
    pub fn set(&self, time: Duration) {
        self.0.store(Self::nanos(time), SeqCst);
    }

    fn nanos(time: Duration) -> u64 {
        time.as_nanos().min(Self::MAX_NANOS.into()) as u64
    }
}

/// A reading of the processor's tick counter, which a [`ThreadClock`] turns into a time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticks(u64);

impl Ticks {
    #[inline]
    pub(crate) fn now() -> Ticks {
        Ticks(ticks::read())
    }
}

/// One thread's fast view of a [`Clock`].
#[derive(Debug)]
pub(crate) struct ThreadClock {
    anchor: ticks::Anchor,
    clock: Clock,
    deadline: Option<u64>,
}

impl ThreadClock {
    /// Returns the time in nanoseconds, or `None` if that takes a call to the system or the deadline has passed.
    #[inline]
    pub(crate) fn try_now(&self) -> Option<u64> {
        self.try_time_at(Ticks::now())
    }

    /// Like [`ThreadClock::try_now`], for ticks that the thread has just read.
    #[inline]
    pub(crate) fn try_time_at(&self, ticks: Ticks) -> Option<u64> {
        // The anchor is valid only if the source is the tick counter, so the fast path need not check the source.
        if let Some(nanos) = self.anchor.nanos_at(ticks.0) {
            return Some(nanos);
        }
        unlikely();
        match &self.clock.0 {
            Source::Manual(clock) => Some(clock.0.load(SeqCst)),
            Source::Ticks | Source::System => None,
        }
    }

    /// Returns the time in nanoseconds.
    #[inline]
    pub(crate) fn now(&mut self) -> u64 {
        self.try_now().unwrap_or_else(|| self.read_source())
    }

    /// Makes [`ThreadClock::try_now`] fail from `deadline` on, at no cost to it. A manual clock has no deadline.
    pub(crate) fn set_deadline(&mut self, deadline: Option<u64>) {
        self.deadline = deadline;
        self.anchor.limit_reach(deadline);
    }

    /// The slow path: reads the clock itself, and renews the anchor if there is one.
    #[cold]
    #[inline(never)]
    fn read_source(&mut self) -> u64 {
        if !matches!(self.clock.0, Source::Ticks) {
            return self.clock.now();
        }
        let ticks_before = ticks::read();
        if let Some(nanos) = self.anchor.nanos_beyond_reach(ticks_before) {
            return nanos;
        }
        let nanos = native::now();
        let ticks_after = ticks::read();
        self.anchor.observe(ticks_before, nanos, ticks_after);
        self.anchor.limit_reach(self.deadline);
        nanos
    }
}

/// The accuracy of the tick counter's times is tested in `ticks`, against a simulated counter.
#[cfg(test)]
mod tests {
    use super::*;

    fn assert_gives_the_system_time(clock: &mut ThreadClock) {
        let before = native::now();
        let time = clock.now();
        let after = native::now();
        assert!((before..=after).contains(&time), "{before} {time} {after}");
    }

    #[test]
    fn the_fast_clock_asks_the_system_until_it_has_an_anchor() {
        let mut clock = Clock::default().for_thread();
        assert_eq!(clock.try_now(), None);
        assert_gives_the_system_time(&mut clock);
    }

    /// An x86-64 processor may have no steady counter, but every 64-bit Arm processor has one.
    #[cfg(all(target_os = "linux", target_arch = "aarch64", not(tracing_timeline_portable)))]
    #[test]
    fn the_counter_of_an_arm_processor_keeps_pace_with_the_system_clock() {
        const DEADLINE_NANOS: u64 = 120_000_000_000;
        let mut clock = Clock::default().for_thread();
        let start = clock.now();
        while clock.try_now().is_none() {
            assert!(clock.now() < start + DEADLINE_NANOS, "no two baselines gave the same rate");
        }
    }

    #[test]
    fn the_system_clock_never_uses_the_tick_counter() {
        let mut clock = Clock::system().for_thread();
        for _ in 0..100_000 {
            assert_gives_the_system_time(&mut clock);
            assert_eq!(clock.try_now(), None);
        }
    }

    #[test]
    fn the_clock_counts_nanoseconds() {
        let start = native::now();
        // A sleep is never shorter than asked for, whatever the load.
        std::thread::sleep(Duration::from_millis(2));
        assert!(native::now() - start >= 1_000_000);
    }
}
