//! The arithmetic of calls, used alike by the recorder and by a replay.
//!
//! Each thread has a stack of the calls that it has entered. At any moment, self time goes to the top of the stack,
//! and busy time goes once to each section on it:
//!
//! ```text
//! time     0    10   20   30   40   50   60
//! f        [-----------------------------]     f: self 20, busy 60
//!   g           [-------------------]          g: self 20, busy 40
//!     f              [---------]               f: self 20, busy 0 more: its section is on the stack already
//! ```
//!
//! A call can change its group until it ends, and then takes its thread time along. For that, each call also keeps its
//! own share. Where a section recurses, the share goes to the innermost call, so it is never less than self time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::average::{Averages, Weights};
use super::sheet::{BySection, INTERVAL, Sheet, WALL, as_float};
use crate::record::{CallId, SectionId};

/// The one thing that all threads write for each call of a callsite, since its interval runs across threads.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Starts {
    /// The latest first entry plus one, or zero.
    last: AtomicU64,
    /// How many resets came before it.
    resets: AtomicU64,
}

/// An open call. Times given to it must never decrease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    /// The section that it began in, which has its thread time until it ends.
    pub(crate) section: SectionId,
    /// Entries that have not been exited, over all threads.
    pub(crate) inside: u32,
    pub(crate) begin: u64,
    /// The latest entry or exit, or else the creation.
    pub(crate) latest: u64,
    pub(crate) was_entered: bool,
    pub(crate) failed: bool,
    /// Time with a thread inside. A start is subtracted and a stop is added, so it is right only while none is.
    covered: u64,
    busy: u64,
    own: u64,
}

impl Call {
    #[inline(always)]
    pub(crate) const fn new(section: SectionId, time: u64) -> Call {
        Call {
            section,
            inside: 0,
            begin: time,
            latest: time,
            was_entered: false,
            failed: false,
            covered: 0,
            busy: 0,
            own: 0,
        }
    }
}

/// One entry of a call on a thread's stack. `T` is whatever the user of the stack keeps with it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame<T> {
    pub(crate) call: CallId,
    pub(crate) extra: T,
    section: SectionId,
    /// Whether its section was on the stack already.
    recurses: bool,
    /// A bit for each section from here down, by its id modulo 64, so that few entries have to search for recursion.
    sections: u64,
    /// This entry's shares, kept as `Call::covered` is.
    busy: u64,
    own: u64,
}

#[derive(Debug, Default)]
struct Local {
    /// Of wall, and of interval.
    averages: [Averages; 2],
    starts: Option<Arc<Starts>>,
}

/// What the arithmetic must remember of one thread. Its results go onto a [`Sheet`].
#[derive(Debug)]
pub(crate) struct ThreadTimes<T> {
    frames: Vec<Frame<T>>,
    sections: BySection<Local>,
    weights: Weights,
    resets: u64,
}

impl<T: Copy> ThreadTimes<T> {
    pub(crate) fn new(gamma: f64) -> Self {
        ThreadTimes { frames: Vec::new(), sections: BySection::default(), weights: Weights::new(gamma), resets: 0 }
    }

    #[inline(always)]
    pub(crate) fn frames(&self) -> &[Frame<T>] {
        &self.frames
    }

    #[inline(always)]
    pub(crate) fn begin(&mut self, sheet: &mut Sheet, section: SectionId, time: u64) -> Call {
        let open = &mut sheet.rows.get(section).counts.open;
        *open = open.wrapping_add(1);
        Call::new(section, time)
    }

    /// Notes a call's first entry. `starts` gives what all threads share of its callsite, whose section is `base`.
    #[inline(always)]
    pub(crate) fn start(&mut self, sheet: &mut Sheet, base: SectionId, time: u64, starts: impl FnOnce() -> Arc<Starts>) {
        let Local { averages: [_, averages], starts: known } = self.sections.get(base);
        let starts = known.get_or_insert_with(starts);
        // Relaxed: each is one value on its own. The maximum makes the intervals add up to the last start minus the
        // first, in whatever order racing threads get here.
        let previous = starts.last.fetch_max(time.wrapping_add(1), Relaxed);
        let (last, row) = (previous.max(time.wrapping_add(1)), sheet.rows.get(base));
        row.counts.last_start = last;
        if starts.resets.load(Relaxed) < self.resets || previous == 0 {
            return self.start_anew(sheet, base, previous, last);
        }
        if !row.sample(INTERVAL, last - previous, averages.add(as_float(last - previous), &self.weights)) {
            sheet.count_slowly(base, INTERVAL, last - previous);
        }
    }

    /// A callsite's first call has no interval, and the first after a reset has one for the whole run only.
    #[cold]
    #[inline(never)]
    fn start_anew(&mut self, sheet: &mut Sheet, base: SectionId, previous: u64, last: u64) {
        let Local { averages: [_, averages], starts } = self.sections.get(base);
        starts.as_ref().inspect(|starts| _ = starts.resets.fetch_max(self.resets, Relaxed));
        if previous > 0 {
            averages.add(as_float(last - previous), &self.weights);
            averages.reset();
            sheet.rows.get(base).series[INTERVAL].averages = *averages;
            sheet.across_reset.push((base, last - previous));
        }
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, sheet: &mut Sheet, id: CallId, call: &mut Call, time: u64, extra: T) {
        let (section, mut below) = (call.section, 0);
        if call.inside == 0 {
            call.covered = call.covered.wrapping_sub(time);
        }
        (call.inside, call.latest, call.was_entered) = (call.inside.wrapping_add(1), time, true);
        if let Some(top) = self.frames.last_mut() {
            (top.own, below) = (top.own.wrapping_add(time), top.sections);
            sheet.rows.get(top.section).counts.child.start(time);
        }
        let bit = 1 << (section.0 % 64);
        let recurses = below & bit != 0 && self.take_over(sheet, section, time);
        if !recurses {
            sheet.rows.get(section).counts.busy.start(time);
        }
        let share = time.wrapping_neg();
        self.frames.push(Frame { call: id, extra, section, recurses, sections: below | bit, busy: share, own: share });
    }

