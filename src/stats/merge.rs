//! Adding up the snapshots of different runs.

use std::collections::{BTreeSet, HashMap};

use super::Snapshot;
use crate::record::Callsite;

impl Snapshot {
    /// Adds the figures of another run. Counts, sums, minima, maxima and histograms merge exactly.
    ///
    /// Lines move between builds, so callsites are matched by target and name, and those that share both by their order
    /// in the source.
    pub fn merge(&mut self, other: &Snapshot) {
        self.merge_from(other, false);
    }

    /// Within one build nothing has moved, and namesakes on different lines are different.
    pub(super) fn merge_from(&mut self, other: &Snapshot, is_same_build: bool) {
        let ours = self.sections.iter().map(|section| &section.callsite);
        let matches = match_callsites(ours, other.sections.iter().map(|section| &section.callsite), is_same_build);
        let rows: HashMap<_, _> =
            self.sections.iter().map(|row| (row.callsite.clone(), row.group.clone())).zip(0..).collect();
        for theirs in &other.sections {
            let key = (matches[&theirs.callsite].clone(), theirs.group.clone());
            match rows.get(&key).map(|&index: &usize| &mut self.sections[index]) {
                Some(ours) => {
                    ours.figures.merge(&theirs.figures);
                    ours.last_start = ours.last_start.max(theirs.last_start);
                }
                None => self.sections.push(super::SectionStats { callsite: key.0, ..theirs.clone() }),
            }
        }

        let ours = self.events.iter().map(|event| &event.callsite);
        let matches = match_callsites(ours, other.events.iter().map(|event| &event.callsite), is_same_build);
        let rows: HashMap<_, _> = self.events.iter().map(|event| event.callsite.clone()).zip(0..).collect();
        // An event is named by its first message, which can differ from run to run.
        let place = |callsite: &Callsite| Callsite { name: String::new(), ..callsite.clone() };
        let places: HashMap<_, _> = self
            .events
            .iter()
            .map(|event| place(&event.callsite))
            .zip(0..)
            .filter(|(place, _)| place.line.is_some())
            .collect();
        for theirs in &other.events {
            let row = rows.get(&matches[&theirs.callsite]).or_else(|| places.get(&place(&theirs.callsite)));
            match row.map(|&index: &usize| &mut self.events[index]) {
                Some(ours) => ours.count = ours.count.saturating_add(theirs.count),
                None => self.events.push(theirs.clone()),
            }
        }

        self.merge_counters(other);
        self.lost_records = self.lost_records.saturating_add(other.lost_records);
        self.elapsed = self.elapsed.saturating_add(other.elapsed);
        self.derive();
    }
}

#[cfg(feature = "analysis")]
impl Snapshot {
    /// For each section of each run, its callsite as the first run that has it knows it. They match as in a report.
    pub(crate) fn align(runs: &[&super::Run]) -> Vec<Vec<Callsite>> {
        let build = |run: usize| runs[run].process.as_ref().map(|process| process.build).filter(|&build| build != 0);
        let callsites = |run: usize| runs[run].snapshot().sections.iter().map(|section| &section.callsite);
        let (mut known, mut aligned) = (BTreeSet::new(), vec![Vec::new(); runs.len()]);
        let mut left: Vec<usize> = (0..runs.len()).collect();
        while let Some(&first) = left.first() {
            let is_same_build =
                |run: &mut usize| *run == first || build(*run).is_some_and(|of| Some(of) == build(first));
            let same: Vec<usize> = left.extract_if(.., is_same_build).collect();
            let matches = match_callsites(known.iter(), same.iter().flat_map(|&run| callsites(run)), false);
            for run in same {
                aligned[run] = callsites(run).map(|callsite| matches[callsite].clone()).collect();
            }
            known.extend(matches.into_values());
        }
        aligned
    }
}

/// For each of their callsites, the one of ours that is the same place in the program, or else itself.
fn match_callsites<'a, 'b>(
    ours: impl Iterator<Item = &'a Callsite>,
    theirs: impl Iterator<Item = &'b Callsite>,
    is_same_build: bool,
) -> HashMap<&'b Callsite, Callsite> {
    if is_same_build {
        return theirs.map(|callsite| (callsite, callsite.clone())).collect();
    }
    let ours = namesakes(ours);
    let mut matches = HashMap::new();
    for (name, mut theirs) in namesakes(theirs) {
        let mut ours: Vec<&Callsite> = ours.get(&name).cloned().unwrap_or_default();
        if ours.len() != theirs.len() {
            // One run never reached some of them, so the order alone would pair the wrong ones.
            let unmoved: Vec<&Callsite> = theirs.extract_if(.., |callsite| ours.contains(callsite)).collect();
            ours.retain(|callsite| !unmoved.contains(callsite));
            matches.extend(unmoved.into_iter().map(|callsite| (callsite, callsite.clone())));
        }
        for (index, callsite) in theirs.into_iter().enumerate() {
            matches.insert(callsite, ours.get(index).copied().unwrap_or(callsite).clone());
        }
    }
    matches
}

/// The different callsites of each target and name, in source order.
fn namesakes<'a>(callsites: impl Iterator<Item = &'a Callsite>) -> HashMap<(String, String), Vec<&'a Callsite>> {
    let mut by_name = HashMap::<_, Vec<&Callsite>>::new();
    for callsite in callsites.collect::<BTreeSet<_>>() {
        by_name.entry((callsite.target.clone(), callsite.name.clone())).or_default().push(callsite);
    }
    by_name
}
