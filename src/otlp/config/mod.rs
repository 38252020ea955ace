//! The options of an export: what is exported, where it goes, and the limits on memory and retries.

mod channel;
#[cfg(any(test, fuzzing))]
mod checks;
mod conversions;
mod endpoint;
mod env;
mod options;
mod proxy;
mod refusal;
mod values;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(super) use channel::{Channel, PemFile};
pub(super) use endpoint::Endpoint;
pub use options::{Histograms, Protocol, Temporality};
pub(super) use options::{Limits, LogLimits};
pub(super) use proxy::{Proxy, ProxyVariables};
pub(super) use refusal::Refusal;

use super::queue::SpanConsumer;
use super::{BySignal, Signal};
use crate::record::Sampler;

/// Holds about 200,000 spans, which covers a three-minute outage at 1,000 spans a second.
const DEFAULT_QUEUE_BUDGET: usize = 64 << 20;
/// Holds about 50,000 spans of requests that are in progress.
const DEFAULT_KEEP_BUDGET: usize = 16 << 20;
const MIN_BUDGET: usize = 4 << 10;
/// The OpenTelemetry Collector uses the same limit for its own exporters.
const DEFAULT_RETRY_LIMIT: Duration = Duration::from_secs(300);
/// With requests of 512 KiB, this many carry 160 MiB a second to a collector that is 50 ms away.
const DEFAULT_CONCURRENT_REQUESTS: usize = 16;
const DEFAULT_BATCH_DELAY: Duration = Duration::from_secs(1);
const DEFAULT_METRIC_INTERVAL: Duration = Duration::from_secs(60);
/// Longer times are cut to this, since they mean "for ever" and could overflow an `Instant`.
const MAX_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The options of an export.
///
/// [`from_env`](Config::from_env) starts from the standard `OTEL_*` and proxy variables, and `default` ignores them.
/// When the export starts, a method's invalid value is an error, and a variable's gets a notice.
/// `Debug` never shows a header's value or a URL's credentials.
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
    /// Receives the spans instead of a collector.
    pub(super) span_consumer: Option<Arc<dyn SpanConsumer>>,
    /// The user's resource attributes, as keys and values.
    pub(super) resource: Vec<(String, String)>,
    pub(crate) sampler: Sampler,
    pub(crate) keep_slow: Option<Duration>,
    pub(super) keep_errors: bool,
    pub(super) keep_budget: usize,
    pub(super) limits: Limits,
    pub(super) batch_delay: Duration,
    /// The most spans in one request.
    pub(super) batch_spans: u64,
    pub(super) log_limits: LogLimits,
    pub(super) log_batch_delay: Duration,
    /// The most log records in one request.
    pub(super) batch_logs: u64,
    pub(super) histograms: Histograms,
    pub(super) temporality: Temporality,
    pub(super) metric_interval: Duration,
    pub(super) has_exemplars: bool,
    pub(super) queue_budget: usize,
    pub(super) retry_limit: Duration,
    pub(super) concurrent_requests: usize,
    pub(super) proxies: ProxyVariables,
    /// Notices about invalid variables, which are given when the export starts.
    pub(super) notices: Vec<String>,
    /// The first invalid option.
    pub(crate) refusal: Option<Refusal>,
}

impl Default for Config {
    fn default() -> Config {
        let mut channels = BySignal::<Channel>::default();
        channels[Signal::Logs].is_enabled = false;
        Config {
            is_disabled: false,
            channels,
            span_consumer: None,
            resource: Vec::new(),
            sampler: Sampler::default(),
            keep_slow: None,
            keep_errors: false,
            keep_budget: DEFAULT_KEEP_BUDGET,
            limits: Limits::default(),
            batch_delay: DEFAULT_BATCH_DELAY,
            batch_spans: u64::MAX,
            log_limits: LogLimits::default(),
            log_batch_delay: DEFAULT_BATCH_DELAY,
            batch_logs: u64::MAX,
            histograms: Histograms::default(),
            temporality: Temporality::default(),
            metric_interval: DEFAULT_METRIC_INTERVAL,
            has_exemplars: true,
            queue_budget: DEFAULT_QUEUE_BUDGET,
            retry_limit: DEFAULT_RETRY_LIMIT,
            concurrent_requests: DEFAULT_CONCURRENT_REQUESTS,
            proxies: ProxyVariables::default(),
            notices: Vec::new(),
            refusal: None,
        }
    }
}

impl Config {
    /// Returns the defaults, overridden by the `OTEL_*` variables. Methods that are called later override both.
    pub fn from_env() -> Config {
        Config::default().with_variables(&|name| std::env::var_os(name))
    }

