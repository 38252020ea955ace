//! Sets up each of the profilers that are compared.
//!
//! To add a contender, write a function like `chrome` and give it a line in `CONTENDERS`.

use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use peers::outputs::{self, Output};
use peers::sinks::{Collector, Scratch, ScratchFolder, SinkProcess, count_proto};
use tracing::span::Id;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, Registry};

use crate::floor::Floor;
use crate::timeline;
use crate::workloads::{self, BATCH, Shape, Workload};

pub type Setup = fn(&Workload) -> Run;

pub static CONTENDERS: &[(&str, Setup)] = &[
    ("none", |_| Run::silent()),
    ("registry", |_| layer_only(Empty)),
    ("tsc", |_| layer_only(TscOnly)),
    ("floor-layer", |_| layer_only(Floor)),
    ("floor-subscriber", floor_subscriber),
    ("timeline-stats", |_| timeline::statistics()),
    ("timeline-stopped", |_| timeline::stopped()),
    ("timeline-packets", |_| timeline::file(timeline::layer, "timeline")),
    ("timeline-compact", |_| timeline::file(timeline::layer, "timelinez")),
    ("timeline-subscriber", |_| timeline::file(timeline::subscriber, "timelinez")),
    ("timeline-otlp", |_| timeline::otlp(timeline::layer)),
    ("timeline-subscriber-otlp", |_| timeline::otlp(timeline::subscriber)),
    ("dial9", dial9),
    ("chrome", chrome),
    ("flame", flame),
    ("tracy", tracy),
    ("perfetto", perfetto),
    ("perfetto-file", |_| perfetto_file(tracing_perfetto_file::SpanMode::SpanTracks, 1)),
    ("perfetto-file-threads", |w| perfetto_file(tracing_perfetto_file::SpanMode::ThreadTracks, w.enters_per_span())),
    ("otlp", otlp),
    ("fmt", fmt),
    ("timing", timing),
    ("latency-trace", latency_trace),
    ("reqray", reqray),
    ("forest", forest),
    ("fastrace", fastrace),
    ("puffin", puffin),
];

/// A contender that is ready to be measured.
pub struct Run {
    /// Makes this many spans of a shape.
    pub drive: fn(Shape, u64),
    /// The final flush, which is timed. It returns the audit of the output, which is not.
    pub flush: Box<dyn FnOnce() -> Box<dyn FnOnce() -> Output>>,
}

impl Run {
    pub fn new<A: FnOnce() -> Output + 'static>(flush: impl FnOnce() -> A + 'static) -> Run {
        Run { drive: workloads::with_tracing, flush: Box::new(|| Box::new(flush())) }
    }

    fn silent() -> Run {
        Run::new(|| Output::default)
    }

    fn to_file(file: Scratch, flush: impl FnOnce() + 'static, count: impl FnOnce(&[u8]) -> u64 + 'static) -> Run {
        Run::new(|| {
            flush();
            || {
                let bytes = file.contents();
                Output { bytes: Some(bytes.len() as u64), spans: Some(count(&bytes)) }
            }
        })
    }

    pub fn in_memory(count: impl FnOnce() -> u64 + 'static) -> Run {
        Run::new(|| {
            let spans = Some(count());
            move || Output { bytes: None, spans }
        })
    }
}

pub fn install(layer: impl Layer<Registry> + Send + Sync) {
    tracing::subscriber::set_global_default(Registry::default().with(layer)).unwrap();
}

fn layer_only(layer: impl Layer<Registry> + Send + Sync) -> Run {
    install(layer);
    Run::silent()
}

fn floor_subscriber(_: &Workload) -> Run {
    tracing::subscriber::set_global_default(Floor).unwrap();
    Run::silent()
}

fn occurrences(bytes: &[u8], text: &str) -> u64 {
    std::str::from_utf8(bytes).unwrap().matches(text).count() as u64
}

/// Counts the ends of slices in a Perfetto trace.
fn slice_ends(bytes: &[u8]) -> u64 {
    const TRACE_PACKET: u64 = 1;
    const PACKET_TRACK_EVENT: u64 = 11;
    const TRACK_EVENT_TYPE: u64 = 9;
    const TYPE_SLICE_END: u64 = 2;
    count_proto(bytes, &[TRACE_PACKET, PACKET_TRACK_EVENT, TRACK_EVENT_TYPE], Some(TYPE_SLICE_END))
}

/// Returns a `MakeWriter` over one locked buffer, and a function that flushes that buffer.
fn shared_writer(file: &Scratch) -> (impl Fn() -> SharedWriter + Send + Sync + use<>, impl FnOnce() + use<>) {
    let writer = &*Box::leak(Box::new(Mutex::new(file.writer())));
    (move || SharedWriter(writer), move || SharedWriter(writer).flush().unwrap())
}

