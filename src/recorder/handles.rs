//! Span ids and their handles, for the subscriber, which has no Registry to keep them.
//!
//! An id has the Registry's shape, so the same slots serve both. Ids come from a list in the lane and go back to the
//! list of the lane that closes the span, so a thread's usual span takes the slot that its last one left in the cache.

use super::Recorder;
use super::lane::{Action, State};
use super::slot::Slot;
use super::slots::{GENERATION, is_explicit};
use super::threads::Wait;
use crate::record::SectionId;

/// Ids move between lanes this many at a time, as when one thread makes spans that another closes.
const BUNDLE: usize = 128;

impl State {
    /// Takes back the id of a call that has ended. It changes, so that a copy of the old one finds nothing.
    #[inline(always)]
    pub(super) fn recycle(&mut self, recorder: &Recorder, key: u64) {
        self.keys.push(key.wrapping_add(GENERATION));
        if self.keys.len() >= 2 * BUNDLE {
            self.share_keys(recorder);
        }
    }

    #[cold]
    fn share_keys(&mut self, recorder: &Recorder) {
        recorder.spare_keys.push(self.keys.drain(..BUNDLE).collect());
    }
}

impl Action<'_> {
    pub(super) fn new_key(&mut self, recorder: &Recorder) -> u64 {
        let state = self.state();
        if state.keys.is_empty() {
            state.keys.extend(recorder.spare_keys.pop().unwrap_or_default());
        }
        state.keys.pop().unwrap_or_else(|| recorder.slots.fresh_key(state.index))
    }
}

impl Slot {
    #[inline(always)]
    pub(crate) fn add_handle(&self) {
        self.handles.add();
    }
}

impl Recorder {
    /// A new call shares its parent's trace. If it `is_own`, it has one handle, and keeps a parent that is a span open.
    #[inline(always)]
    pub(super) fn adopt(&self, slot: &Slot, parent: u64, is_own: bool) {
        if is_own {
            slot.handles.start();
        }
        if parent == 0 {
            return;
        }
        if is_explicit(parent | slot.key()) {
            self.inherit_anchor(slot, parent);
        }
        if let Some(parent) = self.find(parent).filter(|_| !is_explicit(parent)) {
            parent.fix_trace();
            if is_own {
                parent.add_handle();
            }
        }
    }

    /// Says whether the span has closed. So then do the ancestors that only it kept open.
    #[inline(always)]
    pub(crate) fn drop_handle(&self, key: u64) -> bool {
        let Some(slot) = self.find(key).filter(|slot| slot.handles.remove()) else { return false };
        let parent = self.close(slot, key, true);
        if parent != 0 {
            self.release_ancestors(parent);
        }
        true
    }

    #[inline(always)]
    fn release_ancestors(&self, mut key: u64) {
        while let Some(slot) = self.find(key).filter(|slot| key != 0 && !is_explicit(key) && slot.handles.remove()) {
            key = self.close_any(slot, key, true);
        }
    }

    /// The thread enters (1) or exits (-1) a span that is not recorded. What happens inside is not the outer call's.
    #[cold]
    pub(crate) fn pass_unrecorded(&self, step: i16) {
        self.in_own_lane(Wait::Never, |lane| {
            let mut action = self.lanes.hold(lane)?;
            action.state().times.top_extra().map(|top| top.unrecorded = top.unrecorded.saturating_add_signed(step))
        });
    }

    /// The id of the calling thread's current span, whatever explicit calls it is in.
    pub(crate) fn current_span(&self) -> Option<u64> {
        self.in_own_lane(Wait::Never, |lane| {
            let mut action = self.lanes.hold(lane)?;
            let frames = action.state().times.frames().iter().rev().take_while(|frame| frame.extra.unrecorded == 0);
            frames.filter(|frame| !frame.is_re_entry()).map(|frame| frame.extra.key).find(|&key| !is_explicit(key))
        })
    }

    /// The key of the calling thread's current call.
    #[inline(never)]
    pub(crate) fn current_call(&self) -> Option<u64> {
        self.in_own_lane(Wait::Never, |lane| self.lanes.hold(lane)?.state().current().map(|frame| frame.extra.key))
    }

    /// The section of a span's callsite.
    pub(crate) fn base_of(&self, key: u64) -> Option<SectionId> {
        // With the lane, since a signal handler or an allocator that asks may have interrupted the lock's holder.
        self.in_own_lane(Wait::Never, |_lane| Some(self.find(key)?.lock(key)?.base))
    }
}
