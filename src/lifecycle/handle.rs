//! The user's handles to a recorder: [`Handle`] controls it, and [`Guard`] also ends it.

use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use tracing_core::span::Id;

use crate::counters::CounterBuilder;
use crate::host::AllocationPause;
use crate::intake::Intake;
use crate::lifecycle::{Pipeline, Summary};
use crate::profiler::TimelineProfiler;
use crate::record::{SetParentError, TraceContext};
use crate::recorder::Purpose;
use crate::stats::Snapshot;
use crate::{Error, output};

/// Reads and controls a recorder from any thread. Clones are cheap, and do not keep it recording.
///
/// ```
/// let (_layer, guard) = tracing_timeline::builder().build()?;
/// let handle = guard.handle();
/// std::thread::spawn(move || println!("{}", handle.snapshot())).join().unwrap();
/// # Ok::<(), tracing_timeline::Error>(())
/// ```
#[derive(Clone)]
pub struct Handle {
    pub(super) intake: Arc<Intake>,
    pipeline: Arc<Pipeline>,
}

impl Handle {
    /// Returns the statistics since the start, or since the last [`reset`](Handle::reset).
    ///
    /// The snapshot shows one consistent moment across all threads, and includes the time of spans that are entered
    /// right now. Taking it blocks no span. After the guard has ended, it has the final figures.
    pub fn snapshot(&self) -> Snapshot {
        self.intake.recorder.snapshot()
    }

    /// Resets the figures that [`snapshot`](Handle::snapshot) returns. Captures are not affected, and neither are
    /// counters that hold a level, such as gauges.
    ///
    /// Open calls stay open. Their thread time counts from now, but their whole wall time counts when they end. If such
    /// a call ends in another group, its thread time stays in the group in which it began.
    pub fn reset(&self) {
        self.intake.recorder.reset();
    }

    /// Ignores new spans and events until [`start`](Handle::start). Open calls are recorded until they end.
    pub fn stop(&self) {
        self.intake.set_recording(false);
    }

    /// Resumes recording after a [`stop`](Handle::stop). Spans that were made meanwhile stay ignored.
    pub fn start(&self) {
        self.intake.set_recording(true);
    }

    /// Returns `true` if new spans and events are recorded.
    pub fn is_recording(&self) -> bool {
        self.intake.is_recording()
    }

    /// Returns a [profiler](crate::profiler) for events that are not spans.
    pub fn profiler(&self) -> TimelineProfiler {
        TimelineProfiler::new(self.intake.clone())
    }

