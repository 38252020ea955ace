//! The records that the recorder, the outputs and the readers exchange.
//!
//! A run is a stream of [`Record`]s. Every output is a [`Sink`] of them, and every capture reads back into them.
//!
//! # Order
//!
//! A stream can be read in one pass, in memory that is proportional to the number of open calls:
//!
//! - [`Record::Process`] comes first. A section, event site, counter or thread is declared before it is used.
//! - A call's `Begin` comes before every reference to the call. Its `End` comes after them, and after its children's.
//! - The records of one call, and those of one thread, are in the order in which they happened.
//! - The records of different threads are merged by time. A [`Record::Watermark`] says how far that is complete.
//!
//! The [explicit profiler](crate::profiler) relaxes two of these rules. If a parent or its child is an explicit call,
//! the parent's `End` can come first. And the `Begin` of a call that is reported after the fact can have any earlier
//! time.
//!
//! A stream stays well formed when records are lost: each `Begin` has its `End`, and each entry has its exit. If a
//! `Begin` is lost, so are the call's other records, and its children have the parent [`Parent::Lost`].
//!
//! # Building records
//!
//! You can build records yourself, to test a sink or to import another tool's data. This importer writes a capture for
//! `tracing-timeline report`, which works out the statistics from the calls:
//!
//! ```
//! use std::{fs::File, time::SystemTime};
//! use tracing_timeline::capture::{Format, Writer};
//! use tracing_timeline::profiler::EventType;
//! use tracing_timeline::record::*;
//!
//! # let folder = tempfile::tempdir()?;
//! # std::env::set_current_dir(&folder)?;
//! let log = [("users", 1_000, 4_000), ("orders", 5_000, 12_000)]; // table, start and end in nanoseconds
//!
//! let start = Timestamp::from_nanos(0);
//! let thread = ThreadId::new(1);
//! let query = Section::new(SectionId::new(0), Callsite::new("query", "database", EventType::Default));
//! let mut writer = Writer::new(File::create("imported.timelinez")?, Format::Compact);
//! writer.write(&Record::Process(&Process::new(RunId::new(0x5eed), "database", start, SystemTime::now())))?;
//! writer.write(&Record::Section(&query))?;
//! writer.write(&Record::thread_start(thread, start, Some("main")))?;
//!
//! let mut fields = FieldBuffer::new();
//! for (number, (table, begin, end)) in (1..).zip(log) {
//!     let call = CallId::new(number);
//!     let begin = Record::begin(call, query.id, Parent::Root, thread, Timestamp::from_nanos(begin), true);
//!     writer.write(&begin.with_fields(fields.clear().push("table", table).fields()))?;
//!     writer.write(&Record::end(call, thread, Timestamp::from_nanos(end), true))?;
//! }
//! writer.write(&Record::finish(Timestamp::from_nanos(12_000)))?;
//! writer.flush()?;
//!
//! let mut replay = tracing_timeline::stats::Replay::new();
//! tracing_timeline::capture::Reader::open("imported.timelinez")?.read_into(&mut replay)?.into_result()?;
//! assert_eq!(replay.finish().snapshot().section("query").unwrap().figures.wall.sum().as_nanos(), 10_000);
//! # Ok::<(), std::io::Error>(())
//! ```

mod allocations;
mod build;
mod counter;
mod counter_group;
mod coverage;
mod definitions;
pub(crate) mod distribution;
pub(crate) mod event_type;
mod extension;
mod fields;
#[cfg(any(feature = "otlp", feature = "tower"))]
mod grpc;
pub(crate) mod histogram;
mod ids;
mod outcome;
mod owned;
mod runtime;
mod sink;
pub(crate) mod sorting;
mod stack_sample;
pub(crate) mod statistics;
pub(crate) mod status;
mod thread_time;
pub(crate) mod trace;
mod usage;
pub(crate) mod varint;
mod wall_clock;
mod words;

