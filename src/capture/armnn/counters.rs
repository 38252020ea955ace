//! Counter directories to counters, and captures to their totals and levels.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::queue::Queue;
use super::tables::{Tables, short};
use super::{Checked, damaged};
use crate::capture::{Declaration, counters};
use crate::packet::{self, CounterClass, CounterDirectory, CounterValue, Interpolation};
use crate::record::{Counter, CounterId, CounterKind, CounterOwner, Number};

/// What makes a counter the same in a later directory, where its uid may differ.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    category: String,
    name: String,
    groups: [Option<CounterOwner>; 2],
    kind: CounterKind,
    cores: u32,
}

#[derive(Default)]
pub(super) struct Counters {
    /// The id of each counter's first core.
    known: HashMap<Identity, CounterId>,
    /// The latest directory: by first uid, the last uid and the first id.
    uids: BTreeMap<u16, (u16, CounterId)>,
    /// By id: whether its values are deltas, and its total or level.
    values: Vec<(bool, i128)>,
}

impl Counters {
    pub(super) fn replace(
        &mut self,
        directory: &CounterDirectory,
        queue: &mut Queue,
        tables: &mut Tables,
    ) -> Checked<()> {
        let group = |uid, name: &str, size| (uid, CounterOwner { name: short(name).to_owned(), size });
        let devices: HashMap<_, _> = directory.devices.iter().map(|it| group(it.uid, &it.name, it.cores)).collect();
        let sets: HashMap<_, _> = directory.counter_sets.iter().map(|it| group(it.uid, &it.name, it.count)).collect();
        self.uids.clear();
        for category in &directory.categories {
            for listed in &category.counters {
                // gatord offers such a counter, and never selects it.
                let Some(more_cores) = listed.max_uid.checked_sub(listed.uid) else { continue };
                if self.uids.range(..=listed.max_uid).next_back().is_some_and(|(_, &(last, _))| last >= listed.uid) {
                    return Err(damaged("two counters have the same uid"));
                }
                let identity = Identity {
                    category: short(&category.name).to_owned(),
                    name: short(&listed.name).to_owned(),
                    groups: [devices.get(&listed.device).cloned(), sets.get(&listed.counter_set).cloned()],
                    kind: if listed.class == CounterClass::Delta { CounterKind::Monotonic } else { CounterKind::Gauge },
                    cores: u32::from(more_cores) + 1,
                };
                let id = match self.known.get(&identity) {
                    Some(&id) => id,
                    None => self.declare(identity, listed, queue, tables)?,
                };
                self.uids.insert(listed.uid, (listed.max_uid, id));
            }
        }
        Ok(())
    }

    fn declare(
        &mut self,
        identity: Identity,
        listed: &packet::Counter,
        queue: &mut Queue,
        tables: &mut Tables,
    ) -> Checked<CounterId> {
        if !listed.multiplier.is_finite() || listed.multiplier == 0.0 {
            return Err(damaged("a counter's multiplier is zero or not finite"));
        }
        let (first, [mut device, set]) = (CounterId(self.values.len() as u32), identity.groups.clone());
        if identity.cores > 1 {
            // Our counters have their cores from their device, and Arm NN's need not.
            let size = u16::try_from(identity.cores).unwrap_or(u16::MAX);
            device.get_or_insert_with(|| CounterOwner { name: format!("{size} cores"), size }).size = size;
        }
        let counter = Counter {
            category: identity.category.clone(),
            description: short(&listed.description).to_owned(),
            unit: listed.units.as_deref().map(|units| short(units).to_owned()),
            multiplier: listed.multiplier,
            is_step: listed.interpolation == Interpolation::Step,
            device,
            counter_set: set,
            ..Counter::new(first, identity.name.clone(), identity.kind)
        };
        // It waits in a queue that doubles, and its names are in its identity too.
        let size = 2 * (size_of::<Declaration>() + counters::texts(&counter).map(String::len).sum::<usize>());
        for core in 0..identity.cores {
            tables.spend(size)?;
            let (id, core) = (CounterId(first.0 + core), (identity.cores > 1).then_some(core as u16));
            queue.declare(Declaration::Counter(Counter { id, core, ..counter.clone() }));
            self.values.push((identity.kind == CounterKind::Monotonic, 0));
        }
        self.known.insert(identity, first);
        Ok(first)
    }

    /// Leaves out the values of uids that the directory does not have, as gatord does.
    pub(super) fn identify(&self, values: &[CounterValue]) -> Vec<(CounterId, u32)> {
        let identified = values.iter().filter_map(|&CounterValue { uid, value }| {
            let (&first, &(last, id)) = self.uids.range(..=uid).next_back()?;
            (uid <= last).then(|| (CounterId(id.0 + u32::from(uid - first)), value))
        });
        identified.collect()
    }

    /// The totals and levels that these values change, by id.
    pub(super) fn apply(&mut self, values: &[(CounterId, u32)]) -> Vec<(CounterId, Number)> {
        let mut changed = BTreeMap::new();
        for &(id, value) in values {
            let (is_delta, known) = &mut self.values[id.0 as usize];
            let new = i128::from(value) + if *is_delta { *known } else { 0 };
            if new != std::mem::replace(known, new) {
                changed.insert(id, Number::Int(new));
            }
        }
        changed.into_iter().collect()
    }
}
