//! Tracks the open calls of each thread, and creates the records of threads and calls.
//!
//! This module checks that each thread's time runs forward, and makes its calls nest. Sorting the records by time
//! therefore keeps each thread's records in order.

use super::facts::Moment;
use super::graph::CallStart;
use super::limit::StateLimit;
use super::queue::{Item, Queue};
use super::sections::CallKind;
use super::{Result, damaged};
use crate::packet::{Guid, ThreadIdWidth};
use crate::record::{CallId, Fields, Parent, Record, ThreadId, Timestamp, sorting};
use crate::stream::{Budget, ChargedMap, ChargedVec};

/// The number of threads above which the idle ones are ended.
///
/// Arm NN never says that a thread has ended, and a program may start a new one for each inference.
const MAX_IDLE_THREADS: usize = 1024;

/// The thread of each call that is on any stack, keyed by the GUID of the inference or execution.
type OpenCalls = ChargedMap<Guid, ThreadId>;

/// A call on a thread's stack.
#[derive(Clone, Copy)]
struct Frame {
    guid: Guid,
    call: CallId,
}

struct Thread {
    id: ThreadId,
    /// The time of its latest event.
    latest: Timestamp,
    /// This holds at most an inference and one execution within it.
    stack: ChargedVec<Frame>,
}

impl Thread {
    /// Moves the thread's time forward. Returns an error if `time` is earlier.
    fn advance_to(&mut self, time: Timestamp) -> Result<()> {
        if time < self.latest {
            return Err(damaged("a thread's time runs backwards"));
        }
        self.latest = time;
        Ok(())
    }

    /// Exits all calls but the lowest `keep`. The stream has not said when they ended, so they stay open for good.
    fn abandon_calls(
        &mut self,
        keep: usize,
        open_calls: &mut OpenCalls,
        queue: &mut Queue,
        limit: &mut StateLimit,
    ) -> Result<()> {
        for frame in self.stack.drain(keep..).rev() {
            open_calls.remove(&frame.guid);
            // The call counts against the limit, because every consumer of the records has to remember it.
            limit.add_entry()?;
            queue.push(self.latest, Item::Record(Record::exit(frame.call, self.id, self.latest)));
        }
        Ok(())
    }
}

/// The threads of a stream.
pub(super) struct Threads {
    /// Keyed by the id that appears in the stream.
    threads: ChargedMap<u64, Thread>,
    open_calls: OpenCalls,
    /// The number of calls that have begun.
    call_count: u64,
    /// The number of threads that have been declared.
    declared_count: u32,
    /// The number of threads at which the idle ones are ended next.
    sweep_threshold: usize,
    id_width: ThreadIdWidth,
}

impl Threads {
    pub(super) fn new(budget: &Budget) -> Threads {
        Threads {
            threads: ChargedMap::new(budget),
            open_calls: ChargedMap::new(budget),
            call_count: 0,
            declared_count: 0,
            sweep_threshold: MAX_IDLE_THREADS,
            id_width: ThreadIdWidth::Four,
        }
    }

    /// Sets the size of the thread ids in the events that follow.
    pub(super) fn set_id_width(&mut self, width: ThreadIdWidth) {
        self.id_width = width;
    }

    /// Returns `true` if no thread is inside a call.
    pub(super) fn are_idle(&self) -> bool {
        self.open_calls.is_empty()
    }