    /// Starts registering a [counter](crate::counters). Counters keep counting while the recorder is stopped.
    pub fn counter(&self, name: impl AsRef<str>) -> CounterBuilder<'_> {
        let recorder = &self.intake.recorder;
        let counters = if recorder.is_forked() { None } else { Some(&recorder.counters) };
        CounterBuilder::new(counters, name.as_ref())
    }

    /// Makes a span part of a trace from another process, regardless of its local parent.
    ///
    /// This also works from inside the span, as long as its trace has not been used. A trace is used by the span's
    /// first child, by a span that `follows_from` it, and by the first call of [`context`](Handle::context).
    ///
    /// If a filter hides the span from our layer, the recorded spans inside it join the remote trace.
    ///
    /// # Errors
    ///
    /// Returns an error if the span's trace has been used, or if it is disabled or closed. Under our own subscriber, a
    /// span that is not recorded counts as disabled. [`in_trace`](Handle::in_trace) works in those cases too.
    ///
    /// # Examples
    ///
    /// ```
    /// use tracing_timeline::TraceContext;
    /// # use tracing_subscriber::prelude::*;
    /// # let (layer, handle) = tracing_timeline::builder().build()?;
    /// # let _default = tracing_subscriber::registry().with(layer).set_default();
    /// # let _request = tracing::info_span!("request").entered();
    ///
    /// let incoming = TraceContext::from_traceparent("00-0123456789abcdef0123456789abcdef-00000000000000a7-01")?;
    /// handle.set_parent(tracing::Span::current(), &incoming)?;
    ///
    /// let outgoing = handle.context(&tracing::info_span!("fetch")).unwrap();
    /// assert_eq!(outgoing.trace_id(), incoming.trace_id());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn set_parent(&self, span: impl Into<Option<Id>>, parent: &TraceContext) -> Result<(), SetParentError> {
        let id = span.into().ok_or(SetParentError::NotRecorded)?;
        let _pause = AllocationPause::new();
        self.intake.set_remote_parent(&id, &Arc::new(parent.into()))
    }

    /// Runs `work` as part of a trace from another process, whichever spans a filter hides.
    ///
    /// The topmost recorded spans that `work` makes get `parent` as their remote parent, unless they name a parent of
    /// their own. Outside those spans, [`current_context`](Handle::current_context) returns `parent` itself.
    ///
    /// ```
    /// # async fn serve(handle: tracing_timeline::Handle, parent: tracing_timeline::TraceContext) {
    /// # let handler = async {};
    /// // For a future, do it in each poll.
    /// let mut handler = std::pin::pin!(handler);
    /// std::future::poll_fn(|cx| handle.in_trace(&parent, || handler.as_mut().poll(cx))).await;
    /// # }
    /// ```
    pub fn in_trace<R>(&self, parent: &TraceContext, work: impl FnOnce() -> R) -> R {
        let pause = AllocationPause::new();
        let parent = Arc::new(parent.into());
        drop(pause);
        self.intake.in_remote_trace(parent, work)
    }

    /// Returns the context to send to another process, so that its work becomes part of `span`.
    ///
    /// Returns `None` if the span is not being recorded, unless it has a remote parent, which is then passed on.
    ///
    /// If `OTEL_SDK_DISABLED` is `true`, or the export's traces are off, no collector will know the span. A remote
    /// parent is then passed on unchanged too, and a trace that starts here is not sampled.
    pub fn context(&self, span: impl Into<Option<Id>>) -> Option<TraceContext> {
        let id = span.into()?;
        self.intake.trace_of(&id, Purpose::Context)?.context
    }

    /// Returns the [`context`](Handle::context) of the innermost recorded span or explicit event on this thread.
    pub fn current_context(&self) -> Option<TraceContext> {
        self.intake.current_trace(Purpose::Context).context
    }

    /// Like [`current_context`](Handle::current_context), for the ids in a log line. It does not count as a use of the
    /// trace, so the span can still get a [remote parent](Handle::set_parent), which changes its trace id.
    pub fn peek_context(&self) -> Option<TraceContext> {
        self.intake.current_trace(Purpose::Peek).context
    }

    #[cfg(feature = "tower")]
    pub(crate) fn intake(&self) -> &Arc<Intake> {
        &self.intake
    }

    /// Watches a tokio runtime for stalls: times in which it does not run a task that is ready. With them, `tail` can
    /// tell that a call was kept from running by code that is in no span.
    ///
    /// Call it once for each runtime. A thread of the recorder then gives the runtime an empty task every 5 ms, or every
    /// 50 ms while nothing is recorded, and records each wait of 2 ms or more when it ends. The runtime needs no timers.
    /// The watch ends with the runtime or the recorder, and keeps neither running.
    ///
    /// Stalls go into the timeline, so they need an output other than Prometheus, or the control socket. Otherwise this
    /// only gives a [notice](crate::Builder::with_notices).
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # std::env::set_current_dir(&folder)?;
    /// let (layer, guard) = tracing_timeline::builder().with_file("app.timelinez").build()?;
    /// let runtime = tokio::runtime::Runtime::new()?;
    /// guard.watch_runtime(runtime.handle()); // in async code: `&tokio::runtime::Handle::current()`
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "tokio")]
    pub fn watch_runtime(&self, runtime: &tokio::runtime::Handle) {
        use crate::runtime::Activity;

        let Some(own_pipeline) = self.own_pipeline() else { return };
        let intake = Arc::downgrade(&self.intake);
        let pipeline = Arc::downgrade(&self.pipeline);
        let activity = move || match (intake.upgrade(), pipeline.upgrade()) {
            (Some(intake), Some(pipeline)) => pipeline.activity(&intake),
            _ => Activity::Ended,
        };
        own_pipeline.watches.add(runtime, &self.intake.recorder, &own_pipeline.notifier, activity);
    }

    /// Waits until the records of all threads have been passed to the outputs, but no longer than the
    /// [flush timeout](crate::Builder::with_flush_timeout). An OpenTelemetry collector also gets fresh metrics.
    ///
    /// A span that was made in the last 2 ms and has not been entered is held back, since its Begin is not known yet.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`Guard::finish`].
    pub fn flush(&self) -> Result<Summary, Error> {
        let _pause = AllocationPause::new();
        match self.own_pipeline() {
            Some(pipeline) => pipeline.flush_until(Instant::now() + pipeline.timeout),
            None => Ok(Summary::default()),
        }
    }

    /// Writes the contents of the [flight recorder](crate::Builder::with_flight_recorder) to a capture file, replacing
    /// any file at `path`. Returns the path with `{pid}` and `{time}` expanded.
    ///
    /// The capture also has the calls that began earlier and are still open, and the statistics of the whole run.
    ///
    /// # Errors
    ///
    /// Returns an error if there is no flight recorder, if the file cannot be written, or if writing it takes longer
    /// than the flush timeout.
    pub fn dump(&self, path: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let _pause = AllocationPause::new();
        let path = output::expand(path.as_ref());
        self.own_pipeline().ok_or(Error::NoFlightRecorder)?.dump(&path)?;
        Ok(path)
    }

    /// Returns what has been written and lost so far. It never waits, and it also works after an output has failed.
    pub fn summary(&self) -> Summary {
        let _pause = AllocationPause::new();
        self.own_pipeline().map(Pipeline::summary).unwrap_or_default()
    }

    /// Returns `None` in a forked child, where the worker and the outputs belong to the parent.
    pub(super) fn own_pipeline(&self) -> Option<&Pipeline> {
        if self.intake.recorder.is_forked() { None } else { Some(&self.pipeline) }
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("is_recording", &self.is_recording()).finish_non_exhaustive()
    }
}

