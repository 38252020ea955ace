//! Export to OpenTelemetry collectors: exact metrics for every call, and the traces worth keeping.
//!
//! The program's threads only write their records. The worker makes spans and metrics of them, and a thread of the
//! exporter's own sends those, so no runtime is needed and a collector that fails holds up nothing.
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
mod config;
mod delivery;
mod exporter;
mod metrics;
mod queue;
mod request;
#[cfg(feature = "opentelemetry-0_33")]
pub mod sdk_0_33;
mod signal;
mod spans;
mod transport;
mod wire;

pub use config::{Config, Protocol, Temporality};
pub use delivery::{Counts, Delivery};
pub use exporter::Exporter;

pub use crate::record::trace::Sampler;
pub(crate) use queue::Queue;
use signal::{BySignal, Signal};
