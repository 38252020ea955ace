//! The table of open calls, in which a key finds its slot without a shared lock.
//!
//! The table has a shard for each thread number, and a shard has one or more *levels*, which are arrays of slots. A key's
//! low bits pick its *home* slot in a level. If that is taken, the call goes into a chain of slots that hangs from it.
//! When chains become common, the shard gets a larger level, and new calls go there.
//!
//! Slots never move and are never freed while the table lives, so a reference to one stays valid. Memory follows the
//! peak number of open calls.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};

use super::key::{SHARDS, SpanKey};
use super::slot::{CallState, LockedCall, SavedCall, Slot};
use crate::os::{self, lock, unlikely};

const FIRST_LEVEL_LEN: usize = 64;
/// Each level is four times as large as the one before.
const MAX_LEVELS: usize = 12;
/// A shard gets a new level when one in this many slots of its newest level has needed a chained slot.
const SLOTS_PER_CHAINED: usize = 8;
/// The low bits of a pointer to a level, which are free because slots are aligned.
const TAG_MASK: usize = 0b11_1111;

/// A pointer to the newest level of a shard, or null if it has none.
///
/// The pointer's tag holds the number of leading zeros of the level's index mask, so one load gives both the address and
/// the length. With two loads, a lookup could pair one level's address with another's length.
#[derive(Default)]
struct NewestLevel(AtomicPtr<Slot>);

/// A key's home slot in the newest level.
struct Home<'a> {
    slot: &'a Slot,
    is_only_level: bool,
}

impl NewestLevel {
    #[inline]
    fn home(&self, key: SpanKey) -> Option<Home<'_>> {
        // Pairs with the `Release` in `set`, so that the level's slots are initialised.
        let tagged = NonNull::new(self.0.load(Acquire))?.as_ptr();
        let index_mask = usize::MAX >> (tagged.addr() & TAG_MASK);
        let first_slot = tagged.map_addr(|address| address & !TAG_MASK);
        // SAFETY: the level has `index_mask + 1` slots. It lives as long as the `Slots` that owns this pointer, and is
        // only ever borrowed as shared.
        let slot = unsafe { &*first_slot.add(key.get() as usize & index_mask) };
        Some(Home { slot, is_only_level: index_mask < FIRST_LEVEL_LEN })
    }

    /// `level` must belong to the same `Slots`, and its length must be a power of two.
    fn set(&self, level: &[Slot]) {
        let tag = (level.len() - 1).leading_zeros() as usize;
        let tagged = level.as_ptr().cast_mut().map_addr(|address| address | tag);
        self.0.store(tagged, Release);
    }
}

#[derive(Default)]
struct Shard {
    levels: [OnceLock<Box<[Slot]>>; MAX_LEVELS],
    /// How many slots were chained to the newest level. The lock is held to add a slot or a level.
    chained: Mutex<usize>,
    /// How many keys [`Slots::fresh_key`] has made for this shard.
    fresh_keys: AtomicU64,
}

impl Shard {
    /// Returns the levels, oldest first.
    fn levels(&self) -> impl DoubleEndedIterator<Item = &[Slot]> {
        self.levels.iter().filter_map(|level| level.get().map(Box::as_ref))
    }
}

fn new_level(len: usize) -> Box<[Slot]> {
    let mut slots = Vec::with_capacity(len);
    // Tasks wake in no particular order, so with many open calls nearly every entry would otherwise miss the TLB.
    os::prefer_huge_pages(slots.spare_capacity_mut());
    slots.resize_with(len, Slot::default);
    slots.into()
}

/// Returns a home slot and the slots that are chained to it.
fn chain_from(home: &Slot) -> impl Iterator<Item = &Slot> {
    std::iter::successors(Some(home), |slot| slot.next.get())
}

/// Returns the slots of one level in which `key` can be.
fn chain(level: &[Slot], key: SpanKey) -> impl Iterator<Item = &Slot> {
    chain_from(&level[key.get() as usize & (level.len() - 1)])
}

/// A slot that is locked for a new call.
pub(super) struct Claim<'a> {
    pub(super) slot: &'a Slot,
    pub(super) call: LockedCall<'a>,
}

impl Claim<'_> {
    #[inline]
    fn of(slot: &Slot) -> Option<Claim<'_>> {
        Some(Claim { slot, call: slot.try_claim()? })
    }
}

pub(super) struct Slots {
    /// By shard. It is apart from `shards`, so that a lookup touches few cache lines.
    newest: [NewestLevel; SHARDS],
    shards: Box<[Shard]>,
    /// Calls that have lent their slot to a newer call with the same key, oldest first. The `Registry` never gives one id
    /// to two open spans, but another subscriber may.
    shadowed: Mutex<HashMap<SpanKey, Vec<SavedCall>>>,
}

impl Slots {
    pub(super) fn new() -> Slots {
        Slots {
            newest: std::array::from_fn(|_| NewestLevel::default()),
            shards: (0..SHARDS).map(|_| Shard::default()).collect(),
            shadowed: Mutex::default(),
        }
    }