/// Keeps the recorder running. It dereferences to a [`Handle`].
///
/// Dropping it, or calling [`finish`](Guard::finish), takes the last records from every thread and completes the outputs.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let (layer, guard) = tracing_timeline::builder().with_file("app.timelinez").build()?;
/// // … the program …
/// let summary = guard.finish()?;
/// assert_eq!(summary.lost_records, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "recording ends when the guard is dropped: bind it to a name, such as `_guard`"]
pub struct Guard {
    handle: Handle,
    has_ended: bool,
}

impl Guard {
    pub(crate) fn new(intake: Arc<Intake>, pipeline: Arc<Pipeline>) -> Guard {
        Guard { handle: Handle { intake, pipeline }, has_ended: false }
    }

    /// Returns a handle for use on other threads.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Ends the recording, and returns what was written and what was lost. It waits no longer than the
    /// [flush timeout](crate::Builder::with_flush_timeout).
    ///
    /// # Errors
    ///
    /// Returns [`Error::Timeout`] if an output is late, and [`Error::Output`] if one has failed and has not come back.
    /// In both cases, a [`Handle`] still returns the [`summary`](Handle::summary).
    pub fn finish(mut self) -> Result<Summary, Error> {
        self.end(true)
    }

    fn end(&mut self, on_purpose: bool) -> Result<Summary, Error> {
        self.has_ended = true;
        match self.own_pipeline() {
            Some(pipeline) => pipeline.end(&self.intake, on_purpose),
            None => Ok(Summary::default()),
        }
    }
}

impl Deref for Guard {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.handle
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if !self.has_ended {
            // The user has been told what failed, and the capture says what was lost.
            let _ = self.end(false);
        }
    }
}
