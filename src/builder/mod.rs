//! The [`Builder`], which collects a recorder's options and then starts it.
//!
//! This file has the general options. Each output has its options in a file of its own, `env` reads the variables,
//! `notices` finds settings that will surprise the user, and `start` joins the parts. `unguarded` and `log` are
//! the setup in one line.

#[cfg(any(test, fuzzing))]
mod checks;
mod control;
mod counters;
mod env;
mod file;
mod flight;
mod live;
mod log;
mod notices;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(feature = "prometheus")]
mod prometheus;
mod start;
mod unguarded;
mod values;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use unguarded::OnError;
pub(crate) use unguarded::latest_handle;

use crate::host::Notifier;
use crate::intake::{FieldRules, Filter, Intake, Propagation};
use crate::lifecycle::endings::Hooks;
use crate::live::Address;
use crate::record::{DEFAULT_GAMMA, EventMask, Sampler, Sink};
use crate::stats::Escaped;
use crate::{Clock, Error, Guard, Layer, Subscriber};

/// Holds about a million plain spans, which for most programs covers several seconds of a stalled disk.
const DEFAULT_BUFFER_BUDGET: usize = 64 << 20;
const MIN_BUFFER_BUDGET: usize = 1 << 10;
/// Enough for 64 threads that each use about 100 sections with wide histograms.
const DEFAULT_STATISTICS_BUDGET: usize = 256 << 20;
/// A killed process loses at most this much of its timeline, and an idle process hardly notices the wake-ups.
const DEFAULT_FLUSH_INTERVAL: Duration = Duration::from_millis(100);
/// Long enough to write full buffers to a slow disk, and short enough to exit before a supervisor kills the program.
const DEFAULT_FLUSH_TIMEOUT: Duration = Duration::from_secs(10);
const MIN_TIME: Duration = Duration::from_millis(1);
/// Longer times are cut to this. It is as good as forever, and adding it to an `Instant` cannot overflow.
const MAX_TIME: Duration = Duration::from_secs(10 * 365 * 86_400);
const DEFAULT_VALUE_LIMIT: usize = 1 << 10;
const MAX_VALUE_LIMIT: usize = 1 << 20;
/// Enough for the routes of a service, and small enough that grouping by a user id by mistake stays cheap.
const DEFAULT_GROUP_LIMIT: usize = 256;

/// Configures and starts a recorder. Create one with [`builder`](crate::builder()).
///
/// Without an output, the recorder only keeps statistics. The methods never fail: [`build`](Builder::build) reports
/// the first invalid value.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// let (layer, guard) = tracing_timeline::builder()
///     .with_file("app-{pid}.timelinez")
///     .with_filter("info,my_app=trace")
///     .with_group_by("route")
///     .with_hidden_fields(["password"])
///     .with_default_env()
///     .build()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a builder does nothing until `build` is called"]
pub struct Builder {
    file: file::FileOptions,
    flight: flight::FlightSettings,
    live: Option<Address>,
    control: control::ControlOptions,
    sinks: Vec<Box<dyn Sink + Send>>,
    notifier: Notifier,
    hooks: Hooks,
    #[cfg(feature = "otlp")]
    otlp: Option<crate::otlp::Config>,
    #[cfg(feature = "prometheus")]
    prometheus: prometheus::PrometheusOptions,
    filter: Filter,
    event_types: EventMask,
    fields: FieldRules,
    /// `None` means on if there is an output.
    cpu_time: Option<bool>,
    /// Samples in each second of a thread's CPU time, or 0 for none.
    stack_samples: u32,
    group_by: Vec<String>,
    group_limit: usize,
    gamma: f64,
    buffer_budget: usize,
    statistics_budget: usize,
    lossless: bool,
    flush_interval: Duration,
    flush_timeout: Duration,
    /// `None` means the same as the flush interval.
    sample_period: Option<Duration>,
    /// The labels of the sections whose counters exist from the start.
    sections: Vec<String>,
    propagation: Propagation,
    /// For these two, `None` means off if there is a guard. Without one, `unguarded` and `start` choose.
    report: Option<bool>,
    signal_handlers: Option<bool>,
    on_error: OnError,
    clock: Clock,
    /// The variables that are set to something other than `off`, without their prefix.
    active_variables: Vec<String>,
    /// Notices about the variables, kept until the recorder starts.
    notices: Vec<String>,
    /// The first option that was refused.
    error: Option<Error>,
}

