//! What changed between two sets of runs.

mod chance;
mod judge;

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use judge::Judge;

use super::{Name, Records};
use crate::record::{Callsite, Figures, Group};
use crate::stats::{Replay, Report, Run, Snapshot, Source};

/// With fewer runs than this on both sides, their spread says too little.
const ENOUGH_RUNS: usize = 3;

/// How large a change must be to count.
#[derive(Clone, Debug, PartialEq)]
pub struct DiffOptions {
    threshold: f64,
    floor: Duration,
    filter: String,
}

impl Default for DiffOptions {
    fn default() -> Self {
        DiffOptions { threshold: 0.1, floor: Duration::from_micros(1), filter: String::new() }
    }
}

impl DiffOptions {
    /// The smallest change that counts, in percent: 10 by default.
    #[must_use]
    pub fn with_threshold(self, percent: f64) -> Self {
        DiffOptions { threshold: percent.max(0.0) / 100.0, ..self }
    }

    /// The smallest change of one call's time that counts: 1 µs by default.
    #[must_use]
    pub fn with_floor(self, floor: Duration) -> Self {
        DiffOptions { floor, ..self }
    }

    /// Compares only the sections with this text in `target::name[group]`, in any case.
    #[must_use]
    pub fn with_filter(self, text: impl Into<String>) -> Self {
        DiffOptions { filter: text.into(), ..self }
    }
}

/// The sections of two sets of runs, compared by the wall time of a call.
///
/// A change counts only if it passes both floors of the [`DiffOptions`] and is far beyond the spread between runs,
/// with an allowance for the number of sections.
///
/// ```
#[doc = include_str!("../sample.md")]
/// use tracing_timeline::analysis::{Change, Diff, DiffOptions};
///
/// // Five runs of each side would find smaller changes.
/// let diff = Diff::read(["app.timelinez"], ["new.timelinez"], &DiffOptions::default())?;
/// for slower in diff.sections.iter().filter(|it| it.change == Change::Slower) {
///     println!("{} is slower", slower.section);
/// }
/// assert!(diff.has_regression());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diff {
    /// Every section with ended calls, in the order of [`Change`], and the largest change first.
    pub sections: Vec<Comparison>,
    /// How many different runs the base has.
    pub base_runs: usize,
    /// How many the new side has.
    pub new_runs: usize,
    warnings: Vec<String>,
}

/// What became of a section.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Change {
    /// Its calls take longer: a regression.
    Slower,
    /// They take less time.
    Faster,
    /// Most new runs have it, and no base run.
    Came,
    /// Most base runs have it, and no new run.
    Went,
    /// It differs by more than the floors, but there is too little data to tell that from noise.
    Uncertain,
    /// Any change of its time is below the floors.
    Unchanged,
}

/// A figure of a run's calls. The median ignores a few stray calls, and the mean notices a change in only some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Measure {
    /// The median wall time.
    Median,
    /// The mean wall time.
    Mean,
}

/// One section in a [`Diff`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Comparison {
    /// The section, at its place in the new runs if they have it.
    pub section: Name,
    /// What became of its time.
    pub change: Change,
    /// Whether its number of calls in a run has changed. That alone is no regression.
    pub calls_changed: bool,
    /// The figure that decided.
    pub measure: Measure,
    /// Its figures in the base runs, if any has it.
    pub base: Option<Side>,
    /// Its figures in the new runs.
    pub new: Option<Side>,
}

/// A section in one set of runs. Each figure is the median over the runs that have it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Side {
    /// How many runs have it.
    pub runs: usize,
    /// Its calls in a run.
    pub calls: f64,
    /// The wall time of a call, by the comparison's [`Measure`].
    pub wall: Duration,
    /// The standard deviation of that between runs, as a part of it. It takes two runs.
    pub spread: Option<f64>,
    /// The mean self time of a call, which tells a section that changed from one whose children did.
    pub mean_self_time: Duration,
}

impl Comparison {
    /// The new wall time over that of the base, if both sides have the section.
    pub fn ratio(&self) -> Option<f64> {
        Some(self.new.as_ref()?.wall.as_nanos().max(1) as f64 / self.base.as_ref()?.wall.as_nanos().max(1) as f64)
    }
}

