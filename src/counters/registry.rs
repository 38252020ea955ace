//! All counters of a recorder, and reading them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::built_in::{self, BUSY, CALLS, CPU_TIME, LOST_RECORDS, STALE_HANDLES, UNRECORDED, Usage};
use super::cell::{Bits, Cell, Word};
use super::{CounterError, Fed, Sums};
use crate::os::{self, lock};
use crate::record::{Counter, CounterId, CounterKind, CounterOrigin, CounterReading, Number};

/// A counter's id is its uid in Arm's packets, which has 16 bits.
const MOST_COUNTERS: usize = 1 << 16;
/// At two each, they leave three quarters of the uids to the program.
const MOST_SECTIONS: usize = 8192;

struct Entry {
    counter: Arc<Counter>,
    cell: Cell,
    /// As last read.
    value: Number,
    /// The value at the last reset, if it only grows.
    base: Number,
}

#[derive(Default)]
struct Registry {
    entries: Vec<Entry>,
    /// The first id of each of the program's counters, by its category, name and kind.
    named: HashMap<(String, String, CounterKind), usize>,
    /// The first id of the two counters of each section's label.
    sections: HashMap<String, usize>,
    warnings: Vec<&'static str>,
    /// The readings of the run and since the last reset, once it has ended.
    last: Option<[Vec<(CounterId, CounterReading)>; 2]>,
}

/// Its callers are muted, since it allocates under its lock.
pub(crate) struct Counters {
    registry: Mutex<Registry>,
    /// Apart, so that a thread which registers a counter does not wait while the system is asked.
    usage: Mutex<Usage>,
    /// The stale handles, and what went unrecorded. Relaxed: they guard no data.
    faults: [AtomicU64; 2],
}

impl Registry {
    fn push(&mut self, counter: Counter, cell: Cell) {
        let counter = Arc::new(Counter { id: CounterId(self.entries.len() as u32), ..counter });
        self.entries.push(Entry { counter, cell, value: Number::default(), base: Number::default() });
    }

    fn set(&mut self, id: usize, value: Number) {
        // A late group takes its thread time from its callsite's section, whose counter cannot give it back.
        if let Some(entry) =
            self.entries.get_mut(id).filter(|it| !it.counter.kind.only_grows() || it.value.is_below(value))
        {
            entry.value = value;
        }
    }

    fn warn_once(&mut self, message: &'static str) {
        if !self.warnings.contains(&message) {
            self.warnings.push(message);
            os::warn(message);
        }
    }

    /// The cells of a counter, one for each core. A counter that is there already gives those that it has.
    fn register(&mut self, counter: Counter, cores: u16, make: impl Fn() -> Cell) -> Result<Vec<Cell>, CounterError> {
        let (key, count) = ((counter.category.clone(), counter.name.clone(), counter.kind), usize::from(cores));
        let first = match self.named.get(&key) {
            Some(&first) => first,
            None if self.entries.len() + count > MOST_COUNTERS => return Err(CounterError::OutOfUids(counter.name)),
            None => {
                (0..cores).for_each(|core| {
                    self.push(Counter { core: counter.core.and(Some(core)), ..counter.clone() }, make())
                });
                *self.named.entry(key).or_insert(self.entries.len() - count)
            }
        };
        let known = &self.entries[first];
        let is_same_cell = match (&known.cell, make()) {
            (Cell::Word(_, known), Cell::Word(_, bits)) => *known == bits,
            (known, new) => matches!((known, new), (Cell::Fed(_), Cell::Fed(_))),
        };
        if !is_same_cell || *known.counter != (Counter { id: known.counter.id, ..counter }) {
            return Err(CounterError::Conflict(known.counter.name.clone()));
        }
        Ok(self.entries[first..first + count].iter().map(|entry| entry.cell.clone()).collect())
    }

    fn section(&mut self, label: &str) -> Option<usize> {
        if let Some(&first) = self.sections.get(label) {
            return Some(first);
        }
        if self.sections.len() >= MOST_SECTIONS || self.entries.len() + 2 > MOST_COUNTERS {
            self.warn_once("there are no counter uids left for further sections. Their statistics are not affected.");
            return None;
        }
        built_in::of_section(label).into_iter().for_each(|counter| self.push(counter, Cell::Computed));
        Some(*self.sections.entry(label.to_owned()).or_insert(self.entries.len() - 2))
    }

    fn readings(&self, since_reset: bool) -> Vec<(CounterId, CounterReading)> {
        let kept = self.entries.iter().filter(|entry| entry.counter.origin != CounterOrigin::Section);
        let reading = |entry: &Entry| {
            let histogram = entry.cell.histogram(since_reset);
            let value = if since_reset { entry.value.minus(entry.base) } else { entry.value };
            (
                entry.counter.id,
                CounterReading { value: histogram.as_ref().map_or(value, |all| all.count().into()), histogram },
            )
        };
        kept.map(reading).collect()
    }
}

