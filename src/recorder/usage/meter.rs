//! Works out for how long a thread was blocked or preempted in the stretch since its last action.
//!
//! Asking the kernel at every action would cost ten times as much as the action. So a reading is taken only at the first
//! action after an interval has passed, and covers a window that is longer than the stretch:
//!
//! ```text
//! reading                    interval ends                 reading
//!    |---a---a--a-------a---a------|--------------------------a      a: an action
//!    [       earlier        ][            stretch             ]
//! ```
//!
//! A wait that is longer than the earlier part cannot have been in it, so it is given to the stretch. A shorter one could
//! have been anywhere, and is given to nobody. To place such waits, the meter tries a finer interval now and then, and
//! keeps it for as long as it finds short waits inside spans. Only threads that block that often pay for it.

use crate::os::{Switches, ThreadProbe};

// All times here are in nanoseconds.

/// With a reading of 1 µs, this costs a thread that is dense with spans 0.4%.
const INTERVAL: u64 = 250_000;
/// This is below the shortest sleep, which Linux rounds up to 50 µs.
const FINE_INTERVAL: u64 = 40_000;
/// The fine interval is tried for this long.
const FINE_TRIAL: u64 = 1_000_000;
/// It is kept for this long after a short wait in a span, and tried at most once in this time.
const FINE_PERIOD: u64 = 20_000_000;
/// The two clocks are not read at the same moment, so they can differ by this much without the thread leaving the CPU.
const JITTER: u64 = 5_000;
/// Their rates can differ by one part in this many.
const DRIFT: u64 = 1000;
/// Less time off the CPU than this is not worth a record.
const SHORTEST_WAIT: u64 = 10_000;
/// A reading that takes this long was interrupted, so that its numbers are of different moments.
const INTERRUPTED: u64 = 100_000;
const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy)]
struct Reading {
    time: u64,
    cpu: u64,
    switches: Switches,
}

impl Reading {
    fn off_cpu_since(&self, earlier: &Reading) -> u64 {
        self.time.saturating_sub(earlier.time).saturating_sub(self.cpu.saturating_sub(earlier.cpu))
    }
}

/// The time between two actions of a thread, and its parts off the CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::recorder) struct Split {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) blocked: u64,
    pub(super) preempted: u64,
    /// Whether `blocked` may include preempted time, because the kernel did not tell how much there was.
    pub(super) is_uncertain: bool,
}

impl Split {
    fn on_cpu(start: u64, end: u64) -> Split {
        Split { start, end, blocked: 0, preempted: 0, is_uncertain: false }
    }

    pub(super) fn off_cpu(&self) -> u64 {
        self.blocked + self.preempted
    }
}

/// The state of the readings for one thread.
pub(in crate::recorder) struct Meter<P> {
    probe: P,
    last: Reading,
    due: u64,
    /// How long the recorder itself has made the thread wait since the last reading.
    excused: u64,
    fine_until: u64,
    next_trial: u64,
}

impl<P: ThreadProbe> Meter<P> {
    /// Takes the first reading. `clock` returns the current time.
    pub(super) fn new(mut probe: P, clock: impl FnOnce() -> u64) -> Option<Meter<P>> {
        let switches = probe.switches();
        let time = clock();
        let last = Reading { time, cpu: probe.cpu_nanos()?, switches };
        Some(Meter { probe, last, due: time + INTERVAL, excused: 0, fine_until: 0, next_trial: 0 })
    }

    pub(super) fn into_probe(self) -> P {
        self.probe
    }

    /// Returns the time from which the next action must call [`Meter::measure`].
    #[inline]
    pub(in crate::recorder) fn due(&self) -> u64 {
        self.due
    }

    /// Notes a wait that is the recorder's doing, and so is neither blocked nor preempted time of the program.
    pub(super) fn excuse(&mut self, nanos: u64) {
        self.excused += nanos;
    }

    /// Takes a reading, and splits the stretch from `start` to `now`. It ends later if the reading was interrupted.
    ///
    /// Returns `None` if the thread has ended.
    pub(super) fn measure(
        &mut self,
        start: u64,
        now: u64,
        is_in_span: bool,
        clock: impl FnMut() -> u64,
    ) -> Option<Split> {
        let reading = self.read(now, clock)?;
        let last = std::mem::replace(&mut self.last, reading);
        let window = split_window(&last, &reading, std::mem::take(&mut self.excused));

        let start = start.clamp(last.time.min(reading.time), reading.time);
        let earlier = start.saturating_sub(last.time);
        let is_placed = window.off_cpu() > earlier;
        if (SHORTEST_WAIT..INTERVAL).contains(&window.blocked) {
            self.note_short_wait(reading.time, is_placed, is_in_span);
        }
        self.due = reading.time + if reading.time < self.fine_until { FINE_INTERVAL } else { INTERVAL };

        if !is_placed || window.off_cpu() < SHORTEST_WAIT {
            return Some(Split::on_cpu(start, reading.time));
        }
        let len = reading.time - start;
        let blocked = window.blocked.min(len);
        Some(Split { start, blocked, preempted: window.preempted.min(len - blocked), ..window })
    }

