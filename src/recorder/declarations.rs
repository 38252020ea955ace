//! The sections, event sites and field names of a run. Threads add them as they meet them.

use std::sync::{Arc, Mutex};

use crate::os::lock;
use crate::record::{Callsite, EventId, EventSite, Group, Keys, Section, SectionId};
use crate::stats::LastStart;
use crate::stream::Catalog;

/// The methods that add something allocate under a lock, so their callers must be muted.
#[derive(Default)]
pub(crate) struct Declarations {
    /// The lock is also held to add a section or an event site, so that ids are given out in order.
    field_names: Mutex<Keys>,
    /// These two are indexed by id, and can be read without the lock, and so during an action.
    sections: boxcar::Vec<DeclaredSection>,
    events: boxcar::Vec<Arc<EventSite>>,
}

struct DeclaredSection {
    section: Arc<Section>,
    /// The time of its latest first entry, which all threads share.
    starts: Arc<LastStart>,
}

impl Declarations {
    /// Declares the section of a callsite as a whole.
    pub(crate) fn add_section(&self, callsite: Callsite) -> SectionId {
        self.add(|id| Section { id, base: id, callsite, group: None })
    }

    /// Declares one group of the callsite whose section is `base`.
    pub(crate) fn add_group(&self, callsite: Callsite, base: SectionId, group: Group) -> SectionId {
        self.add(|id| Section { id, base, callsite, group: Some(group) })
    }

    fn add(&self, make: impl FnOnce(SectionId) -> Section) -> SectionId {
        let _adding = lock(&self.field_names);
        let id = SectionId(self.sections.count() as u32);
        self.sections.push(DeclaredSection { section: Arc::new(make(id)), starts: Arc::default() });
        id
    }

    pub(crate) fn add_event(&self, callsite: Callsite) -> EventId {
        let _adding = lock(&self.field_names);
        let id = EventId(self.events.count() as u32);
        self.events.push(Arc::new(EventSite { id, callsite }));
        id
    }

    /// Returns the index by which encoded fields refer to this name, and declares the name if it is new.
    pub(crate) fn field_key(&self, name: &str) -> u32 {
        lock(&self.field_names).index_of(name)
    }

    pub(crate) fn has_sections(&self) -> bool {
        !self.sections.is_empty()
    }

    pub(super) fn section(&self, id: SectionId) -> Option<&Arc<Section>> {
        self.sections.get(id.0 as usize).map(|declared| &declared.section)
    }

    pub(super) fn event(&self, id: EventId) -> Option<&Arc<EventSite>> {
        self.events.get(id.0 as usize)
    }

    #[cold]
    pub(super) fn starts(&self, base: SectionId) -> Arc<LastStart> {
        self.sections.get(base.0 as usize).map(|declared| declared.starts.clone()).unwrap_or_default()
    }

    /// Returns the start times of every section. Those of a group are never used, since intervals are by callsite.
    pub(super) fn all_starts(&self) -> impl Iterator<Item = (SectionId, &Arc<LastStart>)> {
        self.sections.iter().map(|(index, declared)| (SectionId(index as u32), &declared.starts))
    }

    /// Appends the new declarations to a copy.
    pub(super) fn update(&self, copy: &mut Catalog, field_names: Option<&mut Vec<Arc<str>>>) {
        let known_names = lock(&self.field_names);
        while let Some(section) = self.section(SectionId(copy.sections.len() as u32)) {
            Arc::make_mut(&mut copy.sections).push(section.clone());
        }
        while let Some(site) = self.event(EventId(copy.events.len() as u32)) {
            copy.events.push(site.clone());
        }
        if let Some(names) = field_names {
            names.extend_from_slice(&known_names.names()[names.len()..]);
        }
    }
}
