//! Gives a thread's time off the CPU, and its allocations, to the call on top of its stack.
//!
//! The fast paths know of neither. The thread's fast clock stops answering when the [`meter`] is due, which sends the
//! next action to the general path. And if allocations are counted, the lane is never cached, so all actions go there.

mod calls;
mod meter;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use calls::CallUsages;
use meter::{Meter, Split};

use super::Recorder;
use super::action::{Action, Admission};
use super::batch::{Header, Kind};
use super::merge::HOLD_EXIT;
use super::slot::{CallState, Slot};
use super::thread_state::{LastAction, PROMPT_ENTRY};
use crate::host::{Allocated, counts_allocations};
use crate::os::{Clock, SchedulerProbe};
use crate::record::{CallId, Measured, Usage};

/// A stretch in no span is written if the thread ran, or wanted to, for this many nanoseconds.
const BUSY_OUTSIDE_SPANS: u64 = 250_000;

/// When self time is split into time on the CPU, blocked and preempted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CpuTime {
    Never,
    /// Only while a timeline on demand is on. The statistics then lack the split, since it would not cover the run.
    OnDemand,
    Always,
}

impl CpuTime {
    fn is_measured(self, has_timeline: bool) -> bool {
        self == CpuTime::Always || (self == CpuTime::OnDemand && has_timeline)
    }
}

/// The recorder's state for usage.
pub(super) struct RunUsage {
    /// The figures that the statistics have.
    pub(super) measured: Measured,
    pub(super) cpu_time: CpuTime,
    /// Why CPU time is not measured although it is wanted.
    obstacle: Option<&'static str>,
    calls: CallUsages,
    /// The nanoseconds that were counted as blocked, but may have been preempted. It guards no data.
    uncertain: AtomicU64,
}

impl RunUsage {
    pub(super) fn new(clock: &Clock, wanted: CpuTime) -> RunUsage {
        let obstacle = match wanted != CpuTime::Never {
            true if clock.is_manual() => Some("the clock is a `ManualClock`"),
            true => SchedulerProbe::obstacle(),
            false => None,
        };
        let cpu_time = if obstacle.is_none() { wanted } else { CpuTime::Never };
        let measured = Measured { cpu_time: cpu_time == CpuTime::Always, allocations: counts_allocations() };
        RunUsage { measured, cpu_time, obstacle, calls: CallUsages::default(), uncertain: AtomicU64::new(0) }
    }

    /// Returns what the user must be told at the end of the run, if anything.
    pub(super) fn final_notice(&self) -> Option<String> {
        let uncertain = Duration::from_nanos(self.uncertain.load(Relaxed));
        (!uncertain.is_zero()).then(|| {
            format!(
                "{uncertain:.1?} of blocked time may have been preempted time, since /proc/self/task/*/schedstat could \
                 not always be read"
            )
        })
    }
}

/// A lane's state for usage. Each part is `None` if it is not measured, or if no thread has the lane.
#[derive(Default)]
pub(super) struct ThreadUsage {
    meter: Option<Box<Meter<SchedulerProbe>>>,
    /// The probe for a meter that runs only on demand, while it does not run. Only the thread itself can make one.
    idle_probe: Option<Box<SchedulerProbe>>,
    /// The thread's allocations that have been given to a call, or to none.
    counted: Option<Allocated>,
}

impl ThreadUsage {
    /// Returns the time from which an action has to measure its stretch.
    #[inline]
    pub(super) fn due(&self) -> Option<u64> {
        self.meter.as_ref().map(|meter| meter.due())
    }
}

/// A stretch that has been counted, and is still to be written.
#[must_use]
pub(super) struct Stretch {
    split: Split,
    call: Option<CallId>,
    /// Whether the timeline lacks the entry that the stretch was in.
    is_lost: bool,
}

