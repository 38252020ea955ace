//! The result of replaying one run, and the sum of several runs.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::Duration;

use super::snapshot::Snapshot;
use crate::record::{CallId, Callsite, Group, Missing, Process, ThreadId, sorting};

/// The result of a [`Replay`](super::Replay).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The recorded process, or `None` if the records ended before they named it.
    pub process: Option<Process>,
    /// Whether the capture is whole: it has its end mark, and no file is missing from a series that was read together.
    ///
    /// One rotated file can be whole while the run went on in others. [`Run::missing`] shows that, and
    /// [`Report::is_complete`] takes it into account.
    pub is_complete: bool,
    /// The parts of the run that the records lack.
    pub missing: Vec<Missing>,
    /// Where [`Run::snapshot`] takes its figures from.
    pub source: Source,
    /// The number of [measurements](crate::record::Extension::is_measurement) that the timeline lacks. In `replayed`,
    /// they leave blocked and preempted time and allocations too low.
    pub lost_measurements: u64,
    /// The statistics computed from the timeline. They do not include calls that the timeline lost.
    pub replayed: Snapshot,
    /// The last statistics that the recorder stored.
    pub stored: Option<Snapshot>,
    /// The oldest 10,000 calls on the timeline that never ended, oldest first. The figures count all open calls.
    pub open_calls: Vec<OpenCall>,
}

/// Where a run's figures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The statistics stored at the end of the run, which cover every call.
    Final,
    /// Statistics stored during the run. They cover every call up to then, and more calls than the timeline has.
    Stored,
    /// A replay of the timeline.
    Replay,
}

/// A call that had not ended when the records did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its id.
    pub call: CallId,
    /// Where its span was made.
    pub callsite: Callsite,
    /// The group that it began in.
    pub group: Option<Group>,
    /// The thread that it began on.
    pub thread: ThreadId,
    /// The time from its Begin to the end of the records.
    pub age: Duration,
    /// The name and latest value of each field, as text.
    pub fields: Vec<(String, String)>,
}

impl Run {
    /// Returns the best figures available: the final statistics, or else whichever of the stored statistics and the
    /// replay covers more.
    pub fn snapshot(&self) -> &Snapshot {
        match &self.stored {
            Some(stored) if self.source != Source::Replay => stored,
            _ => &self.replayed,
        }
    }

    /// Returns `true` if the records reach the end of the run, with no file missing on the way.
    pub(crate) fn covers_whole_run(&self) -> bool {
        self.is_complete && !self.missing.iter().any(|missing| missing.makes_incomplete())
    }

    /// Of the captures of one run that overlap, keeps only the most complete. `run_of` returns the run that has been read
    /// from a capture.
    pub(crate) fn best_of_each<T>(captures: impl IntoIterator<Item = T>, run_of: fn(&T) -> &Run) -> Vec<T> {
        let mut best = Vec::<T>::new();
        for capture in captures {
            let run = run_of(&capture);
            let is_rival = |known: &T| run_of(known).overlaps(run);
            if best.iter().any(|known| is_rival(known) && run_of(known).completeness() >= run.completeness()) {
                continue;
            }
            let position = best.iter().position(is_rival).unwrap_or(best.len());
            best.retain(|known| !is_rival(known));
            best.insert(position, capture);
        }
        best
    }

    /// Returns `true` if both may hold the same calls. Recordings of one run each have a start of their own.
    fn overlaps(&self, other: &Run) -> bool {
        let (Some(own), Some(theirs)) = (&self.process, &other.process) else {
            return self.process.is_none() && other.process.is_none();
        };
        let (earlier, gap) = if own.start <= theirs.start {
            (self, theirs.start.duration_since(own.start))
        } else {
            (other, own.start.duration_since(theirs.start))
        };
        own.run == theirs.run && (gap.is_zero() || gap < earlier.snapshot().elapsed)
    }

    /// Returns a key that orders the captures of one run from the least to the most complete.
    fn completeness(&self) -> impl Ord + use<> {
        (self.source == Source::Final, self.snapshot().completeness(), self.is_complete)
    }

    /// Returns the id of the executable, if it is known.
    fn build(&self) -> Option<u64> {
        self.process.as_ref().map(|process| process.build).filter(|&build| build != 0)
    }
}

/// How much of a run a snapshot covers. The fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Completeness {
    calls: u128,
    events: u128,
    elapsed: Duration,
}

impl Snapshot {
    pub(super) fn completeness(&self) -> Completeness {
        Completeness {
            calls: self.sections.iter().map(|section| u128::from(section.figures.calls())).sum(),
            events: self.events.iter().map(|event| u128::from(event.count)).sum(),
            elapsed: self.elapsed,
        }
    }
}

/// The figures of several captures together, as the command's `report` shows them.
///
/// ```
/// use tracing_timeline::capture::Reader;
/// use tracing_timeline::stats::{Replay, Report};
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # for path in ["monday.timelinez", "tuesday.timelinez"] {
/// #     let (subscriber, _guard) = tracing_timeline::builder().with_file(path).build_subscriber()?;
/// #     tracing::subscriber::with_default(subscriber, || tracing::info_span!("load").in_scope(|| {}));
/// # }
/// let mut runs = Vec::new();
/// for path in ["monday.timelinez", "tuesday.timelinez"] {
///     let mut replay = Replay::new();
///     Reader::open(path)?.read_into(&mut replay)?.into_result()?;
///     runs.push(replay.finish());
/// }
/// assert_eq!(Report::new(runs).snapshot.section("load").unwrap().figures.calls(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The sum of the runs' snapshots.
    pub snapshot: Snapshot,
    /// Each run once, in the order given.
    pub runs: Vec<Run>,
}

impl Report {
    /// Adds up the runs. If several captures are of the same run, only the most complete one is used, so that no call
    /// counts twice. Recordings of different periods of a run are added up like runs.
    pub fn new(captures: impl IntoIterator<Item = Run>) -> Report {
        let runs = Run::best_of_each(captures, |run| run);

        // Runs of one executable are added up first, since their callsites can be matched exactly.
        let mut builds = Vec::<(Option<u64>, Cow<'_, Snapshot>)>::new();
        for run in &runs {
            let build = run.build();
            match builds.iter_mut().find(|(known, _)| build.is_some() && *known == build) {
                Some((_, sum)) => sum.to_mut().merge_from(run.snapshot(), true),
                None => builds.push((build, Cow::Borrowed(run.snapshot()))),
            }
        }
        let mut snapshot = Snapshot::default();
        for (_, sum) in builds {
            snapshot.merge(&sum);
        }
        Report { snapshot, runs }
    }

    /// Returns `true` if every run has its end mark, and none lacks its last files or a file in the middle.
    pub fn is_complete(&self) -> bool {
        self.runs.iter().all(Run::covers_whole_run)
    }

    /// Returns the open calls of all runs, oldest first.
    pub fn open_calls(&self) -> Vec<&OpenCall> {
        let mut calls: Vec<&OpenCall> = self.runs.iter().flat_map(|run| &run.open_calls).collect();
        sorting::sort_by_key(&mut calls, |call| Reverse(call.age));
        calls
    }
}
