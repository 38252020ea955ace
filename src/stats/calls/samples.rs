//! Counts calls as they begin and end, and takes the samples of wall time.

use super::Call;
use super::intervals::ThreadStarts;
use crate::record::{SectionId, Usage};
use crate::stats::average::{Averages, Weights};
use crate::stats::by_section::BySection;
use crate::stats::delta::{Counts, StatsDelta};
use crate::stats::series::{PerSeries, SeriesKind, as_float};

/// One thread's state for one section.
#[derive(Debug, Default)]
pub(super) struct SectionState {
    pub(super) averages: PerSeries<Averages>,
    pub(super) starts: ThreadStarts,
}

/// One thread's state for taking samples. The results go into a [`StatsDelta`].
#[derive(Debug, Default)]
pub(in crate::stats) struct ThreadSamples {
    pub(super) sections: BySection<SectionState>,
    /// The number of resets that this thread knows of.
    pub(super) resets: u64,
    /// A reusable buffer for the starts that are taken out of a contended callsite's logs.
    pub(super) taken_starts: Vec<u64>,
}

impl ThreadSamples {
    /// Counts a new open call.
    #[inline]
    pub(in crate::stats) fn begin(&self, delta: &mut StatsDelta, section: SectionId, time: u64) -> Call {
        delta.rows.get(section).counts.open_call();
        Call { resets: self.resets as u16, ..Call::new(section, time) }
    }

    /// The fast path of [`begin`](Self::begin).
    #[inline]
    pub(super) fn try_begin(&self, delta: &mut StatsDelta, section: SectionId, time: u64) -> Option<Call> {
        delta.rows.existing(section)?.counts.open_call();
        Some(Call { resets: self.resets as u16, ..Call::new(section, time) })
    }

    /// The fast path of [`end`](Self::end), for a call that ends in the section that it began in.
    #[inline(always)]
    pub(in crate::stats) fn try_end(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        call: &Call,
        time: u64,
    ) -> Option<()> {
        let state = self.sections.existing(call.section)?;
        let row = delta.rows.existing(call.section)?;
        // An end before the begin wraps to a negative float, for which no histogram has a slot.
        let wall = time.wrapping_sub(call.times.begin);
        let slot = row.series.wall.slot_for(wall)?;
        slot.count(state.averages.wall.add(as_float(wall), weights));
        count_end(&mut row.counts, call, wall);
        Some(())
    }

    /// Counts an ended call for `section`. No thread may be inside it.
    #[inline]
    pub(in crate::stats) fn end(
        &mut self,
        delta: &mut StatsDelta,
        weights: &Weights,
        call: &Call,
        section: SectionId,
        time: u64,
    ) {
        if section != call.section {
            let spans_reset = call.resets != self.resets as u16;
            move_call(delta, call, section, spans_reset);
        }
        let wall = call.times.wall(time);
        count_end(&mut delta.rows.get(section).counts, call, wall);
        let averages = self.sections.get(section).averages.wall.add(as_float(wall), weights);
        delta.sample(section, SeriesKind::Wall, wall, averages);
    }

    /// Moves the usage of a call that ends in the section `to` out of the section that it began in.
    pub(in crate::stats) fn move_usage(&self, delta: &mut StatsDelta, call: &Call, to: SectionId, usage: Usage) {
        let spans_reset = call.resets != self.resets as u16;
        let removed = Counts { usage: usage.negated(), ..Counts::default() };
        let added = Counts { usage, ..Counts::default() };
        apply_move(delta, [(call.section, removed), (to, added)], spans_reset);
    }

    /// Restarts the averages if the number of resets has changed.
    pub(super) fn set_resets(&mut self, resets: u64) {
        if self.resets == resets {
            return;
        }
        self.resets = resets;
        for (_, state) in self.sections.iter_mut() {
            state.averages.wall.reset();
            state.averages.interval.reset();
            state.starts.reset();
        }
    }

    /// Moves the averages of a thread that has ended into `delta`.
    pub(in crate::stats) fn retire(&mut self, delta: &mut StatsDelta) {
        for (section, state) in self.sections.iter_mut() {
            if state.averages.wall.is_empty() && state.averages.interval.is_empty() {
                continue;
            }
            let last = std::mem::take(&mut state.averages);
            let row = delta.rows.get(section);
            let ended = row.ended_threads.get_or_insert_default();
            for kind in SeriesKind::ALL {
                ended[kind].merge(&last[kind]);
                row.series[kind].averages = Averages::default();
            }
        }
    }

    /// Returns the number of sections that [`retire`](Self::retire) has to look at.
    pub(in crate::stats) fn section_slots(&self) -> usize {
        self.sections.slot_count()
    }

    pub(in crate::stats) fn heap_size(&self) -> usize {
        self.sections.heap_size()
    }
}

#[inline]
fn count_end(counts: &mut Counts, call: &Call, wall: u64) {
    counts.close_call();
    let idle = call.times.idle_within(wall);
    // Most calls have no idle time, and can skip the 128-bit addition.
    if idle > 0 {
        counts.idle += u128::from(idle);
    }
}

/// Moves an open call and its thread time to the section `to`.
///
/// If the call `spans_reset`, it is unknown how much of its time came after the reset. The time then moves only in the
/// figures of the whole run.
fn move_call(delta: &mut StatsDelta, call: &Call, to: SectionId, spans_reset: bool) {
    delta.rows.get(call.section).counts.close_call();
    delta.rows.get(to).counts.open_call();

    let child_time = call.busy.wrapping_sub(call.self_time);
    let mut removed = Counts::default();
    removed.busy.subtract(call.busy);
    removed.child.subtract(child_time);
    let mut added = Counts::default();
    added.busy.add(call.busy);
    added.child.add(child_time);

    apply_move(delta, [(call.section, removed), (to, added)], spans_reset);
}

fn apply_move(delta: &mut StatsDelta, changes: [(SectionId, Counts); 2], spans_reset: bool) {
    for (section, change) in changes {
        if spans_reset {
            delta.moves_across_reset.push((section, change));
        } else {
            delta.rows.get(section).counts.merge(&change);
        }
    }
}