pub use allocations::Allocations;
pub use counter::{Counter, CounterKind, CounterOrigin, CounterOwner, CounterReading, Number};
pub use counter_group::CounterGroup;
pub use coverage::{Coverage, Missing};
pub use definitions::{Callsite, EventSite, Group, Part, Process, Section};
pub(crate) use definitions::{DEFAULT_GAMMA, PANIC_TAG};
#[cfg(feature = "analysis")]
pub(crate) use distribution::merge_buckets;
pub(crate) use distribution::{Distribution, add_to_sorted_buckets, bucket_of};
pub(crate) use event_type::{EventMask, EventType, field};
pub use extension::Extension;
pub(crate) use extension::{Attachment, LastingExtensions};
pub use fields::{ErrorChain, Field, FieldBuffer, Fields, Value};
pub(crate) use fields::{FieldWriter, Keys, TextKind};
#[cfg(any(feature = "otlp", feature = "tower"))]
pub(crate) use grpc::grpc_status_name;
pub(crate) use histogram::Histogram;
pub(crate) use ids::long_duration;
pub use ids::{CallId, CounterId, EventId, RunId, SectionId, ThreadId, Timestamp};
pub use outcome::Outcome;
pub(crate) use owned::OwnedRecord;
pub use runtime::{RuntimeStall, RuntimeWatched};
pub use sink::Sink;
pub use stack_sample::StackSample;
#[cfg(any(feature = "analysis", feature = "stacks"))]
pub(crate) use stack_sample::functions;
pub(crate) use statistics::Figures;
pub use statistics::Statistics;
pub(crate) use status::Status;
pub use thread_time::ThreadTime;
pub(crate) use trace::{Propagated, Sampler, SetParentError, TraceContext};
pub(crate) use usage::{Measured, SelfTimeParts, Usage};
pub use wall_clock::{ClockStep, WallClock};
pub(crate) use wall_clock::{from_unix_nanos, to_unix_nanos};

