//! Finds the sections that a rule names, and reads their figures.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt;

use super::figure::{Figure, Sum, nanos};
use super::limit::Value;
use crate::record::{Callsite, Figures, Group, sorting};
use crate::stats::table::labels::{SectionRef, find_named};
use crate::stats::{SectionStats, Snapshot};

/// The most names that are offered for one that fits no section.
const MAX_SUGGESTIONS: usize = 3;

/// The name of sections in a rule.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sections {
    /// `*`
    All,
    /// Any label that `--section` takes.
    Named(String),
}

impl Sections {
    /// Returns `true` if the name fits this section, whether or not it fits another one better.
    pub(super) fn fits(&self, callsite: &Callsite, group: Option<&Group>) -> bool {
        match self {
            Sections::All => true,
            Sections::Named(name) => callsite.fit(group, name).is_some(),
        }
    }

    /// Returns the sections of `snapshot` that the name fits best, or the message for a name that fits none.
    pub(super) fn find<'a>(&self, snapshot: &'a Snapshot) -> Result<Subject<'a>, String> {
        let rows: Vec<&SectionStats> = match self {
            Sections::All => snapshot.sections.iter().collect(),
            Sections::Named(name) => {
                let all: Vec<SectionRef<'_>> = snapshot.sections.iter().map(reference).collect();
                find_named(&all, name).into_iter().map(|index| &snapshot.sections[index]).collect()
            }
        };
        if rows.is_empty() {
            return Err(describe_missing(&self.to_string(), snapshot));
        }
        Ok(Subject::new(self.to_string(), rows))
    }
}

impl fmt::Display for Sections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Sections::All => f.write_str("*"),
            Sections::Named(name) => f.write_str(name),
        }
    }
}

fn reference(section: &SectionStats) -> SectionRef<'_> {
    (&section.callsite, section.group.as_ref())
}

fn describe_missing(name: &str, snapshot: &Snapshot) -> String {
    let label = |section: &SectionStats| if name.contains('[') { section.label() } else { section.name().to_owned() };
    let mut labels: Vec<String> = snapshot.sections.iter().map(label).collect();
    if labels.is_empty() {
        return format!("no section is named `{name}`, since no call at all was recorded");
    }
    sorting::sort_by_key(&mut labels, |label| (Reverse(likeness(label, name)), label.clone()));
    labels.dedup();
    labels.truncate(MAX_SUGGESTIONS);
    format!("no section is named `{name}`, or it had no calls; try `{}`", labels.join("`, `"))
}

/// Counts the characters that two names share at their start and at their end, which one slip leaves nearly all of.
fn likeness(a: &str, b: &str) -> usize {
    let is_same = |(a, b): &(char, char)| a.eq_ignore_ascii_case(b);
    let at_start = a.chars().zip(b.chars()).take_while(is_same).count();
    let at_end = a.chars().rev().zip(b.chars().rev()).take_while(is_same).count();
    at_start + at_end
}

/// Some sections of a snapshot, with their figures added up. It displays as its name in backticks.
pub(super) struct Subject<'a> {
    name: String,
    rows: Vec<&'a SectionStats>,
    pub(super) figures: Figures,
}

impl<'a> Subject<'a> {
    fn new(name: String, rows: Vec<&'a SectionStats>) -> Subject<'a> {
        let mut figures = Figures::default();
        for row in &rows {
            figures.merge(&row.figures);
        }
        Subject { name, rows, figures }
    }

    /// Returns `true` if this is one of its sections. Lines are ignored, since they move between builds.
    pub(super) fn has(&self, callsite: &Callsite, group: Option<&Group>) -> bool {
        self.rows.iter().any(|row| {
            row.callsite.name == callsite.name && row.callsite.target == callsite.target && row.group.as_ref() == group
        })
    }

    /// Returns a note for the reader if its figures are the sums of several callsites.
    pub(super) fn note_on_callsites(&self) -> Option<String> {
        let callsites: HashSet<&Callsite> = self.rows.iter().map(|row| &row.callsite).collect();
        (callsites.len() > 1).then(|| format!("{self} is {} callsites together", callsites.len()))
    }

    /// Returns a note for the reader if `figure` leaves out what was used by the calls inside its own.
    pub(super) fn note_on_children(&self, figure: Figure) -> Option<String> {
        let has_children = !self.figures.child_time().is_zero();
        let is_everything = self.name == Sections::All.to_string();
        (figure.is_usage() && has_children && !is_everything)
            .then(|| format!("that is without the sections inside {self}"))
    }

    /// Returns a subject for each of its callsites.
    pub(super) fn split_by_callsite(self) -> Vec<Subject<'a>> {
        let mut by_callsite = BTreeMap::<&Callsite, Vec<&SectionStats>>::new();
        for row in &self.rows {
            by_callsite.entry(&row.callsite).or_default().push(row);
        }
        if by_callsite.len() == 1 {
            return vec![self];
        }
        let callsites: Vec<SectionRef<'_>> = by_callsite.keys().map(|&callsite| (callsite, None)).collect();
        let labels = Callsite::distinct_labels(&callsites);
        labels.into_iter().zip(by_callsite.into_values()).map(|(label, rows)| Subject::new(label, rows)).collect()
    }

    /// Returns a figure, or the reason why there is none. The subject must be from `snapshot`.
    pub(super) fn read(&self, figure: Figure, snapshot: &Snapshot) -> Result<Value, String> {
        let figures = &self.figures;
        if figure.is_of_ended_calls() && figures.calls() == 0 {
            return Err(format!("no call of {self} has ended"));
        }
        let needs_outcomes = matches!(figure, Figure::Sum(Sum::Cancelled | Sum::LateCloses));
        let value = match figure {
            _ if needs_outcomes && self.rows.iter().any(|row| !row.has_outcomes) => None,
            Figure::Sum(sum) => sum.of_section(figures).map(Value::exact),
            Figure::Wall(statistic) => Some(statistic.of(&figures.wall)),
            Figure::Interval(statistic) => (figures.interval.count() > 0).then(|| statistic.of(&figures.interval)),
            Figure::Open => Some(Value::exact(figures.open as f64)),
            Figure::StrayExits => Some(Value::exact(figures.stray_exits as f64)),
            Figure::Rate => self.rows.iter().filter_map(|row| row.rate).reduce(|a, b| a + b).map(Value::exact),
            Figure::Share => {
                Value::exact(nanos(figures.self_time)).divided_by(Value::exact(nanos(snapshot.total_self_time())))
            }
        };
        value.ok_or_else(|| format!("the figure {figure} of {self} was not measured: {}", requirement(figure)))
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.name)
    }
}

/// Says what it takes to measure a figure that can be absent.
fn requirement(figure: Figure) -> &'static str {
    match figure {
        Figure::Sum(Sum::Allocations | Sum::AllocatedBytes) => {
            "every run needs `CountingAllocator` as its global allocator"
        }
        Figure::Sum(Sum::Cpu | Sum::Blocked | Sum::Preempted) => {
            "every run needs Linux, the real clock, and an output or `with_cpu_time(true)`"
        }
        Figure::Sum(_) => "captures from version 0.1.0 and from Arm NN lack it",
        Figure::Interval(_) => "it takes two calls, and belongs to a whole callsite and not to a group",
        Figure::Rate => "it takes two calls at different times",
        _ => "no time was spent in any span",
    }
}
