//! Records that wait for their turn: declarations first, and then the earliest.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::capture::Declaration;
use crate::record::{CounterId, Record, Timestamp};

pub(super) enum Item {
    Plain(Record<'static>),
    /// With the backend, which becomes its field.
    Begin(Record<'static>, Option<Arc<str>>),
    /// As they were sent. Deltas are added up once they are in order.
    Values(Vec<(CounterId, u32)>),
}

impl Item {
    fn weight(&self) -> usize {
        match self {
            Item::Values(values) => 1 + values.len() / 8,
            Item::Plain(_) | Item::Begin(..) => 1,
        }
    }
}

/// The times that a stream has had so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    /// In the order of the stream, so every prefix that has a time has this one.
    pub(super) first: Timestamp,
    pub(super) earliest: Timestamp,
    pub(super) latest: Timestamp,
}

#[derive(Default)]
pub(super) struct Queue {
    declarations: VecDeque<Declaration>,
    /// By time, and then in the order of the stream.
    items: BTreeMap<(Timestamp, u64), Item>,
    pushed: u64,
    weight: usize,
    times: Option<Times>,
}

impl Queue {
    pub(super) fn declare(&mut self, declaration: Declaration) {
        self.declarations.push_back(declaration);
    }

    pub(super) fn note(&mut self, time: Timestamp) {
        let times = self.times.get_or_insert(Times { first: time, earliest: time, latest: time });
        (times.earliest, times.latest) = (times.earliest.min(time), times.latest.max(time));
    }

    pub(super) fn push(&mut self, time: Timestamp, item: Item) {
        self.note(time);
        (self.pushed, self.weight) = (self.pushed + 1, self.weight + item.weight());
        self.items.insert((time, self.pushed), item);
    }

    pub(super) fn times(&self) -> Times {
        self.times.unwrap_or_default()
    }

    /// How much is waiting, in records. A sample of many counters counts as several.
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn next_declaration(&mut self) -> Option<Declaration> {
        self.declarations.pop_front()
    }

    pub(super) fn next_item(&mut self) -> Option<(Timestamp, Item)> {
        let ((time, _), item) = self.items.pop_first()?;
        self.weight -= item.weight();
        Some((time, item))
    }
}