    /// Returns for how long the thread was preempted between the last reading and `now`. That reading stays the last.
    ///
    /// Returns `None` if the thread has ended.
    pub(super) fn preempted_since_reading(&mut self, now: u64, clock: impl FnMut() -> u64) -> Option<u64> {
        let reading = self.read(now, clock)?;
        let window = split_window(&self.last, &reading, self.excused);
        // A reading that was preempted itself is later than `now` by that time.
        let interruption = reading.time.saturating_sub(now);
        Some(window.preempted.saturating_sub(interruption))
    }

    fn read(&mut self, mut time: u64, mut clock: impl FnMut() -> u64) -> Option<Reading> {
        let mut attempts = 1;
        loop {
            let reading = Reading { time, cpu: self.probe.cpu_nanos()?, ..self.last };
            let has_only_run = reading.off_cpu_since(&self.last) <= JITTER;
            let has_only_slept = self.last.switches.is_asleep && reading.cpu == self.last.cpu;
            if has_only_run || has_only_slept {
                return Some(reading);
            }
            let switches = self.probe.switches();
            let after = clock();
            if after.saturating_sub(time) < INTERRUPTED || attempts == MAX_ATTEMPTS {
                return Some(Reading { switches, ..reading });
            }
            time = after;
            attempts += 1;
        }
    }

    fn note_short_wait(&mut self, now: u64, is_placed: bool, is_in_span: bool) {
        if is_placed && is_in_span {
            self.fine_until = now + FINE_PERIOD;
        } else if !is_placed && now >= self.next_trial {
            self.fine_until = self.fine_until.max(now + FINE_TRIAL);
            self.next_trial = now + FINE_PERIOD;
        }
    }
}

