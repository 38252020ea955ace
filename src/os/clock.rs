//! Where times come from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use super::{native, ticks};

/// The source of a recorder's times.
///
/// The default gives the system's monotonic time (`CLOCK_MONOTONIC_RAW` on Linux), and reads it through the processor's
/// tick counter where that is steady. If a clock steps back, recorded time stands still until it has caught up.
#[derive(Clone, Debug)]
pub struct Clock(Source);

#[derive(Clone, Debug)]
enum Source {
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
    /// Asks the system for every time, and never uses the tick counter.
    pub fn system() -> Clock {
        Clock(Source::System)
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.0, Source::Manual(_))
    }

    pub(crate) fn now(&self) -> u64 {
        match &self.0 {
            Source::Ticks | Source::System => native::now(),
            Source::Manual(clock) => clock.0.load(SeqCst),
        }
    }

    pub(crate) fn for_thread(&self) -> ThreadClock {
        ThreadClock { anchor: ticks::Anchor::default(), clock: self.clone() }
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
    /// The clock stops here, after 292 years.
    const END: u64 = i64::MAX as u64;

    /// A clock at zero.
    pub fn new() -> ManualClock {
        ManualClock::default()
    }

    /// The time since zero.
    pub fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(SeqCst))
    }

    /// Moves the clock forward.
    pub fn advance(&self, by: Duration) {
        let _ =
            self.0.fetch_update(SeqCst, SeqCst, |now| Some(Self::nanos(Duration::from_nanos(now).saturating_add(by))));
    }

    /// Puts the clock at a time since zero, which may be an earlier one.
    pub fn set(&self, time: Duration) {
        self.0.store(Self::nanos(time), SeqCst);
    }

    fn nanos(time: Duration) -> u64 {
        time.as_nanos().min(Self::END.into()) as u64
    }
}

/// One thread's fast view of a [`Clock`].
#[derive(Debug)]
pub(crate) struct ThreadClock {
    anchor: ticks::Anchor,
    clock: Clock,
}

impl ThreadClock {
    /// `None` if the system has to be asked.
    #[inline(always)]
    pub(crate) fn try_now(&self) -> Option<u64> {
        // Only the tick counter ever gives its anchor a reach.
        self.anchor.nanos_at(ticks::read()).or_else(|| match &self.clock.0 {
            Source::Manual(clock) => Some(clock.0.load(SeqCst)),
            _ => None,
        })
    }

    #[inline]
    pub(crate) fn now(&mut self) -> u64 {
        self.try_now().unwrap_or_else(|| self.ask_the_clock())
    }

    #[cold]
    #[inline(never)]
    fn ask_the_clock(&mut self) -> u64 {
        if !matches!(self.clock.0, Source::Ticks) {
            return self.clock.now();
        }
        let (before, nanos, after) = (ticks::read(), native::now(), ticks::read());
        self.anchor.observe(before, nanos, after);
        nanos
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_clock_stays_with_the_system_clock() {
        let mut clock = Clock::default().for_thread();
        for _ in 0..300_000 {
            let (before, fast, after) = (native::now(), clock.now(), native::now());
            assert!(before <= fast + 2000 && fast <= after + 2000, "{before} {fast} {after}");
        }
    }
}
