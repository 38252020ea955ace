//! Which calls a question is about.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{FEWEST_CALLS, TailError};
use crate::analysis::{Name, Node, Tree};
use crate::record::{Distribution, SectionId, merge_buckets};

const SUGGESTIONS: usize = 5;

/// Some sections: as a rule, all the groups of one callsite.
#[derive(Debug, Default)]
pub(crate) struct Target {
    pub(super) name: Option<Name>,
    /// What the calls' own time is put down to.
    pub(super) section: Option<SectionId>,
    /// By section: whether a call that ends in it is meant.
    meant: Vec<bool>,
    /// By section: whether a call that begins in it may be, since a later field can change its group.
    possible: Vec<bool>,
}

impl Target {
    fn new(tree: &Tree, names: &[Name], section: SectionId, meant: Vec<bool>) -> Target {
        let bases = || tree.stream.catalog.sections.iter().map(|section| section.base);
        let callsites: BTreeSet<SectionId> =
            bases().zip(&meant).filter(|(_, meant)| **meant).map(|(base, _)| base).collect();
        let possible = bases().map(|base| callsites.contains(&base)).collect();
        Target { name: names.get(section.0 as usize).cloned(), section: Some(section), meant, possible }
    }

    pub(super) fn named(tree: &Tree, name: &str) -> Result<Target, TailError> {
        let (sections, names) = (&tree.stream.catalog.sections, tree.stream.names());
        let meant = sections.iter().map(|section| section.callsite.is_named(section.group.as_ref(), name));
        let meant: Vec<bool> = meant.collect();
        if let Some(first) = meant.iter().position(|&meant| meant) {
            return Ok(Target::new(tree, &names, sections[first].id, meant));
        }
        let mut similar: Vec<_> = sections.iter().filter(|section| section.group.is_none()).collect();
        similar.sort_by_cached_key(|section| section.callsite.distance_to(name));
        let similar = similar.iter().take(SUGGESTIONS).map(|section| names[section.id.0 as usize].clone()).collect();
        Err(TailError::NoSuchSection { name: name.to_owned(), similar })
    }

    /// The callsites that stand for the program's units of work, by their wall time.
    pub(crate) fn main_roots(tree: &Tree) -> Vec<Target> {
        let base = |node: &Node| node.id.map(|section| tree.stream.base_of(section));
        let mut calls = BTreeMap::<Option<SectionId>, u64>::new();
        tree.nodes().iter().for_each(|node| *calls.entry(base(node)).or_default() += node.figures.calls());

        // A root, or below one with few calls if each of those holds many of these.
        let mut root_calls = 1;
        let mut walls = walls_of(
            outermost(tree, |node| {
                if node.depth == 0 {
                    root_calls = calls[&base(node)].max(1);
                }
                calls[&base(node)] >= FEWEST_CALLS.saturating_mul(if node.depth == 0 { 1 } else { root_calls })
            }),
            base,
        );
        if walls.is_empty() {
            walls = walls_of(outermost(tree, |node| node.figures.calls() > 0), base);
        }
        let (sections, names) = (&tree.stream.catalog.sections, tree.stream.names());
        let target =
            |(base, _)| Target::new(tree, &names, base, sections.iter().map(|section| section.base == base).collect());
        walls.into_iter().take(SUGGESTIONS).map(target).collect()
    }

    #[inline]
    pub(super) fn is_possible(&self, section: SectionId) -> bool {
        self.possible.get(section.0 as usize) == Some(&true)
    }

    pub(super) fn is_meant(&self, section: SectionId) -> bool {
        self.meant.get(section.0 as usize) == Some(&true)
    }

    /// The wall time of the calls that are meant.
    pub(super) fn wall(&self, tree: &Tree) -> Distribution {
        let (mut wall, mut buckets) = (Distribution::default(), Vec::new());
        let nodes = outermost(tree, |node| node.id.is_some_and(|section| self.is_possible(section)));
        for node in nodes.into_iter().filter(|node| node.id.is_some_and(|section| self.is_meant(section))) {
            wall.merge(&node.figures.wall);
            buckets.append(&mut wall.buckets);
        }
        merge_buckets(&mut wall.buckets, &buckets);
        wall
    }
}

/// The nodes that `is_wanted`, without those below another such.
fn outermost(tree: &Tree, mut is_wanted: impl FnMut(&Node) -> bool) -> Vec<&Node> {
    let (mut found, mut index) = (Vec::new(), 0);
    while let Some(node) = tree.nodes().get(index) {
        index += 1;
        if is_wanted(node) {
            found.push(node);
            index += node.descendants;
        }
    }
    found
}

/// The wall time of each callsite among `nodes`, largest first.
fn walls_of(nodes: Vec<&Node>, base: impl Fn(&Node) -> Option<SectionId>) -> Vec<(SectionId, Duration)> {
    let mut walls = BTreeMap::<SectionId, Duration>::new();
    for (base, node) in nodes.into_iter().filter_map(|node| Some((base(node)?, node))) {
        let wall = walls.entry(base).or_default();
        *wall = wall.saturating_add(node.figures.wall.sum());
    }
    let mut walls: Vec<_> = walls.into_iter().collect();
    walls.sort_by_key(|&(_, wall)| Reverse(wall));
    walls
}