/// One thing that happened in a run, or a declaration that later records refer to.
///
/// A plain function call is two records: a `Begin` that has `entered`, and an `End` that `exits`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
// A tag of its own is quicker to match on than one that is packed into a field.
#[repr(u8)]
pub enum Record<'a> {
    /// The start of a run.
    Process(&'a Process),
    /// Declares a section.
    Section(&'a Section),
    /// Declares the callsite of an event.
    EventSite(&'a EventSite),
    /// Declares a counter.
    Counter(&'a Counter),
    /// Declares a thread. The system may give its id to a later thread, which is then declared again.
    #[non_exhaustive]
    ThreadStart {
        /// The thread.
        thread: ThreadId,
        /// When the thread first recorded something.
        time: Timestamp,
        /// Its name, if it has one.
        name: Option<&'a str>,
    },
    /// A thread has ended.
    #[non_exhaustive]
    ThreadEnd {
        /// The thread.
        thread: ThreadId,
        /// When it ended.
        time: Timestamp,
    },
    /// A call begins.
    #[non_exhaustive]
    Begin {
        /// The new call.
        call: CallId,
        /// The section that the call begins in.
        section: SectionId,
        /// The call that this one is part of.
        parent: Parent,
        /// The thread that created the span.
        thread: ThreadId,
        /// The first entry if `entered`, otherwise the span's creation.
        time: Timestamp,
        /// Whether `thread` also enters the call at `time`.
        entered: bool,
        /// The fields that the span was created with.
        fields: Fields<'a>,
    },
    /// A thread enters a call.
    #[non_exhaustive]
    Enter {
        /// The call.
        call: CallId,
        /// The thread.
        thread: ThreadId,
        /// The time of the entry.
        time: Timestamp,
    },
    /// A thread leaves a call.
    #[non_exhaustive]
    Exit {
        /// The call.
        call: CallId,
        /// The thread that had entered it.
        thread: ThreadId,
        /// The time of the exit.
        time: Timestamp,
        /// Whether another thread made this exit, as when a guard from `Span::enter` is held across an `.await`.
        stray: bool,
    },
    /// A call has ended.
    #[non_exhaustive]
    End {
        /// The call.
        call: CallId,
        /// The thread that closed the span.
        thread: ThreadId,
        /// The last exit, or the close of a span that was never entered. For a cancelled call, it is the time at which
        /// the work that it awaited was dropped. It can be earlier than the last watermark.
        time: Timestamp,
        /// Whether `thread` also leaves the call at `time`.
        exits: bool,
        /// The section that the call counts for, if a field that was recorded later has moved it to another group.
        section: Option<SectionId>,
        /// Whether the call failed or was cancelled.
        outcome: Outcome,
    },
    /// An event, or values given to a span after its creation.
    #[non_exhaustive]
    Add {
        /// The event's callsite, or `None` for `Span::record`.
        event: Option<EventId>,
        /// The call that it belongs to, if any.
        call: Option<CallId>,
        /// The thread that made it.
        thread: ThreadId,
        /// The time of the event, or of the call to `Span::record`.
        time: Timestamp,
        /// Its fields.
        fields: Fields<'a>,
    },
    /// `call` follows from `cause`.
    #[non_exhaustive]
    FollowsFrom {
        /// The effect.
        call: CallId,
        /// The cause.
        cause: CallId,
    },
    /// A call continues a trace from another process, whatever its parent in this one. This record comes before the
    /// `Begin` of any child, and a later one for the same call replaces it.
    #[non_exhaustive]
    RemoteParent {
        /// The call.
        call: CallId,
        /// The remote span that the call is part of.
        context: &'a TraceContext,
    },
    /// Counters have changed.
    #[non_exhaustive]
    Samples {
        /// When they were read.
        time: Timestamp,
        /// The running total or the level of each counter that has changed, before its multiplier. All start at zero.
        values: &'a [(CounterId, Number)],
    },
    /// Records were dropped.
    #[non_exhaustive]
    Lost {
        /// When they were counted.
        time: Timestamp,
        /// The number of timeline records that were dropped since the start of the run.
        total: u64,
    },
    /// Everything that happened before `time` is in the stream by now, or has been counted as lost.
    #[non_exhaustive]
    Watermark {
        /// The time up to which the stream is complete.
        time: Timestamp,
    },
    /// The statistics of the run so far. They cover every call, whatever the timeline has lost.
    Statistics(&'a Statistics),
    /// The end mark: the capture is whole, and nothing follows. Unless it is a [`Part`], the run has finished.
    #[non_exhaustive]
    Finish {
        /// When the timeline ends. A dump's statistics can be later.
        time: Timestamp,
    },
    /// One of the kinds of record that were added after the first release.
    Extension(&'a Extension),
}

impl<'a> Record<'a> {
    /// Returns the time that the record carries, if any.
    #[inline]
    pub fn time(&self) -> Option<Timestamp> {
        match *self {
            Record::ThreadStart { time, .. }
            | Record::ThreadEnd { time, .. }
            | Record::Begin { time, .. }
            | Record::Enter { time, .. }
            | Record::Exit { time, .. }
            | Record::End { time, .. }
            | Record::Add { time, .. }
            | Record::Samples { time, .. }
            | Record::Lost { time, .. }
            | Record::Watermark { time }
            | Record::Finish { time } => Some(time),
            Record::Process(process) => Some(process.start),
            Record::Statistics(statistics) => Some(statistics.time),
            Record::Extension(extension) => extension.time(),
            Record::Section(_) | Record::EventSite(_) | Record::Counter(_) => None,
            Record::FollowsFrom { .. } | Record::RemoteParent { .. } => None,
        }
    }

    /// Returns the time that the timeline has reached with this record, or zero if the record does not tell.
    ///
    /// Samples, statistics and extensions are made apart from the timeline, and can be ahead of it.
    #[inline]
    pub(crate) fn reached(&self) -> Timestamp {
        match self {
            Record::Samples { .. } | Record::Statistics(_) | Record::Extension(_) => Timestamp::default(),
            _ => self.time().unwrap_or_default(),
        }
    }

    /// Returns the record's fields, which are empty unless it is a `Begin` or an `Add`.
    #[inline]
    pub(crate) fn fields(&self) -> Fields<'a> {
        match *self {
            Record::Begin { fields, .. } | Record::Add { fields, .. } => fields,
            _ => Fields::default(),
        }
    }

    /// Returns `true` for a timeline record. These are the records that are counted as written or as lost.
    #[inline]
    pub(crate) fn is_timeline(&self) -> bool {
        matches!(
            self,
            Record::Begin { .. }
                | Record::Enter { .. }
                | Record::Exit { .. }
                | Record::End { .. }
                | Record::Add { .. }
                | Record::FollowsFrom { .. }
                | Record::RemoteParent { .. }
        )
    }
}

/// The parent of a call: its `tracing` parent, or the nearest ancestor that the filter lets through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Parent {
    /// The call has no parent.
    Root,
    /// Another call.
    Call(CallId),
    /// A call whose `Begin` was lost.
    Lost,
}