    /// If `section` is on the stack, it goes from child time back to self time, and its innermost call's share stops.
    #[inline(never)]
    fn take_over(&mut self, sheet: &mut Sheet, section: SectionId, time: u64) -> bool {
        let Some(outer) = self.frames.iter_mut().rfind(|frame| frame.section == section) else { return false };
        outer.busy = outer.busy.wrapping_add(time);
        sheet.rows.get(section).counts.child.stop(time);
        true
    }

    /// Takes the latest entry of the call `id` off the stack, wherever it is. `None` if there is none.
    #[inline(always)]
    pub(crate) fn exit(&mut self, sheet: &mut Sheet, id: CallId, call: &mut Call, time: u64) -> Option<T> {
        let (busy, own, extra) = match self.frames.pop_if(|top| top.call == id && !top.recurses) {
            Some(frame) => {
                sheet.rows.get(frame.section).counts.busy.stop(time);
                self.uncover(sheet, time);
                (frame.busy.wrapping_add(time), frame.own.wrapping_add(time), frame.extra)
            }
            None => self.remove(sheet, id, time)?,
        };
        (call.busy, call.own) = (call.busy.wrapping_add(busy), call.own.wrapping_add(own));
        (call.inside, call.latest) = (call.inside.saturating_sub(1), time);
        if call.inside == 0 {
            call.covered = call.covered.wrapping_add(time);
        }
        Some(extra)
    }

    /// The frame on top has just come to be there.
    #[inline(always)]
    fn uncover(&mut self, sheet: &mut Sheet, time: u64) {
        if let Some(top) = self.frames.last_mut() {
            top.own = top.own.wrapping_sub(time);
            sheet.rows.get(top.section).counts.child.stop(time);
        }
    }

    /// An exit that is out of order, or from recursion. Gives the frame's shares of busy and of self time.
    #[inline(never)]
    fn remove(&mut self, sheet: &mut Sheet, id: CallId, time: u64) -> Option<(u64, u64, T)> {
        let position = self.frames.iter().rposition(|frame| frame.call == id)?;
        let mut frame = self.frames.remove(position);
        let (was_top, counts) = (position == self.frames.len(), &mut sheet.rows.get(frame.section).counts);
        let innermost = self.frames.iter().rposition(|other| other.section == frame.section);
        match (innermost, was_top) {
            (None, true) => counts.busy.stop(time),
            (None, false) => [&mut counts.busy, &mut counts.child].into_iter().for_each(|watch| watch.stop(time)),
            (Some(_), true) => counts.child.start(time),
            (Some(_), false) => {}
        }
        if innermost.is_none_or(|innermost| innermost < position) {
            frame.busy = frame.busy.wrapping_add(time);
            innermost.inspect(|&innermost| self.frames[innermost].busy = self.frames[innermost].busy.wrapping_sub(time));
        }
        if was_top {
            frame.own = frame.own.wrapping_add(time);
            self.uncover(sheet, time);
        }
        Some((frame.busy, frame.own, frame.extra))
    }

    /// Counts an ended call for `section`. No thread is inside it.
    #[inline(always)]
    pub(crate) fn end(&mut self, sheet: &mut Sheet, call: &Call, section: SectionId, time: u64) {
        if section != call.section {
            move_call(sheet, call, section);
        }
        let wall = time.saturating_sub(call.begin);
        let averages = self.sections.get(section).averages[WALL].add(as_float(wall), &self.weights);
        let row = sheet.rows.get(section);
        row.counts.open = row.counts.open.wrapping_sub(1);
        row.counts.errors += u64::from(call.failed);
        if wall > call.covered {
            row.counts.idle += u128::from(wall - call.covered);
        }
        if !row.sample(WALL, wall, averages) {
            sheet.count_slowly(section, WALL, wall);
        }
    }

    /// There have been this many resets.
    pub(crate) fn set_resets(&mut self, resets: u64) {
        if std::mem::replace(&mut self.resets, resets) != resets {
            self.sections.iter_mut().flat_map(|(_, local)| &mut local.averages).for_each(Averages::reset);
        }
    }

    /// Hands in the averages of a thread that has ended, which leaves `self` fit for another thread.
    pub(crate) fn retire(&mut self, sheet: &mut Sheet) {
        for (section, local) in self.sections.iter_mut().filter(|(_, local)| !local.averages.iter().all(Averages::is_empty)) {
            let row = sheet.rows.get(section);
            for which in [WALL, INTERVAL] {
                row.ended.get_or_insert_default()[which].merge(&std::mem::take(&mut local.averages[which]));
                row.series[which].averages = Averages::default();
            }
        }
    }
}

#[inline(never)]
fn move_call(sheet: &mut Sheet, call: &Call, to: SectionId) {
    for (section, sign) in [(call.section, u64::MAX), (to, 1)] {
        let counts = &mut sheet.rows.get(section).counts;
        counts.open = counts.open.wrapping_add(sign);
        counts.busy.adjust(call.busy.wrapping_mul(sign));
        counts.child.adjust(call.busy.wrapping_sub(call.own).wrapping_mul(sign));
    }
}