    /// Returns the slot of the open call with this key.
    #[inline(always)]
    pub(super) fn find(&self, key: SpanKey) -> Option<&Slot> {
        let home = self.newest[key.shard()].home(key)?;
        home.slot.prefetch();
        if home.slot.has_key(key) {
            return Some(home.slot);
        }
        unlikely();
        if home.is_only_level && home.slot.next.get().is_none() {
            return None;
        }
        self.search(key)
    }

    /// Searches every place where `key` can be. If two open calls have the key, it finds the newer.
    #[inline(never)]
    fn search(&self, key: SpanKey) -> Option<&Slot> {
        // Each level is likely to cost a cache miss, and the newest has the most calls.
        let levels = self.shards[key.shard()].levels().rev();
        levels.flat_map(|level| chain(level, key)).find(|slot| slot.has_key(key))
    }

    /// Returns every slot, free ones too.
    pub(super) fn all(&self) -> impl Iterator<Item = &Slot> {
        self.shards.iter().flat_map(Shard::levels).flatten().flat_map(chain_from)
    }

    /// Returns a key that no span has had, in the lane's own shard.
    pub(super) fn fresh_key(&self, lane: u32) -> SpanKey {
        let shard = lane as usize % SHARDS;
        // The keys only have to differ, so `Relaxed` is enough.
        let serial = self.shards[shard].fresh_keys.fetch_add(1, Relaxed);
        SpanKey::first_generation(shard, serial)
    }

    /// Claims the home slot of `key`, if it is free.
    #[inline]
    pub(super) fn try_claim(&self, key: SpanKey) -> Option<Claim<'_>> {
        Claim::of(self.newest[key.shard()].home(key)?.slot)
    }

    /// Claims a slot for a new call. If an open call has the same key, that call lends its slot, and `shadows` is set.
    pub(super) fn claim(&self, key: SpanKey) -> Claim<'_> {
        if let Some(claim) = self.try_claim(key).or_else(|| self.shadow(key)) {
            return claim;
        }
        loop {
            // A level is used only once it is the newest, or else `find` could take an older one for the only one.
            if let Some(home) = self.newest[key.shard()].home(key)
                && let Some(claim) = chain_from(home.slot).find_map(Claim::of)
            {
                return claim;
            }
            self.make_room_for(key);
        }
    }

    /// Adds a slot to the chain of `key`, or a new level to its shard.
    fn make_room_for(&self, key: SpanKey) {
        let shard = &self.shards[key.shard()];
        let mut chained = lock(&shard.chained);
        let level_count = shard.levels().count();
        if let Some(level) = shard.levels().next_back()
            && (*chained < level.len() / SLOTS_PER_CHAINED || level_count == MAX_LEVELS)
        {
            if let Some(last) = chain(level, key).last() {
                last.next.get_or_init(Box::default);
            }
            *chained += 1;
            return;
        }
        let level = shard.levels[level_count].get_or_init(|| new_level(FIRST_LEVEL_LEN << (2 * level_count)));
        self.newest[key.shard()].set(level);
        *chained = 0;
    }

    /// Takes over the slot of an open call with the same key, if there is one.
    fn shadow(&self, key: SpanKey) -> Option<Claim<'_>> {
        let slot = self.search(key)?;
        let mut call = slot.lock(key)?;
        lock(&self.shadowed).entry(key).or_default().push(slot.save(&call));
        call.shadows = true;
        Some(Claim { slot, call })
    }

    /// Frees the slot of a call that has ended, or returns it to the call that lent it.
    pub(super) fn release(&self, slot: &Slot, key: SpanKey, call: &mut CallState) {
        if !call.shadows {
            slot.free();
            return;
        }
        let mut shadowed = lock(&self.shadowed);
        let mut waiting = shadowed.remove(&key).unwrap_or_default();
        if let Some(older) = waiting.pop() {
            slot.restore(call, older);
        }
        if !waiting.is_empty() {
            shadowed.insert(key, waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::CallId;

    fn open(slots: &Slots, number: u64) {
        let key = SpanKey::new(number).unwrap();
        slots.claim(key).slot.open(key, CallId(number >> 1), 0);
    }

    fn close(slots: &Slots, number: u64) {
        let key = SpanKey::new(number).unwrap();
        let slot = slots.find(key).unwrap();
        assert_eq!(slot.id(), CallId(number >> 1));
        slots.release(slot, key, &mut slot.lock(key).unwrap());
        assert!(slots.find(key).is_none());
    }

    #[test]
    fn any_ids_are_found_in_memory_that_follows_the_open_calls() {
        let dense: fn(u64) -> u64 = |i| i;
        let scattered: fn(u64) -> u64 = |i| i.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let same_low_bits: fn(u64) -> u64 = |i| i << 46;
        for key in [dense, scattered, same_low_bits] {
            let slots = Slots::new();
            for i in 1..=20_000 {
                open(&slots, key(i));
                if i > 500 {
                    close(&slots, key(i - 500));
                }
            }
            let capacity: usize = slots.shards.iter().flat_map(Shard::levels).map(<[Slot]>::len).sum();
            assert!(capacity <= SHARDS * FIRST_LEVEL_LEN + 50 * 500, "{capacity}");
        }
    }
}
