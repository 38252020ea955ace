//! The sections, event sites and counters that a run has declared.

use std::sync::Arc;

use crate::record::{Counter, CounterId, EventId, EventSite, Record, Section, SectionId};

/// A run's declarations. Each is stored at the index of its id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    /// Clones share the list until one of them grows. With groups it can be long, and a page clones the catalog for each
    /// call that it draws.
    pub(crate) sections: Arc<Vec<Arc<Section>>>,
    pub(crate) events: Vec<Arc<EventSite>>,
    pub(crate) counters: Vec<Arc<Counter>>,
}

/// The number of declarations of each kind that a [`Catalog`] had at some point. The default is an empty catalog's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CatalogLens {
    sections: usize,
    events: usize,
    counters: usize,
}

impl Catalog {
    /// Stores the declaration in `record`. Returns `false` unless it declares the next id of its kind.
    pub(crate) fn declare(&mut self, record: &Record<'_>) -> bool {
        match *record {
            Record::Section(section) => push_if_next(Arc::make_mut(&mut self.sections), section.id.0, section),
            Record::EventSite(site) => push_if_next(&mut self.events, site.id.0, site),
            Record::Counter(counter) => push_if_next(&mut self.counters, counter.id.0, counter),
            _ => false,
        }
    }

    pub(crate) fn lens(&self) -> CatalogLens {
        CatalogLens { sections: self.sections.len(), events: self.events.len(), counters: self.counters.len() }
    }

    /// Returns the records that declare the whole catalog.
    pub(crate) fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.records_since(CatalogLens::default())
    }

    /// Returns the records that declare everything added since [`lens`](Self::lens) returned `earlier`.
    pub(crate) fn records_since(&self, earlier: CatalogLens) -> impl Iterator<Item = Record<'_>> {
        let sections = self.sections[earlier.sections..].iter().map(|section| Record::Section(section));
        let events = self.events[earlier.events..].iter().map(|site| Record::EventSite(site));
        let counters = self.counters[earlier.counters..].iter().map(|counter| Record::Counter(counter));
        sections.chain(events).chain(counters)
    }

    #[inline]
    pub(crate) fn section(&self, id: SectionId) -> Option<&Arc<Section>> {
        self.sections.get(id.0 as usize)
    }

    #[inline]
    pub(crate) fn event(&self, id: EventId) -> Option<&Arc<EventSite>> {
        self.events.get(id.0 as usize)
    }

    pub(crate) fn counter(&self, id: CounterId) -> Option<&Arc<Counter>> {
        self.counters.get(id.0 as usize)
    }
}

fn push_if_next<T: Clone>(list: &mut Vec<Arc<T>>, id: u32, declaration: &T) -> bool {
    let is_next = id as usize == list.len();
    if is_next {
        list.push(Arc::new(declaration.clone()));
    }
    is_next
}
