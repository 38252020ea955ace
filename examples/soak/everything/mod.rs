//! A tokio service with every output and every measurement on. Each output must have the count that the service kept.

mod peers;
mod service;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use peers::Collector;
use service::{ALLOCATIONS_IN_RENDER, CALLS_IN_REQUEST, FAILING_ONE_IN, SLOW};
use tracing_subscriber::prelude::*;
use tracing_timeline::capture::RunFiles;
use tracing_timeline::live::server::{Server, Update};
use tracing_timeline::otlp::Config;
use tracing_timeline::record::{Extension, Record};
use tracing_timeline::stats::Replay;
use tracing_timeline::{Builder, CountingAllocator, Snapshot, Summary};

use crate::{ROUNDS, Result, check_memory, resident_mib, watch};

/// It is here so that a build without this load's features soaks the fast paths, which counting turns off.
#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator::system();

/// These are small, so that the files are deleted and the flight recorder is full early in the run.
const SIZE_LIMIT: u64 = 16 << 20;
const FLIGHT_RECORDER_BYTES: usize = 1 << 20;
/// The final statistics can go beyond the size limit.
const FINAL_STATISTICS_BYTES: u64 = 64 << 10;
/// No timeout may pass, even on a busy machine, since a request that is sent twice would be counted twice.
const PATIENCE: Duration = Duration::from_secs(300);

fn all_options(folder: &Path, round: Duration, collector: &Collector, listener: &Server) -> Builder {
    let otlp = Config::default()
        .with_endpoint(format!("http://{}", collector.address))
        .with_logs(true)
        .with_metric_interval(Duration::from_secs(1))
        .with_timeout(PATIENCE);
    tracing_timeline::builder()
        .with_filter("info")
        .with_file(folder.join("captures/app.timelinez"))
        .with_rotation_interval(round / 2)
        .with_size_limit(SIZE_LIMIT)
        .with_flight_recorder(FLIGHT_RECORDER_BYTES)
        .with_dump_on_slow(SLOW)
        .with_dump_interval(round / 2)
        .with_dump_file(folder.join("flight.timelinez"))
        .with_live(listener.address().to_string())
        .with_otlp(otlp)
        .with_prometheus("127.0.0.1:0")
        .with_control(true)
        .with_control_folder(folder.join("control"))
        .with_stack_samples(99)
        .with_cpu_time(true)
        .with_counter_fields(["tenant"])
        .with_flush_timeout(PATIENCE)
}

/// Runs the service for `length`, with its files in `folder`.
pub fn soak(folder: &Path, length: Duration) -> Result<()> {
    let round = length / ROUNDS as u32;
    std::fs::create_dir(folder.join("captures"))?;
    let collector = Collector::start()?;
    let listener = Server::builder().listen(&"127.0.0.1:0".parse()?)?;
    let (layer, guard) = all_options(folder, round, &collector, &listener).build()?;
    tracing_subscriber::registry().with(layer).init();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_time().build()?;
    guard.watch_runtime(runtime.handle());
    let metrics = guard.prometheus_address().ok_or("no port for Prometheus")?;

    let mut requests = 0;
    let mut memory_mib = Vec::new();
    for number in 1..=ROUNDS {
        let is_over = AtomicBool::new(false);
        let (snapshots, scrapes, recordings) = thread::scope(|scope| {
            let watcher = scope.spawn(|| watch(&guard, &is_over));
            let scraper = scope.spawn(|| peers::keep_scraping(metrics, &is_over));
            let recorder = scope.spawn(|| peers::keep_recording(&is_over));
            requests = runtime.block_on(service::serve(round));
            is_over.store(true, Relaxed);
            let snapshots = watcher.join().expect("every snapshot is consistent");
            let scrapes = scraper.join().expect("no count in a scrape falls");
            (snapshots, scrapes, recorder.join().expect("every recording is complete"))
        });
        guard.flush()?;
        assert_eq!(peers::scraped_requests(metrics)?, requests, "Prometheus");
        check_figures(&peers::statistics_by_control()?, requests);
        let mib = resident_mib(&guard)?;
        memory_mib.push(mib);
        println!(
            "round {number}: {requests} requests so far, {snapshots} snapshots, {} scrapes, {} recordings, {mib} MiB",
            scrapes?, recordings?
        );
    }

    let summary = guard.finish()?;
    println!(
        "everything: {} calls, {} records lost, {} on the live link; {}; MiB after each round: {memory_mib:?}",
        requests * CALLS_IN_REQUEST,
        summary.lost_records,
        summary.live.lost_records,
        summary.otlp
    );
    check_export(&summary, &collector, requests);
    check_live_link(&summary, &listener, requests)?;
    check_files(&folder.join("captures"), requests)?;
    check_dumps(&summary.dumps.written)?;
    check_memory(&memory_mib);
    Ok(())
}

