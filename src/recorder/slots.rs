//! The slots of open calls, found by their `tracing` ids without a shared lock.
//!
//! The Registry's ids hold a small index in their low bits and a thread's number above it, so those pick a slot
//! directly. They are only a hint: a slot is checked against the whole id, and ids that meet in one slot form a chain.
//! When chains become common, a larger level is added. Slots never move, and memory follows the peak of open calls.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, OnceLock};

use super::slot::{Live, Locked, Slot};
use crate::os::{self, lock, unlikely};
use crate::record::CallId;

/// Where `sharded-slab` keeps the thread's number.
const SHARD_SHIFT: u32 = if cfg!(target_pointer_width = "64") { 38 } else { 22 };
const SHARDS: usize = 256;
/// The bits from here up tell apart the ids that have had one slot.
pub(super) const GENERATION: u64 = (SHARDS as u64) << SHARD_SHIFT;
/// Set in the key of an explicit call. No table of spans grows to where this is a bit of an index.
const EXPLICIT: u64 = 1 << (SHARD_SHIFT - 1);
const FIRST_LEVEL: usize = 64;
/// Each is four times as large as the one before.
const LEVELS: usize = 12;

/// The key of an explicit call, from a number that is never used again. `salt` tells one recorder's from another's.
pub(super) fn explicit_key(serial: u64, lane: u32, salt: u64) -> u64 {
    // Spans fill the shards from the other end.
    let shard = (SHARDS - 1 - lane as usize % SHARDS) as u64;
    (serial % EXPLICIT)
        | EXPLICIT
        | shard << SHARD_SHIFT
        | salt.wrapping_add(serial / EXPLICIT).wrapping_mul(GENERATION)
}

#[inline(always)]
pub(super) fn is_explicit(key: u64) -> bool {
    key & EXPLICIT != 0
}

/// What the usual lookup needs of a shard: its last level, where new calls go.
///
/// It points at the level's first slot, or is null. The six bits that alignment leaves free hold the number of leading
/// zeros of the level's mask, so one load gives both.
#[derive(Default)]
struct Top(AtomicPtr<Slot>);

impl Top {
    /// The slot that `key` belongs in, and whether the shard has only this level.
    #[inline(always)]
    fn home(&self, key: u64) -> Option<(&Slot, bool)> {
        // Acquire: pairs with `raise`.
        let top = NonNull::new(self.0.load(Acquire))?.as_ptr();
        let mask = usize::MAX >> (top.addr() % 64);
        // SAFETY: the level has `mask + 1` slots. Levels stay until the `Slots` that owns this `Top` is dropped, and
        // are only ever shared.
        Some((unsafe { &*top.map_addr(|address| address & !63).add(key as usize & mask) }, mask < FIRST_LEVEL))
    }

    /// `level` belongs to the same `Slots`, and its length is a power of two.
    fn raise(&self, level: &[Slot]) {
        let top = level.as_ptr().cast_mut().map_addr(|address| address | (level.len() - 1).leading_zeros() as usize);
        self.0.store(top, Release);
    }
}

#[derive(Default)]
struct Shard {
    levels: [OnceLock<Box<[Slot]>>; LEVELS],
    /// Slots that were chained to the last level. Its lock is held to add a slot or a level.
    chained: Mutex<usize>,
    /// How many ids `fresh_key` has made here.
    made: AtomicU64,
}

impl Shard {
    fn levels(&self) -> impl Iterator<Item = &[Slot]> {
        self.levels.iter().map_while(|level| level.get().map(Box::as_ref))
    }
}

fn new_level(len: usize) -> Box<[Slot]> {
    let mut slots = Vec::with_capacity(len);
    // Tasks wake in no order, so with many open calls nearly every entry would miss the TLB.
    os::prefer_huge_pages(slots.spare_capacity_mut());
    slots.resize_with(len, Slot::default);
    slots.into()
}

fn chain(level: &[Slot], key: u64) -> impl Iterator<Item = &Slot> {
    std::iter::successors(level.get(key as usize & (level.len() - 1)), |slot| slot.next.get())
}

/// A call that has lent its slot to a newer one with the same id.
struct Shadowed {
    call: (CallId, bool),
    mentioned: u64,
    live: Live,
}

pub(super) struct Slots {
    tops: [Top; SHARDS],
    shards: Box<[Shard]>,
    shadowed: Mutex<HashMap<u64, Vec<Shadowed>>>,
}

#[inline(always)]
fn shard_of(key: u64) -> usize {
    (key >> SHARD_SHIFT) as usize % SHARDS
}

