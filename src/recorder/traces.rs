//! Remote parents, and the trace context of an open call.
//!
//! A trace's id follows from its root call or comes with a remote parent, so a span pays nothing for it until it is
//! asked for.

use std::sync::Mutex;

use foldhash::HashMap;

use super::batch::{Header, kind};
use super::lane::{Need, Previous};
use super::threads::Wait;
use super::{Recorder, Slot};
use crate::os::lock;
use crate::record::{CallId, Sampler, SetParentError, TraceContext};

/// Only a subscriber that gives a child its ancestor's id can make a line of parents longer: it then goes round.
const DEEPEST: usize = 1 << 22;

/// Where a call's part of a trace starts, and the remote parent there.
type Anchor = (CallId, Option<TraceContext>);

/// The anchors of those open calls that have a remote parent, or a parent that may end before them.
///
/// It is used only within an action, so that nothing can come back to its locks.
#[derive(Default)]
pub(super) struct Anchors([Mutex<HashMap<CallId, Anchor>>; 16]);

impl Anchors {
    /// Threads take their ids in blocks, so each mostly has a lock to itself.
    fn of(&self, call: CallId) -> &Mutex<HashMap<CallId, Anchor>> {
        &self.0[(call.0 >> 12) as usize % self.0.len()]
    }

    #[cold]
    pub(super) fn remove(&self, call: CallId) {
        lock(self.of(call)).remove(&call);
    }
}

impl Recorder {
    pub(crate) fn set_remote_parent(&self, key: u64, context: &TraceContext) -> Result<(), SetParentError> {
        let text = context.to_text();
        let result = self.in_own_lane(Wait::Always, |lane| {
            let slot = self.find(key)?;
            let mut live = slot.lock(key)?;
            if slot.is_trace_fixed() {
                return Some(Err(SetParentError::TooLate));
            }
            let (mut action, (call, lost)) = (self.lanes.hold(lane)?, slot.call());
            live.has_anchor = true;
            lock(self.anchors.of(call)).insert(call, (call, Some(context.clone())));
            action.state().previous = Previous::OTHER;
            let mentioned = slot.mention(action.read_clock());
            let header = Header { kind: kind::REMOTE_PARENT, id: 0, time: action.order_after(self, mentioned), call };
            action.write_unless(self, lost, Need::Optional, header, text.as_bytes());
            Some(Ok(()))
        });
        result.unwrap_or(Err(SetParentError::NotRecorded))
    }

    /// `None` if the call is not open.
    pub(crate) fn trace_context(&self, key: u64, sampler: Sampler) -> Option<TraceContext> {
        self.in_own_lane(Wait::Never, |_lane| {
            let slot = self.find(key)?;
            let call = slot.lock(key).map(|_live| {
                slot.fix_trace();
                slot.id()
            })?;
            let (root, remote) = self.anchor_of(key)?;
            Some(TraceContext::of_call(self.run, [call, root], remote.as_ref(), sampler))
        })
    }

    /// The caller has its lane.
    fn anchor_of(&self, mut key: u64) -> Option<Anchor> {
        for _ in 0..DEEPEST {
            let slot = self.find(key)?;
            let live = slot.lock(key)?;
            match live.parent {
                _ if live.has_anchor => return lock(self.anchors.of(slot.id())).get(&slot.id()).cloned(),
                0 => return Some((slot.id(), None)),
                parent => key = parent,
            }
        }
        None
    }

    /// Gives a new call its parent's anchor, since one of the two is explicit and the parent may end first. The caller has
    /// its lane.
    #[inline(never)]
    pub(super) fn inherit_anchor(&self, slot: &Slot, parent: u64) {
        let anchor = self.anchor_of(parent).unwrap_or((slot.id(), None));
        if let Some(mut live) = slot.lock(slot.key()) {
            live.has_anchor = true;
            lock(self.anchors.of(slot.id())).insert(slot.id(), anchor);
        }
    }
}