    /// Sets the collector's URL for all signals. Over HTTP, a signal's path, such as `/v1/traces`, is added to it.
    ///
    /// The default is `http://localhost:4318`, or `http://localhost:4317` for gRPC. A user name and password in the URL
    /// are sent as basic authentication.
    pub fn with_endpoint(self, url: impl AsRef<str>) -> Self {
        self.with_endpoint_of("with_endpoint", url.as_ref())
    }

    /// Sets the endpoint. `option` is the method or variable that an error will name.
    pub(crate) fn with_endpoint_of(self, option: &str, url: &str) -> Self {
        match Endpoint::parse(url, option) {
            Ok(endpoint) => self.each_channel(|channel| channel.endpoint = Some(Ok(endpoint.clone()))),
            Err(problem) => self.refused(option, problem),
        }
    }

    /// Sets the protocol. The default is HTTP.
    pub fn with_protocol(self, protocol: Protocol) -> Self {
        self.each_channel(|channel| channel.protocol = protocol)
    }

    /// Sends this header with every request, replacing an earlier one of the same name.
    pub fn with_header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        match channel::parse_header(name.as_ref(), value.as_ref().as_bytes()) {
            Ok((name, value)) => self.each_channel(|channel| {
                channel.headers.insert(&name, value.clone());
            }),
            Err(problem) => self.refused("with_header", problem),
        }
    }

    /// Sets whether requests are compressed. By default they are not.
    pub fn with_gzip(self, gzip: bool) -> Self {
        self.each_channel(|channel| channel.gzip = gzip)
    }

    /// Sets how long one attempt at a request may take. The default is 10 s.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        self.each_channel(|channel| channel.timeout = timeout.min(MAX_TIME)).require_time(timeout, "with_timeout")
    }

    /// Trusts the certificates in this PEM file instead of the system's.
    pub fn with_certificate(self, path: impl Into<PathBuf>) -> Self {
        let file = PemFile::new("the OTLP certificate", path.into());
        self.each_channel(|channel| channel.certificate = Some(file.clone()))
    }

    /// Authenticates to the collector with the certificate chain and the private key in these PEM files.
    pub fn with_client_certificate(self, chain: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        let chain = PemFile::new("the OTLP client certificate", chain.into());
        let key = PemFile::new("the OTLP client key", key.into());
        self.each_channel(|channel| {
            channel.client_certificate = Some(chain.clone());
            channel.client_key = Some(key.clone());
        })
    }

    /// Sets whether spans are exported. By default they are.
    pub fn with_traces(mut self, enabled: bool) -> Self {
        self.channels[Signal::Traces].is_enabled = enabled;
        self
    }

    /// Sets whether metrics are exported. By default they are.
    pub fn with_metrics(mut self, enabled: bool) -> Self {
        self.channels[Signal::Metrics].is_enabled = enabled;
        self
    }

    /// Sets whether every event is exported as a log record, inside a span or not. By default none is.
    ///
    /// Sampling does not apply to logs. An event inside a span also stays among that span's events.
    pub fn with_logs(mut self, enabled: bool) -> Self {
        self.channels[Signal::Logs].is_enabled = enabled;
        self
    }

    /// Sets the resource's `service.name`. The default is `unknown_service:` followed by the executable's name.
    pub fn with_service_name(self, name: impl Into<String>) -> Self {
        self.with_resource_attribute("service.name", name)
    }

    /// Sets an attribute of the resource, replacing an earlier or built-in one with the same key.
    pub fn with_resource_attribute(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let key = key.into();
        self.resource.retain(|(known, _)| *known != key);
        self.resource.push((key, value.into()));
        self
    }

    /// Sets the sampler, which decides at the start of a trace whether it is exported.
    ///
    /// By default a remote parent decides, and all other traces are exported.
    pub fn with_sampler(mut self, sampler: Sampler) -> Self {
        self.sampler = sampler;
        self
    }

    /// Also exports this process's part of a trace if the wall time of its local root exceeds `threshold`.
    ///
    /// A local root is a span with no parent or a remote one.
    pub fn with_keep_slow(mut self, threshold: Duration) -> Self {
        self.keep_slow = Some(threshold);
        self
    }

    /// Also exports this process's part of a trace if one of its calls fails, by an error or a panic.
    pub fn with_keep_errors(mut self, keep: bool) -> Self {
        self.keep_errors = keep;
        self
    }

    /// Sets how many bytes of spans may be held until it is known whether their trace is slow or fails.
    ///
    /// The default is 16 MiB, and the minimum is 4 KiB. Over the budget, the largest traces lose their held spans.
    pub fn with_keep_budget(mut self, bytes: usize) -> Self {
        self.keep_budget = bytes;
        self.require_budget(bytes, "with_keep_budget")
    }

    /// Sets how many attributes a span may have. The default is 128. Further ones are only counted.
    pub fn with_span_attribute_limit(mut self, limit: u32) -> Self {
        self.limits.attributes = limit;
        self
    }

    /// Sets how many events a span may have. The default is 128. Further ones are only counted.
    pub fn with_span_event_limit(mut self, limit: u32) -> Self {
        self.limits.events = limit;
        self
    }

    /// Sets how many links a span may have. The default is 128. Further ones are only counted.
    pub fn with_span_link_limit(mut self, limit: u32) -> Self {
        self.limits.links = limit;
        self
    }

    /// Sets how long an ended span or a log record may wait for others to fill a request. The default is 1 s.
    pub fn with_batch_delay(mut self, delay: Duration) -> Self {
        self.batch_delay = delay;
        self.log_batch_delay = delay;
        self
    }

    /// Sets whether metrics are cumulative, which is the default, or deltas.
    pub fn with_temporality(mut self, temporality: Temporality) -> Self {
        self.temporality = temporality;
        self
    }

    /// Sets the kind of buckets that histograms have. By default they are exponential.
    pub fn with_histograms(mut self, histograms: Histograms) -> Self {
        self.histograms = histograms;
        self
    }

    /// Sets how often metrics are exported. The default is 60 s. They are also exported at a flush and at the end.
    pub fn with_metric_interval(mut self, interval: Duration) -> Self {
        self.metric_interval = interval.min(MAX_TIME);
        self.require_time(interval, "with_metric_interval")
    }

    /// Sets how many bytes of each signal may wait for the collector. The default is 64 MiB, and the minimum is 4 KiB.
    ///
    /// When the queue is full, new spans and log records are dropped and counted, and metrics are postponed.
    pub fn with_queue_budget(mut self, bytes: usize) -> Self {
        self.queue_budget = bytes;
        self.require_budget(bytes, "with_queue_budget")
    }

    /// Sets how long a request is retried after a temporary failure. The default is 5 minutes.
    pub fn with_retry_limit(mut self, limit: Duration) -> Self {
        self.retry_limit = limit.min(MAX_TIME);
        self
    }

    /// Sets how many requests of spans, and how many of logs, may wait for an answer at once. The default is 16.
    ///
    /// Each has its own connection, which is opened only when it is needed. With more than one, requests can arrive out
    /// of order. Metrics always go one request at a time, since backends refuse points that are out of order.
    pub fn with_concurrent_requests(mut self, limit: usize) -> Self {
        self.concurrent_requests = limit;
        if limit == 0 { self.refused("with_concurrent_requests", "it must be 1 at least") } else { self }
    }

    /// Undoes `Config::from(false)` or `OTEL_SDK_DISABLED`.
    pub(crate) fn enabled(self) -> Self {
        Config { is_disabled: false, ..self }
    }

    pub(super) fn exports(&self, signal: Signal) -> bool {
        !self.is_disabled && self.channels[signal].is_enabled
    }

    /// Returns `true` if the user has turned off this one signal.
    pub(crate) fn has_traces_off(&self) -> bool {
        !self.channels[Signal::Traces].is_enabled
    }

    /// Returns `false` if there is nothing to export, because all signals are off or `OTEL_SDK_DISABLED` is `true`.
    pub fn is_enabled(&self) -> bool {
        Signal::ALL.into_iter().any(|signal| self.exports(signal))
    }

    fn each_channel(mut self, set: impl Fn(&mut Channel)) -> Self {
        for signal in Signal::ALL {
            set(&mut self.channels[signal]);
        }
        self
    }

    /// Records that `option` is invalid, unless an earlier option was.
    fn refused(mut self, option: &str, problem: impl fmt::Display) -> Self {
        self.refusal.get_or_insert_with(|| Refusal::new(option, problem));
        self
    }

    fn require_budget(self, bytes: usize, option: &str) -> Self {
        if bytes < MIN_BUDGET { self.refused(option, "it must be 4 KiB at least") } else { self }
    }

    fn require_time(self, time: Duration, option: &str) -> Self {
        if time < Duration::from_millis(1) { self.refused(option, "it must be 1 ms at least") } else { self }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let channel = |signal| self.exports(signal).then(|| self.channels[signal].describe(signal));
        f.debug_struct("Config")
            .field("traces", &channel(Signal::Traces))
            .field("metrics", &channel(Signal::Metrics))
            .field("logs", &channel(Signal::Logs))
            .field("sampler", &self.sampler)
            .field("keep_slow", &self.keep_slow)
            .field("keep_errors", &self.keep_errors)
            .field("temporality", &self.temporality)
            .finish_non_exhaustive()
    }
}
