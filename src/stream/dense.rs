//! A map whose values lie side by side.
//!
//! A hash map of large values is up to half empty, and is there twice while it grows: a million open calls would take
//! three times their size. Here only the index is. `indexmap` has the same shape, but takes 16 bytes more for each entry,
//! with which a million calls are over the readers' budget.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::record::CallId;

#[derive(Debug)]
pub(super) struct Dense<V> {
    pub(super) entries: Vec<(CallId, V)>,
    /// Positions in `entries`.
    index: HashTable<u32>,
    hasher: RandomState,
}

impl<V> Default for Dense<V> {
    fn default() -> Self {
        Dense { entries: Vec::new(), index: HashTable::new(), hasher: RandomState::default() }
    }
}

impl<V> Dense<V> {
    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<(CallId, V)>() + self.index.allocation_size()
    }

    fn position(&self, call: CallId) -> Option<usize> {
        self.index.find(self.hasher.hash_one(call), |&at| self.entries[at as usize].0 == call).map(|&at| at as usize)
    }

    pub(super) fn get(&self, call: CallId) -> Option<&V> {
        self.position(call).map(|at| &self.entries[at].1)
    }

    pub(super) fn get_mut(&mut self, call: CallId) -> Option<&mut V> {
        self.position(call).map(|at| &mut self.entries[at].1)
    }

    pub(super) fn insert(&mut self, call: CallId, value: V) {
        if let Some(known) = self.get_mut(call) {
            *known = value;
            return;
        }
        let Dense { entries, index, hasher } = self;
        if entries.len() == entries.capacity() {
            entries.reserve_exact(16 + entries.len() / 16);
        }
        index.insert_unique(hasher.hash_one(call), entries.len() as u32, |&at| hasher.hash_one(entries[at as usize].0));
        entries.push((call, value));
    }

    pub(super) fn remove(&mut self, call: CallId) -> Option<V> {
        let Dense { entries, index, hasher } = self;
        let (at, _) = index.find_entry(hasher.hash_one(call), |&at| entries[at as usize].0 == call).ok()?.remove();
        let (_, value) = entries.swap_remove(at as usize);
        if let Some(&(moved, _)) = entries.get(at as usize)
            && let Some(position) = index.find_mut(hasher.hash_one(moved), |&was| was as usize == entries.len())
        {
            *position = at;
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_does_what_a_hash_map_does() {
        for ids in [3, 40, 3000] {
            let (mut dense, mut model, mut random) = (Dense::default(), HashMap::new(), 1u64);
            for step in 0..30_000 {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let call = CallId((random >> 32) % ids);
                assert_eq!(dense.get(call), model.get(&call));
                if random >> 63 == 0 {
                    dense.insert(call, step);
                    model.insert(call, step);
                } else {
                    assert_eq!(dense.remove(call), model.remove(&call));
                }
            }
            assert_eq!(HashMap::from_iter(dense.entries), model);
        }
    }
}
