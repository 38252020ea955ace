//! The worker's loop.
//!
//! In each round, the worker takes the buffered records of all threads, merges them by time, and writes them to the
//! outputs. Then it writes what is due of the count of lost records, a sample of the counters, the statistics and a
//! watermark, and flushes the outputs. Between two rounds it only samples the counters.
//!
//! Under overload one round can take seconds. The worker then stores fresh statistics in the middle of the round, so
//! that a run that is killed loses the end of its timeline but hardly any of its figures.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::clock_steps::StepDetector;
use super::schedule::{StatisticsSchedule, WatermarkSchedule};
use super::stack_samples::{self, SampleMerger};
use super::{Control, Pace, Progress};
use crate::os::{self, lock};
use crate::output::{BEHIND_AFTER, Fanout, StatisticsRound};
use crate::record::{Extension, Process, Record, Statistics, Timestamp};
use crate::recorder::merge::{Merger, Urgency};
use crate::recorder::sampling::CounterSampler;
use crate::recorder::{Pool, Recorder};
use crate::stream::Catalog;

/// While records pour in, the worker collects them this often, when they are still in the processor's cache.
const BUSY_INTERVAL: Duration = Duration::from_millis(2);
/// Within a round, the worker reads the clock once in this many records. A power of two makes the test cheap.
const RECORDS_PER_CLOCK_CHECK: u64 = 256;

pub(super) struct Rounds<'a> {
    recorder: &'a Recorder,
    pool: &'a Pool,
    flush_interval: Duration,
    merger: Merger,
    /// The names of the fields, by their index.
    keys: Vec<Arc<str>>,
    sampler: CounterSampler,
    /// `None` unless stacks are sampled.
    stack_samples: Option<SampleMerger<'a>>,
    clock_steps: StepDetector,
    watermarks: WatermarkSchedule,
    stream: Stream<'a>,
}

/// The stream of records that the outputs get. It is apart from [`Rounds`] so that the merger's callback can borrow it.
struct Stream<'a> {
    recorder: &'a Recorder,
    pool: &'a Pool,
    outputs: Fanout,
    /// The declarations that have been written.
    catalog: Catalog,
    statistics: StatisticsSchedule,
    /// The records that threads have dropped at the buffer budget.
    lost_records: u64,
    /// When the worker last stopped sleeping. Under load, one round follows another with no sleep between them.
    woken_at: Instant,
    round_started: Instant,
    /// Whether this round can afford to yield the core to the program.
    may_yield: bool,
}