    /// Begins the call of the inference or execution `guid`.
    pub(super) fn begin(
        &mut self,
        guid: Guid,
        start: CallStart,
        moment: Moment,
        queue: &mut Queue,
        limit: &mut StateLimit,
    ) -> Result<()> {
        if self.threads.len() >= self.sweep_threshold {
            self.end_idle_threads(queue, limit);
        }
        let position = match self.threads.position(&moment.thread) {
            Some(position) => position,
            None => self.declare_thread(moment, queue, limit)?,
        };
        let thread = self.threads.value_at(position);

        // Only the call's own inference may stay on the stack. Anything else there has missed its end.
        let parent_frame = thread.stack.first().copied().filter(|frame| Some(frame.guid) == start.inference);
        let keep = if parent_frame.is_some() { 1 } else { 0 };
        thread.abandon_calls(keep, &mut self.open_calls, queue, limit)?;
        thread.advance_to(moment.time)?;
        if self.open_calls.insert(guid, thread.id).is_some() {
            return Err(damaged("a call starts twice"));
        }
        self.call_count += 1;
        let call = CallId(self.call_count);
        thread.stack.push(Frame { guid, call });

        let parent = match (parent_frame, start.kind) {
            (Some(frame), _) => Parent::Call(frame.call),
            (None, CallKind::Inference) => Parent::Root,
            (None, CallKind::Execution) => Parent::Lost,
        };
        let begin = Record::Begin {
            call,
            section: start.section,
            parent,
            thread: thread.id,
            time: moment.time,
            entered: true,
            fields: Fields::default(),
        };
        let item = match start.backend {
            Some(backend) => Item::BeginWithBackend(begin, backend),
            None => Item::Record(begin),
        };
        queue.push(moment.time, item);
        Ok(())
    }

    /// Declares the thread of `moment`, and returns its position in `self.threads`.
    fn declare_thread(&mut self, moment: Moment, queue: &mut Queue, limit: &mut StateLimit) -> Result<usize> {
        limit.add_entry()?;
        self.declared_count = self.declared_count.wrapping_add(1);
        let id = match self.id_width {
            ThreadIdWidth::Four => ThreadId(moment.thread as u32),
            // These ids are addresses, which mean nothing to the user and may not fit in ours.
            ThreadIdWidth::Eight => ThreadId(self.declared_count),
        };
        queue.push(moment.time, Item::Record(Record::thread_start(id, moment.time, None)));
        let thread = Thread { id, latest: moment.time, stack: ChargedVec::new(self.threads.budget()) };
        Ok(self.threads.position_or_insert_with(moment.thread, || thread))
    }

    /// Ends each thread that is outside any call, at the time of its last event. One that returns is declared again.
    fn end_idle_threads(&mut self, queue: &mut Queue, limit: &mut StateLimit) {
        let idle = self.threads.iter().filter(|(_, thread)| thread.stack.is_empty());
        let idle_keys: Vec<u64> = idle.map(|(&key, _)| key).collect();
        let mut ended: Vec<Thread> = idle_keys.iter().filter_map(|key| self.threads.remove(key)).collect();
        sorting::sort_by_key(&mut ended, |thread| (thread.latest, thread.id));
        for thread in ended {
            limit.remove_entry();
            queue.push(thread.latest, Item::Record(Record::thread_end(thread.id, thread.latest)));
        }
        // The threshold grows with the busy threads, so that many of those do not cause a sweep for every call.
        self.sweep_threshold = MAX_IDLE_THREADS + 2 * self.threads.len();
    }

    /// Ends the call of the inference or execution `guid`. Does nothing if that is not an open call.
    pub(super) fn end(&mut self, guid: Guid, moment: Moment, queue: &mut Queue, limit: &mut StateLimit) -> Result<()> {
        let Some(began_on) = self.open_calls.remove(&guid) else { return Ok(()) };
        let wrong_thread = || damaged("a call ends on another thread than it started on");
        let thread = match self.threads.get_mut(&moment.thread) {
            Some(thread) if thread.id == began_on => thread,
            _ => return Err(wrong_thread()),
        };
        let depth = thread.stack.iter().position(|frame| frame.guid == guid).ok_or_else(wrong_thread)?;

        thread.advance_to(moment.time)?;
        thread.abandon_calls(depth + 1, &mut self.open_calls, queue, limit)?;
        let frame = thread.stack.remove(depth);
        let exits = true;
        queue.push(moment.time, Item::Record(Record::end(frame.call, thread.id, moment.time, exits)));
        Ok(())
    }
}
