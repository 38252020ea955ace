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
    #[inline(always)]
    pub(super) fn try_act(&self) -> Option<Action<'_>> {
        self.lanes.try_hold(self.lanes.remembered()?.try_take()?)
    }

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

    /// Gives the lane back, and the key of the call's parent or zero.
    #[inline(always)]
    pub(super) fn try_close<'a>(&'a self, slot: &'a Slot, key: u64) -> Option<(Action<'a>, u64)> {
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
        Some((action, live.parent))
    }
}

impl Action<'_> {
    /// Gives the call's slot.
    #[inline(always)]
    pub(super) fn try_begin<'a>(
        &mut self,
        recorder: &'a Recorder,
        key: u64,
        new: NewCall<'_>,
        parent: Within<'_>,
    ) -> Option<&'a Slot> {
        let NewCall { base, section, fields } = new;
        let (slot, mut live) = recorder.slots.try_claim(key)?;
        let (time, (state, sheet, _)) = (self.try_read_clock()?, self.parts());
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
        let header = Header { kind: kind::BEGIN, id: section.0, time, call: id };
        if !self.write(recorder, Need::Optional, header, [parent_word, batch::NOT_ENTERED], fields) {
            unlikely();
            slot.set_lost();
        }
        Some(slot)
    }
}
