//! Heavy loads, each checked for exact figures, for its count of records, and for flat memory. Linux only, since it reads
//! the resident memory. Each runs in a process of its own.
//!
//! ```text
//! cargo run --release --example soak              # all of them
//! cargo run --release --example soak -- stalled   # one
//! ```

use std::error::Error;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tracing::{Span, info_span};
use tracing_subscriber::prelude::*;
use tracing_timeline::capture::{Format, Writer};
use tracing_timeline::{Builder, Handle, Snapshot};

/// A load runs this many times. From the second on, memory must stay where it is.
const ROUNDS: u64 = 5;
const SLACK_MIB: u64 = 16;

struct Load {
    name: &'static str,
    options: fn(Builder) -> Builder,
    /// Gives the number of calls that it has made, each of which is one stretch.
    round: fn() -> u64,
}

const LOADS: [Load; 7] = [
    Load { name: "spans", options: |builder| builder.with_lossless(true), round: || calls(100_000_000 / ROUNDS) },
    Load {
        name: "events",
        options: |builder| builder.with_lossless(true).with_flight_recorder(1 << 20),
        round: events,
    },
    Load { name: "short-threads", options: |builder| builder, round: short_threads },
    Load { name: "many-threads", options: |builder| builder.with_lossless(true), round: many_threads },
    Load { name: "open-spans", options: |builder| builder.with_lossless(true), round: open_spans },
    Load { name: "sections", options: |builder| builder.with_group_by("id").with_group_limit(10_000), round: sections },
    Load { name: "stalled", options: |builder| builder, round: stalled },
];

fn calls(count: u64) -> u64 {
    (0..count / 2).for_each(|_| info_span!("outer").in_scope(|| info_span!("inner").in_scope(|| {})));
    count
}

/// Ten million in all, in one span.
fn events() -> u64 {
    static ONE: OnceLock<Span> = OnceLock::new();
    let _entered = ONE.get_or_init(|| info_span!("main")).enter();
    (0..10_000_000 / ROUNDS).for_each(|n| tracing::info!(n, "event"));
    0
}

fn short_threads() -> u64 {
    (0..10_000 / ROUNDS).map(|_| std::thread::spawn(|| calls(100)).join().unwrap_or(0)).sum()
}

fn many_threads() -> u64 {
    [(); 64].map(|()| std::thread::spawn(|| calls(100_000))).into_iter().map(|thread| thread.join().unwrap_or(0)).sum()
}

fn open_spans() -> u64 {
    let open: Vec<Span> = (0..1_000_000).map(|id| info_span!("connection", id)).collect();
    open.len() as u64
}

fn sections() -> u64 {
    (0..1_000_000).for_each(|n| info_span!("section", id = n % 10_000).in_scope(|| {}));
    1_000_000
}

static STALLS: AtomicBool = AtomicBool::new(false);

/// The program goes on at full speed while its output stands still for 3 s.
fn stalled() -> u64 {
    let start = Instant::now();
    STALLS.store(true, Relaxed);
    std::iter::repeat_with(|| calls(100_000)).take_while(|_| start.elapsed() < Duration::from_secs(4)).sum::<u64>()
        + 100_000
}

/// A disk that keeps nothing.
struct Disk;

impl io::Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if STALLS.swap(false, Relaxed) {
            std::thread::sleep(Duration::from_secs(3));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// What must hold of any snapshot, whatever the other threads are doing.
fn check(snapshot: &Snapshot) {
    let calls = snapshot.sections.iter().map(|section| section.figures.calls()).sum::<u64>();
    for section in &snapshot.sections {
        let (figures, wall) = (&section.figures, &section.figures.wall);
        assert_eq!(wall.buckets().map(|bucket| bucket.count).sum::<u64>(), wall.count(), "{section:?}");
        assert!(figures.self_time <= figures.busy && figures.open <= 1_000_000, "{section:?}");
        assert!(wall.min() <= wall.mean() && wall.mean() <= wall.max(), "{section:?}");
    }
    assert_eq!(snapshot.built_in_counter("timeline.calls"), Some(calls));
    if let Some((outer, inner)) = snapshot.section("outer").zip(snapshot.section("inner")) {
        // One moment across all threads: each thread is at most one call into a pair.
        assert!(outer.figures.calls().abs_diff(inner.figures.calls()) <= 64, "{snapshot}");
        assert_eq!(outer.figures.child_time(), inner.figures.busy);
    }
}

/// Takes snapshots, and now and then a reset, while the round runs. Gives its calls, and the number of snapshots.
fn watched(handle: &Handle, round: fn() -> u64) -> (u64, u64) {
    let is_over = AtomicBool::new(false);
    let watch = |turn: u64| {
        check(&handle.snapshot());
        turn.is_multiple_of(3).then(|| handle.reset());
        std::thread::sleep(Duration::from_millis(20));
    };
    std::thread::scope(|scope| {
        let watcher = scope.spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(watch).count() as u64);
        let calls = round();
        is_over.store(true, Relaxed);
        (calls, watcher.join().expect("every snapshot is consistent"))
    })
}

/// Counts the calls in the final statistics, which no reset touches.
struct FinalCalls(std::sync::mpsc::Sender<u64>, Writer<Disk>);

impl tracing_timeline::record::Sink for FinalCalls {
    fn write(&mut self, record: &tracing_timeline::record::Record<'_>) -> io::Result<()> {
        if let tracing_timeline::record::Record::Statistics(all) = record
            && all.is_final
        {
            self.0.send(all.sections.iter().map(|(_, figures)| figures.calls()).sum()).map_err(io::Error::other)?;
        }
        self.1.write(record)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

fn soak(load: &Load) -> Result<(), Box<dyn Error>> {
    let (sender, counted) = std::sync::mpsc::channel();
    let builder = tracing_timeline::builder().with_sink(FinalCalls(sender, Writer::new(Disk, Format::Compact)));
    let (layer, guard) = (load.options)(builder).with_default_env().build()?;
    tracing_subscriber::registry().with(layer).init();

    let (mut calls, mut snapshots, mut memory) = (0, 0, Vec::new());
    for _ in 0..ROUNDS {
        let (more_calls, more_snapshots) = watched(&guard, load.round);
        (calls, snapshots) = (calls + more_calls, snapshots + more_snapshots);
        guard.flush()?;
        memory.push(guard.snapshot().built_in_counter("process.resident_memory").ok_or("no resident memory")? / 1024);
    }
    let summary = guard.finish()?;
    let (written, lost) = (summary.written_records, summary.lost_records);
    println!(
        "{}: {calls} calls, {lost} records lost, {snapshots} snapshots, MiB after each round: {memory:?}",
        load.name
    );

    assert_eq!(counted.recv()?, calls);
    // A call is two records, and one more where its thread has lost its core between making and entering it.
    let made = 2 * calls + if load.name == "events" { 10_000_000 } else { 0 };
    assert!((made..made + made / 1000).contains(&(written + lost)), "{summary:?}");
    assert!(memory[ROUNDS as usize - 1] <= memory[1].max(memory[2]) + SLACK_MIB, "memory grows");
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if let Some(name) = std::env::args().nth(1) {
        let names = || format!("name one of: {}", LOADS.map(|load| load.name).join(", "));
        return soak(LOADS.iter().find(|load| load.name == name).ok_or_else(names)?);
    }
    for load in &LOADS {
        let status = std::process::Command::new(std::env::current_exe()?).arg(load.name).status()?;
        status.success().then_some(()).ok_or_else(|| format!("`{}` has failed", load.name))?;
    }
    Ok(())
}