impl Slots {
    pub(super) fn new() -> Slots {
        let shards = (0..SHARDS).map(|_| Shard::default()).collect();
        Slots { tops: std::array::from_fn(|_| Top::default()), shards, shadowed: Mutex::default() }
    }

    #[inline(always)]
    pub(super) fn find(&self, key: u64) -> Option<&Slot> {
        let (home, is_only_level) = self.tops[shard_of(key)].home(key)?;
        if home.key() == key {
            return Some(home);
        }
        unlikely();
        if is_only_level && home.next.get().is_none() { None } else { self.search(key) }
    }

    /// An id that no span has had, in the lane's own shard.
    pub(super) fn fresh_key(&self, lane: u32) -> u64 {
        let shard = lane as usize % SHARDS;
        // Relaxed: the ids only have to differ.
        (shard as u64) << SHARD_SHIFT | (self.shards[shard].made.fetch_add(1, Relaxed) + 1)
    }

    /// Of two calls with one id, the newer is in a later level, or nearer to the start of its chain.
    #[inline(never)]
    fn search(&self, key: u64) -> Option<&Slot> {
        // From the largest level down, since each that is looked at is likely to be a cache miss.
        let mut levels = self.shards[shard_of(key)].levels.iter().rev().filter_map(OnceLock::get);
        levels.find_map(|level| chain(level, key).find(|slot| slot.key() == key))
    }

    /// The slot that a new call belongs in, locked, if it is free.
    #[inline(always)]
    pub(super) fn try_claim(&self, key: u64) -> Option<(&Slot, Locked<'_>)> {
        self.tops[shard_of(key)].home(key)?.0.try_claim()
    }

    /// A locked slot for a new call. Its `shadows` is set if it was lent by an open call with the same id.
    pub(super) fn claim(&self, key: u64) -> (&Slot, Locked<'_>) {
        if let Some(claimed) = self.try_claim(key) {
            return claimed;
        }
        if let Some(lent) = self.search(key).and_then(|slot| Some((slot, self.shadow(slot, key)?))) {
            return lent;
        }
        let shard = &self.shards[shard_of(key)];
        loop {
            if let Some(claimed) = shard.levels().last().and_then(|level| chain(level, key).find_map(Slot::try_claim)) {
                return claimed;
            }
            let (mut chained, height) = (lock(&shard.chained), shard.levels().count());
            match shard.levels().last() {
                Some(level) if *chained < level.len() / 8 || height == LEVELS => {
                    chain(level, key).last().map(|slot| slot.next.get_or_init(Box::default));
                    *chained += 1;
                }
                _ => {
                    let slots = || new_level(FIRST_LEVEL << (2 * height));
                    self.tops[shard_of(key)].raise(shard.levels[height].get_or_init(slots));
                    *chained = 0;
                }
            }
        }
    }

    #[cold]
    fn shadow<'a>(&self, slot: &'a Slot, key: u64) -> Option<Locked<'a>> {
        let mut live = slot.lock(key)?;
        let older = Shadowed { call: slot.call(), mentioned: slot.mentioned.load(Relaxed), live: *live };
        lock(&self.shadowed).entry(key).or_default().push(older);
        live.shadows = true;
        Some(live)
    }

    /// Frees the slot of a call that has ended, or gives it back to the call that lent it.
    #[inline(always)]
    pub(super) fn release(&self, slot: &Slot, live: &mut Live) {
        if live.shadows { self.restore(slot, live) } else { slot.free() }
    }

    #[cold]
    fn restore(&self, slot: &Slot, live: &mut Live) {
        let mut shadowed = lock(&self.shadowed);
        let mut waiting = shadowed.remove(&slot.key()).unwrap_or_default();
        if let Some(older) = waiting.pop() {
            slot.open(slot.key(), older.call.0, older.call.1, 0);
            slot.mentioned.store(older.mentioned, Relaxed);
            *live = older.live;
        }
        shadowed.extend((!waiting.is_empty()).then_some((slot.key(), waiting)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(slots: &Slots, key: u64) {
        let (slot, _live) = slots.claim(key);
        slot.open(key, CallId(key >> 1), false, 0);
    }

    fn close(slots: &Slots, key: u64) {
        let slot = slots.find(key).unwrap();
        assert_eq!(slot.call(), (CallId(key >> 1), false));
        slots.release(slot, &mut slot.lock(key).unwrap());
        assert!(slots.find(key).is_none());
    }

    fn capacity(slots: &Slots) -> usize {
        slots
            .shards
            .iter()
            .flat_map(|shard| &shard.levels)
            .filter_map(|level| level.get())
            .map(|level| level.len())
            .sum()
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
            assert!(capacity(&slots) <= SHARDS * FIRST_LEVEL + 50 * 500, "{}", capacity(&slots));
        }
    }
}