impl Default for Builder {
    fn default() -> Builder {
        Builder {
            file: Default::default(),
            flight: Default::default(),
            notifier: Notifier::default(),
            hooks: Hooks { exit: true, signals: false, panics: false },
            live: None,
            control: Default::default(),
            sinks: Vec::new(),
            #[cfg(feature = "otlp")]
            otlp: None,
            #[cfg(feature = "prometheus")]
            prometheus: Default::default(),
            filter: Filter::default(),
            event_types: EventMask::ALL,
            fields: FieldRules::new(DEFAULT_VALUE_LIMIT),
            cpu_time: None,
            stack_samples: 0,
            group_by: Vec::new(),
            group_limit: DEFAULT_GROUP_LIMIT,
            gamma: DEFAULT_GAMMA,
            buffer_budget: DEFAULT_BUFFER_BUDGET,
            statistics_budget: DEFAULT_STATISTICS_BUDGET,
            lossless: false,
            flush_interval: DEFAULT_FLUSH_INTERVAL,
            flush_timeout: DEFAULT_FLUSH_TIMEOUT,
            sample_period: None,
            sections: Vec::new(),
            propagation: Propagation::Own(Sampler::default()),
            report: None,
            signal_handlers: None,
            on_error: OnError::Fail,
            clock: Clock::default(),
            active_variables: Vec::new(),
            notices: Vec::new(),
            error: None,
        }
    }
}

impl Builder {
    /// Adds `sink` as an output, which gets every record.
    ///
    /// It runs on a thread of the recorder. If it is slow, it does not hold up the other outputs.
    pub fn with_sink(mut self, sink: impl Sink + Send + 'static) -> Self {
        self.sinks.push(Box::new(sink));
        self
    }

    /// Records only the targets and levels that match a filter in `RUST_LOG` syntax: `info,my_app::db=trace`.
    ///
    /// By default everything is recorded. The filter does not affect other layers. If it lets no span through, a
    /// [notice](Builder::with_notices) says so and suggests a spelling.
    pub fn with_filter(mut self, filter: impl AsRef<str>) -> Self {
        match Filter::parse(filter.as_ref()) {
            Ok(filter) => self.filter = filter,
            Err(problem) => self.refuse("with_filter", problem),
        }
        self
    }

    /// Records only the spans and events of these [types](crate::profiler::EventType).
    ///
    /// Ordinary spans and events have the default type.
    pub fn with_event_types(mut self, mask: impl Into<EventMask>) -> Self {
        self.event_types = mask.into();
        self
    }

    /// Sets whether fields are recorded. They are by default.
    ///
    /// Without fields, an event is named by its file and line, since its message could hold a secret.
    pub fn with_fields(mut self, enabled: bool) -> Self {
        self.fields.enabled = enabled;
        self
    }

    /// Hides the fields with these names, so that they are never recorded or even formatted.
    ///
    /// Names match in any case, and `*` stands for any text: `*token*` hides `auth.Token_id`. An event's text is its
    /// field `message`. An entry that cannot be a name, such as `a,b`, gets a [notice](Builder::with_notices), and hides
    /// each name in it.
    pub fn with_hidden_fields(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        for name in names {
            self.fields.hide(name.into());
        }
        self
    }

    /// Records only the fields with these names, unless they are hidden.
    ///
    /// Names match as in [`with_hidden_fields`](Builder::with_hidden_fields).
    pub fn with_only_fields(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.fields.keep_only(names.into_iter().map(Into::into));
        self
    }

    /// Sets how many bytes of a field's value are recorded: 1 KiB by default, and 1 MiB at most.
    ///
    /// A longer value is cut and marked, and its formatting stops at the limit.
    pub fn with_value_limit(mut self, bytes: usize) -> Self {
        self.fields.value_limit = bytes;
        self.require(bytes <= MAX_VALUE_LIMIT, "with_value_limit", "it can be 1 MiB at most")
    }

