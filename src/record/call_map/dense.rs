//! A map whose values lie side by side.
//!
//! A hash map of large values is up to half empty, and is there twice while it grows: a million open calls would take
//! three times their size. Here only the index is.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::record::CallId;

const EMPTY: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(super) struct Dense<V> {
    pub(super) entries: Vec<(CallId, V)>,
    /// Positions in `entries`, probed linearly. Its length is a power of two, and it is at most half full.
    index: Vec<u32>,
    hasher: RandomState,
}

impl<V> Default for Dense<V> {
    fn default() -> Self {
        Dense { entries: Vec::new(), index: vec![EMPTY; 2], hasher: RandomState::default() }
    }
}

impl<V> Dense<V> {
    pub(super) fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<(CallId, V)>() + size_of_val(&self.index[..])
    }

    fn wrap(&self, slot: usize) -> usize {
        slot & (self.index.len() - 1)
    }

    fn home(&self, call: CallId) -> usize {
        // Ids count up, and a fast hash leaves such keys in runs that linear probing would have to walk.
        self.wrap(self.hasher.hash_one(self.hasher.hash_one(call)) as usize)
    }

    /// The slot of the index that has this call, or else the empty one where it would go.
    fn slot(&self, call: CallId) -> usize {
        let mut slot = self.home(call);
        while self.entries.get(self.index[slot] as usize).is_some_and(|(known, _)| *known != call) {
            slot = self.wrap(slot + 1);
        }
        slot
    }

    pub(super) fn get(&self, call: CallId) -> Option<&V> {
        self.entries.get(self.index[self.slot(call)] as usize).map(|(_, value)| value)
    }

    pub(super) fn get_mut(&mut self, call: CallId) -> Option<&mut V> {
        let at = self.index[self.slot(call)] as usize;
        self.entries.get_mut(at).map(|(_, value)| value)
    }

    pub(super) fn insert(&mut self, call: CallId, value: V) {
        if 2 * self.entries.len() >= self.index.len() {
            let len = 2 * std::mem::take(&mut self.index).len();
            self.index = vec![EMPTY; len];
            for at in 0..self.entries.len() {
                let slot = self.slot(self.entries[at].0);
                self.index[slot] = at as u32;
            }
        }
        let (slot, len) = (self.slot(call), self.entries.len());
        if let Some(known) = self.entries.get_mut(self.index[slot] as usize) {
            known.1 = value;
            return;
        }
        if len == self.entries.capacity() {
            self.entries.reserve_exact(16 + len / 16);
        }
        self.index[slot] = len as u32;
        self.entries.push((call, value));
    }

    pub(super) fn remove(&mut self, call: CallId) -> Option<V> {
        let mut hole = self.slot(call);
        let at = Some(self.index[hole]).filter(|&at| at != EMPTY)?;
        // The last entry will take its position.
        let last = self.slot(self.entries.last()?.0);
        self.index[last] = at;
        let (_, value) = self.entries.swap_remove(at as usize);
        // What follows the hole moves up, unless that would put it before its home.
        let mut next = self.wrap(hole + 1);
        while let Some(&(other, _)) = self.entries.get(self.index[next] as usize) {
            if self.wrap(next.wrapping_sub(self.home(other))) >= self.wrap(next.wrapping_sub(hole)) {
                (self.index[hole], hole) = (self.index[next], next);
            }
            next = self.wrap(next + 1);
        }
        self.index[hole] = EMPTY;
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
