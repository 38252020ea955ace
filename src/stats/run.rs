//! What a capture says of its run, and what several say together.

use std::time::Duration;

use super::Snapshot;
use crate::record::{CallId, Callsite, Group, Process, ThreadId};

/// The result of a [`Replay`](super::Replay).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Run {
    /// The process, unless the records ended before they named it.
    pub process: Option<Process>,
    /// Whether the records had the end mark.
    pub is_complete: bool,
    /// Where [`Run::snapshot`] takes its figures from.
    pub source: Source,
    /// The statistics worked out from the timeline. They lack whatever the timeline lost.
    pub replayed: Snapshot,
    /// The last statistics that the recorder stored.
    pub stored: Option<Snapshot>,
    /// The calls on the timeline that never ended: the oldest 10,000, oldest first. The figures count all.
    pub open_calls: Vec<OpenCall>,
}

/// Where a run's figures come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// The statistics stored at the end of the run, which cover every call.
    Final,
    /// Statistics stored during the run. They cover every call until then, which is more than the timeline has.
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
    /// From its Begin to the end of the records.
    pub age: Duration,
    /// The name and latest value of each field, as text.
    pub fields: Vec<(String, String)>,
}

impl Run {
    /// The best figures there are: the final statistics, or else the more complete of the stored ones and the replay.
    pub fn snapshot(&self) -> &Snapshot {
        self.stored.as_ref().filter(|_| self.source != Source::Replay).unwrap_or(&self.replayed)
    }

    fn completeness(&self) -> impl Ord {
        (self.source == Source::Final, self.snapshot().completeness(), self.is_complete)
    }
}

impl Snapshot {
    /// Orders snapshots of one run: more calls, then more events, then a longer time.
    pub(super) fn completeness(&self) -> (u128, u128, Duration) {
        let calls = self.sections.iter().map(|section| u128::from(section.figures.calls())).sum();
        (calls, self.events.iter().map(|event| u128::from(event.count)).sum(), self.elapsed)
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
    /// Adds the runs up. Of several captures of one run, only the most complete counts, so no call counts twice.
    pub fn new(captures: impl IntoIterator<Item = Run>) -> Report {
        let id = |run: &Run| run.process.as_ref().map(|process| process.run);
        let mut runs = Vec::<Run>::new();
        for run in captures {
            match runs.iter_mut().find(|known| id(known) == id(&run)) {
                Some(known) if known.completeness() < run.completeness() => *known = run,
                Some(_) => {}
                None => runs.push(run),
            }
        }
        let mut builds = Vec::<(u64, Snapshot)>::new();
        for run in &runs {
            let build = run.process.as_ref().map_or(0, |process| process.build);
            match builds.iter_mut().find(|(known, _)| *known == build && build != 0) {
                Some((_, sum)) => sum.merge_from(run.snapshot(), true),
                None => builds.push((build, run.snapshot().clone())),
            }
        }
        let mut snapshot = Snapshot::default();
        builds.iter().for_each(|(_, sum)| snapshot.merge(sum));
        Report { snapshot, runs }
    }

    /// Whether every run has its end mark.
    pub fn is_complete(&self) -> bool {
        self.runs.iter().all(|run| run.is_complete)
    }

    /// The open calls of all runs, oldest first.
    pub fn open_calls(&self) -> Vec<&OpenCall> {
        let mut calls: Vec<&OpenCall> = self.runs.iter().flat_map(|run| &run.open_calls).collect();
        calls.sort_by_key(|call| std::cmp::Reverse(call.age));
        calls
    }
}
