//! The sections, event sites and field names of a run, which threads add as they meet them.

use std::sync::{Arc, Mutex};

use crate::os::lock;
use crate::record::{Callsite, EventId, EventSite, Group, Keys, Section, SectionId};
use crate::stats::Starts;
use crate::stream::Catalog;

/// Callers of the methods that add something are muted, since those allocate under a lock.
#[derive(Default)]
pub(crate) struct Declarations {
    all: Mutex<(Catalog, Keys)>,
    /// By section.
    starts: boxcar::Vec<Arc<Starts>>,
}

impl Declarations {
    /// Declares a callsite's own section or, with the id of that, one of its groups.
    pub(crate) fn add_section(&self, callsite: Callsite, group: Option<(SectionId, Group)>) -> SectionId {
        let sections = &mut lock(&self.all).0.sections;
        let id = SectionId(self.starts.push(Arc::default()) as u32);
        let (base, group) = group.map_or((id, None), |(base, group)| (base, Some(group)));
        sections.push(Arc::new(Section { id, base, callsite, group }));
        id
    }

    pub(crate) fn add_event(&self, callsite: Callsite) -> EventId {
        let events = &mut lock(&self.all).0.events;
        let id = EventId(events.len() as u32);
        events.push(Arc::new(EventSite { id, callsite }));
        id
    }

    pub(crate) fn has_sections(&self) -> bool {
        !self.starts.is_empty()
    }

    pub(crate) fn key(&self, name: &str) -> u32 {
        lock(&self.all).1.index_of(name)
    }

    /// Brings a copy up to date, so that it can be read without the lock.
    pub(super) fn update(&self, catalog: &mut Catalog, keys: Option<&mut Vec<Arc<str>>>) {
        let all = lock(&self.all);
        catalog.sections.extend_from_slice(&all.0.sections[catalog.sections.len()..]);
        catalog.events.extend_from_slice(&all.0.events[catalog.events.len()..]);
        if let Some(keys) = keys {
            keys.extend_from_slice(&all.1.names()[keys.len()..]);
        }
    }

    #[cold]
    pub(super) fn starts(&self, base: SectionId) -> Arc<Starts> {
        self.starts.get(base.0 as usize).cloned().unwrap_or_default()
    }
}
