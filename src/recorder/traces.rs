//! Remote parents, and the trace context of an open call.
//!
//! A trace's id follows from its root call or comes with a remote parent, so a span pays nothing for it until it is
//! asked for.

use std::sync::Mutex;

use foldhash::HashMap;

use super::batch::{Header, kind};
use super::lane::{Need, Previous};
use super::threads::Wait;
use super::{Recorder, lock};
use crate::record::{CallId, Sampler, TraceContext, TraceContextError};

/// The remote parents of open calls. It is used only within an action, so that nothing can come back to its locks.
#[derive(Default)]
pub(super) struct Remotes([Mutex<HashMap<CallId, TraceContext>>; 16]);

impl Remotes {
    /// Threads take their ids in blocks, so each mostly has a lock to itself.
    fn of(&self, call: CallId) -> &Mutex<HashMap<CallId, TraceContext>> {
        &self.0[(call.0 >> 12) as usize % self.0.len()]
    }

    #[cold]
    pub(super) fn remove(&self, call: CallId) {
        lock(self.of(call)).remove(&call);
    }
}

impl Recorder {
    pub(crate) fn set_remote_parent(&self, key: u64, context: &TraceContext) -> Result<(), TraceContextError> {
        let text = context.to_text();
        let result = self.in_own_lane(Wait::Always, |lane| {
            let slot = self.find(key)?;
            let mut live = slot.lock(key)?;
            if slot.is_trace_fixed() {
                return Some(Err(TraceContextError::TooLate));
            }
            let (mut action, (call, lost)) = (self.lanes.hold(lane)?, slot.call());
            live.has_remote = true;
            lock(self.remotes.of(call)).insert(call, context.clone());
            action.state().previous = Previous::OTHER;
            // A call that has been mentioned takes the general path to its close, which forgets its remote parent.
            let mentioned = slot.mention(action.read_clock());
            let header = Header { kind: kind::REMOTE_PARENT, id: 0, time: action.order_after(self, mentioned), call };
            action.write_unless(self, lost, Need::Optional, header, text.as_bytes());
            Some(Ok(()))
        });
        result.unwrap_or(Err(TraceContextError::NotRecorded))
    }

    /// `None` if the call is not open, or if an explicit call between it and its root has ended.
    pub(crate) fn trace_context(&self, mut key: u64, sampler: Sampler) -> Option<TraceContext> {
        self.in_own_lane(Wait::Never, |_lane| {
            let slot = self.find(key)?;
            let call = slot.lock(key).map(|_live| (slot.fix_trace(), slot.id()).1)?;
            loop {
                let slot = self.find(key)?;
                let live = slot.lock(key)?;
                if live.has_remote || live.parent == 0 {
                    let remotes = live.has_remote.then(|| lock(self.remotes.of(slot.id())));
                    let remote = remotes.as_ref().and_then(|remotes| remotes.get(&slot.id()));
                    return Some(TraceContext::of_call(self.run, [call, slot.id()], remote, sampler));
                }
                key = live.parent;
            }
        })
    }
}