struct SharedWriter(&'static Mutex<std::io::BufWriter<std::fs::File>>);

impl Write for SharedWriter {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write_all(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.lock().unwrap().flush()
    }
}

/// Spans seen by a contender that reports through a callback.
static SEEN: AtomicU64 = AtomicU64::new(0);

/// A layer that does nothing.
struct Empty;

impl Layer<Registry> for Empty {}

/// A layer that only reads the tick counter, which is the least that a profiler must do.
struct TscOnly;

impl Layer<Registry> for TscOnly {
    fn on_enter(&self, _: &Id, _: Context<'_, Registry>) {
        black_box(crate::ticks());
    }
    fn on_exit(&self, _: &Id, _: Context<'_, Registry>) {
        black_box(crate::ticks());
    }
}

/// Its `tracing` layer alone, to disk, with no runtime and no profiler. The layer records no events.
fn dial9(_: &Workload) -> Run {
    /// Gives the thread a handle of its own, as dial9 does for a runtime's threads. The global one is slower to find.
    fn drive(shape: Shape, spans: u64) {
        thread_local! {
            static HAS_HANDLE: () = dial9::core::set_tl_handle(dial9::Dial9Handle::current());
        }
        HAS_HANDLE.with(|()| workloads::with_tracing(shape, spans));
    }

    let folder = ScratchFolder::create();
    let recorder = outputs::dial9_recorder(folder.path());
    recorder.install_global_handle().unwrap();
    install(dial9_utils::tracing_layer::Dial9TracingLayer::new());
    let run = Run::new(move || {
        recorder.graceful_shutdown(Duration::from_secs(60));
        move || outputs::count_dial9(folder.path())
    });
    Run { drive, ..run }
}

/// Fields on, per-record source locations off.
fn chrome(workload: &Workload) -> Run {
    let file = Scratch::create();
    let enters = workload.enters_per_span();
    let builder = tracing_chrome::ChromeLayerBuilder::new().writer(file.writer());
    let (layer, guard) = builder.include_args(true).include_locations(false).build();
    install(layer);
    Run::to_file(file, || drop(guard), move |bytes| occurrences(bytes, r#""ph":"E""#) / enters)
}

/// Records no fields and no events. One line at each enter and each exit.
fn flame(workload: &Workload) -> Run {
    let file = Scratch::create();
    let enters = workload.enters_per_span();
    let layer = tracing_flame::FlameLayer::new(file.writer()).with_file_and_line(false);
    let guard = layer.flush_on_drop();
    install(layer);
    Run::to_file(file, || drop(guard), move |bytes| occurrences(bytes, "\n") / (2 * enters))
}

/// Connected to a draining child process. Bytes are Tracy's LZ4 stream; zones are not counted.
fn tracy(_: &Workload) -> Run {
    let free = std::net::TcpListener::bind((std::net::Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = free.local_addr().unwrap().port().to_string();
    drop(free);
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("TRACY_PORT", &port) };
    install(tracing_tracy::TracyLayer::default());
    let mut sink = SinkProcess::spawn(&["--tracy-sink", &port]);
    sink.number();
    Run::new(|| {
        // SAFETY: nothing is traced after this.
        unsafe { tracing_tracy::client::sys::___tracy_shutdown_profiler() };
        move || {
            sink.stop();
            Output { bytes: Some(sink.number()), spans: None }
        }
    })
}

fn perfetto(_: &Workload) -> Run {
    let file = Scratch::create();
    let (writer, flush) = shared_writer(&file);
    install(tracing_perfetto::PerfettoLayer::new(writer).with_debug_annotations(true));
    Run::to_file(file, flush, slice_ends)
}

fn perfetto_file(mode: tracing_perfetto_file::SpanMode, slices_per_span: u64) -> Run {
    let file = Scratch::create();
    let builder = tracing_perfetto_file::PerfettoLayer::builder(file.writer());
    let (layer, guard) = builder.span_mode(mode).with_debug_annotations().build();
    install(layer);
    Run::to_file(file, || drop(guard), move |bytes| slice_ends(bytes) / slices_per_span)
}

/// Real OTLP/HTTP protobuf, uncompressed, to a child process. Defaults except for the queue size.
fn otlp(_: &Workload) -> Run {
    use opentelemetry::trace::TracerProvider;

    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("NO_PROXY", "127.0.0.1") };
    let collector = Collector::spawn();
    let provider = outputs::opentelemetry_provider(collector.port);
    install(tracing_opentelemetry::layer().with_tracer(provider.tracer("peers")));
    Run::new(move || {
        provider.shutdown_with_timeout(Duration::from_secs(60)).unwrap();
        move || collector.stop()
    })
}

fn fmt(_: &Workload) -> Run {
    use tracing_subscriber::fmt::{format::FmtSpan, layer};
    let file = Scratch::create();
    let (writer, flush) = shared_writer(&file);
    install(layer().with_ansi(false).with_span_events(FmtSpan::CLOSE).with_writer(writer));
    Run::to_file(file, flush, |bytes| occurrences(bytes, " close time.busy="))
}

/// Times only events unless close events are on, so they are.
fn timing(_: &Workload) -> Run {
    let histogram = || tracing_timing::Histogram::new_with_max(3_600_000_000_000, 2).unwrap();
    let layer = tracing_timing::Builder::default().span_close_events().no_span_recursion().layer(histogram);
    let downcaster = layer.downcaster();
    install(layer);
    Run::in_memory(move || {
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let layer = downcaster.downcast(&dispatch).unwrap();
        layer.force_synchronize();
        layer.with_histograms(|spans| {
            spans.values().filter_map(|events| events.get("close")).map(|histogram| histogram.len()).sum()
        })
    })
}

/// One HDR histogram per call path, in microseconds.
fn latency_trace(_: &Workload) -> Run {
    let layer = latency_trace::LatencyTrace::new(Default::default());
    install(layer.clone());
    Run::in_memory(move || layer.measure_latencies(|| {}).values().map(|histogram| histogram.len()).sum())
}

/// Calls, total and own time per call path. Finished trees are counted and dropped.
fn reqray(_: &Workload) -> Run {
    use reqray::{CallPathPool, CallPathTiming};
    fn calls(pool: &CallPathPool, node: &CallPathTiming) -> u64 {
        node.call_count() as u64 + node.children().map(|&child| calls(pool, &pool[child])).sum::<u64>()
    }
    struct Count;
    impl reqray::FinishedCallTreeProcessor for Count {
        fn process_finished_call(&self, pool: CallPathPool) {
            SEEN.fetch_add(calls(&pool, pool.root()), Relaxed);
        }
    }
    install(reqray::CallTreeCollectorBuilder::default().build_with_collector(Count));
    Run::in_memory(|| SEEN.load(Relaxed))
}

/// Finished trees are counted and dropped, not printed.
#[allow(clippy::result_large_err, reason = "the error type is the peer's")]
fn forest(_: &Workload) -> Run {
    use tracing_forest::tree::Tree;
    fn spans(tree: &Tree) -> u64 {
        tree.span().map_or(0, |span| 1 + span.nodes().iter().map(spans).sum::<u64>())
    }
    install(tracing_forest::ForestLayer::from(tracing_forest::processor::from_fn(|tree| {
        SEEN.fetch_add(spans(&tree), Relaxed);
        Ok(())
    })));
    Run::in_memory(|| SEEN.load(Relaxed))
}

/// Not `tracing`. Its reporter counts and discards, so nothing is encoded.
fn fastrace(_: &Workload) -> Run {
    use fastrace::collector::{Config, Reporter, SpanRecord};
    struct Count;
    impl Reporter for Count {
        fn report(&mut self, spans: Vec<SpanRecord>) {
            SEEN.fetch_add(spans.iter().filter(|span| span.name != "batch").count() as u64, Relaxed);
        }
    }
    fastrace::set_reporter(Count, Config::default().report_interval(Duration::from_millis(10)));
    let run = Run::in_memory(|| {
        fastrace::flush();
        SEEN.load(Relaxed)
    });
    Run { drive: workloads::with_fastrace, ..run }
}

/// Not `tracing`. A background thread packs frames with LZ4 and writes them.
fn puffin(workload: &Workload) -> Run {
    let scopes_per_span = if workload.shape == Shape::Event { 2 } else { workload.enters_per_span() };
    let file = Scratch::create();
    let mut writer = file.writer();
    let (frames, queue) = mpsc::channel::<std::sync::Arc<puffin::FrameData>>();
    let thread = std::thread::spawn(move || {
        for frame in queue {
            SEEN.fetch_add(frame.meta().num_scopes as u64, Relaxed);
            frame.write_into(None, &mut writer).unwrap();
        }
        writer.flush().unwrap();
    });
    puffin::set_scopes_on(true);
    let sink = puffin::GlobalProfiler::lock().add_sink(Box::new(move |frame| frames.send(frame).unwrap()));
    let flush = move || {
        puffin::GlobalProfiler::lock().new_frame();
        puffin::GlobalProfiler::lock().remove_sink(sink);
        thread.join().unwrap();
    };
    // Each batch has one more scope, which surrounds it.
    let run = Run::to_file(file, flush, move |_| SEEN.load(Relaxed) * BATCH / (BATCH * scopes_per_span + 1));
    Run { drive: workloads::with_puffin, ..run }
}