/// Splits the whole time between two readings.
fn split_window(last: &Reading, reading: &Reading, excused: u64) -> Split {
    let window = Split::on_cpu(last.time, reading.time);
    let off_cpu = reading.off_cpu_since(last).saturating_sub(excused);
    let before = last.switches;
    let after = reading.switches;
    let ready = after.ready_nanos.zip(before.ready_nanos).map(|(after, before)| after.saturating_sub(before));
    let queued = ready.unwrap_or(0).min(off_cpu);

    let may_have_slept = before.is_asleep || after.is_asleep || after.sleeps.is_none() || after.sleeps != before.sleeps;
    if may_have_slept {
        return Split { blocked: off_cpu - queued, preempted: queued, is_uncertain: ready.is_none(), ..window };
    }
    // The thread wanted to run throughout. What the queue does not explain went to a hypervisor or to interrupts.
    let drift = reading.time.saturating_sub(last.time) / DRIFT;
    Split { preempted: if off_cpu - queued > drift { off_cpu } else { queued }, ..window }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const MICRO: u64 = 1000;
    const MILLI: u64 = 1_000_000;

    /// A simulated thread.
    #[derive(Default)]
    struct Thread {
        time: Cell<u64>,
        cpu: Cell<u64>,
        sleeps: Cell<u64>,
        ready: Cell<u64>,
        is_asleep: Cell<bool>,
        lacks_schedstat: Cell<bool>,
        /// The thread is preempted for this long in the middle of the next reading.
        interruption: Cell<u64>,
        readings: Cell<u64>,
    }

    impl Thread {
        fn pass(&self, nanos: u64) {
            self.time.update(|time| time + nanos);
        }

        fn run(&self, nanos: u64) {
            self.pass(nanos);
            self.cpu.update(|cpu| cpu + nanos);
        }

        fn sleep(&self, nanos: u64) {
            self.pass(nanos);
            self.sleeps.update(|sleeps| sleeps + 1);
        }

        fn queue(&self, nanos: u64) {
            self.pass(nanos);
            self.ready.update(|ready| ready + nanos);
        }
    }

    impl ThreadProbe for &Thread {
        fn cpu_nanos(&self) -> Option<u64> {
            self.readings.update(|readings| readings + 1);
            Some(self.cpu.get())
        }

        fn switches(&mut self) -> Switches {
            self.queue(self.interruption.take());
            Switches {
                sleeps: Some(self.sleeps.get()),
                is_asleep: self.is_asleep.get(),
                ready_nanos: (!self.lacks_schedstat.get()).then(|| self.ready.get()),
            }
        }
    }

    fn meter(thread: &Thread) -> Meter<&Thread> {
        Meter::new(thread, || thread.time.get()).unwrap()
    }

    /// Runs `work` as one stretch, and measures it as the action after it would.
    fn stretch(meter: &mut Meter<&Thread>, is_in_span: bool, work: impl FnOnce()) -> Split {
        let thread = meter.probe;
        let start = thread.time.get();
        work();
        let now = thread.time.get();
        if now < meter.due() {
            return Split::on_cpu(start, now);
        }
        meter.measure(start, now, is_in_span, || thread.time.get()).unwrap()
    }

    fn parts(split: Split) -> (u64, u64) {
        (split.blocked, split.preempted)
    }

    #[test]
    fn a_stretch_is_split_into_its_three_parts() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        stretch(&mut meter, false, || thread.run(100 * MICRO));
        let split = stretch(&mut meter, true, || {
            thread.run(40 * MILLI);
            thread.sleep(30 * MILLI);
            thread.queue(5 * MILLI);
        });
        assert_eq!((split.start, split.end), (100 * MICRO, 75 * MILLI + 100 * MICRO));
        assert_eq!(parts(split), (30 * MILLI, 5 * MILLI));
        assert!(!split.is_uncertain);
    }

    #[test]
    fn asking_for_the_preempted_time_takes_nothing_from_the_stretch() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        thread.sleep(30 * MILLI);
        thread.queue(5 * MILLI);
        let clock = || thread.time.get();
        assert_eq!(meter.preempted_since_reading(clock(), clock), Some(5 * MILLI));
        thread.interruption.set(8 * MILLI);
        assert_eq!(meter.preempted_since_reading(clock(), clock), Some(5 * MILLI));
        assert_eq!(parts(meter.measure(0, clock(), true, clock).unwrap()), (30 * MILLI, 13 * MILLI));
    }

    #[test]
    fn a_thread_that_never_slept_is_never_blocked() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        let mut lose = |nanos| {
            parts(stretch(&mut meter, true, || {
                thread.run(1000 * MILLI);
                thread.pass(nanos);
            }))
        };
        assert_eq!(lose(500 * MICRO), (0, 0), "the clocks drift");
        assert_eq!(lose(20 * MILLI), (0, 20 * MILLI), "a hypervisor takes the CPU");
    }

    #[test]
    fn a_reading_that_is_interrupted_is_repeated() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        thread.interruption.set(3 * MILLI);
        let split = stretch(&mut meter, true, || thread.sleep(10 * MILLI));
        assert_eq!((split.end, parts(split)), (13 * MILLI, (10 * MILLI, 3 * MILLI)));
    }

    #[test]
    fn a_sleep_that_another_thread_has_measured_in_part_stays_a_sleep() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        thread.is_asleep.set(true);
        assert_eq!(parts(stretch(&mut meter, true, || thread.sleep(MILLI))), (MILLI, 0));
        assert_eq!(parts(stretch(&mut meter, true, || thread.pass(2 * MILLI))), (2 * MILLI, 0));
        thread.is_asleep.set(false);
        let rest = stretch(&mut meter, true, || {
            thread.pass(3 * MILLI);
            thread.run(MILLI);
        });
        assert_eq!(parts(rest), (3 * MILLI, 0));
    }

    #[test]
    fn the_recorders_own_wait_is_not_the_programs() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        meter.excuse(7 * MILLI);
        assert_eq!(parts(stretch(&mut meter, true, || thread.sleep(9 * MILLI))), (2 * MILLI, 0));
        assert_eq!(parts(stretch(&mut meter, true, || thread.sleep(9 * MILLI))), (9 * MILLI, 0));
    }

    #[test]
    fn without_schedstat_a_sleep_is_marked_as_uncertain() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        thread.lacks_schedstat.set(true);
        let preempted = stretch(&mut meter, true, || thread.queue(MILLI));
        assert_eq!((parts(preempted), preempted.is_uncertain), ((0, MILLI), false));
        let slept = stretch(&mut meter, true, || thread.sleep(MILLI));
        assert_eq!((parts(slept), slept.is_uncertain), ((MILLI, 0), true));
    }

    #[test]
    fn short_sleeps_between_spans_are_not_given_to_them_and_cost_few_readings() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        for _ in 0..10_000 {
            stretch(&mut meter, false, || thread.sleep(60 * MICRO));
            assert_eq!(parts(stretch(&mut meter, true, || thread.run(70 * MICRO))), (0, 0));
        }
        assert!(thread.readings.get() < thread.time.get() / (200 * MICRO), "{:?}", thread.readings);
    }

    #[test]
    fn short_sleeps_in_a_span_are_found_once_they_recur() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        let mut found = Vec::new();
        for _ in 0..1000 {
            found.push(stretch(&mut meter, true, || thread.sleep(60 * MICRO)).blocked);
            assert_eq!(parts(stretch(&mut meter, true, || thread.run(70 * MICRO))), (0, 0));
        }
        assert_eq!(found[2..], [60 * MICRO; 998]);
    }

    #[test]
    fn dense_spans_take_one_reading_in_each_interval() {
        let thread = Thread::default();
        let mut meter = meter(&thread);
        for _ in 0..10_000 {
            stretch(&mut meter, true, || thread.run(MICRO));
        }
        assert_eq!(thread.readings.get(), 1 + 40);
    }
}
