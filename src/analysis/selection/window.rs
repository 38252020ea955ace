//! Selects the records between two times.
//!
//! Until the stream reaches the start of the window, only declarations are passed on, and a [`Checkpoint`] follows the
//! rest. At the start, the checkpoint supplies the calls that are open, as if they began then.

use std::io;
use std::time::Duration;

use super::Selection;
use super::filter::CallFilter;
use crate::record::{
    Allocations, CounterId, Coverage, Extension, Number, Parent, Process, Record, RuntimeStall, Sink, Timestamp,
};
use crate::stream::{Budget, ChargedVec, Checkpoint, NewStream};

/// Samples, statistics and extensions are written at once, so they can come before timeline records that are older. If
/// they are this many nanoseconds ahead, the timeline is assumed to have nothing more to say about the time between.
const MAX_TIMELINE_LAG: u64 = 10_000_000_000;

/// The window's first and last time on the run's clock.
#[derive(Clone, Copy)]
struct Bounds {
    start: Timestamp,
    end: Timestamp,
}

/// Samples from inside the window that came before the timeline had reached it.
struct EarlySamples {
    time: Timestamp,
    values: ChargedVec<(CounterId, Number)>,
}

pub(super) struct Window {
    since: Option<Duration>,
    until: Option<Duration>,
    /// Whether calls that are open at the start keep their earlier times.
    keeps_begins: bool,
    budget: Budget,
    /// Set by the `Process` record.
    bounds: Bounds,
    /// Follows the stream until it reaches the start of the window.
    before_start: Option<Box<Checkpoint>>,
    early_samples: ChargedVec<EarlySamples>,
    /// The latest allocations from before the start. The End that follows them can be the first record in the window.
    early_allocations: Option<Allocations>,
    has_passed_end: bool,
    /// Follows the input, whose `Part` and statistics are not passed on.
    coverage: Coverage,
}

impl Window {
    pub(super) fn new(selection: &Selection, budget: &Budget) -> Window {
        Window {
            since: selection.since,
            until: selection.until,
            keeps_begins: selection.keeps_begins,
            budget: budget.clone(),
            bounds: Bounds { start: Timestamp(0), end: Timestamp(u64::MAX) },
            before_start: None,
            early_samples: ChargedVec::new(budget),
            early_allocations: None,
            has_passed_end: false,
            coverage: Coverage::default(),
        }
    }

    /// Moves on to the time of `record`, and writes whatever the start or the end of the window calls for.
    ///
    /// Returns `false` if the record is after the end, and must be dropped.
    pub(super) fn advance(&mut self, record: &Record<'_>, filter: &CallFilter, out: &mut dyn Sink) -> io::Result<bool> {
        self.coverage.follow(record);
        if let Record::Process(process) = record {
            self.start_run(process);
            return Ok(true);
        }
        let Some(time) = record.time() else { return Ok(true) };

        let reached = if can_be_ahead(record) { Timestamp(time.0.saturating_sub(MAX_TIMELINE_LAG)) } else { time };
        if reached >= self.bounds.start
            && let Some(checkpoint) = self.before_start.take()
        {
            self.open(&checkpoint, filter, out)?;
            if let Some(allocations) = self.early_allocations.take()
                && matches!(*record, Record::End { call, .. } if call == allocations.call)
            {
                out.write(&Record::Extension(&Extension::Allocations(allocations)))?;
            }
        }
        if reached > self.bounds.end && !self.has_passed_end {
            self.has_passed_end = true;
            // This tells the consumer how long the calls that are still open have lasted.
            out.write(&Record::Watermark { time: self.bounds.end })?;
        }
        Ok(match record {
            Record::Lost { .. } | Record::Finish { .. } => true,
            Record::Extension(Extension::ThreadTime(stretch)) => stretch.start < self.bounds.end,
            Record::Extension(Extension::RuntimeStall(stall)) => stall.start < self.bounds.end,
            _ => time <= self.bounds.end,
        })
    }

    fn start_run(&mut self, process: &Process) {
        let on_run_clock = |offset: Duration| {
            let nanos = u64::try_from(offset.as_nanos()).unwrap_or(u64::MAX);
            Timestamp(process.start.0.saturating_add(nanos))
        };
        let start = self.since.map_or(Timestamp(0), on_run_clock);
        let end = self.until.map_or(Timestamp(u64::MAX), on_run_clock);
        self.bounds = Bounds { start, end: end.max(start) };
        self.before_start = self.since.map(|_| Box::new(Checkpoint::new(&self.budget)));
    }

