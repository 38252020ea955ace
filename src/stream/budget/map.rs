//! A hash map that charges its capacity to a budget.
//!
//! An ordinary hash map is up to half empty, and exists twice while it grows, so a million open calls would take three
//! times their size. This map keeps its entries in a vector, and only a small index is a hash table. `indexmap` has the
//! same layout, but stores 16 more bytes for each entry, which puts a million open calls over the budget.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{Budget, ChargedVec, Share};

/// The next, doubled index is charged when the current one has room for fewer than this many entries. If it does not
/// fit, the reader then stops before it is allocated.
const GROWTH_MARGIN: usize = 8;

/// A hash map that charges its capacity to a [`Budget`].
///
/// Memory that the keys and values own is not included. Iteration is in insertion order until an entry is removed.
#[derive(Debug)]
pub(crate) struct ChargedMap<K, V> {
    entries: ChargedVec<(K, V)>,
    /// Positions in `entries`.
    index: HashTable<u32>,
    index_share: Share,
    hasher: RandomState,
}

/// A hash set that charges its capacity to a [`Budget`].
pub(crate) type ChargedSet<K> = ChargedMap<K, ()>;

impl<K: Hash + Eq, V> ChargedMap<K, V> {
    /// Returns an empty map, without allocating.
    pub(crate) fn new(budget: &Budget) -> Self {
        ChargedMap {
            entries: ChargedVec::new(budget),
            index: HashTable::new(),
            index_share: budget.share(),
            hasher: RandomState::default(),
        }
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.entries.budget()
    }

    /// Moves the charge to another budget.
    pub(crate) fn move_to(&mut self, budget: &Budget) {
        self.entries.move_to(budget);
        self.index_share.move_to(budget);
    }

    /// Makes room for `additional` more entries. The index still grows as they are added.
    pub(crate) fn reserve(&mut self, additional: usize) {
        self.entries.reserve(additional);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the position of `key` in [`entries`](Self::entries). It is valid until an entry is removed.
    #[inline(always)]
    pub(crate) fn position<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        let is_match = |&position: &u32| self.entries[position as usize].0.borrow() == key;
        let position = self.index.find(self.hasher.hash_one(key), is_match)?;
        Some(*position as usize)
    }

    #[inline]
    pub(crate) fn entries(&self) -> &[(K, V)] {
        &self.entries
    }

    /// Returns the value at a [`position`](Self::position).
    #[inline]
    pub(crate) fn value_at(&mut self, position: usize) -> &mut V {
        &mut self.entries[position].1
    }

    pub(crate) fn contains_key<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.position(key).is_some()
    }

    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let position = self.position(key)?;
        Some(&self.entries[position].1)
    }

    pub(crate) fn get_mut<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let position = self.position(key)?;
        Some(self.value_at(position))
    }

    /// Returns the value of `key`, inserting the result of `make` if there is none.
    #[inline]
    pub(crate) fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let position = self.position_or_insert_with(key, make);
        self.value_at(position)
    }

    /// Returns the position of `key`, inserting the result of `make` if there is none.
    #[inline]
    pub(crate) fn position_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> usize {
        match self.position(&key) {
            Some(position) => position,
            None => self.append(key, make()),
        }
    }

    /// Sets the value of `key`, and returns the value that it replaces.
    pub(crate) fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(known) = self.get_mut(&key) {
            return Some(std::mem::replace(known, value));
        }
        self.append(key, value);
        None
    }

    /// Adds a key that is not in the map, and returns its position.
    fn append(&mut self, key: K, value: V) -> usize {
        let position = self.entries.len();
        // With `dyn`, the code that grows the index is compiled once, and not for each type of map.
        let rehash: &dyn Fn(&u32) -> u64 = &|&known| self.hasher.hash_one(&self.entries[known as usize].0);
        self.index.insert_unique(self.hasher.hash_one(&key), position as u32, rehash);
        self.entries.push((key, value));

        let current = self.index.allocation_size();
        let will_grow = self.index.capacity() - self.index.len() < GROWTH_MARGIN;
        let next = if will_grow { 2 * current } else { 0 };
        self.index_share.set(current + next);
        position
    }

    pub(crate) fn remove<Q: Hash + Eq + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let is_match = |&position: &u32| self.entries[position as usize].0.borrow() == key;
        let (position, _) = self.index.find_entry(self.hasher.hash_one(key), is_match).ok()?.remove();
        let (_, value) = self.entries.swap_remove(position as usize);

        // The last entry has moved into the hole, so its place in the index must follow.
        let old_position = self.entries.len() as u32;
        if let Some((moved, _)) = self.entries.get(position as usize)
            && let Some(slot) = self.index.find_mut(self.hasher.hash_one(moved), |&slot| slot == old_position)
        {
            *slot = position;
        }
        Some(value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries.iter().map(|(key, value)| (key, value))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        self.entries.iter_mut().map(|(key, value)| (&*key, value))
    }
}

impl<K, V> IntoIterator for ChargedMap<K, V> {
    type Item = (K, V);
    type IntoIter = std::vec::IntoIter<(K, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_behaves_like_a_hash_map() {
        for key_count in [3, 40, 3000] {
            let mut map = ChargedMap::new(&Budget::new());
            let mut model = HashMap::new();
            let mut random = 1u64;
            for step in 0..30_000 {
                random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                let key = (random >> 32) % key_count;
                assert_eq!(map.get(&key), model.get(&key));
                if random >> 63 == 0 {
                    assert_eq!(map.insert(key, step), model.insert(key, step));
                } else {
                    assert_eq!(map.remove(&key), model.remove(&key));
                }
            }
            assert_eq!(HashMap::from_iter(map), model);
        }
    }
}
