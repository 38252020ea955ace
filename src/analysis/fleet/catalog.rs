//! Gives the sections, events and counters of several runs one set of ids.
//!
//! Callsites are matched as a report matches them, so lines may have moved between builds.

use std::collections::HashMap;
use std::sync::Arc;

use crate::analysis::RunInfo;
use crate::record::{Callsite, Counter, CounterId, EventId, EventSite, Group, Section, SectionId};
use crate::stats::align_callsites;
use crate::stream::Catalog;

/// The common id for each id of one run. Each list is indexed by the run's own id.
#[derive(Debug, Default)]
pub(crate) struct IdMap {
    sections: Vec<SectionId>,
    events: Vec<EventId>,
    counters: Vec<CounterId>,
}

impl IdMap {
    #[inline]
    pub(crate) fn section(&self, own: SectionId) -> Option<SectionId> {
        self.sections.get(own.0 as usize).copied()
    }

    pub(super) fn event(&self, own: EventId) -> Option<EventId> {
        self.events.get(own.0 as usize).copied()
    }

    pub(super) fn counter(&self, own: CounterId) -> Option<CounterId> {
        self.counters.get(own.0 as usize).copied()
    }
}

/// Returns a catalog that has everything that any of `runs` declares, and the ids in it for each run.
pub(super) fn unite(runs: &[&RunInfo]) -> (Catalog, Vec<IdMap>) {
    let mut section_callsites = Vec::new();
    let mut event_callsites = Vec::new();
    for run in runs {
        let process = run.process.as_ref();
        section_callsites.push((process, run.catalog.sections.iter().map(|section| &section.callsite).collect()));
        event_callsites.push((process, run.catalog.events.iter().map(|site| &site.callsite).collect()));
    }
    let section_callsites = align_callsites(&section_callsites);
    let event_callsites = align_callsites(&event_callsites);

    let mut union = Union::default();
    let mut id_maps = Vec::new();
    for ((run, sections), events) in runs.iter().zip(section_callsites).zip(event_callsites) {
        let mut ids = IdMap::default();
        for (section, callsite) in run.catalog.sections.iter().zip(sections) {
            ids.sections.push(union.section(callsite, section.group.clone()));
        }
        ids.events = events.into_iter().map(|callsite| union.event(callsite)).collect();
        ids.counters = union.counters(&run.catalog.counters);
        id_maps.push(ids);
    }
    (union.catalog, id_maps)
}

#[derive(Default)]
struct Union {
    catalog: Catalog,
    sections: HashMap<(Callsite, Option<Group>), SectionId>,
    events: HashMap<Callsite, EventId>,
    /// Keyed by the category and the label, and by how many counters of the same run had those before.
    counters: HashMap<((String, String), usize), CounterId>,
}

impl Union {
    fn section(&mut self, callsite: Callsite, group: Option<Group>) -> SectionId {
        let key = (callsite.clone(), group.clone());
        if let Some(&id) = self.sections.get(&key) {
            return id;
        }
        let base = group.is_some().then(|| self.section(callsite.clone(), None));
        let id = SectionId(self.catalog.sections.len() as u32);
        let section = Section { id, base: base.unwrap_or(id), callsite, group };
        Arc::make_mut(&mut self.catalog.sections).push(Arc::new(section));
        self.sections.insert(key, id);
        id
    }

    fn event(&mut self, callsite: Callsite) -> EventId {
        // An event is named by its first message, which can differ from run to run. Its place does not.
        let place = callsite.line.map(|_| Callsite { name: String::new(), ..callsite.clone() });
        let key = place.unwrap_or_else(|| callsite.clone());
        *self.events.entry(key).or_insert_with(|| {
            let id = EventId(self.catalog.events.len() as u32);
            self.catalog.events.push(Arc::new(EventSite { id, callsite }));
            id
        })
    }

    fn counters(&mut self, of_one_run: &[Arc<Counter>]) -> Vec<CounterId> {
        let mut namesakes = HashMap::<(String, String), usize>::new();
        let mut ids = Vec::new();
        for counter in of_one_run {
            let name = (counter.category.clone(), counter.label());
            let earlier = namesakes.entry(name.clone()).or_default();
            let id = self.counters.entry((name, *earlier)).or_insert_with(|| {
                let id = CounterId(self.catalog.counters.len() as u32);
                self.catalog.counters.push(Arc::new(Counter { id, ..Counter::clone(counter) }));
                id
            });
            ids.push(*id);
            *earlier += 1;
        }
        ids
    }
}
