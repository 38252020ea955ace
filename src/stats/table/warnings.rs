//! The warnings below a table: signs that its figures may mislead, each with what to do about it.

use std::cmp::Reverse;

use super::labels::labels_of;
use crate::record::sorting;
use crate::stats::text::{Escaped, explain_loss};
use crate::stats::{SectionStats, Snapshot};

/// A section is pointed out if at least this many of its calls closed late, and at least this percentage.
const MIN_LATE_CLOSES: u64 = 2;
const MIN_LATE_PERCENT: u128 = 5;
/// The most sections that the warning about late closes names.
const MAX_LATE_SECTIONS: usize = 5;

/// The built-in counters that count misuse, each with the text that follows its value in the warning.
const FAULT_COUNTERS: [(&str, &str); 2] = [
    ("timeline.stale_handles", "end(s) of explicit events were ignored: the handle had ended, or never begun."),
    (
        "timeline.unrecorded",
        "explicit event(s) or counter value(s) were beyond a limit, or did not suit their counter.",
    ),
];

/// Returns all warnings that apply to `snapshot`.
pub(super) fn all(snapshot: &Snapshot) -> Vec<String> {
    let mut warnings: Vec<String> = snapshot.sections.iter().filter_map(stray_exits).collect();
    warnings.extend(late_closes(snapshot));
    warnings.extend(partly_counted_cancellations(snapshot));
    for (name, text) in FAULT_COUNTERS {
        if let Some(count @ 1..) = snapshot.built_in_counter(name) {
            warnings.push(format!("{count} {text}"));
        }
    }
    warnings.extend(loss(snapshot));
    warnings
}

fn stray_exits(section: &SectionStats) -> Option<String> {
    let count = section.figures.stray_exits;
    if count == 0 {
        return None;
    }
    Some(format!(
        "`{}` was exited {count} time(s) on a thread that had not entered it, so its busy time includes waiting. Is a \
         guard from `enter()` held across an `.await`? Use `#[instrument]` or `.instrument(span)`.",
        Escaped(section.label()),
    ))
}

/// Points out the sections whose calls may have been cancelled in a way that their spans do not show.
fn late_closes(snapshot: &Snapshot) -> Option<String> {
    let all: Vec<&SectionStats> = snapshot.sections.iter().collect();
    if !all.iter().copied().any(often_closes_late) {
        return None;
    }
    let mut late: Vec<_> = all.iter().zip(labels_of(&all)).filter(|(section, _)| often_closes_late(section)).collect();
    sorting::sort_by_key(&mut late, |(section, _)| Reverse(section.figures.late_closes));

    let mut list = Vec::new();
    for (section, label) in late.iter().take(MAX_LATE_SECTIONS) {
        list.push(format!("`{label}` ({} of {} calls)", section.figures.late_closes, section.figures.calls()));
    }
    if late.len() > MAX_LATE_SECTIONS {
        list.push(format!("and {} more sections", late.len() - MAX_LATE_SECTIONS));
    }
    Some(format!(
        "Calls often closed long after their last exit in {}. They may have been cancelled while they waited, and \
         then their wall time is too short. Instrument the work that they await, so that a cancellation shows. If the \
         program only keeps a handle to these spans, the figures are right.",
        list.join(", ")
    ))
}

fn often_closes_late(section: &SectionStats) -> bool {
    let late = section.figures.late_closes;
    late >= MIN_LATE_CLOSES && 100 * u128::from(late) >= MIN_LATE_PERCENT * u128::from(section.figures.calls())
}

/// Mentions cancelled calls that no cell shows, because their sections also have runs that did not count them.
fn partly_counted_cancellations(snapshot: &Snapshot) -> Option<String> {
    let partly_counted = snapshot.sections.iter().filter(|section| !section.has_outcomes);
    let cancelled = partly_counted.map(|section| section.figures.cancelled).fold(0, u64::saturating_add);
    if cancelled == 0 {
        return None;
    }
    Some(format!(
        "Some runs were recorded by a version that did not detect cancellation, so their sections have no count of \
         cancelled calls. In the other runs, {cancelled} call(s) of those sections were cancelled."
    ))
}

fn loss(snapshot: &Snapshot) -> Option<String> {
    let lost = snapshot.lost_records;
    if lost == 0 {
        return None;
    }
    let cause = explain_loss(lost, snapshot.built_in_counter("timeline.lost_records"));
    Some(format!("{lost} timeline records were lost. {cause}"))
}