    /// Sets whether self time is split into time on the CPU, blocked and preempted. By default it is if there is an
    /// output with a timeline, and during `ctl record`.
    ///
    /// It needs Linux with `/proc`, and the real clock. Elsewhere those figures are `None`.
    pub fn with_cpu_time(mut self, enabled: bool) -> Self {
        self.cpu_time = Some(enabled);
        self
    }

    /// Samples the stack of each thread that records spans, `hertz` times in each second of its CPU time, so that the
    /// commands can name the function that a span's time went to. 99 is a good rate. 0, the default, takes no samples.
    ///
    /// The samples go into the timeline, so they need an output other than Prometheus, or the control socket. They work
    /// on Linux, on x86-64 and aarch64. Wherever they cannot be taken, one notice says why, and all else goes on. A rate
    /// above 1000 is taken as 1000.
    #[cfg(feature = "stacks")]
    pub fn with_stack_samples(mut self, hertz: u32) -> Self {
        self.stack_samples = hertz;
        self
    }

    /// Splits the section of each span that has this field into one group for each value. The value at close decides.
    ///
    /// Call it again to add more fields. A span is split by the first of them that it has, and otherwise by `otel.name`.
    ///
    /// The value names the group even if fields are off or this field is hidden. A [notice](Builder::with_notices) tells
    /// you if the field is hidden, or if by the end no span has had any of the fields.
    pub fn with_group_by(mut self, field: impl Into<String>) -> Self {
        self.group_by.push(field.into());
        self
    }

    /// Sets how many groups one callsite or counter can have: 256 by default. Further values share an overflow group.
    pub fn with_group_limit(mut self, groups: usize) -> Self {
        self.group_limit = groups;
        self
    }

    /// Sets the γ of the exponential averages, `avg = γ·avg + (1−γ)·sample`: from 0 to 1, and 0.85 by default.
    pub fn with_gamma(mut self, gamma: f64) -> Self {
        self.gamma = gamma;
        self.require((0.0..=1.0).contains(&gamma), "with_gamma", "it must be from 0 to 1")
    }

    /// Sets how many bytes of records may wait for the outputs: 64 MiB by default, and 1 KiB at least.
    ///
    /// When the budget is used up, new records are dropped and counted. Records that end a recorded call or entry are
    /// still kept.
    pub fn with_buffer_budget(mut self, bytes: usize) -> Self {
        self.buffer_budget = bytes;
        self.require(bytes >= MIN_BUFFER_BUDGET, "with_buffer_budget", "it must be 1 KiB at least")
    }

    /// Sets how many bytes all threads together may use for their own statistics: 256 MiB by default.
    ///
    /// Beyond the budget, threads share a section's histograms under a lock. That is slower, but just as exact.
    pub fn with_statistics_budget(mut self, bytes: usize) -> Self {
        self.statistics_budget = bytes;
        self
    }

    /// Makes threads wait when the buffer budget is used up, instead of dropping records.
    ///
    /// The waits show in the recorded times.
    pub fn with_lossless(mut self, lossless: bool) -> Self {
        self.lossless = lossless;
        self
    }

    /// Sets how often the records of all threads, idle ones included, go to the outputs: every 100 ms by default, and
    /// 1 ms at least.
    pub fn with_flush_interval(mut self, interval: Duration) -> Self {
        self.flush_interval = interval.min(MAX_TIME);
        self.require(interval >= MIN_TIME, "with_flush_interval", "it must be 1 ms at least")
    }

    /// Sets how long a flush, or the end of the guard, waits for the outputs: 10 s by default, and 1 ms at least.
    ///
    /// If a file or a sink takes longer, the result is [`Error::Timeout`]. Data that an OpenTelemetry collector has not
    /// accepted by then is counted in the summary.
    pub fn with_flush_timeout(mut self, timeout: Duration) -> Self {
        self.flush_timeout = timeout.min(MAX_TIME);
        self.require(timeout >= MIN_TIME, "with_flush_timeout", "it must be 1 ms at least")
    }

    /// Sets how often the [counters](crate::counters) are sampled for the outputs: at the flush interval by default,
    /// and 1 ms at least.
    pub fn with_sample_period(mut self, period: Duration) -> Self {
        self.sample_period = Some(period.min(MAX_TIME));
        self.require(period >= MIN_TIME, "with_sample_period", "it must be 1 ms at least")
    }

