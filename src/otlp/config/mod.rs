//! What is exported, and where to.

mod endpoint;
mod env;
mod refusal;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(super) use endpoint::{Channel, Endpoint};
pub(super) use refusal::Refusal;

use super::queue::Consumer;
use super::{BySignal, Signal};
use crate::record::Sampler;

/// About 200,000 spans: three minutes of an outage at 1,000 spans a second.
const DEFAULT_QUEUE_BUDGET: usize = 64 << 20;
/// About 50,000 spans of requests that are under way.
const DEFAULT_KEEP_BUDGET: usize = 16 << 20;
const SMALLEST_BUDGET: usize = 4 << 10;
/// What the OpenTelemetry Collector allows its own exporters.
const DEFAULT_RETRY_LIMIT: Duration = Duration::from_secs(300);
const DEFAULT_BATCH_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_METRIC_INTERVAL: Duration = Duration::from_secs(60);
/// Any longer time means "for ever", and could overflow an `Instant`.
const LONGEST_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);

/// How requests travel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Protobuf over HTTP/1.1, by custom on port 4318.
    #[default]
    HttpProtobuf,
    /// gRPC, by custom on port 4317.
    Grpc,
}

/// What period a metric's point covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Temporality {
    /// The whole run so far.
    #[default]
    Cumulative,
    /// The time since the point before. Values that can fall stay cumulative.
    Delta,
}

/// How much one span may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Limits {
    pub(super) attributes: u32,
    pub(super) events: u32,
    pub(super) links: u32,
    pub(super) event_attributes: u32,
    /// In characters.
    pub(super) text: usize,
}

/// The options of an export.
///
/// [`from_env`](Config::from_env) starts from the standard `OTEL_*` variables, and `default` from none of them. A value
/// that cannot be used is reported when the export starts. `Debug` shows no header's value and no URL's credentials.
///
/// ```
/// use std::time::Duration;
/// use tracing_timeline::otlp::{Config, Protocol};
///
/// let config = Config::from_env()
///     .with_service_name("checkout")
///     .with_endpoint("https://collector.example:4317")
///     .with_protocol(Protocol::Grpc)
///     .with_keep_slow(Duration::from_millis(500));
/// ```
#[derive(Clone)]
#[must_use = "a configuration does nothing until it is given to `with_otlp` or an `Exporter`"]
pub struct Config {
    pub(super) is_disabled: bool,
    pub(super) channels: BySignal<Channel>,
    /// Takes the spans in place of a collector.
    pub(super) span_consumer: Option<Arc<dyn Consumer>>,
    pub(super) resource: Vec<(String, String)>,
    pub(crate) sampler: Sampler,
    pub(super) keep_slow: Option<Duration>,
    pub(super) keep_errors: bool,
    pub(super) keep_budget: usize,
    pub(super) limits: Limits,
    pub(super) batch_delay: Duration,
    pub(super) batch_spans: u64,
    pub(super) temporality: Temporality,
    pub(super) metric_interval: Duration,
    pub(super) has_exemplars: bool,
    pub(super) queue_budget: usize,
    pub(super) retry_limit: Duration,
    /// The first option that was refused.
    pub(crate) refusal: Option<Refusal>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            is_disabled: false,
            channels: BySignal::default(),
            span_consumer: None,
            resource: Vec::new(),
            sampler: Sampler::default(),
            keep_slow: None,
            keep_errors: false,
            keep_budget: DEFAULT_KEEP_BUDGET,
            limits: Limits { attributes: 128, events: 128, links: 128, event_attributes: 128, text: usize::MAX },
            batch_delay: DEFAULT_BATCH_DELAY,
            batch_spans: u64::MAX,
            temporality: Temporality::default(),
            metric_interval: DEFAULT_METRIC_INTERVAL,
            has_exemplars: true,
            queue_budget: DEFAULT_QUEUE_BUDGET,
            retry_limit: DEFAULT_RETRY_LIMIT,
            refusal: None,
        }
    }
}

impl Config {
    /// The defaults, and over them the `OTEL_*` variables. Methods that are called next override those.
    pub fn from_env() -> Config {
        Config::default().with_variables(&|name| std::env::var_os(name))
    }