impl Diff {
    /// Reads each side's captures once, and compares their runs.
    ///
    /// # Errors
    ///
    /// The first error of any of the [`Records`].
    pub fn read(
        base: impl IntoIterator<Item = impl Records>,
        new: impl IntoIterator<Item = impl Records>,
        options: &DiffOptions,
    ) -> io::Result<Diff> {
        fn run(mut records: impl Records) -> io::Result<Run> {
            let budget = records.budget();
            let mut replay = Replay::new().with_budget(&budget);
            records.replay(&mut replay, &budget).map(|()| replay.finish())
        }
        let base: Vec<Run> = base.into_iter().map(run).collect::<io::Result<_>>()?;
        let new: Vec<Run> = new.into_iter().map(run).collect::<io::Result<_>>()?;
        Ok(Diff::new(base, new, options))
    }

    /// Compares runs that have been read. Of several captures of one run on one side, only the most complete counts.
    pub fn new(base: impl IntoIterator<Item = Run>, new: impl IntoIterator<Item = Run>, options: &DiffOptions) -> Diff {
        let (base, new) = (Report::new(base).runs, Report::new(new).runs);
        // The new runs come first, so that sections are known by their new lines.
        let runs: Vec<&Run> = new.iter().chain(&base).collect();
        let mut rows = BTreeMap::<(Callsite, Option<Group>), [Vec<&Figures>; 2]>::new();
        for (index, (run, callsites)) in runs.iter().zip(Snapshot::align(&runs)).enumerate() {
            for (section, callsite) in run.snapshot().sections.iter().zip(callsites) {
                if section.figures.calls() > 0 && section.matches(&options.filter) {
                    let row = rows.entry((callsite, section.group.clone())).or_default();
                    row[usize::from(index < new.len())].push(&section.figures);
                }
            }
        }
        let shared = rows.values().filter(|sides| sides.iter().all(|runs| !runs.is_empty())).count();
        let judge = Judge { options, runs: [base.len(), new.len()], sections: shared };
        let names = Name::of_all(rows.keys().map(|(callsite, group)| (callsite, group.as_ref())));
        let mut sections: Vec<_> =
            names.into_iter().zip(rows.values()).map(|(name, sides)| judge.compare(name, sides)).collect();
        let size = |section: &Comparison| section.ratio().map_or(0.0, |ratio| ratio.ln().abs());
        sections.sort_by(|a, b| a.change.cmp(&b.change).then(size(b).total_cmp(&size(a))));
        let warnings = warnings(&base, &new, shared, &sections);
        Diff { sections, base_runs: base.len(), new_runs: new.len(), warnings }
    }

    /// Whether any section is slower.
    pub fn has_regression(&self) -> bool {
        self.sections.iter().any(|section| section.change == Change::Slower)
    }

    /// Whether either side has enough runs to show how much they differ by themselves.
    pub fn has_enough_runs(&self) -> bool {
        self.base_runs.max(self.new_runs) >= ENOUGH_RUNS
    }

    /// What a reader must know before trusting the result, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.clone()
    }
}

fn warnings(base: &[Run], new: &[Run], shared: usize, sections: &[Comparison]) -> Vec<String> {
    let (mut warnings, runs) = (Vec::new(), || base.iter().chain(new));
    let mut warn = |applies: bool, text: &str| warnings.extend(applies.then(|| text.to_owned()));
    let is_few = base.len().max(new.len()) < ENOUGH_RUNS;
    warn(shared == 0, "There is too little data: no section has ended calls on both sides.");
    warn(
        shared > 0 && is_few,
        "There is too little data to know how much runs differ by themselves, so only a large shift of all a \
         section's calls counts. Give each side a folder of five runs.",
    );
    warn(
        shared > 0 && !is_few && sections.iter().any(|section| section.change == Change::Uncertain),
        "For the uncertain sections there is too little data to tell a change from noise. More runs would settle it.",
    );
    warn(
        runs().any(|run| !run.is_complete),
        "Some runs are incomplete: the program is still running or was killed, or the file is cut.",
    );
    warn(
        runs().any(|run| run.source == Source::Replay && run.snapshot().lost_records > 0),
        "Some runs lost timeline records, and their figures lack those calls.",
    );
    warnings
}
