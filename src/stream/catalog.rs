//! The sections, event sites and counters that a run has declared.

use std::sync::Arc;

use crate::record::{Counter, CounterId, EventId, EventSite, Record, Section, SectionId};

/// Each is at the index of its id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) sections: Vec<Arc<Section>>,
    pub(crate) events: Vec<Arc<EventSite>>,
    pub(crate) counters: Vec<Arc<Counter>>,
}

impl Catalog {
    /// Takes in a record if it declares the next of its kind, and says whether it did.
    pub(crate) fn declare(&mut self, record: &Record<'_>) -> bool {
        fn push<T: Clone>(all: &mut Vec<Arc<T>>, id: u32, new: &T) -> bool {
            (id as usize == all.len()).then(|| all.push(Arc::new(new.clone()))).is_some()
        }
        match *record {
            Record::Section(section) => push(&mut self.sections, section.id.0, section),
            Record::EventSite(site) => push(&mut self.events, site.id.0, site),
            Record::Counter(counter) => push(&mut self.counters, counter.id.0, counter),
            _ => false,
        }
    }

    /// How many it has of each kind.
    pub(crate) fn lens(&self) -> [usize; 3] {
        [self.sections.len(), self.events.len(), self.counters.len()]
    }

    /// The records that declare what has come since it had these `lens`.
    pub(crate) fn records_since(&self, [sections, events, counters]: [usize; 3]) -> impl Iterator<Item = Record<'_>> {
        let sections = self.sections[sections..].iter().map(|section| Record::Section(section));
        let events = self.events[events..].iter().map(|site| Record::EventSite(site));
        sections.chain(events).chain(self.counters[counters..].iter().map(|counter| Record::Counter(counter)))
    }

    pub(crate) fn counter(&self, id: CounterId) -> Option<&Arc<Counter>> {
        self.counters.get(id.0 as usize)
    }

    #[inline]
    pub(crate) fn section(&self, id: SectionId) -> Option<&Arc<Section>> {
        self.sections.get(id.0 as usize)
    }

    #[inline]
    pub(crate) fn event(&self, id: EventId) -> Option<&Arc<EventSite>> {
        self.events.get(id.0 as usize)
    }
}
