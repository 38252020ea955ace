//! See where a Rust program's time goes.
//!
//! Add one [`Layer`] to a program that uses `tracing`. Every span's callsite becomes a *section* with exact statistics
//! and histograms, which you can read while the program runs. A *capture* file also keeps the timeline of every call,
//! from which the `tracing-timeline` command tells what is slow and why. The manual is in the crate's folder `docs`.
//!
//! ```
//! #[tracing::instrument]
//! fn load(id: u64) { /* … */ }
//!
//! tracing_timeline::init(); // or add `.with(tracing_timeline::layer())` to your own subscriber
//! load(7);
//! // The table is printed at exit. With TRACING_TIMELINE_FILE=app.timelinez, a capture is written instead.
//! ```
//!
//! | To | See |
//! |---|---|
//! | choose what is recorded, and where it goes | [`Builder`] |
//! | pay less, where no other layer is needed | [`Subscriber`] |
//! | read, reset, stop and start from any thread | [`Handle`] |
//! | know what each figure means | [`Snapshot`], [`stats::Figures`] |
//! | assert a budget in a test | [`rules`] |
//! | time what is not a span | [`profiler`] |
//! | count | [`counters`] |
//! | watch live, or feed Arm's tools | [`Builder::with_live`] |
//! | write only when something goes wrong | [`Builder::with_flight_recorder`] |
//! | read a capture | [`capture::Reader`], [`stats::Replay`] |
//! | take the records yourself | [`record::Sink`] |
//! | speak Arm NN's protocol | [`packet`] |
//!
//! | Feature | Adds |
//! |---|---|
//! | `otlp` | the export to OpenTelemetry collectors |
//! | `opentelemetry-0_33` | spans for a processor of that `opentelemetry_sdk`, and its span contexts |
//! | `prometheus` | metrics for Prometheus, and a server for them |
//! | `tokio` | `Handle::watch_runtime`, which finds the stalls that no span covers |
//! | `tower` | layers that measure the requests of axum, tonic and their clients, and pass traces on |
//! | `analysis` | the answers of the command as functions, and other tools' formats |
//! | `parquet` | tables of calls, events and counter samples as Parquet files |
//! | `stacks` | samples of the threads' stacks, which name the functions inside a span |
//! | `control` | `Builder::with_control`, a socket through which the command reads, steers and records a running program |
//! | `cli` | the command |
//!
//! # Stability
//!
//! The documented API, the environment variables, and the command's flags, exit codes and JSON keys keep working in
//! later releases. Later releases also open today's captures. Types that are `#[non_exhaustive]` and JSON objects can
//! gain members. Text for people, such as tables and messages, can change, and so can a result that was wrong.

#[doc(hidden)]
pub mod __private;
#[cfg(feature = "analysis")]
pub mod analysis;
mod builder;
pub mod capture;
#[cfg(all(feature = "control", unix))]
mod control;
#[cfg(feature = "analysis")]
pub mod convert;
pub mod counters;
mod error;
mod host;
mod intake;
mod lifecycle;
pub mod live;
mod os;
#[cfg(feature = "otlp")]
pub mod otlp;
mod output;
pub mod packet;
pub mod profiler;
#[cfg(feature = "prometheus")]
pub mod prometheus;
pub mod record;
mod recorder;
pub mod rules;
#[cfg(feature = "tokio")]
mod runtime;
mod sampler;
mod settings;
pub mod stats;
mod stream;
#[cfg(feature = "tower")]
pub mod tower;

pub use builder::Builder;
pub use error::Error;
pub use host::CountingAllocator;
pub use intake::{Layer, Subscriber};
pub use lifecycle::{Guard, Handle, Summary};
pub use os::{Clock, ManualClock};
pub use output::DumpSummary;
pub use record::trace::{SetParentError, TraceContext, TraceContextError};
pub use stats::Snapshot;

/// Sets the global subscriber to a [`layer`] and a log, in place of `tracing_subscriber::fmt::init()`.
///
/// The log goes to standard output. `RUST_LOG` filters it by targets and levels, and is `info` by default. It does not
/// affect what is recorded. Colours and the records of the crate `log` need the default features of
/// `tracing-subscriber`, which a program gets by depending on that crate.
///
/// It never fails. A second call returns the same handle. If the program has another subscriber already, a notice says
/// so, and nothing is recorded.
///
/// ```
/// let timeline = tracing_timeline::init();
/// tracing::info_span!("load").in_scope(|| tracing::info!("loading"));
/// assert_eq!(timeline.snapshot().sections[0].figures.calls(), 1);
/// ```
pub fn init() -> Handle {
    builder().init()
}

/// Starts a recorder that lasts until the process ends, and returns its layer. [`handle`] returns its handle.
///
/// The `TRACING_TIMELINE_*` variables configure it. It completes its outputs at exit, and at SIGINT, SIGTERM and SIGHUP
/// unless the program handles them. If there is no output, it then prints the table of sections on standard error. A
/// variable or an output that cannot be used gets a notice there, and is left out.
///
/// ```
/// use tracing_subscriber::{EnvFilter, fmt, prelude::*};
///
/// // Attach `EnvFilter` to the `fmt` layer. On the registry it would hide spans from the recorder too.
/// let log = fmt::layer().with_filter(EnvFilter::from_default_env());
/// tracing_subscriber::registry().with(tracing_timeline::layer()).with(log).init();
/// assert!(tracing_timeline::handle().is_some());
/// ```
pub fn layer() -> Layer {
    builder().layer()
}

/// Returns the handle of the recorder that [`init`] or [`layer`] started last, or `None` if they have started none.
///
/// A recorder from [`Builder::build`] has its handle in its [`Guard`].
pub fn handle() -> Option<Handle> {
    builder::latest_handle()
}

/// Starts setting up a recorder.
pub fn builder() -> Builder {
    Builder::default()
}

/// Makes the samples in the manual doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/guide.md")]
    struct Guide;
    #[cfg(feature = "tower")]
    #[doc = include_str!("../docs/services.md")]
    struct Services;
    #[doc = include_str!("../docs/figures.md")]
    struct Figures;
    #[doc = include_str!("../docs/budgets.md")]
    struct Budgets;
    #[doc = include_str!("../docs/packets.md")]
    struct Packets;
    #[doc = include_str!("../docs/profiler.md")]
    struct Profiler;
    #[doc = include_str!("../docs/counters.md")]
    struct Counters;
    #[doc = include_str!("../docs/production.md")]
    struct Production;
    #[doc = include_str!("../docs/flight-recorder.md")]
    struct FlightRecorder;
    #[cfg(feature = "opentelemetry-0_33")]
    #[doc = include_str!("../docs/otlp.md")]
    struct Otlp;
    #[cfg(feature = "prometheus")]
    #[doc = include_str!("../docs/prometheus.md")]
    struct Prometheus;
    #[cfg(feature = "analysis")]
    #[doc = include_str!("../docs/questions.md")]
    struct Questions;
    #[cfg(all(feature = "stacks", feature = "tokio"))]
    #[doc = include_str!("../docs/causes.md")]
    struct Causes;
}
