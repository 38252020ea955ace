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

use super::average::Averages;
use super::sheet::{BySection, Sheet};
use crate::record::{CallId, SectionId};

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
    /// This entry's shares, kept as `Call::covered` is.
    busy: u64,
    own: u64,
}

#[derive(Debug, Default)]
struct Local {
    /// Frames of this section on the stack.
    depth: usize,
    wall: Averages,
    interval: Averages,
}

/// What the arithmetic must remember of one thread. Its results go onto a [`Sheet`].
#[derive(Debug)]
pub(crate) struct ThreadTimes<T> {
    gamma: f64,
    frames: Vec<Frame<T>>,
    sections: BySection<Local>,
}

impl<T: Copy> ThreadTimes<T> {
    pub(crate) fn new(gamma: f64) -> Self {
        ThreadTimes { gamma, frames: Vec::new(), sections: BySection::default() }
    }

    #[inline(always)]
    pub(crate) fn top(&self) -> Option<&Frame<T>> {
        self.frames.last()
    }

    /// Where the latest entry of `call` is on the stack.
    #[inline(always)]
    pub(crate) fn position(&self, call: CallId) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.call == call)
    }

    #[inline(always)]
    pub(crate) fn begin(&mut self, sheet: &mut Sheet, section: SectionId, time: u64) -> Call {
        let open = &mut sheet.rows.get(section).counts.open;
        *open = open.wrapping_add(1);
        Call::new(section, time)
    }

    /// Notes a call's first entry. `previous` is that of the call before it in the same callsite, on any thread.
    #[inline(always)]
    pub(crate) fn start(&mut self, sheet: &mut Sheet, base: SectionId, time: u64, previous: Option<u64>) {
        let row = sheet.rows.get(base);
        row.counts.last_start = row.counts.last_start.max(Some(time));
        if let Some(previous) = previous {
            let (interval, averages) = (time.saturating_sub(previous), &mut self.sections.get(base).interval);
            averages.add(interval, self.gamma);
            row.interval.averages = Some(*averages);
            row.interval.add(interval);
        }
    }

    /// As `start`, where there was a reset between the two entries.
    #[cold]
    pub(crate) fn start_after_reset(&mut self, sheet: &mut Sheet, base: SectionId, time: u64, previous: Option<u64>) {
        self.start(sheet, base, time, None);
        if let Some(previous) = previous {
            let (interval, averages) = (time.saturating_sub(previous), &mut self.sections.get(base).interval);
            averages.run.add(interval, self.gamma);
            sheet.rows.get(base).interval.averages = Some(*averages);
            sheet.across_reset.push((base, interval));
        }
    }

    #[inline(always)]
    pub(crate) fn enter(&mut self, sheet: &mut Sheet, id: CallId, call: &mut Call, time: u64, extra: T) {
        let section = call.section;
        if call.inside == 0 {
            call.covered = call.covered.wrapping_sub(time);
        }
        (call.inside, call.latest, call.was_entered) = (call.inside.saturating_add(1), time, true);

        if let Some(top) = self.frames.last_mut() {
            top.own = top.own.wrapping_add(time);
            sheet.rows.get(top.section).counts.own.stop(time);
        }
        let (counts, depth) = (&mut sheet.rows.get(section).counts, &mut self.sections.get(section).depth);
        counts.own.start(time);
        *depth += 1;
        if *depth == 1 {
            counts.busy.start(time);
        } else if let Some(outer) = self.frames.iter_mut().rfind(|frame| frame.section == section) {
            outer.busy = outer.busy.wrapping_add(time);
        }
        self.frames.push(Frame { call: id, extra, section, busy: time.wrapping_neg(), own: time.wrapping_neg() });
    }

    /// Takes the frame at `position` off the stack. It need not be the top one.
    #[inline(always)]
    pub(crate) fn exit(&mut self, sheet: &mut Sheet, position: usize, call: &mut Call, time: u64) -> T {
        let was_top = position + 1 == self.frames.len();
        let mut frame = if was_top { self.frames.swap_remove(position) } else { self.frames.remove(position) };
        let section = frame.section;

        let (counts, depth) = (&mut sheet.rows.get(section).counts, &mut self.sections.get(section).depth);
        *depth -= 1;
        if *depth == 0 {
            counts.busy.stop(time);
            frame.busy = frame.busy.wrapping_add(time);
        } else if let Some(innermost) = self.frames.iter().rposition(|frame| frame.section == section)
            && innermost < position
        {
            frame.busy = frame.busy.wrapping_add(time);
            self.frames[innermost].busy = self.frames[innermost].busy.wrapping_sub(time);
        }
        if was_top {
            counts.own.stop(time);
            frame.own = frame.own.wrapping_add(time);
            if let Some(top) = self.frames.last_mut() {
                top.own = top.own.wrapping_sub(time);
                sheet.rows.get(top.section).counts.own.start(time);
            }
        }

        (call.busy, call.own) = (call.busy.wrapping_add(frame.busy), call.own.wrapping_add(frame.own));
        (call.inside, call.latest) = (call.inside.saturating_sub(1), time);
        if call.inside == 0 {
            call.covered = call.covered.wrapping_add(time);
        }
        frame.extra
    }

    /// Counts an ended call for `section`.
    #[inline(always)]
    pub(crate) fn end(&mut self, sheet: &mut Sheet, call: &Call, section: SectionId, time: u64) {
        if section != call.section {
            move_call(sheet, call, section);
        }
        let (row, wall) = (sheet.rows.get(section), time.saturating_sub(call.begin));
        row.counts.open = row.counts.open.wrapping_sub(1);
        row.counts.errors += u64::from(call.failed);
        let covered = if call.inside == 0 { call.covered } else { call.covered.wrapping_add(time) };
        row.counts.idle += u128::from(wall.saturating_sub(covered));
        let averages = &mut self.sections.get(section).wall;
        averages.add(wall, self.gamma);
        row.wall.averages = Some(*averages);
        row.wall.add(wall);
    }

    pub(crate) fn reset(&mut self) {
        for (_, local) in self.sections.iter_mut() {
            local.wall.reset();
            local.interval.reset();
        }
    }

    /// Hands in the averages of a thread that has ended, which leaves `self` fit for another thread.
    pub(crate) fn retire(&mut self, sheet: &mut Sheet) {
        for (section, local) in self.sections.iter_mut() {
            let row = sheet.rows.get(section);
            for (averages, series) in [(&mut local.wall, &mut row.wall), (&mut local.interval, &mut row.interval)] {
                series.ended.merge(std::mem::take(averages));
                series.averages = Some(Averages::default());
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
        counts.own.adjust(call.own.wrapping_mul(sign));
    }
}