    /// Creates the counters of these sections at the start. Write each as `name` or `name[group]`.
    ///
    /// Arm's tools can only select counters that existed before their capture started.
    pub fn with_section_counters(mut self, labels: impl IntoIterator<Item: Into<String>>) -> Self {
        self.sections.extend(labels.into_iter().map(Into::into));
        self
    }

    /// Sets whether the capture is completed when the process exits, or aborts in a panic. It is by default.
    ///
    /// This installs an `atexit` hook and a panic hook. The panic hook calls the previous one, so set your own before
    /// you call `build`.
    pub fn with_exit_hooks(mut self, enabled: bool) -> Self {
        self.hooks.exit = enabled;
        self
    }

    /// Sets whether every panic, caught or not, waits for a flush. It is off by default.
    ///
    /// Turn it on if your own panic hook calls `process::abort`, which the recorder cannot foresee.
    pub fn with_flush_on_panic(mut self, enabled: bool) -> Self {
        self.hooks.panics = enabled;
        self
    }

    /// Sets whether the capture is completed before SIGINT, SIGTERM or SIGHUP ends the process. It is off by default,
    /// except for [`init`](crate::init) and [`layer`](crate::layer).
    ///
    /// A signal that the program handles or ignores is left alone. This option only works on Unix.
    pub fn with_signal_handlers(mut self, enabled: bool) -> Self {
        self.signal_handlers = Some(enabled);
        self
    }

    /// Passes the recorder's notices to `listener`, instead of printing them on standard error.
    ///
    /// Each notice is one call: a failed output, a timeout, a full file, a dump, a doubtful setting. The recorder holds
    /// none of its locks during a call. Most calls come from one of its own threads, where spans and events are not
    /// recorded.
    pub fn with_notices(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.notifier = Notifier::new(listener);
        self
    }

    /// Sets whether the table of sections is printed when the guard ends. It is off by default, except for
    /// [`init`](crate::init) and [`layer`](crate::layer) without an output.
    ///
    /// The table goes to standard error, even if the [notices](Builder::with_notices) have a listener.
    pub fn with_report(mut self, report: bool) -> Self {
        self.report = Some(report);
        self
    }

    /// Takes times from another clock, such as a [`ManualClock`](crate::ManualClock).
    pub fn with_clock(mut self, clock: impl Into<Clock>) -> Self {
        self.clock = clock.into();
        self
    }

    /// Notes that an option is invalid. `build` returns the first such error.
    fn refuse(&mut self, option: &str, problem: String) {
        // The problem may quote a value that has several lines, as a block in a YAML file does.
        let problem = Escaped(problem).to_string();
        if self.on_error == OnError::Skip && option.starts_with(env::PREFIX) {
            self.skip_variable(option, &problem);
            return;
        }
        self.error.get_or_insert(Error::Option { option: option.to_owned(), problem });
    }

    /// Refuses the option unless `condition` holds.
    fn require(mut self, condition: bool, option: &str, problem: &str) -> Self {
        if !condition {
            self.refuse(option, problem.to_owned());
        }
        self
    }

    /// Opens the outputs and starts recording. Add the layer to a subscriber, and keep the guard until the program ends.
    ///
    /// # Errors
    ///
    /// Returns an error if an option or a variable is invalid, if a file cannot be created or another recorder is
    /// writing it, or if a thread cannot be started.
    pub fn build(self) -> Result<(Layer, Guard), Error> {
        let (intake, guard) = self.start_with_notices()?;
        Ok((Layer::new(intake), guard))
    }

    /// Like [`build`](Builder::build), but returns a whole subscriber. It costs less, and cannot have other layers.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`build`](Builder::build).
    pub fn build_subscriber(self) -> Result<(Subscriber, Guard), Error> {
        let (intake, guard) = self.start_with_notices()?;
        Ok((Subscriber::new(intake), guard))
    }

    /// Starts the recorder, and then tells the user about doubtful settings. A failed start has only its error.
    fn start_with_notices(self) -> Result<(Arc<Intake>, Guard), Error> {
        let notices = self.setting_notices();
        let notifier = self.notifier.clone();
        let started = self.start()?;
        for notice in notices {
            notifier.tell(notice);
        }
        Ok(started)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("file", &self.file.path).field("filter", &self.filter).finish_non_exhaustive()
    }
}