    /// Writes what is open at the start of the window, and then the samples that came early.
    fn open(&mut self, checkpoint: &Checkpoint, filter: &CallFilter, out: &mut dyn Sink) -> io::Result<()> {
        checkpoint.replay(NewStream::Standalone, &mut |record| {
            // The reader cannot stop in the middle of this burst of records, so the budget is checked here.
            if passes_at_once(record) || self.budget.is_stopping_reader() {
                return Ok(());
            }
            let mut record = *record;
            // To the checkpoint, a parent that has ended is lost. Here it is merely outside the window.
            if let Record::Begin { call, parent, .. } = &mut record
                && *parent == Parent::Lost
                && !filter.has_lost_parent(*call)
            {
                *parent = Parent::Root;
            }
            self.write_clamped(record, out)
        })?;
        for samples in self.early_samples.drain(..) {
            out.write(&Record::Samples { time: samples.time, values: &samples.values })?;
        }
        Ok(())
    }

    /// Writes a record for which [`advance`](Self::advance) returned `true`, or holds it back until the window starts.
    pub(super) fn write(&mut self, record: Record<'_>, out: &mut dyn Sink) -> io::Result<()> {
        if let Some(checkpoint) = &mut self.before_start {
            if let Record::Samples { time, values } = record
                && time >= self.bounds.start
            {
                let mut samples = EarlySamples { time, values: ChargedVec::new(&self.budget) };
                samples.values.extend_from_slice(values);
                self.early_samples.push(samples);
                return Ok(());
            }
            if let Record::Extension(Extension::Allocations(allocations)) = record {
                self.early_allocations = Some(*allocations);
                return Ok(());
            }
            checkpoint.follow(&record);
            if !passes_at_once(&record) {
                return Ok(());
            }
        }
        self.write_clamped(record, out)
    }

    /// Writes a record with its time moved into the window. Events and watermarks from before the window are dropped.
    fn write_clamped(&self, mut record: Record<'_>, out: &mut dyn Sink) -> io::Result<()> {
        let Bounds { start, end } = self.bounds;
        match &mut record {
            Record::Add { time, .. } | Record::Watermark { time } if *time < start => return Ok(()),
            Record::Begin { .. } | Record::Enter { .. } if self.keeps_begins => {}
            Record::Begin { time, .. }
            | Record::Enter { time, .. }
            | Record::Exit { time, .. }
            | Record::End { time, .. }
            | Record::Samples { time, .. } => *time = start.max(*time),
            Record::Extension(Extension::StackSample(sample)) if sample.time < start => return Ok(()),
            Record::Extension(Extension::ThreadTime(stretch)) => {
                let Some(part) = stretch.clipped(start, end) else { return Ok(()) };
                return out.write(&Record::Extension(&Extension::ThreadTime(part)));
            }
            Record::Extension(Extension::RuntimeStall(stall)) => {
                if stall.end <= start {
                    return Ok(());
                }
                let part = RuntimeStall { start: stall.start.max(start), end: stall.end.min(end), ..*stall };
                return out.write(&Record::Extension(&Extension::RuntimeStall(part)));
            }
            Record::Lost { time, .. } => *time = end.min(*time),
            Record::Finish { time } => {
                *time = end.min(*time);
                // Without the `Part` and the statistics, the consumer could not tell that these are missing.
                for missing in self.coverage.implied() {
                    out.write(&Record::Extension(&Extension::Missing(missing)))?;
                }
            }
            Record::Process(process) => {
                // A `Part` gives a position among the records of the whole run, which is wrong for a selection.
                return out.write(&Record::Process(&Process { part: None, ..Process::clone(process) }));
            }
            _ => {}
        }
        out.write(&record)
    }
}

/// Returns `true` for the records that are not merged into the timeline by their time.
fn can_be_ahead(record: &Record<'_>) -> bool {
    match record {
        Record::Extension(Extension::ThreadTime(_) | Extension::StackSample(_)) => false,
        Record::Samples { .. } | Record::Statistics(_) | Record::Extension(_) => true,
        _ => false,
    }
}

/// Returns `true` for the records that are passed on even before the window starts.
fn passes_at_once(record: &Record<'_>) -> bool {
    matches!(
        record,
        Record::Process(_)
            | Record::Section(_)
            | Record::EventSite(_)
            | Record::Counter(_)
            | Record::Extension(_)
            | Record::Finish { .. }
    )
}