impl Counters {
    /// The counters of the sections with these labels are there from the start.
    pub(crate) fn new(sections: &[String]) -> Counters {
        let mut registry = Registry::default();
        built_in::of_recorder().for_each(|counter| registry.push(counter, Cell::Computed));
        sections.iter().for_each(|label| _ = registry.section(label));
        Counters { registry: Mutex::new(registry), usage: Mutex::default(), faults: Default::default() }
    }

    /// Adds one to `STALE_HANDLES` or `UNRECORDED`. Any thread may, muted or not.
    #[cold]
    pub(crate) fn count(&self, fault: CounterId) {
        self.faults[usize::from(fault == UNRECORDED)].fetch_add(1, Relaxed);
    }

    pub(super) fn register(&self, counter: Counter, cores: u16, bits: Bits) -> Result<Vec<Arc<Word>>, CounterError> {
        let cells = lock(&self.registry).register(counter, cores, || Cell::Word(Arc::default(), bits))?;
        Ok(cells
            .into_iter()
            .filter_map(|cell| if let Cell::Word(word, _) = cell { Some(word) } else { None })
            .collect())
    }

    /// The counter that an event's field feeds. If there can be none, the user is told once.
    pub(crate) fn fed(&self, name: &str, kind: CounterKind) -> Option<Arc<Fed>> {
        let (registry, counter) = (&mut *lock(&self.registry), Counter::new(CounterId(0), name, kind));
        match registry.register(counter, 1, || Cell::Fed(Arc::new(Fed::new(kind)))).map(|mut cells| cells.pop()) {
            Ok(Some(Cell::Fed(fed))) => return Some(fed),
            Err(CounterError::OutOfUids(_)) => {
                registry.warn_once("all 65,536 counter uids are taken, so events cannot make further counters.")
            }
            _ => registry.warn_once("an event's field is not counted, since a registered counter has the same name."),
        }
        None
    }

    /// The id of the first of the two counters of a section, if there is room for them.
    pub(crate) fn section(&self, label: &str) -> Option<usize> {
        lock(&self.registry).section(label)
    }

    /// Brings a copy of the declarations up to date.
    pub(crate) fn update(&self, known: &mut Vec<Arc<Counter>>) {
        known.extend(lock(&self.registry).entries[known.len()..].iter().map(|entry| entry.counter.clone()));
    }

    /// Reads every counter. The recorder gives what it knows: of the whole run, and of sections by their first ids.
    pub(crate) fn read(
        &self,
        lost: u64,
        all: Sums,
        sections: impl IntoIterator<Item = (usize, Sums)>,
        is_sample: bool,
    ) {
        let usage = lock(&self.usage).read(is_sample);
        let registry = &mut *lock(&self.registry);
        if registry.last.is_none() {
            registry.entries.iter_mut().for_each(|entry| entry.value = entry.cell.read(entry.value));
            let faults =
                [STALE_HANDLES, UNRECORDED].into_iter().zip(self.faults.iter().map(|n| n.load(Relaxed).into()));
            let own = [(LOST_RECORDS, lost.into())].into_iter().chain([CALLS, BUSY].into_iter().zip(all.numbers()));
            own.chain(faults).chain(usage).for_each(|(id, value)| registry.set(id.0 as usize, value));
        }
        for (first, sums) in sections {
            (first..).zip(sums.numbers()).for_each(|(id, value)| registry.set(id, value));
        }
    }

    /// By id: the values as they were last read.
    pub(crate) fn values(&self) -> Vec<Number> {
        lock(&self.registry).entries.iter().map(|entry| entry.value).collect()
    }

    /// Whether nothing but the CPU time differs between two results of `values`, and that by less than `micros`.
    pub(crate) fn is_idle(old: &[Number], new: &[Number], micros: u64) -> bool {
        let cpu = os::HAS_USAGE.then_some(CPU_TIME.0 as usize);
        let is_still = |(id, (old, new)): (usize, (&Number, &Number))| {
            old == new || (Some(id) == cpu && new.minus(*old).is_below(micros.into()))
        };
        old.len() == new.len() && old.iter().zip(new).enumerate().all(is_still)
    }

    /// What statistics keep, as it was last read.
    pub(crate) fn readings(&self, since_reset: bool) -> Vec<(CounterId, CounterReading)> {
        let registry = lock(&self.registry);
        registry
            .last
            .as_ref()
            .map_or_else(|| registry.readings(since_reset), |last| last[usize::from(since_reset)].clone())
    }

    /// Totals and histograms start anew, from where they were last read. Levels stay.
    pub(crate) fn reset(&self) {
        let registry = &mut *lock(&self.registry);
        for entry in registry.entries.iter_mut().filter(|entry| entry.counter.kind.only_grows()) {
            entry.base = entry.value;
            entry.cell.reset();
        }
        if let Some(last) = registry.last.take() {
            registry.last = Some([last[0].clone(), registry.readings(true)]);
        }
    }

    /// The values stay as they were last read.
    pub(crate) fn finish(&self) {
        let registry = &mut *lock(&self.registry);
        registry.last = Some([false, true].map(|since_reset| registry.readings(since_reset)));
    }
}
