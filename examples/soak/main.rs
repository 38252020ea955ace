//! Runs heavy loads, and checks that the figures are exact, that every record is accounted for, and that memory stays
//! flat. Each load runs in a process of its own. Linux only, since it reads the resident memory.
//!
//! ```text
//! cargo run --release --example soak              # the loads that stress one thing each
//! cargo run --release --example soak -- stalled   # one of them
//! cargo run --release --features control,otlp,prometheus,stacks,tokio,tower --example soak -- everything 10min
//! ```

#[cfg(all(
    unix,
    feature = "control",
    feature = "otlp",
    feature = "prometheus",
    feature = "stacks",
    feature = "tokio",
    feature = "tower"
))]
mod everything;
#[cfg(not(all(
    unix,
    feature = "control",
    feature = "otlp",
    feature = "prometheus",
    feature = "stacks",
    feature = "tokio",
    feature = "tower"
)))]
mod everything {
    pub fn soak(_folder: &std::path::Path, _length: std::time::Duration) -> crate::Result<()> {
        Err("this load needs Linux, and `--features control,otlp,prometheus,stacks,tokio,tower`".into())
    }
}

use std::error::Error;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use tracing::{Span, info_span};
use tracing_subscriber::prelude::*;
use tracing_timeline::capture::{Format, Writer};
use tracing_timeline::record::{Record, Sink};
use tracing_timeline::{Builder, Handle, Snapshot};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// This variable tells a child process its temporary folder.
const FOLDER_VARIABLE: &str = "SOAK_FOLDER";
/// Each load runs this many rounds.
const ROUNDS: u64 = 5;
/// How much the memory may still grow after the second and third round.
const SLACK_MIB: u64 = 16;
const MANY_THREADS: u64 = 64;
const OPEN_SPANS: u64 = 1_000_000;
const GROUPS: usize = 10_000;
const EVENTS: u64 = 10_000_000;
const STALL: Duration = Duration::from_secs(3);

struct Load {
    name: &'static str,
    options: fn(Builder) -> Builder,
    /// Runs one round, and returns how many calls it made. Each call is entered once at most.
    round: fn() -> u64,
}

const LOADS: [Load; 7] = [
    Load { name: "spans", options: lossless, round: || nested_calls(100_000_000 / ROUNDS) },
    Load { name: "events", options: |builder| lossless(builder).with_flight_recorder(1 << 20), round: events },
    Load { name: "short-threads", options: |builder| builder, round: short_threads },
    Load { name: "many-threads", options: lossless, round: many_threads },
    Load { name: "open-spans", options: lossless, round: open_spans },
    Load { name: "sections", options: |builder| builder.with_group_by("id").with_group_limit(GROUPS), round: sections },
    Load { name: "stalled", options: |builder| builder, round: stalled },
];

fn lossless(builder: Builder) -> Builder {
    builder.with_lossless(true)
}

fn nested_calls(count: u64) -> u64 {
    for _ in 0..count / 2 {
        let _outer = info_span!("outer").entered();
        let _inner = info_span!("inner").entered();
    }
    count
}

/// Emits events inside one span that never ends.
fn events() -> u64 {
    static MAIN: OnceLock<Span> = OnceLock::new();
    let _entered = MAIN.get_or_init(|| info_span!("main")).enter();
    for n in 0..EVENTS / ROUNDS {
        tracing::info!(n, "event");
    }
    0
}

fn short_threads() -> u64 {
    let mut calls = 0;
    for _ in 0..10_000 / ROUNDS {
        calls += thread::spawn(|| nested_calls(100)).join().expect("the thread does not panic");
    }
    calls
}

fn many_threads() -> u64 {
    let threads: Vec<_> = (0..MANY_THREADS).map(|_| thread::spawn(|| nested_calls(100_000))).collect();
    threads.into_iter().map(|thread| thread.join().expect("the thread does not panic")).sum()
}

fn open_spans() -> u64 {
    let open: Vec<Span> = (0..OPEN_SPANS).map(|id| info_span!("connection", id)).collect();
    open.len() as u64
}

fn sections() -> u64 {
    const CALLS: usize = 1_000_000;
    for call in 0..CALLS {
        info_span!("section", id = call % GROUPS).in_scope(|| {});
    }
    CALLS as u64
}

/// Keeps making calls at full speed while the output is stalled, and for a second more.
fn stalled() -> u64 {
    let start = Instant::now();
    STALL_NEXT_WRITE.store(true, Relaxed);
    let mut calls = 0;
    while start.elapsed() < STALL + Duration::from_secs(1) {
        calls += nested_calls(100_000);
    }
    calls
}

static STALL_NEXT_WRITE: AtomicBool = AtomicBool::new(false);

/// A disk that keeps nothing, and stalls on request.
struct Disk;

impl io::Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if STALL_NEXT_WRITE.swap(false, Relaxed) {
            thread::sleep(STALL);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Writes a capture, and reports the number of calls in its final statistics, which resets do not affect.
struct CountingSink {
    capture: Writer<Disk>,
    final_calls: mpsc::Sender<u64>,
}

impl Sink for CountingSink {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if let Record::Statistics(statistics) = record
            && statistics.is_final
        {
            let calls = statistics.sections.iter().map(|(_, figures)| figures.calls()).sum();
            self.final_calls.send(calls).map_err(io::Error::other)?;
        }
        self.capture.write(record)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.capture.flush()
    }
}

