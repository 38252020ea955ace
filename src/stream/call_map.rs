//! A value for each open call, for those who follow a stream.

use super::dense::Dense;
use crate::record::CallId;

const PLACES: usize = 64;

/// Ids count up and most calls end soon, so the low bits of an id nearly always find it. Only a call that is still open
/// when its place is needed again moves to a map.
#[derive(Debug)]
pub(crate) struct CallMap<V> {
    recent: Box<[Option<(CallId, V)>; PLACES]>,
    older: Dense<V>,
}

impl<V> Default for CallMap<V> {
    fn default() -> Self {
        CallMap { recent: Box::new([const { None }; PLACES]), older: Dense::default() }
    }
}

impl<V> CallMap<V> {
    #[inline(always)]
    pub(crate) fn insert(&mut self, call: CallId, value: V) -> &mut V {
        let place = &mut self.recent[call.0 as usize % PLACES];
        if place.is_some() {
            place.take().into_iter().for_each(|(call, value)| self.older.insert(call, value));
        }
        &mut place.insert((call, value)).1
    }

    #[inline]
    pub(crate) fn get(&self, call: CallId) -> Option<&V> {
        match &self.recent[call.0 as usize % PLACES] {
            Some((known, value)) if *known == call => Some(value),
            _ => self.older.get(call),
        }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, call: CallId) -> Option<&mut V> {
        match &mut self.recent[call.0 as usize % PLACES] {
            Some((known, value)) if *known == call => Some(value),
            _ => self.older.get_mut(call),
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, call: CallId) -> Option<V> {
        match self.recent[call.0 as usize % PLACES].take_if(|(known, _)| *known == call) {
            Some((_, value)) => Some(value),
            None if self.older.entries.is_empty() => None,
            None => self.older.remove(call),
        }
    }

    /// As `remove`, without moving a large value only to drop it.
    #[inline(always)]
    pub(crate) fn discard(&mut self, call: CallId) {
        match &mut self.recent[call.0 as usize % PLACES] {
            place if place.as_ref().is_some_and(|(known, _)| *known == call) => *place = None,
            _ => drop(self.older.remove(call)),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (CallId, &V)> {
        self.recent.iter().flatten().chain(&self.older.entries).map(|(call, value)| (*call, value))
    }

    /// The memory that has grown with the calls.
    pub(crate) fn bytes(&self) -> usize {
        self.older.bytes()
    }

    pub(crate) fn into_entries(self) -> impl Iterator<Item = (CallId, V)> {
        (*self.recent).into_iter().flatten().chain(self.older.entries)
    }
}
