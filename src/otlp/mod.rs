//! Exports exact metrics for every call, a sample of the traces, and optionally logs, to an OpenTelemetry collector.
//!
//! The program's threads only write records. The recorder's worker thread encodes them as spans and metrics, and the
//! exporter's own thread sends those. So the program needs no async runtime, and a failing collector never blocks it.
//!
//! ```no_run
//! use std::time::Duration;
//! use tracing_subscriber::prelude::*;
//! use tracing_timeline::otlp::Config;
//! use tracing_timeline::otlp::Sampler;
//!
//! let otlp = Config::from_env()
//!     .with_service_name("checkout")
//!     .with_sampler(Sampler::ratio(0.01).with_parent_based(true))
//!     .with_keep_slow(Duration::from_millis(500))
//!     .with_keep_errors(true);
//! let (layer, guard) = tracing_timeline::builder().with_otlp(otlp).with_default_env().build()?;
//! tracing_subscriber::registry().with(layer).init();
//! // … the program …
//! println!("{}", guard.finish()?.otlp);
//! # Ok::<(), tracing_timeline::Error>(())
//! ```

mod attributes;
mod batcher;
mod config;
mod delivery;
mod exemplars;
mod exporter;
mod logs;
mod metrics;
mod proto;
mod queue;
mod request;
#[cfg(feature = "opentelemetry-0_33")]
pub mod sdk_0_33;
mod signal;
mod spans;
mod transport;
mod wall_clock;
mod wire;

pub use config::{Config, Histograms, Protocol, Temporality};
pub use delivery::{Counts, Delivery};
pub use exporter::Exporter;

pub use crate::record::trace::Sampler;
pub(crate) use queue::Queue;
use signal::{BySignal, Signal};
#[cfg(any(test, fuzzing))]
pub(crate) use transport::checks::check_reply;
