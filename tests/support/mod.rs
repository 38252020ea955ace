//! What the test programs share.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod convert;
pub mod process;
pub mod timeline;

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use tracing::Dispatch;
use tracing_subscriber::prelude::*;
use tracing_timeline::capture::{Format, Writer};
use tracing_timeline::record::{Record, Sink};
use tracing_timeline::stats::{Figures, Run};
use tracing_timeline::{Builder, Guard, ManualClock, Snapshot, Summary};

pub fn ns(nanos: u64) -> Duration {
    Duration::from_nanos(nanos)
}

pub fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A way into the recorder, with the format of its capture.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Layer,
    Subscriber,
}

impl Way {
    pub const ALL: [Way; 2] = [Way::Layer, Way::Subscriber];

    pub fn build(self, builder: Builder) -> (Dispatch, Guard) {
        match self {
            Way::Layer => {
                builder.build().map(|(layer, guard)| (tracing_subscriber::registry().with(layer).into(), guard))
            }
            Way::Subscriber => builder.build_subscriber().map(|(subscriber, guard)| (subscriber.into(), guard)),
        }
        .unwrap()
    }

    pub fn extension(self) -> &'static str {
        if self == Way::Layer { "timeline" } else { "timelinez" }
    }

    /// Installs a recorder with a capture file and the manual clock as the global subscriber.
    pub fn start(self) -> Rig {
        self.start_with(|builder| builder)
    }

    pub fn start_with(self, options: impl FnOnce(Builder) -> Builder) -> Rig {
        let (dispatch, rig) = Rig::new(self.extension(), |builder| self.build(options(builder)));
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        rig
    }

    /// As `start_with`, where the file holds the worker up from the start, until the sender is dropped.
    pub fn start_stalled(self, options: impl FnOnce(Builder) -> Builder) -> (mpsc::Sender<()>, Rig) {
        let (release, wait) = mpsc::channel();
        let (dispatch, rig) = Rig::with_path(self.extension(), |builder, path| {
            let writer = Writer::new(std::fs::File::create(path).unwrap(), Format::of_path(path));
            self.build(options(builder.with_sink(Stalled(writer, wait))))
        });
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        (release, rig)
    }
}

/// A sink that takes nothing until the sender is dropped.
pub struct Stalled<S>(pub S, pub mpsc::Receiver<()>);

impl<S: Sink> Sink for Stalled<S> {
    fn write(&mut self, record: &Record<'_>) -> std::io::Result<()> {
        let _ = self.1.recv();
        self.0.write(record)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}

pub struct Rig {
    pub clock: ManualClock,
    pub guard: Guard,
    pub path: PathBuf,
    pub folder: tempfile::TempDir,
}

impl Rig {
    pub fn new<T>(extension: &str, build: impl FnOnce(Builder) -> (T, Guard)) -> (T, Rig) {
        Rig::with_path(extension, |builder, path| build(builder.with_file(path)))
    }

    fn with_path<T>(extension: &str, build: impl FnOnce(Builder, &Path) -> (T, Guard)) -> (T, Rig) {
        let (clock, folder) = (ManualClock::new(), tempfile::tempdir().unwrap());
        let path = folder.path().join(format!("test.{extension}"));
        let (built, guard) =
            build(tracing_timeline::builder().with_clock(clock.clone()).with_flush_timeout(ms(100_000)), &path);
        (built, Rig { clock, guard, path, folder })
    }

    pub fn with_layer() -> (tracing_timeline::Layer, Rig) {
        Rig::new("timeline", |builder| builder.build().unwrap())
    }

    pub fn work(&self, time: Duration) {
        self.clock.advance(time);
    }

    pub fn figures(&self, label: &str) -> Figures {
        figures(&self.guard.snapshot(), label)
    }

    /// Ends the run, and checks the order of its capture.
    pub fn finish_unchecked(self) -> Outcome {
        let handle = self.guard.handle();
        let summary = self.guard.finish().unwrap();
        let (run, lines, records) = timeline::read(&self.path);
        assert!(run.is_complete);
        assert_eq!((records, run.replayed.lost_records), (summary.written_records, summary.lost_records));
        Outcome { live: handle.snapshot(), run, lines, summary, path: self.path, _folder: self.folder }
    }

