//! The counters that the recorder keeps itself.
//!
//! Times are in microseconds and memory is in KiB, so that a sample fits the 32 bits of Arm's packets.

use std::time::Duration;

use crate::os;
use crate::record::{Counter, CounterId, CounterKind, CounterOrigin, Number};

pub(super) const LOST_RECORDS: CounterId = CounterId(0);
pub(super) const CALLS: CounterId = CounterId(1);
pub(super) const BUSY: CounterId = CounterId(2);
pub(crate) const STALE_HANDLES: CounterId = CounterId(3);
pub(crate) const UNRECORDED: CounterId = CounterId(4);
pub(super) const CPU_TIME: CounterId = CounterId(5);
const RESIDENT_MEMORY: CounterId = CounterId(6);

/// By id: the name, the unit and the description.
const ALL: [(&str, Option<&str>, &str); 7] = [
    ("timeline.lost_records", None, "Timeline records dropped at the buffer budget"),
    ("timeline.calls", None, "Ended calls of all sections"),
    ("timeline.busy", Some("us"), "Thread time in any section"),
    ("timeline.stale_handles", None, "Ends of explicit events that had ended already, or never begun"),
    ("timeline.unrecorded", None, "Explicit events and values beyond a limit, or that a counter cannot take"),
    ("process.cpu_time", Some("us"), "CPU time of all threads"),
    ("process.resident_memory", Some("KiB"), "Resident memory"),
];

/// The calls and the thread time of one section, or of all.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sums {
    pub(crate) calls: u64,
    pub(crate) busy: Duration,
}

impl Sums {
    pub(crate) fn add(&mut self, calls: u64, busy: Duration) {
        *self = Sums { calls: self.calls.saturating_add(calls), busy: self.busy.saturating_add(busy) };
    }

    pub(super) fn numbers(self) -> [Number; 2] {
        [self.calls.into(), micros(self.busy)]
    }
}

fn micros(time: Duration) -> Number {
    Number::Int(time.as_micros() as i128)
}

/// Those of the process are there only if the system tells them.
pub(super) fn of_recorder() -> impl Iterator<Item = Counter> {
    let count = if os::HAS_USAGE { ALL.len() } else { CPU_TIME.0 as usize };
    (0..).map(CounterId).zip(ALL).take(count).map(|(id, (name, unit, description))| Counter {
        category: if id < CPU_TIME { "tracing_timeline" } else { "process" }.to_owned(),
        description: description.to_owned(),
        unit: unit.map(str::to_owned),
        origin: CounterOrigin::BuiltIn,
        ..Counter::new(id, name, if id == RESIDENT_MEMORY { CounterKind::Gauge } else { CounterKind::Monotonic })
    })
}

/// Reads the process's counters.
#[derive(Default)]
pub(super) struct Usage {
    /// The CPU time when the memory was last read.
    read_at: Option<Duration>,
}

impl Usage {
    /// Asking for the memory is much of what an idle program's sample costs, and it takes CPU time to change it.
    const CPU_BETWEEN_SAMPLES_OF_MEMORY: Duration = Duration::from_millis(1);

    pub(super) fn read(&mut self, is_sample: bool) -> impl Iterator<Item = (CounterId, Number)> + use<> {
        let cpu = os::cpu_time();
        let used = cpu.zip(self.read_at).map(|(now, then)| now.saturating_sub(then));
        let is_due = !is_sample || used.is_none_or(|used| used >= Self::CPU_BETWEEN_SAMPLES_OF_MEMORY);
        self.read_at = if is_due { cpu } else { self.read_at };
        let memory = is_due.then(os::resident_bytes).flatten().map(|bytes| (RESIDENT_MEMORY, (bytes >> 10).into()));
        cpu.map(|cpu| (CPU_TIME, micros(cpu))).into_iter().chain(memory)
    }
}

/// The calls and the busy time of the sections that have this label.
pub(super) fn of_section(label: &str) -> [Counter; 2] {
    [("calls", None, "Ended calls"), ("busy", Some("us"), "Thread time")].map(|(what, unit, description)| Counter {
        category: "sections".to_owned(),
        description: description.to_owned(),
        unit: unit.map(str::to_owned),
        origin: CounterOrigin::Section,
        ..Counter::new(CounterId(0), format!("{label} {what}"), CounterKind::Monotonic)
    })
}
