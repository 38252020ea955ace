//! The server's process: the service, with one contender set up around it.
//!
//! It prints an [`Addresses`] line when it is ready, and serves until its standard input closes. Then it completes its
//! outputs, and prints the CPU time that it has used in all.

use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use axum::Router;
use axum::extract::{MatchedPath, Request};
use axum::response::Response;
use dial9::{Dial9HandleTokioExt, TokioAttachOptions};
use opentelemetry::trace::TracerProvider;
use serde::{Deserialize, Serialize};
use tokio::runtime::Runtime;
use tower_http::trace::TraceLayer;
use tracing::level_filters::LevelFilter;
use tracing::{Span, field, info_span};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Layer, Registry};
use tracing_timeline::tower::ServerLayer;

use super::app;
use super::contender::{CAPTURE, Contender};
use crate::outputs;
use crate::system::cpu_ns;

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub struct Addresses {
    pub service: SocketAddr,
    pub prometheus: Option<SocketAddr>,
}

/// A contender that is installed.
struct Setup {
    runtime: Runtime,
    /// Adds the middleware that gives each request a span.
    add_request_span: fn(Router) -> Router,
    prometheus: Option<SocketAddr>,
    /// Completes the outputs, after the runtime has ended.
    finish: Box<dyn FnOnce()>,
}

impl Setup {
    fn new(runtime: Runtime, finish: impl FnOnce() + 'static) -> Setup {
        Setup { runtime, add_request_span: add_trace_layer, prometheus: None, finish: Box::new(finish) }
    }
}

pub fn serve(contender: Contender, folder: &Path, collector_port: u16) {
    let setup = match contender {
        Contender::NoLayer => Setup::new(runtime_builder().build().unwrap(), || {}),
        Contender::Timeline => timeline(folder),
        Contender::Everything => everything(folder, collector_port),
        Contender::OpenTelemetry => opentelemetry(collector_port),
        Contender::Dial9 => dial9(folder),
    };
    let service = setup.runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let address = listener.local_addr().unwrap();
        let router = (setup.add_request_span)(app::router());
        tokio::spawn(axum::serve(listener, router).into_future());
        address
    });
    println!("{}", serde_json::to_string(&Addresses { service, prometheus: setup.prometheus }).unwrap());

    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
    drop(setup.runtime);
    (setup.finish)();
    println!("{}", cpu_ns(libc::CLOCK_PROCESS_CPUTIME_ID));
}

/// Configures the runtime that `#[tokio::main]` makes on one core.
fn runtime_builder() -> tokio::runtime::Builder {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).enable_all();
    builder
}

/// Installs a layer behind the usual filter, which keeps the libraries' own debugging spans and events out.
fn install(layer: impl Layer<Registry> + Send + Sync) {
    tracing::subscriber::set_global_default(Registry::default().with(layer).with(LevelFilter::INFO)).unwrap();
}

/// Makes the request's span as most axum services do, with `tower-http`.
fn add_trace_layer(router: Router) -> Router {
    let make_span = |request: &Request| {
        info_span!(
            "request",
            method = request.method().as_str(),
            route = request.extensions().get().map(MatchedPath::as_str),
            path = request.uri().path(),
            status = field::Empty,
        )
    };
    let record_status = |response: &Response, _: Duration, span: &Span| {
        span.record("status", response.status().as_u16());
    };
    router.layer(TraceLayer::new_for_http().make_span_with(make_span).on_response(record_status))
}

fn timeline(folder: &Path) -> Setup {
    let (layer, guard) = tracing_timeline::builder().with_file(folder.join(CAPTURE)).build().unwrap();
    install(layer);
    Setup::new(runtime_builder().build().unwrap(), move || {
        guard.finish().unwrap();
    })
}

/// The binary `service-counting` adds the counting allocator.
fn everything(folder: &Path, collector_port: u16) -> Setup {
    let otlp = tracing_timeline::otlp::Config::default().with_endpoint(format!("http://127.0.0.1:{collector_port}"));
    let (layer, guard) = tracing_timeline::builder()
        .with_file(folder.join(CAPTURE))
        .with_otlp(otlp)
        .with_stack_samples(99)
        .with_flight_recorder(16 << 20)
        .with_prometheus("127.0.0.1:0")
        .with_control(true)
        .with_control_folder(folder.join("control"))
        .build()
        .unwrap();
    install(layer);
    let runtime = runtime_builder().build().unwrap();
    guard.watch_runtime(runtime.handle());
    Setup {
        runtime,
        add_request_span: |router| router.layer(ServerLayer::new()),
        prometheus: guard.prometheus_address(),
        finish: Box::new(move || {
            guard.finish().unwrap();
        }),
    }
}

fn opentelemetry(collector_port: u16) -> Setup {
    let provider = outputs::opentelemetry_provider(collector_port);
    install(tracing_opentelemetry::layer().with_tracer(provider.tracer("service")));
    Setup::new(runtime_builder().build().unwrap(), move || provider.shutdown_with_timeout(SHUTDOWN_TIMEOUT).unwrap())
}

/// Follows the quick start of dial9's README, and adds its `tracing` layer. Its profilers and its tracking of wakes are
/// optional and would cost more, so they are off.
fn dial9(folder: &Path) -> Setup {
    if !cfg!(tokio_unstable) {
        panic!("dial9 needs `--cfg tokio_unstable`: build in benches/peers, and without RUSTFLAGS");
    }
    let recorder = outputs::dial9_recorder(folder);
    let options = TokioAttachOptions::builder().task_tracking_enabled(true).build();
    let runtime = recorder.handle().attach_tokio_runtime(runtime_builder(), options).unwrap();
    install(dial9_utils::tracing_layer::Dial9TracingLayer::new());
    Setup::new(runtime, move || recorder.graceful_shutdown(SHUTDOWN_TIMEOUT))
}
