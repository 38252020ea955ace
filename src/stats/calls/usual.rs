//! The usual case of each step, as a straight line.
//!
//! Each of these first checks that nothing needs to be made, searched for or raced for, and changes nothing unless so.
//! Then it does just what its general twin would. With no call in it, it runs in half the instructions.

use std::sync::atomic::Ordering::Relaxed;

use super::{Call, Frame, Repeats, ThreadTimes};
use crate::record::{CallId, SectionId};
use crate::stats::sheet::{INTERVAL, Row, Sheet, WALL, as_float};

impl<T: Copy> ThreadTimes<T> {
    /// As [`ThreadTimes::begin`].
    #[inline(always)]
    pub(crate) fn try_begin(&mut self, sheet: &mut Sheet, section: SectionId, time: u64) -> Option<Call> {
        sheet.rows.existing(section)?.counts.begin();
        Some(Call::new(section, time))
    }

    /// As [`ThreadTimes::enter`]. With `FIRST`, it is the first entry of a call that is in no group, and this is
    /// [`ThreadTimes::start`] too.
    #[inline(always)]
    pub(crate) fn try_enter<const FIRST: bool>(
        &mut self,
        sheet: &mut Sheet,
        id: CallId,
        call: &mut Call,
        time: u64,
        extra: T,
    ) -> Option<()> {
        let (section, mut sections) = (call.section, super::bit_of(call.section));
        if let Some(top) = self.frames.last() {
            sheet.rows.existing(top.section).filter(|_| top.sections & sections == 0)?;
            sections |= top.sections;
        }
        let row = sheet.rows.existing(section)?;
        if FIRST {
            self.try_start(row, section, time)?;
        }
        row.counts.busy.start(time);
        call.enter(time);
        if let Some(top) = self.frames.last_mut()
            && let Some(row) = sheet.rows.existing(top.section)
        {
            top.cover(row, time);
        }
        self.frames.push(Frame::new(id, extra, section, Repeats::Nothing, sections, time));
        Some(())
    }

    #[inline(always)]
    fn try_start(&mut self, row: &mut Row, base: SectionId, time: u64) -> Option<()> {
        let local = self.sections.existing(base)?;
        let starts = local.starts.as_deref().filter(|starts| starts.resets.load(Relaxed) >= self.resets)?;
        let (previous, last) = (starts.last.load(Relaxed), time.wrapping_add(1));
        let interval = last.checked_sub(previous).filter(|_| previous > 0)?;
        let place = row.series[INTERVAL].place_for(interval)?;
        starts.last.compare_exchange(previous, last, Relaxed, Relaxed).ok()?;
        place.count(local.averages[INTERVAL].add(as_float(interval), &self.weights));
        row.counts.last_start = last;
        Some(())
    }

    /// As [`ThreadTimes::exit`].
    #[inline(always)]
    pub(crate) fn try_exit(&mut self, sheet: &mut Sheet, id: CallId, call: &mut Call, time: u64) -> Option<T> {
        let (&mut frame, below) =
            self.frames.split_last_mut().filter(|(top, _)| top.call == id && top.repeats == Repeats::Nothing)?;
        if let Some(next) = below.last_mut() {
            sheet.rows.existing(frame.section)?;
            next.uncover(sheet.rows.existing(next.section)?, time);
        }
        sheet.rows.existing(frame.section)?.counts.busy.stop(time);
        self.frames.pop();
        call.exit(time, frame.busy.wrapping_add(time), frame.own.wrapping_add(time));
        Some(frame.extra)
    }

    /// As [`ThreadTimes::end`], for a call that ends in the section that it began in.
    #[inline(always)]
    pub(crate) fn try_end(&mut self, sheet: &mut Sheet, call: &Call, time: u64) -> Option<()> {
        let (local, row) = (self.sections.existing(call.section)?, sheet.rows.existing(call.section)?);
        let wall = time.checked_sub(call.begin)?;
        row.series[WALL].place_for(wall)?.count(local.averages[WALL].add(as_float(wall), &self.weights));
        call.count_end(&mut row.counts, wall);
        Some(())
    }
}