impl<'a> Rounds<'a> {
    pub(super) fn new(
        recorder: &'a Recorder,
        process: &Process,
        pool: &'a Pool,
        outputs: Fanout,
        pace: Pace,
    ) -> Rounds<'a> {
        let now = Instant::now();
        let stack_samples = SampleMerger::new(recorder);
        let longest_interval = if stack_samples.is_some() { stack_samples::LONGEST_INTERVAL } else { Duration::MAX };
        Rounds {
            recorder,
            pool,
            flush_interval: pace.flush.min(longest_interval),
            merger: Merger::default(),
            keys: Vec::new(),
            sampler: CounterSampler::new(pace.sample),
            stack_samples,
            clock_steps: StepDetector::new(process),
            watermarks: WatermarkSchedule::new(now, recorder.start.0),
            stream: Stream {
                recorder,
                pool,
                outputs,
                catalog: Catalog::default(),
                statistics: StatisticsSchedule::new(now),
                lost_records: 0,
                woken_at: now,
                round_started: now,
                may_yield: false,
            },
        }
    }

    /// Runs rounds until the end is requested.
    pub(super) fn run(&mut self, process: &Process, control: &Control) {
        self.stream.outputs.write(&Record::Process(process));
        if self.pool.is_on_demand() {
            self.start_timeline();
        }
        self.sample_counters(false);
        self.stream.outputs.flush();
        let mut was_busy = false;
        loop {
            let started = Instant::now();
            let state = lock(&control.state);
            let urgency = state.urgency();
            let flushes_requested = state.flushes_requested;
            drop(state);

            if urgency == Urgency::Finish && self.pool.is_on_demand() {
                self.recorder.switch_timeline(false);
            }
            let is_busy = self.pool.start_collection();
            // Two busy rounds in a row mean about a million spans a second. A pause would then only grow the buffers.
            let is_flooded = was_busy && is_busy;
            was_busy = is_busy;
            self.stream.may_yield = urgency == Urgency::Routine && !is_flooded;
            self.round(started, urgency);

            let mut state = lock(&control.state);
            state.progress = self.stream.progress();
            state.flushes_done = flushes_requested;
            drop(state);
            match urgency {
                Urgency::Finish => return,
                Urgency::Flush => control.answered.notify_all(),
                Urgency::Routine => {}
            }
            let interval = if is_busy { self.flush_interval.min(BUSY_INTERVAL) } else { self.flush_interval };
            self.wait_for_next_round(control, started, interval);
        }
    }

    /// Switches a timeline on demand on, and writes what has happened before and still matters.
    fn start_timeline(&mut self) {
        let switched = self.recorder.switch_timeline(true);
        let open_calls = self.recorder.list_open_calls(switched);
        self.stream.write_declarations(None);
        if let Some(&watched) = self.recorder.runtime_watched.get() {
            self.stream.outputs.write(&Record::Extension(&Extension::RuntimeWatched(watched)));
        }
        let Ok(()) = open_calls.write(usize::MAX, |record| {
            self.stream.outputs.write(record);
            Ok::<(), Infallible>(())
        });
    }

    /// Sleeps until `interval` after `started`, or until a round is requested. It takes the samples that fall between.
    fn wait_for_next_round(&mut self, control: &Control, started: Instant, interval: Duration) {
        loop {
            // A sink may have used up this thread's wake-up in a wait of its own, so the reasons are checked too.
            let is_requested = lock(&control.state).urgency() != Urgency::Routine;
            if is_requested || self.pool.needs_collection() {
                return;
            }
            let until_round = interval.saturating_sub(started.elapsed());
            let until_sample = self.sampler.time_until_due();
            // A sample that is due shortly before the round waits for it.
            if until_round <= until_sample.saturating_add(self.sampler.slack()) {
                self.sleep(until_round);
                return;
            }
            self.sleep(until_sample);
            self.sample_counters(false);
        }
    }

    /// Sleeps for `duration`, or until the worker is woken.
    fn sleep(&mut self, duration: Duration) {
        if !duration.is_zero() {
            std::thread::park_timeout(duration);
            self.stream.woken_at = Instant::now();
        }
    }

    fn round(&mut self, started: Instant, urgency: Urgency) {
        let is_final = urgency == Urgency::Finish;
        let before = self.stream.progress();
        self.stream.round_started = started;
        if self.stream.outputs.is_any_queue_behind() {
            self.stream.statistics.note_overload();
        }

        let is_stored = is_final || self.stream.statistics.is_due(started, self.stream.all_records());
        let statistics_round = StatisticsRound { started, is_stored, is_requested: urgency != Urgency::Routine };
        let statistics = self.stream.take_statistics(statistics_round, is_final);

        let now = self.recorder.now();
        let complete_until = self.write_timeline(now, urgency);
        let after = self.stream.progress();
        let has_written = after.written_records > before.written_records;
        let has_lost = after.lost_records > before.lost_records;
        if has_lost {
            self.stream.outputs.write(&Record::Lost { time: Timestamp(now), total: after.lost_records });
        }
        self.sampler.note_round(has_written || has_lost);
        self.sample_counters(is_final);

        if let Some(statistics) = statistics {
            self.stream.write_statistics(statistics, statistics_round, before.written_records + before.lost_records);
        }
        if has_lost || started.elapsed() >= BEHIND_AFTER {
            self.stream.statistics.note_overload();
        }
        if is_final {
            self.stream.outputs.write(&Record::Finish { time: Timestamp(now) });
        } else if self.watermarks.admit(complete_until, started, has_written) {
            self.stream.outputs.write(&Record::Watermark { time: Timestamp(complete_until) });
        }
        self.stream.outputs.flush();
    }

    /// Collects the records of all threads and writes them. Returns the time up to which the stream is complete.
    fn write_timeline(&mut self, now: u64, urgency: Urgency) -> u64 {
        let lost_before = self.stream.lost_records;
        self.recorder.lanes.collect_batches(|lane, batch| {
            self.stream.lost_records += std::mem::take(&mut batch.lost);
            self.merger.take(lane, batch);
        });
        // After the collection, so that no record that follows a step is written before it.
        if let Some(step) = self.clock_steps.check(&self.recorder.clock) {
            self.stream.outputs.write(&Record::Extension(&Extension::ClockStep(step)));
        }
        self.stream.write_declarations(Some(&mut self.keys));
        if self.stack_samples.is_some() {
            return self.emit_with_stack_samples(now, urgency, self.stream.lost_records > lost_before);
        }
        self.merger.emit(
            self.pool,
            &self.keys,
            now,
            urgency,
            #[inline(always)]
            |record| self.stream.write_merged(record),
        )
    }

    /// Writes the collected records with the stack samples between them. It is a loop of its own, so that the records of
    /// a run with no samples pay nothing for it.
    #[inline(never)]
    fn emit_with_stack_samples(&mut self, now: u64, urgency: Urgency, has_lost_records: bool) -> u64 {
        let Some(samples) = &mut self.stack_samples else { return now };
        let write: &mut dyn FnMut(&Record<'_>) = &mut |record| self.stream.write_merged(record);
        samples.start_round(Timestamp(now), has_lost_records, write);
        // If an exit were held back, the samples after it would go to the call that the thread has left.
        let urgency = if urgency == Urgency::Routine { Urgency::Flush } else { urgency };
        let complete_until = self.merger.emit(self.pool, &self.keys, now, urgency, |record| {
            samples.before(record, write);
            write(record);
        });
        samples.finish_round(Timestamp(complete_until), write);
        complete_until
    }

    fn sample_counters(&mut self, is_final: bool) {
        if let Some(sample) = self.sampler.take_if_due(self.recorder, is_final) {
            self.stream.write_declarations(None);
            self.stream.outputs.write(&Record::Samples { time: sample.time, values: &sample.changes });
        }
    }
}

