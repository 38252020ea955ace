//! Adds up the snapshots of different runs.
//!
//! The hard part is to decide which callsites are the same, because lines move from one build to the next.

use std::collections::HashMap;

use super::{CounterStats, SectionStats, Snapshot};
use crate::record::{Callsite, sorting};

impl Snapshot {
    /// Adds the figures of another run. Counts, sums, minima, maxima and histograms merge exactly.
    ///
    /// Lines move between builds, so callsites are matched by target and name. Callsites that share both are matched by
    /// their order in the source.
    pub fn merge(&mut self, other: &Snapshot) {
        self.merge_from(other, false);
    }

    /// Adds the figures of another run. If `is_same_build`, no line has moved, so only equal callsites match.
    pub(super) fn merge_from(&mut self, other: &Snapshot, is_same_build: bool) {
        self.merge_sections(other, is_same_build);
        self.merge_events(other, is_same_build);
        self.merge_counters(other);
        self.lost_records = self.lost_records.saturating_add(other.lost_records);
        self.elapsed = self.elapsed.saturating_add(other.elapsed);
        self.update_rates_and_order();
    }

    fn merge_sections(&mut self, other: &Snapshot, is_same_build: bool) {
        let matches = match_callsites(self.section_callsites(), other.section_callsites(), is_same_build);
        let mut rows = HashMap::new();
        for (row, section) in self.sections.iter().enumerate() {
            rows.insert((section.callsite.clone(), section.group.clone()), row);
        }
        for theirs in &other.sections {
            let callsite = &matches[&theirs.callsite];
            match rows.get(&(callsite.clone(), theirs.group.clone())) {
                Some(&row) => {
                    let ours = &mut self.sections[row];
                    ours.figures.merge(&theirs.figures);
                    ours.last_start = ours.last_start.max(theirs.last_start);
                    ours.has_outcomes &= theirs.has_outcomes;
                }
                None => self.sections.push(SectionStats { callsite: callsite.clone(), ..theirs.clone() }),
            }
        }
    }

    fn merge_events(&mut self, other: &Snapshot, is_same_build: bool) {
        let matches = match_callsites(self.event_callsites(), other.event_callsites(), is_same_build);
        // An event is named by its first message, which can differ from run to run. So its place is a second way to
        // find it.
        let place_of = |callsite: &Callsite| Callsite { name: String::new(), ..callsite.clone() };
        let mut rows_by_callsite = HashMap::new();
        let mut rows_by_place = HashMap::new();
        for (row, callsite) in self.event_callsites().enumerate() {
            rows_by_callsite.insert(callsite.clone(), row);
            if callsite.line.is_some() {
                rows_by_place.insert(place_of(callsite), row);
            }
        }
        for theirs in &other.events {
            let row = rows_by_callsite.get(&matches[&theirs.callsite]);
            match row.or_else(|| rows_by_place.get(&place_of(&theirs.callsite))) {
                Some(&row) => {
                    let ours = &mut self.events[row];
                    ours.count = ours.count.saturating_add(theirs.count);
                }
                None => self.events.push(theirs.clone()),
            }
        }
    }

    fn merge_counters(&mut self, other: &Snapshot) {
        let rows: HashMap<_, usize> =
            self.counters.iter().enumerate().map(|(row, stats)| (stats.identity(), row)).collect();
        for theirs in &other.counters {
            match rows.get(&theirs.identity()) {
                Some(&row) => self.counters[row].merge(theirs),
                None => self.counters.push(theirs.clone()),
            }
        }
        sorting::sort_by_key(&mut self.counters, CounterStats::identity);
    }

    fn section_callsites(&self) -> impl Iterator<Item = &Callsite> {
        self.sections.iter().map(|section| &section.callsite)
    }

    fn event_callsites(&self) -> impl Iterator<Item = &Callsite> {
        self.events.iter().map(|event| &event.callsite)
    }
}

#[cfg(feature = "analysis")]
impl Snapshot {
    /// Matches the sections of several runs as a report does, without adding them up.
    ///
    /// Returns, for each section of each run, its callsite in the first run that has it.
    pub(crate) fn align(runs: &[&super::Run]) -> Vec<Vec<Callsite>> {
        let callsites: Vec<_> =
            runs.iter().map(|run| (run.process.as_ref(), run.snapshot().section_callsites().collect())).collect();
        align_callsites(&callsites)
    }
}

/// Takes the process and the callsites of each run. Returns each callsite as the first run that has it knows it.
#[cfg(feature = "analysis")]
pub(crate) fn align_callsites(runs: &[(Option<&crate::record::Process>, Vec<&Callsite>)]) -> Vec<Vec<Callsite>> {
    // A build of zero is unknown, and equals no other.
    let build_of = |run: usize| runs[run].0.map(|process| process.build).filter(|&build| build != 0);
    let callsites_of = |run: usize| runs[run].1.iter().copied();

    let mut known = std::collections::BTreeSet::new();
    let mut aligned = vec![Vec::new(); runs.len()];
    let mut remaining: Vec<usize> = (0..runs.len()).collect();
    // The runs of one build are matched together, since each may have reached different callsites.
    while let Some(&first) = remaining.first() {
        let build = build_of(first);
        let is_same_build = |run: &mut usize| *run == first || (build.is_some() && build_of(*run) == build);
        let same_build: Vec<usize> = remaining.extract_if(.., is_same_build).collect();
        let matches = match_callsites(known.iter(), same_build.iter().flat_map(|&run| callsites_of(run)), false);
        for run in same_build {
            aligned[run] = callsites_of(run).map(|callsite| matches[callsite].clone()).collect();
        }
        known.extend(matches.into_values());
    }
    aligned
}

/// Maps each of their callsites to the one of ours that is the same place in the program, or to itself if none is.
fn match_callsites<'a, 'b>(
    ours: impl Iterator<Item = &'a Callsite>,
    theirs: impl Iterator<Item = &'b Callsite>,
    is_same_build: bool,
) -> HashMap<&'b Callsite, Callsite> {
    if is_same_build {
        return theirs.map(|callsite| (callsite, callsite.clone())).collect();
    }
    let our_namesakes = by_target_and_name(ours);
    let mut matches = HashMap::new();
    for (name, mut theirs) in by_target_and_name(theirs) {
        let mut ours: Vec<&Callsite> = our_namesakes.get(&name).cloned().unwrap_or_default();
        if ours.len() != theirs.len() {
            // One run never reached some of them, so the order alone would pair the wrong ones. Those that have not
            // moved are paired first.
            let unmoved: Vec<&Callsite> = theirs.extract_if(.., |callsite| ours.contains(callsite)).collect();
            ours.retain(|callsite| !unmoved.contains(callsite));
            matches.extend(unmoved.into_iter().map(|callsite| (callsite, callsite.clone())));
        }
        for (index, callsite) in theirs.into_iter().enumerate() {
            let partner = ours.get(index).copied().unwrap_or(callsite);
            matches.insert(callsite, partner.clone());
        }
    }
    matches
}

/// Groups the distinct callsites by target and name. Each group is in source order.
fn by_target_and_name<'a>(
    callsites: impl Iterator<Item = &'a Callsite>,
) -> HashMap<(String, String), Vec<&'a Callsite>> {
    let mut distinct: Vec<&Callsite> = callsites.collect();
    sorting::sort_by(&mut distinct, Ord::cmp);
    distinct.dedup();
    let mut groups = HashMap::<_, Vec<&Callsite>>::new();
    for callsite in distinct {
        groups.entry((callsite.target.clone(), callsite.name.clone())).or_default().push(callsite);
    }
    groups
}