    /// Also checks that the live snapshot, the stored statistics and a replay agree.
    pub fn finish(self) -> Outcome {
        let outcome = self.finish_unchecked();
        assert_eq!(outcome.run.stored.as_ref(), Some(&outcome.live));
        assert_eq!(without_races(&outcome.run.replayed), without_races(&outcome.live));
        outcome
    }
}

/// Leaves out what may differ between the recorder and a replay where threads race: intervals and averages.
pub fn without_races(snapshot: &Snapshot) -> Vec<String> {
    let sections = snapshot.sections.iter().map(|section| {
        let Figures { open, errors, stray_exits, busy, self_time, idle, last_start, wall, interval, .. } =
            &section.figures;
        let wall = (wall.count(), wall.sum(), wall.min(), wall.max(), wall.buckets().collect::<Vec<_>>());
        format!(
            "{} {:?}",
            section.label(),
            (open, errors, stray_exits, busy, self_time, idle, last_start, interval.count(), wall)
        )
    });
    sections.chain([format!("{:?} {:?}", snapshot.events, snapshot.elapsed)]).collect()
}

pub fn figures(snapshot: &Snapshot, label: &str) -> Figures {
    snapshot.section(label).unwrap_or_else(|| panic!("no section {label} in\n{snapshot}")).figures.clone()
}

pub struct Outcome {
    pub live: Snapshot,
    pub run: Run,
    /// See [`timeline::read`].
    pub lines: Vec<String>,
    pub summary: Summary,
    pub path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Outcome {
    pub fn figures(&self, label: &str) -> Figures {
        figures(&self.live, label)
    }

    /// Calls, then wall, busy, self and idle in milliseconds.
    pub fn times(&self, label: &str) -> (u64, [u128; 4]) {
        let figures = self.figures(label);
        let times = [figures.wall.sum(), figures.busy, figures.self_time, figures.idle];
        assert!(times.iter().all(|time| time.subsec_nanos() % 1_000_000 == 0), "{figures:?}");
        (figures.calls(), times.map(|time| time.as_millis()))
    }

    pub fn lines_with(&self, start: &str) -> Vec<&str> {
        self.lines.iter().map(String::as_str).filter(|line| line.starts_with(start)).collect()
    }

    pub fn event_counts(&self) -> Vec<(&str, u64)> {
        self.live.events.iter().map(|event| (event.callsite.name.as_str(), event.count)).collect()
    }
}

pub fn on_another_thread<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    std::thread::scope(|scope| scope.spawn(work).join().unwrap())
}

/// A thread that stays alive between the jobs that it is given.
pub struct Actor {
    jobs: Option<std::sync::mpsc::Sender<Box<dyn FnOnce() + Send>>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Actor {
    pub fn new() -> Actor {
        Actor::under(tracing::dispatcher::get_default(Dispatch::clone), false)
    }

    pub fn under(dispatch: Dispatch, is_scoped: bool) -> Actor {
        let (jobs, queue) = std::sync::mpsc::channel::<Box<dyn FnOnce() + Send>>();
        let thread = std::thread::Builder::new().name("actor".into()).spawn(move || {
            let _default = is_scoped.then(|| tracing::dispatcher::set_default(&dispatch));
            queue.into_iter().for_each(|job| job());
        });
        Actor { jobs: Some(jobs), thread: Some(thread.unwrap()) }
    }

    pub fn run<R: Send + 'static>(&self, job: impl FnOnce() -> R + Send + 'static) -> R {
        let (result, done) = std::sync::mpsc::channel();
        self.jobs.as_ref().unwrap().send(Box::new(move || result.send(job()).unwrap())).unwrap();
        done.recv().unwrap()
    }

    pub fn enter(&self, span: &tracing::Span) {
        let span = span.clone();
        self.run(move || enter(&span));
    }

    pub fn exit(&self, span: &tracing::Span) {
        let span = span.clone();
        self.run(move || exit(&span));
    }
}

impl Drop for Actor {
    fn drop(&mut self) {
        self.jobs = None;
        let ended = self.thread.take().unwrap().join();
        assert!(ended.is_ok() || std::thread::panicking());
    }
}

/// Enters a span with no guard, so that the exit can come in any order and on any thread.
pub fn enter(span: &tracing::Span) {
    span.with_subscriber(|(id, dispatch)| dispatch.enter(id)).unwrap();
}

pub fn exit(span: &tracing::Span) {
    span.with_subscriber(|(id, dispatch)| dispatch.exit(id)).unwrap();
}