impl Stream<'_> {
    fn progress(&self) -> Progress {
        Progress { written_records: self.outputs.timeline_records(), lost_records: self.lost_records }
    }

    /// Returns how many timeline records have been written or lost.
    fn all_records(&self) -> u64 {
        self.outputs.timeline_records() + self.lost_records
    }

    /// Writes the declarations that are new, and brings `keys` up to date.
    fn write_declarations(&mut self, keys: Option<&mut Vec<Arc<str>>>) {
        let written = self.catalog.lens();
        self.recorder.update_catalog(&mut self.catalog, keys);
        for declaration in self.catalog.records_since(written) {
            self.outputs.write(&declaration);
        }
    }

    /// Writes one record from the threads' buffers.
    #[inline(always)]
    fn write_merged(&mut self, record: &Record<'_>) {
        self.outputs.write(record);
        if self.outputs.timeline_records().is_multiple_of(RECORDS_PER_CLOCK_CHECK) {
            let now = Instant::now();
            self.yield_unless_urgent(now);
            self.store_statistics_if_behind(now);
        }
    }

    /// Yields the core to the program, unless the round is urgent or records are in danger.
    #[cold]
    fn yield_unless_urgent(&self, now: Instant) {
        if self.may_yield && !self.pool.is_filling_up() {
            os::yield_if_early(now.duration_since(self.woken_at));
        }
    }

    /// Stores fresh statistics ahead of the rest of the round, if the round is taking long and they are due.
    #[cold]
    fn store_statistics_if_behind(&mut self, now: Instant) {
        if now.duration_since(self.round_started) < BEHIND_AFTER {
            return;
        }
        self.statistics.note_overload();
        if self.statistics.is_due(now, self.all_records()) {
            let statistics = Statistics { sequence: self.statistics.next_sequence(), ..self.recorder.statistics() };
            self.write_declarations(None);
            self.outputs.store_statistics_now(&statistics, &self.catalog);
            self.statistics.note_stored(now, self.all_records());
        }
    }

    /// Returns the statistics for the end of this round, if any output needs them.
    ///
    /// They are taken before the records are collected, so that all that they refer to is declared with the records.
    fn take_statistics(&self, round: StatisticsRound, is_final: bool) -> Option<Statistics> {
        if !self.outputs.wants_statistics(round) {
            return None;
        }
        Some(Statistics { sequence: self.statistics.next_sequence(), is_final, ..self.recorder.statistics() })
    }

    /// Writes the result of `take_statistics`, which covers at least `covered_records`.
    fn write_statistics(&mut self, mut statistics: Statistics, mut round: StatisticsRound, covered_records: u64) {
        // Newer ones may have been stored in the middle of the round.
        let sequence = self.statistics.next_sequence();
        if statistics.sequence < sequence && !statistics.is_final {
            round.is_stored = false;
        }
        statistics.sequence = sequence;
        self.outputs.write_statistics(&statistics, &self.catalog, round);
        if round.is_stored {
            self.statistics.note_stored(round.started, covered_records);
        }
    }
}
