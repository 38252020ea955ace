//! The other ends of the outputs: a collector, a scraper, and a client of the control socket.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::{Router, routing::post};
use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
// This is the client behind `tracing-timeline ctl`, and no part of the API.
use tracing_timeline::__private::control::{Controlled, Request};
use tracing_timeline::Snapshot;
use tracing_timeline::capture::Reader;
use tracing_timeline::stats::{Replay, Run};

use super::PATIENCE;
use crate::Result;

const PAUSE: Duration = Duration::from_secs(1);

static SPANS: AtomicU64 = AtomicU64::new(0);
static LOG_RECORDS: AtomicU64 = AtomicU64::new(0);

/// An OpenTelemetry collector on loopback, which decodes and counts what it gets.
pub struct Collector {
    pub address: SocketAddr,
}

impl Collector {
    pub fn start() -> Result<Collector> {
        let router = Router::new()
            .route("/v1/traces", post(take_spans))
            .route("/v1/logs", post(take_logs))
            .route("/v1/metrics", post(take_metrics))
            .layer(DefaultBodyLimit::disable());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        thread::spawn(move || runtime.block_on(axum::serve(listener, router).into_future()));
        Ok(Collector { address })
    }

    pub fn spans(&self) -> u64 {
        SPANS.load(Relaxed)
    }

    pub fn log_records(&self) -> u64 {
        LOG_RECORDS.load(Relaxed)
    }
}

async fn take_spans(body: Bytes) {
    let request = ExportTraceServiceRequest::decode(body).expect("the spans are valid");
    for scope in request.resource_spans.iter().flat_map(|resource| &resource.scope_spans) {
        SPANS.fetch_add(scope.spans.len() as u64, Relaxed);
    }
}

async fn take_logs(body: Bytes) {
    let request = ExportLogsServiceRequest::decode(body).expect("the logs are valid");
    for scope in request.resource_logs.iter().flat_map(|resource| &resource.scope_logs) {
        LOG_RECORDS.fetch_add(scope.log_records.len() as u64, Relaxed);
    }
}

async fn take_metrics(body: Bytes) {
    ExportMetricsServiceRequest::decode(body).expect("the metrics are valid");
}

/// Scrapes the metrics, and returns the calls of the section `request` in all its groups.
pub fn scraped_requests(address: SocketAddr) -> Result<u64> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    assert!(text.starts_with("HTTP/1.0 200"), "{text}");
    let mut requests = 0;
    for line in text.lines().filter(|line| line.starts_with(r#"timeline_section_calls_total{section="request""#)) {
        requests += line.rsplit(' ').next().unwrap_or_default().parse::<u64>()?;
    }
    Ok(requests)
}

/// Scrapes every second until `is_over` is set. Returns the number of scrapes.
pub fn keep_scraping(address: SocketAddr, is_over: &AtomicBool) -> Result<u64> {
    let mut scrapes = 0;
    let mut previous = 0;
    while !is_over.load(Relaxed) {
        let requests = scraped_requests(address)?;
        assert!(requests >= previous);
        previous = requests;
        scrapes += 1;
        thread::sleep(PAUSE);
    }
    Ok(scrapes)
}

/// Records every other second through the control socket until `is_over` is set. Returns the number of recordings.
pub fn keep_recording(is_over: &AtomicBool) -> Result<u64> {
    let mut recordings = 0;
    while !is_over.load(Relaxed) {
        let run = ask(&Request::Record(PAUSE))?;
        assert!(run.is_complete, "{:?}", run.missing);
        recordings += 1;
        thread::sleep(PAUSE);
    }
    Ok(recordings)
}

/// Returns the figures that `ctl report` would show.
pub fn statistics_by_control() -> Result<Snapshot> {
    Ok(ask(&Request::Report)?.snapshot().clone())
}

fn ask(request: &Request) -> Result<Run> {
    let programs = Controlled::find_all(|warning| eprintln!("{warning}"));
    let program = programs.first().ok_or("there is no control socket")?;
    let mut capture = Vec::new();
    program.connect(PATIENCE)?.ask(request, &mut capture)?;
    read_capture(&capture)
}

pub fn read_capture(bytes: &[u8]) -> Result<Run> {
    let mut replay = Replay::new();
    Reader::new(bytes).read_into(&mut replay)?.into_result()?;
    Ok(replay.finish())
}