/// Checks statistics that cover the whole run against the service's own count.
fn check_figures(snapshot: &Snapshot, requests: u64) {
    let figures = |label| &snapshot.section(label).expect("the section has calls").figures;
    let request = figures("request[GET /page/{number}]");
    let render = figures("render");
    assert_eq!([request.calls(), figures("query").calls(), render.calls()], [requests; 3]);
    assert_eq!(request.errors, requests.div_ceil(FAILING_ONE_IN));
    assert_eq!(request.cancelled, 0);
    assert_eq!(render.allocations, Some(requests * ALLOCATIONS_IN_RENDER));
    assert!(render.blocked >= Some(SLOW / 2) && render.cpu() > Some(Duration::ZERO), "{render:?}");
}

fn check_export(summary: &Summary, collector: &Collector, requests: u64) {
    assert_eq!(summary.lost_records, 0);
    assert!(summary.otlp.is_complete() && summary.otlp.points.accepted > 0, "{}", summary.otlp);
    assert_eq!([summary.otlp.spans.accepted, collector.spans()], [requests * CALLS_IN_REQUEST; 2]);
    assert_eq!([summary.otlp.logs.accepted, collector.log_records()], [requests; 2]);
}

fn check_live_link(summary: &Summary, listener: &Server, requests: u64) -> Result<()> {
    assert_eq!(summary.live.sent_records + summary.live.lost_records, summary.written_records);
    loop {
        if let Update::Ended { run, .. } = listener.next_update(PATIENCE).ok_or("the live link has not ended")? {
            check_figures(run.snapshot(), requests);
            return Ok(());
        }
    }
}

/// Reads the rotated files that the size limit has left.
fn check_files(folder: &Path, requests: u64) -> Result<()> {
    let mut paths = Vec::new();
    let mut bytes = 0;
    for entry in folder.read_dir()? {
        let entry = entry?;
        bytes += entry.metadata()?.len();
        paths.push(entry.path());
    }
    let [files] = &RunFiles::group(&paths)[..] else { return Err("the files are not of one run".into()) };
    let mut replay = Replay::new();
    let mut stack_samples = 0;
    let mut stalls = 0;
    let mut is_watched = false;
    let read = files.read_with(|record| {
        match record {
            Record::Extension(Extension::StackSample(_)) => stack_samples += 1,
            Record::Extension(Extension::RuntimeStall(_)) => stalls += 1,
            Record::Extension(Extension::RuntimeWatched(_)) => is_watched = true,
            _ => {}
        }
        replay.add(record);
        Ok::<(), std::io::Error>(())
    });
    read?.into_result()?;
    println!("{} files are left, with {bytes} bytes, {stack_samples} stack samples and {stalls} stalls", paths.len());

    assert!(paths.len() > 1 && bytes <= SIZE_LIMIT + FINAL_STATISTICS_BYTES);
    assert!(stack_samples > 0, "there are no stack samples");
    assert!(is_watched);
    let run = replay.finish();
    assert!(run.is_complete, "{:?}", run.missing);
    check_figures(run.snapshot(), requests);
    Ok(())
}

fn check_dumps(paths: &[PathBuf]) -> Result<()> {
    println!("{} dumps", paths.len());
    assert!(!paths.is_empty(), "no slow request has caused a dump");
    for path in paths {
        let run = peers::read_capture(&std::fs::read(path)?)?;
        assert!(run.replayed.sections.iter().any(|section| section.figures.wall.max() >= SLOW), "{path:?}");
    }
    Ok(())
}
