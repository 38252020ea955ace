//! The sections and event sites that a run has declared.

use std::sync::Arc;

use crate::record::{EventId, EventSite, Section, SectionId};

/// Each is at the index of its id.
#[derive(Clone, Debug, Default)]
pub(crate) struct Catalog {
    pub(crate) sections: Vec<Arc<Section>>,
    pub(crate) events: Vec<Arc<EventSite>>,
}

impl Catalog {
    #[inline]
    pub(crate) fn section(&self, id: SectionId) -> Option<&Arc<Section>> {
        self.sections.get(id.0 as usize)
    }

    #[inline]
    pub(crate) fn event(&self, id: EventId) -> Option<&Arc<EventSite>> {
        self.events.get(id.0 as usize)
    }
}