/// Checks what must hold in any snapshot, whatever the other threads are doing.
fn check(snapshot: &Snapshot) {
    for section in &snapshot.sections {
        let figures = &section.figures;
        let wall = &figures.wall;
        assert_eq!(wall.buckets().map(|bucket| bucket.count).sum::<u64>(), wall.count(), "{section:?}");
        assert!(figures.self_time <= figures.busy, "{section:?}");
        assert!(figures.open <= OPEN_SPANS, "{section:?}");
        assert!((wall.min()..=wall.max()).contains(&wall.mean()), "{section:?}");
    }
    let calls = snapshot.sections.iter().map(|section| section.figures.calls()).sum();
    assert_eq!(snapshot.built_in_counter("timeline.calls"), Some(calls));
    if let Some(outer) = snapshot.section("outer")
        && let Some(inner) = snapshot.section("inner")
    {
        // A snapshot is one moment across all threads, so each thread is at most one call ahead.
        assert!(outer.figures.calls().abs_diff(inner.figures.calls()) <= MANY_THREADS, "{snapshot}");
        assert_eq!(outer.figures.child_time(), inner.figures.busy);
    }
}

/// Checks snapshots until `is_over` is set, with a reset after every third. Returns the number of snapshots.
fn watch(handle: &Handle, is_over: &AtomicBool) -> u64 {
    let mut snapshots = 0_u64;
    while !is_over.load(Relaxed) {
        check(&handle.snapshot());
        if snapshots.is_multiple_of(3) {
            handle.reset();
        }
        snapshots += 1;
        thread::sleep(Duration::from_millis(20));
    }
    snapshots
}

fn resident_mib(handle: &Handle) -> Result<u64> {
    Ok(handle.snapshot().built_in_counter("process.resident_memory").ok_or("no resident memory")? / 1024)
}

fn check_memory(mib_after_rounds: &[u64]) {
    let settled_mib = mib_after_rounds[1].max(mib_after_rounds[2]);
    assert!(mib_after_rounds[ROUNDS as usize - 1] <= settled_mib + SLACK_MIB, "memory grows");
}

fn soak(load: &Load) -> Result<()> {
    let (sender, final_calls) = mpsc::channel();
    let sink = CountingSink { capture: Writer::new(Disk, Format::Compact), final_calls: sender };
    let builder = (load.options)(tracing_timeline::builder().with_sink(sink));
    let (layer, guard) = builder.with_default_env().build()?;
    tracing_subscriber::registry().with(layer).init();

    let mut calls = 0;
    let mut snapshots = 0;
    let mut memory_mib = Vec::new();
    for _ in 0..ROUNDS {
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(&guard, &is_over));
            calls += (load.round)();
            is_over.store(true, Relaxed);
            snapshots += watcher.join().expect("every snapshot is consistent");
        });
        guard.flush()?;
        memory_mib.push(resident_mib(&guard)?);
    }
    let summary = guard.finish()?;
    println!(
        "{}: {calls} calls, {} records lost, {snapshots} snapshots, MiB after each round: {memory_mib:?}",
        load.name, summary.lost_records
    );

    assert_eq!(final_calls.recv()?, calls);
    // A call is two records. It is three if its thread was preempted between creating the span and entering it.
    let events = if load.name == "events" { EVENTS } else { 0 };
    let fewest_records = 2 * calls + events;
    let records = summary.written_records + summary.lost_records;
    assert!((fewest_records..fewest_records + fewest_records / 1000).contains(&records), "{summary:?}");
    check_memory(&memory_mib);
    Ok(())
}

/// Runs the load that `args` name, in this process.
fn run(folder: &Path, args: &[String]) -> Result<()> {
    let usage = || format!("name one of {}, or `everything TIME`", LOADS.map(|load| load.name).join(", "));
    match args {
        [name, length] if name == "everything" => everything::soak(folder, humantime::parse_duration(length)?),
        [name] => soak(LOADS.iter().find(|load| load.name == name).ok_or_else(usage)?),
        _ => Err(usage().into()),
    }
}

/// Runs the load that `args` name in a child process, whose files and sockets are in a folder of its own.
fn run_in_child(args: &[String]) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let status = Command::new(std::env::current_exe()?)
        .args(args)
        .env(FOLDER_VARIABLE, folder.path())
        .env("TRACING_TIMELINE_CONTROL_FOLDER", folder.path().join("control"))
        .status()?;
    if status.success() { Ok(()) } else { Err(format!("`{}` has failed", args.join(" ")).into()) }
}

fn main() -> Result<()> {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match std::env::var_os(FOLDER_VARIABLE) {
        Some(folder) => run(folder.as_ref(), &args),
        None if args.is_empty() => LOADS.iter().try_for_each(|load| run_in_child(&[load.name.to_owned()])),
        None => run_in_child(&args),
    }
}
