//! Which lane the calling thread works in.
//!
//! Lanes belong to the recorder, so nothing is lost when a thread ends or its thread-locals are destroyed. The lane of
//! a thread that has ended goes to the next new one, so memory follows the threads that are alive together.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Weak;

use super::lane::Lane;
use super::{Pool, Recorder, lock};
use crate::os;
use crate::record::{FieldWriter, ThreadId};

const LONGEST_NAME: usize = 256;

/// Has no destructor, so it can be used at any time.
struct Current {
    /// The recorder that this thread used last, and its lane there.
    recorder: Cell<u64>,
    lane: Cell<usize>,
    muted: Cell<bool>,
}

struct Attachment {
    id: u64,
    recorder: Weak<Recorder>,
    lane: usize,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        CURRENT.with(|current| current.recorder.set(0));
        if let Some(recorder) = self.recorder.upgrade() {
            muted(|| recorder.leave_lane(self.lane));
        }
    }
}

thread_local! {
    static CURRENT: Current = const { Current { recorder: Cell::new(0), lane: Cell::new(0), muted: Cell::new(false) } };
    static ATTACHMENTS: RefCell<Vec<Attachment>> = const { RefCell::new(Vec::new()) };
}

/// Whether this thread is inside a recorder, where spans and events are ignored. They can come from a sink, or from
/// an allocator or a signal handler that logs, and would deadlock or feed on themselves.
#[inline(always)]
pub(crate) fn is_muted() -> bool {
    CURRENT.with(|current| current.muted.get())
}

pub(crate) fn muted<R>(work: impl FnOnce() -> R) -> R {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.with(|current| current.muted.set(self.0));
        }
    }
    let _restore = Restore(CURRENT.with(|current| current.muted.replace(true)));
    work()
}

#[derive(Default)]
pub(super) struct IdleLanes {
    free: Vec<usize>,
    /// By thread: lanes that a thread-local's destructor has entered a span in, after our own was destroyed.
    late: HashMap<u32, usize>,
}

/// The calling thread's lane, for one action. The thread is muted meanwhile.
pub(super) struct Here<'a> {
    recorder: &'a Recorder,
    pub(super) lane: usize,
    /// Whether the thread has given its lane back already, and only borrows this one.
    pub(super) is_late: bool,
}

impl<'a> Here<'a> {
    /// `None` if the thread is muted.
    #[inline(always)]
    pub(super) fn enter(recorder: &'a Recorder) -> Option<Here<'a>> {
        let (muted, id, lane) =
            CURRENT.with(|current| (current.muted.replace(true), current.recorder.get(), current.lane.get()));
        if muted {
            return None;
        }
        let (lane, is_late) = if id == recorder.id { (lane, false) } else { recorder.attach() };
        Some(Here { recorder, lane, is_late })
    }
}

impl Here<'_> {
    /// Whether the recorder is lossless and at its budget.
    #[inline(always)]
    pub(super) fn must_wait(&self) -> bool {
        self.recorder.pool.as_ref().is_some_and(Pool::must_wait)
    }

    /// Comes before an action that starts something new, so that a wait never parts a creation from its entry or an
    /// exit from its close.
    #[inline(always)]
    pub(super) fn after_waiting(self) -> Self {
        if self.must_wait() {
            self.recorder.pool.iter().for_each(Pool::wait);
        }
        self
    }
}

impl Drop for Here<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_late {
            self.recorder.put_back(self.lane);
        }
        CURRENT.with(|current| current.muted.set(false));
    }
}

impl Recorder {
    #[inline(never)]
    fn attach(&self) -> (usize, bool) {
        let attached = ATTACHMENTS.try_with(|attachments| {
            let mut attachments = attachments.borrow_mut();
            let lane =
                attachments.iter().find(|known| known.id == self.id).map(|known| known.lane).unwrap_or_else(|| {
                    attachments.retain(|known| known.recorder.strong_count() > 0);
                    let lane = self.take_lane(std::thread::current().name());
                    attachments.push(Attachment { id: self.id, recorder: self.this.clone(), lane });
                    lane
                });
            CURRENT.with(|current| (current.recorder.set(self.id), current.lane.set(lane)));
            lane
        });
        attached.map(|lane| (lane, false)).unwrap_or_else(|_| {
            let borrowed = lock(&self.idle_lanes).late.remove(&os::thread_id());
            (borrowed.unwrap_or_else(|| self.take_lane(None)), true)
        })
    }

    fn take_lane(&self, name: Option<&str>) -> usize {
        let free = lock(&self.idle_lanes).free.pop();
        let lane = free.unwrap_or_else(|| self.lanes.add(|index| Lane::new(index, self)));
        let name = name.map(|name| FieldWriter::shorten(name, LONGEST_NAME).to_owned());
        self.act(lane, |action| action.start_thread(ThreadId(os::thread_id()), name));
        lane
    }

    fn leave_lane(&self, lane: usize) {
        self.exit_all(lane);
        self.act(lane, |action| action.end_thread());
        lock(&self.idle_lanes).free.push(lane);
    }

    #[cold]
    fn put_back(&self, lane: usize) {
        let in_use = self.act(lane, |action| {
            action.lane.previous = action.previous;
            action.lane.times.top().is_some()
        });
        if in_use == Some(true) {
            lock(&self.idle_lanes).late.insert(os::thread_id(), lane);
        } else {
            self.leave_lane(lane);
        }
    }

    /// Exits every span on every thread, because no more exits will come.
    pub(crate) fn exit_everywhere(&self) {
        muted(|| (0..self.lanes.count()).for_each(|lane| self.exit_all(lane)));
    }
}