impl Recorder {
    /// Returns the reason if CPU time was asked for and cannot be measured.
    pub(crate) fn why_no_cpu_time(&self) -> Option<&'static str> {
        self.usage.obstacle
    }

    /// Counts the usage of the stretches that are still going on. Otherwise the self time of a thread that hangs in a
    /// span would all seem to be CPU time. The caller must be muted.
    pub(super) fn settle_usage(&self) {
        self.visit_measured_lanes(|action| action.settle_usage());
    }

    /// Settles the usage for the last time, and closes the descriptors of the probes. The caller must be muted.
    pub(super) fn finish_usage(&self) {
        self.visit_measured_lanes(|action| {
            action.settle_usage();
            action.stop_usage();
        });
    }

    /// A lane that is taken is passed over, because its thread is measuring for itself.
    fn visit_measured_lanes(&self, work: fn(&mut Action<'_>)) {
        let has_meters = self.usage.cpu_time.is_measured(self.has_timeline());
        if !(has_meters || self.usage.measured.allocations) || self.is_forked() {
            return;
        }
        for taken in self.lanes.all().filter_map(|lane| lane.try_visit()) {
            self.act(taken, work);
        }
    }
}

impl Action<'_> {
    /// Starts to measure the calling thread, which has just been given the lane.
    pub(super) fn start_usage(&mut self) {
        let usage = &self.recorder.usage;
        let probe = if usage.cpu_time == CpuTime::Never { None } else { SchedulerProbe::for_this_thread() };
        self.thread.usage = ThreadUsage { idle_probe: probe.map(Box::new), ..ThreadUsage::default() };
        self.switch_meter();
        self.thread.usage.counted = usage.measured.allocations.then(Allocated::so_far);
    }

    /// Starts or stops the meter, according to whether the lane has a timeline. Any thread can do that.
    pub(super) fn switch_meter(&mut self) {
        let thread = &mut *self.thread;
        if self.recorder.usage.cpu_time.is_measured(thread.has_timeline) {
            if let Some(probe) = thread.usage.idle_probe.take() {
                thread.usage.meter = Meter::new(*probe, || thread.clock.now()).map(Box::new);
            }
        } else if let Some(meter) = thread.usage.meter.take() {
            let mut probe = meter.into_probe();
            probe.close_file();
            thread.usage.idle_probe = Some(Box::new(probe));
        }
        thread.clock.set_deadline(thread.usage.due());
    }

    pub(super) fn stop_usage(&mut self) {
        self.thread.usage = ThreadUsage::default();
        self.thread.clock.set_deadline(None);
    }

    pub(super) fn settle_usage(&mut self) {
        self.count_allocations();
        if self.thread.usage.meter.is_none() || self.thread.top().is_none() {
            return;
        }
        // A record must not come between two actions that can still be joined.
        let joins_within = if self.thread.last_action.is_exit() { HOLD_EXIT } else { PROMPT_ENTRY };
        if self.thread.clock.now().saturating_sub(self.thread.time) > joins_within {
            self.read_clock();
            self.thread.last_action = LastAction::OTHER;
        }
    }

    /// Notes that the recorder has made the thread wait.
    pub(super) fn excuse_wait(&mut self, nanos: u64) {
        if let Some(meter) = &mut self.thread.usage.meter {
            meter.excuse(nanos);
        }
    }

    /// Returns for how long the thread has been preempted between its last action and `now`, if that is measured.
    #[cold]
    pub(super) fn preempted_since_last_action(&mut self, now: u64) -> Option<u64> {
        let thread = &mut *self.thread;
        // The last reading is at most one short interval older than the last action.
        thread.usage.meter.as_mut()?.preempted_since_reading(now, || thread.clock.now())
    }

    /// Measures and counts the stretch from the previous action at `start` to the lane's time, which this can move on.
    ///
    /// Returns the stretch if it is worth a record.
    #[cold]
    pub(super) fn measure_stretch(&mut self, start: u64) -> Option<Stretch> {
        let top = self.thread.top().copied();
        let thread = &mut *self.thread;
        let meter = thread.usage.meter.as_mut()?;
        let Some(split) = meter.measure(start, thread.time, top.is_some(), || thread.clock.now()) else {
            self.stop_usage();
            return None;
        };
        thread.clock.set_deadline(Some(meter.due()));
        self.set_time(split.end);

        let Some(top) = top else {
            let is_busy = split.end - split.start - split.blocked >= BUSY_OUTSIDE_SPANS;
            return is_busy.then_some(Stretch { split, call: None, is_lost: false });
        };
        if split.off_cpu() == 0 {
            return None;
        }
        if split.is_uncertain {
            self.recorder.usage.uncertain.fetch_add(split.blocked, Relaxed);
        }
        self.count_usage(Usage::off_cpu(split.blocked, split.preempted));
        Some(Stretch { split, call: Some(top.call), is_lost: !top.extra.is_written })
    }

    /// Writes a stretch that ends at the lane's time.
    #[cold]
    pub(super) fn write_stretch(&mut self, stretch: Stretch, admission: Admission) {
        let Stretch { split, call, is_lost } = stretch;
        let header = match call {
            Some(call) => Header::new(Kind::THREAD_TIME, self.thread.time, call),
            None => Header::without_call(Kind::THREAD_TIME, self.thread.time),
        };
        self.thread.last_action = LastAction::OTHER;
        self.write_measurement(
            admission.unless_lost(is_lost),
            header,
            &[split.start, split.blocked, split.preempted],
            &[],
        );
    }

    /// Counts what the thread has allocated since this was last called. That must be done before the stack changes.
    #[inline]
    pub(super) fn count_allocations(&mut self) {
        let Some(counted) = &mut self.thread.usage.counted else { return };
        let now = Allocated::so_far();
        // A thread that visits the lane cannot see the counters of its owner.
        if !now.is_of_same_thread(counted) || now.count == counted.count {
            return;
        }
        let usage = Usage::allocated(now.count.wrapping_sub(counted.count), now.bytes.wrapping_sub(counted.bytes));
        *counted = now;
        self.count_usage(usage);
    }

    /// Adds `usage` to the call on top of the stack and to its section, if there is such a call.
    fn count_usage(&mut self, usage: Usage) {
        let Some(top) = self.thread.top() else { return };
        self.stats.count_usage(top.section, usage);
        // A call has no slot while a newer one with the same key is using it.
        if let Some(slot) = self.recorder.find(top.extra.key).filter(|slot| slot.id() == top.call) {
            slot.set_has_usage();
            self.recorder.usage.calls.add(top.call, usage);
        }
    }

    /// Returns the usage of a call that is closing. If it has changed its group, the usage moves there.
    #[inline]
    pub(super) fn take_usage(&mut self, slot: &Slot, call: &CallState) -> Usage {
        if !slot.has_usage() {
            return Usage::default();
        }
        let usage = self.recorder.usage.calls.take(slot.id());
        if let Some(section) = call.moved_to() {
            self.thread.times.move_usage(self.stats, &call.times, section, usage);
        }
        usage
    }

    /// Writes the allocations of a call, whose End must come next.
    pub(super) fn write_allocations(&mut self, slot: &Slot, usage: Usage) {
        let header = Header::new(Kind::ALLOCATIONS, self.thread.time, slot.id());
        let admission = Admission::Always.unless_lost(slot.is_lost());
        self.write_measurement(admission, header, &[usage.allocations, usage.allocated_bytes], &[]);
    }

    /// Writes the allocations of a call ahead of its exit, which is the lane's last record and is about to become its
    /// End. Returns `false` if the batch does not have that exit.
    pub(super) fn write_allocations_before_exit(&mut self, slot: &Slot, usage: Usage) -> bool {
        let exit = if slot.is_lost() { None } else { self.batch.remove_last_exit() };
        self.write_allocations(slot, usage);
        exit.is_some_and(|exit| self.write(Admission::Always, exit, &[], &[]))
    }

    /// Like [`Action::write`], but a record that is dropped counts as a lost measurement.
    pub(super) fn write_measurement(&mut self, admission: Admission, header: Header, words: &[u64], bytes: &[u8]) {
        let Some(pool) = self.pool() else { return };
        let is_admitted = match admission {
            Admission::WithinBudget => self.batch.admits(pool, size_of_val(words) + bytes.len()),
            Admission::Always => true,
            Admission::Never => false,
        };
        if is_admitted {
            self.write(Admission::Always, header, words, bytes);
        } else {
            self.batch.lost_measurements += 1;
        }
    }
}
