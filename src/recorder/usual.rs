//! The usual case of each action on a span, as a straight line.
//!
//! Each of these takes no step that could wait, allocate or search, and changes nothing unless it can do the whole
//! action. Where it gives `None`, its general twin in `actions` runs. The two must have the same result.

use super::batch::{self, HEADER, Header, kind};
use super::lane::{Action, Entered, Need, Previous};
use super::slots::{Live, Locked, Slot};
use super::{NewCall, Recorder, Within};
use crate::stats::unlikely;

impl Recorder {
    /// For a call that was last made, entered or exited in the same lane.
    #[inline(always)]
    fn try_act_on<'a>(&'a self, slot: &'a Slot, key: u64) -> Option<(Action<'a>, Locked<'a>)> {
        let (lane, live) = (self.lanes.remembered()?.try_take()?, slot.try_lock(key)?);
        let mut action = self.lanes.try_hold(lane)?;
        (live.lane == action.state().index).then_some((action, live))
    }

    #[inline(always)]
    pub(super) fn try_enter(&self, slot: &Slot, key: u64) -> Option<()> {
        let (mut action, mut live) = self.try_act_on(slot, key)?;
        let (time, (call, lost), (state, sheet, batch)) = (action.try_read_clock()?, slot.call(), action.parts());
        let entered = Entered { key, written: true, lost: false };
        if lost {
            return None;
        }
        if live.call.was_entered {
            if state.has_timeline && !batch.has_room(0) {
                return None;
            }
            state.times.try_enter::<false>(sheet, call, &mut live.call, time, entered)?;
            batch.try_write(Header { kind: kind::ENTER, id: 0, time, call }, [], &[]);
        } else {
            let begin = batch.last_entry::<{ HEADER + 16 }>();
            if !state.is_prompt_entry(slot, &live, time)
                || live.base != live.call.section
                || (begin.is_none() && state.has_timeline)
            {
                return None;
            }
            state.times.try_enter::<true>(sheet, call, &mut live.call, time, entered)?;
            live.call.begin = time;
            begin.into_iter().for_each(|begin| batch::set_entered(begin, time));
        }
        state.previous = Previous::OTHER;
        Some(())
    }

    #[inline(always)]
    pub(super) fn try_exit(&self, slot: &Slot, key: u64) -> Option<()> {
        let (mut action, mut live) = self.try_act_on(slot, key)?;
        let (time, (call, _), (state, sheet, _)) = (action.try_read_clock()?, slot.call(), action.parts());
        state.times.frames().last().filter(|top| top.extra.written)?;
        state.times.try_exit(sheet, call, &mut live.call, time)?;
        state.previous = Previous::exited(call);
        drop(live);
        action.write(self, Need::Closing, Header { kind: kind::EXIT, id: 0, time, call }, [], &[]);
        Some(())
    }

    #[inline(always)]
    pub(super) fn try_close(&self, slot: &Slot, key: u64, is_own: bool) -> Option<u64> {
        let (mut action, live) = self.try_act_on(slot, key)?;
        let ((call, lost), (state, sheet, batch)) = (slot.call(), action.parts());
        let exit = batch.last_entry::<HEADER>();
        if state.previous != Previous::exited(call)
            || slot.last_mention().is_some()
            || lost
            || live.shadows
            || live.call.inside > 0
            || live.section != live.call.section
            || (exit.is_none() && state.has_timeline)
            || state.is_outside(live.parent)
        {
            return None;
        }
        state.times.try_end(sheet, &live.call, live.call.latest)?;
        exit.into_iter().for_each(|exit| batch::set_ended(exit, 0));
        state.previous = Previous::OTHER;
        slot.free();
        if is_own {
            state.recycle(self, key);
        }
        Some(live.parent)
    }

    #[inline(always)]
    pub(super) fn try_begin(&self, given: Option<u64>, new: NewCall<'_>, parent: Within<'_>) -> Option<u64> {
        let (NewCall { base, section, fields }, mut action) =
            (new, self.lanes.try_hold(self.lanes.remembered()?.try_take()?)?);
        let key = given.or_else(|| action.state().keys.last().copied())?;
        let (slot, mut live) = self.slots.try_claim(key)?;
        let (time, (state, sheet, _)) = (action.try_read_clock()?, action.parts());
        let (parent_word, parent) = match (parent, state.times.frames().last()) {
            (Within::Nothing, _) | (Within::Current, None) => (batch::ROOT, 0),
            (Within::Current, Some(top)) if !top.is_re_entry() && !top.extra.lost => (top.call.0, top.extra.key),
            (Within::Call(parent), Some(top)) if parent.call() == (top.call, false) => (top.call.0, top.extra.key),
            _ => return None,
        };
        // An id that goes unused does no harm.
        let id = state.try_new_call()?;
        *live = Live {
            call: state.times.try_begin(sheet, section, time)?,
            base,
            section,
            lane: state.index,
            parent,
            shadows: false,
        };
        state.previous = Previous::created(id);
        slot.open(key, id, false, time);
        drop(live);
        if given.is_none() {
            state.keys.pop();
            self.count_first_handle(slot, parent);
        }
        let header = Header { kind: kind::BEGIN, id: section.0, time, call: id };
        if !action.write(self, Need::Optional, header, [parent_word, batch::NOT_ENTERED], fields) {
            unlikely();
            slot.set_lost();
        }
        Some(key)
    }
}