    /// The collector's URL for both signals. Over HTTP, `/v1/traces` and `/v1/metrics` are added to its path.
    ///
    /// By default it is `http://localhost:4318`, and for gRPC `http://localhost:4317`. A user and password in it are
    /// sent as basic authentication.
    pub fn with_endpoint(self, url: impl AsRef<str>) -> Self {
        self.with_endpoint_of("with_endpoint", url.as_ref())
    }

    pub(crate) fn with_endpoint_of(self, option: &str, url: &str) -> Self {
        match Endpoint::parse(url, option) {
            Ok(endpoint) => self.each_channel(|channel| channel.endpoint = Some(endpoint.clone())),
            Err(problem) => self.refused(option, problem),
        }
    }

    /// HTTP, which is the default, or gRPC.
    pub fn with_protocol(self, protocol: Protocol) -> Self {
        self.each_channel(|channel| channel.protocol = protocol)
    }

    /// Sends this header with every request, in place of an earlier one of the same name.
    pub fn with_header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        match endpoint::header(name.as_ref(), value.as_ref().as_bytes()) {
            Ok((name, value)) => self.each_channel(|channel| drop(channel.headers.insert(&name, value.clone()))),
            Err(problem) => self.refused("with_header", problem),
        }
    }

    /// Whether requests are compressed. By default they are not.
    pub fn with_gzip(self, gzip: bool) -> Self {
        self.each_channel(|channel| channel.gzip = gzip)
    }

    /// How long one attempt at a request may take: 10 s by default.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.each_channel(|channel| channel.timeout = timeout.min(LONGEST_TIME)).require_time(timeout, "with_timeout")
    }

    /// Trusts the certificates in this PEM file, in place of the system's.
    pub fn with_certificate(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        self.each_channel(|channel| channel.certificate = Some(path.clone()))
    }

    /// Shows the collector the certificate chain and the private key in these PEM files.
    pub fn with_client_certificate(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let files = (Some(chain.into()), Some(key.into()));
        self.each_channel(|channel| (channel.client_certificate, channel.client_key) = files.clone())
    }

    /// Whether spans are exported, which they are by default.
    pub fn with_traces(mut self, enabled: bool) -> Self {
        self.channels[Signal::Traces].is_enabled = enabled;
        self
    }

    /// Whether metrics are exported, which they are by default.
    pub fn with_metrics(mut self, enabled: bool) -> Self {
        self.channels[Signal::Metrics].is_enabled = enabled;
        self
    }

    /// The resource's `service.name`. By default it is `unknown_service:` and the executable's name.
    pub fn with_service_name(self, name: impl Into<String>) -> Self {
        self.with_resource_attribute("service.name", name)
    }

    /// An attribute of the resource, in place of an earlier or built-in one with the same key.
    pub fn with_resource_attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        self.resource.retain(|(known, _)| *known != key);
        self.resource.push((key, value.into()));
        self
    }

    /// Which traces are exported, as decided at their start. By default the remote parent decides, and else all are.
    pub fn with_sampler(mut self, sampler: Sampler) -> Self {
        self.sampler = sampler;
        self
    }

    /// Also keeps this process's part of a trace whose local root has a longer wall time than `threshold`.
    pub fn with_keep_slow(mut self, threshold: Duration) -> Self {
        self.keep_slow = Some(threshold);
        self
    }

    /// Also keeps this process's part of a trace in which a span has the status "error".
    pub fn with_keep_errors(mut self, keep: bool) -> Self {
        self.keep_errors = keep;
        self
    }

    /// How many bytes of spans may wait to see whether their trace is slow or fails: 16 MiB by default, 4 KiB at least.
    ///
    /// At the budget, the largest traces give up the spans that they have so far.
    pub fn with_keep_budget(mut self, bytes: usize) -> Self {
        self.keep_budget = bytes;
        self.require_budget(bytes, "with_keep_budget")
    }

    /// How many attributes a span may have: 128 by default. Further ones are only counted.
    pub fn with_span_attribute_limit(mut self, limit: u32) -> Self {
        self.limits.attributes = limit;
        self
    }

    /// How many events a span may have: 128 by default. Further ones are only counted.
    pub fn with_span_event_limit(mut self, limit: u32) -> Self {
        self.limits.events = limit;
        self
    }

    /// How many links a span may have: 128 by default. Further ones are only counted.
    pub fn with_span_link_limit(mut self, limit: u32) -> Self {
        self.limits.links = limit;
        self
    }

    /// How long an ended span may wait for others to fill a request: 1 s by default.
    pub fn with_batch_delay(mut self, delay: Duration) -> Self {
        self.batch_delay = delay;
        self
    }

    /// Cumulative metrics, which are the default, or deltas.
    pub fn with_temporality(mut self, temporality: Temporality) -> Self {
        self.temporality = temporality;
        self
    }

    /// How often metrics are exported: 60 s by default. They are also exported at a flush, and at the end.
    pub fn with_metric_interval(mut self, interval: Duration) -> Self {
        self.metric_interval = interval;
        self.require_time(interval, "with_metric_interval")
    }

    /// How many bytes of each signal may wait for the collector: 64 MiB by default, 4 KiB at least.
    ///
    /// At the budget, new spans are dropped and counted, and metrics are put off.
    pub fn with_queue_budget(mut self, bytes: usize) -> Self {
        self.queue_budget = bytes;
        self.require_budget(bytes, "with_queue_budget")
    }

    /// For how long a request is tried again, where its failure may pass: 5 minutes by default.
    pub fn with_retry_limit(mut self, limit: Duration) -> Self {
        self.retry_limit = limit.min(LONGEST_TIME);
        self
    }

    pub(crate) fn enabled(self) -> Self {
        Config { is_disabled: false, ..self }
    }

    pub(super) fn exports(&self, signal: Signal) -> bool {
        !self.is_disabled && self.channels[signal].is_enabled
    }

    /// Whether there is anything to export: not if both signals are off, or `OTEL_SDK_DISABLED` is `true`.
    pub fn is_enabled(&self) -> bool {
        Signal::ALL.into_iter().any(|signal| self.exports(signal))
    }

    fn each_channel(mut self, set: impl Fn(&mut Channel)) -> Self {
        Signal::ALL.into_iter().for_each(|signal| set(&mut self.channels[signal]));
        self
    }

    fn refuse(&mut self, option: &str, problem: impl fmt::Display) {
        self.refusal.get_or_insert_with(|| Refusal::new(option, problem));
    }

    fn refused(mut self, option: &str, problem: impl fmt::Display) -> Self {
        self.refuse(option, problem);
        self
    }

    fn require_budget(self, bytes: usize, option: &str) -> Self {
        if bytes < SMALLEST_BUDGET { self.refused(option, "it must be 4 KiB at least") } else { self }
    }

    fn require_time(self, time: Duration, option: &str) -> Self {
        if time < Duration::from_millis(1) { self.refused(option, "it must be 1 ms at least") } else { self }
    }
}

/// `true` is [`Config::from_env`], and `false` exports nothing.
impl From<bool> for Config {
    fn from(enabled: bool) -> Config {
        if enabled { Config::from_env() } else { Config { is_disabled: true, ..Config::default() } }
    }
}

/// [`Config::from_env`], with this [endpoint](Config::with_endpoint).
impl From<&str> for Config {
    fn from(url: &str) -> Config {
        Config::from_env().with_endpoint(url)
    }
}

/// As for `&str`.
impl From<&String> for Config {
    fn from(url: &String) -> Config {
        url.as_str().into()
    }
}

/// As for `&str`.
impl From<String> for Config {
    fn from(url: String) -> Config {
        url.as_str().into()
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channel = |signal| self.exports(signal).then(|| self.channels[signal].describe(signal));
        f.debug_struct("Config")
            .field("traces", &channel(Signal::Traces))
            .field("metrics", &channel(Signal::Metrics))
            .field("sampler", &self.sampler)
            .field("keep_slow", &self.keep_slow)
            .field("keep_errors", &self.keep_errors)
            .field("temporality", &self.temporality)
            .finish_non_exhaustive()
    }
}
