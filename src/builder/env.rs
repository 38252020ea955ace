//! Reads the `TRACING_TIMELINE_*` variables into the builder.
//!
//! To add a variable, add one `apply` line to the method for its group of options, and a row to
//! `docs/configuration.md`. If it only works together with another option, add it to `notices.rs` too.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::flight::FlightSettings;
use super::values::{event_types, flight_size, gamma, is_off, list_or_off, or_off, or_off_word, sample_rate, text};
use super::{Builder, OnError};
use crate::Error;
use crate::intake::Propagation;
use crate::settings::{self, Parsed, count, file_size, labels, names, size, switch, time, unquote};

pub(super) const PREFIX: &str = "TRACING_TIMELINE_";

/// The variables whose value is a time.
const TIME_VARIABLES: [&str; 10] = [
    "ROTATION_INTERVAL",
    "FLIGHT_WINDOW",
    "DUMP_ON_SLOW",
    "DUMP_ON_HANG",
    "DUMP_INTERVAL",
    "FLUSH_INTERVAL",
    "FLUSH_TIMEOUT",
    "SAMPLE_PERIOD",
    "OTLP_KEEP_SLOW",
    "OTLP_RETRY_LIMIT",
];

impl Builder {
    /// Lets environment variables override the options that were set before this call.
    ///
    /// Each method `with_x` has a variable `TRACING_TIMELINE_X`, except for the sink, the notices and the clock. An
    /// empty variable counts as unset, and `off` turns off whatever can be off. `TRACING_TIMELINE_HIDDEN_FIELDS` only
    /// adds to the hidden fields. If there is an export to OpenTelemetry, the `OTEL_*` variables override its options.
    ///
    /// A variable that has no effect gets a [notice](Builder::with_notices), and so does an unknown one with our
    /// prefix. That is not an error, since it may be meant for a program with a later version of this crate.
    pub fn with_default_env(self) -> Self {
        let requested = RefCell::new(Vec::new());
        let mut builder = self.with_variables(|name| {
            requested.borrow_mut().push(name.to_owned());
            std::env::var_os(name)
        });
        for name in unknown_variables(&requested.into_inner()) {
            builder.add_notice(format!("{} is ignored, since there is no such option", name.escape_debug()));
        }
        builder
    }

    /// Applies the variables that `get` returns by their full names.
    pub(super) fn with_variables(mut self, get: impl Fn(&str) -> Option<OsString>) -> Builder {
        if is_sdk_disabled(&get) {
            self.propagation = Propagation::PassThrough;
        }
        Variables { builder: self, get: &get }
            .apply_file()
            .apply("LIVE", or_off(text), |builder, address| match address {
                Some(address) => builder.with_live(address),
                None => Builder { live: None, ..builder },
            })
            // These two are read in every build, so that the recorder can name the feature that is missing.
            .apply("CONTROL", switch, |builder, is_on| builder.edit(|builder| builder.control.is_on = is_on))
            .apply_path("CONTROL_FOLDER", |builder, folder| builder.edit(|builder| builder.control.folder = folder))
            .apply_flight_recorder()
            .apply_endings()
            .apply_what_is_recorded()
            .apply_statistics()
            .apply_delivery()
            .apply_otlp()
            .apply_prometheus()
            .note_times_in_months()
            .builder
    }

    /// Changes options directly, where no public method does it.
    fn edit(mut self, change: impl FnOnce(&mut Builder)) -> Builder {
        change(&mut self);
        self
    }

    /// Adds the names in `TRACING_TIMELINE_HIDDEN_FIELDS`. A variable can never reveal what the program hides.
    fn with_hidden_list(mut self, list: String) -> Builder {
        let hidden = names(&list);
        if settings::is_bracketed(&list) {
            self.add_notice(format!(
                "{PREFIX}HIDDEN_FIELDS takes names without brackets or quotes, so `{}` is read as `{}`",
                list.replace(char::is_control, " "),
                hidden.join(",").escape_debug()
            ));
        }
        if is_off(&list) && !self.fields.hidden.is_empty() {
            self.add_notice(format!("{PREFIX}HIDDEN_FIELDS only adds names, so the program's own stay hidden"));
        }
        self.with_hidden_fields(hidden)
    }
}

/// Returns `true` if OpenTelemetry's switch for all of its signals is set. Any value but `true` leaves them on.
pub(super) fn is_sdk_disabled(get: &dyn Fn(&str) -> Option<OsString>) -> bool {
    get("OTEL_SDK_DISABLED").is_some_and(|value| unquote(&value.to_string_lossy()).eq_ignore_ascii_case("true"))
}

/// Returns the names of the variables that are set and have our prefix, in any case, but are not among `requested`.
fn unknown_variables(requested: &[String]) -> Vec<String> {
    let mut unknown = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let upper_case = name.to_ascii_uppercase();
        if !upper_case.starts_with(PREFIX) || unquote(&value.to_string_lossy()).is_empty() {
            continue;
        }
        // Only Windows ignores the case of a variable's name.
        let effective_name = if cfg!(windows) { upper_case } else { name.to_string() };
        if !requested.contains(&effective_name) && !is_read_elsewhere(&effective_name) {
            unknown.push(name.into_owned());
        }
    }
    unknown
}

/// Returns `true` for the variable of the command, and for those of the OTLP export in a build without it.
fn is_read_elsewhere(name: &str) -> bool {
    name == "TRACING_TIMELINE_READ_UNLIMITED" || (!cfg!(feature = "otlp") && name.starts_with("TRACING_TIMELINE_OTLP_"))
}

/// Parses a variable's text and sets its option. If the text cannot be parsed, the builder comes back unchanged.
type Setter<'a> = &'a dyn Fn(Builder, &str) -> (Builder, Parsed<()>);

/// A builder to which variables are being applied.
pub(super) struct Variables<'a> {
    pub(super) builder: Builder,
    /// Returns the value of a variable, by its full name.
    pub(super) get: &'a dyn Fn(&str) -> Option<OsString>,
}

impl Variables<'_> {
    fn apply_file(self) -> Self {
        self.apply_path("FILE", |builder, path| match path {
            Some(path) => builder.with_file(path),
            None => builder.edit(|builder| builder.file.path = None),
        })
        .apply("SIZE_LIMIT", or_off_word(file_size), |builder, bytes| {
            builder.with_size_limit(bytes.unwrap_or(u64::MAX))
        })
        .apply("SIZE_LIMIT_ACROSS_RUNS", switch, Builder::with_size_limit_across_runs)
        .apply("ROTATION_SIZE", or_off(file_size), |builder, bytes| match bytes {
            Some(bytes) => builder.with_rotation_size(bytes),
            None => builder.edit(|builder| builder.file.rotation_size = None),
        })
        .apply("ROTATION_INTERVAL", or_off(time), |builder, interval| match interval {
            Some(interval) => builder.with_rotation_interval(interval),
            None => builder.edit(|builder| builder.file.rotation_interval = None),
        })
    }

    /// `DUMP_FILE` and `FLIGHT_RECORDER` come last, because turning them off overrides the variables before them.
    fn apply_flight_recorder(self) -> Self {
        self.apply("FLIGHT_WINDOW", or_off(time), |builder, window| match window {
            Some(window) => builder.with_flight_window(window),
            None => builder.edit(|builder| builder.flight.window = None),
        })
        .apply("DUMP_ON_SLOW", or_off(time), |builder, slow| {
            builder.edit(|builder| builder.flight.triggers.slow = slow)
        })
        .apply("DUMP_ON_HANG", or_off(time), |builder, hang| {
            builder.edit(|builder| builder.flight.triggers.hang = hang)
        })
        .apply("DUMP_SECTIONS", list_or_off(labels), |builder, labels| {
            builder.with_dump_sections(labels.unwrap_or_default())
        })
        .apply("DUMP_ON_ERROR", switch, Builder::with_dump_on_error)
        .apply("DUMP_ON_PANIC", switch, Builder::with_dump_on_panic)
        .apply("DUMP_ON_SIGNAL", switch, Builder::with_dump_on_signal)
        .apply("DUMP_INTERVAL", or_off(time), |builder, interval| {
            builder.with_dump_interval(interval.unwrap_or(Duration::ZERO))
        })
        .apply("DUMP_LIMIT", or_off_word(count), |builder, dumps| builder.with_dump_limit(dumps.unwrap_or(usize::MAX)))
        .apply_path("DUMP_FILE", |builder, path| match path {
            Some(path) => builder.with_dump_file(path),
            None => builder.edit(|builder| builder.flight.clear_triggers()),
        })
        .apply("FLIGHT_RECORDER", or_off(flight_size), |builder, bytes| match bytes {
            Some(bytes) => builder.with_flight_recorder(bytes),
            None => Builder { flight: FlightSettings::default(), ..builder },
        })
    }

    fn apply_endings(self) -> Self {
        self.apply("EXIT_HOOKS", switch, Builder::with_exit_hooks)
            .apply("FLUSH_ON_PANIC", switch, Builder::with_flush_on_panic)
            .apply("SIGNAL_HANDLERS", switch, Builder::with_signal_handlers)
            .apply("REPORT", switch, Builder::with_report)
    }

    fn apply_what_is_recorded(self) -> Self {
        let is_lenient = self.builder.on_error == OnError::Skip;
        let set_filter = |builder: Builder, filter: String| {
            if is_lenient { builder.with_lenient_filter(&filter) } else { builder.with_filter(filter) }
        };
        self.apply("FILTER", text, set_filter)
            .apply("EVENT_TYPES", event_types, Builder::with_event_types)
            .apply("FIELDS", switch, Builder::with_fields)
            .apply("HIDDEN_FIELDS", text, Builder::with_hidden_list)
            .apply("ONLY_FIELDS", list_or_off(names), |builder, names| match names {
                Some(names) => builder.with_only_fields(names),
                None => builder.edit(|builder| builder.fields.only = None),
            })
            .apply("VALUE_LIMIT", size, Builder::with_value_limit)
            .apply("CPU_TIME", switch, Builder::with_cpu_time)
            // It is read in every build, so that the recorder can name the feature that is missing.
            .apply("STACK_SAMPLES", sample_rate, |builder, hertz| Builder { stack_samples: hertz, ..builder })
    }

    fn apply_statistics(self) -> Self {
        self.apply("GROUP_BY", list_or_off(names), |builder, fields| Builder {
            group_by: fields.unwrap_or_default(),
            ..builder
        })
        .apply("COUNTER_FIELDS", list_or_off(names), |mut builder, fields| {
            builder.fields.counter_fields.clear();
            builder.with_counter_fields(fields.unwrap_or_default())
        })
        .apply("GROUP_LIMIT", count, Builder::with_group_limit)
        .apply("GAMMA", gamma, Builder::with_gamma)
        .apply("STATISTICS_BUDGET", size, Builder::with_statistics_budget)
        .apply("SECTION_COUNTERS", list_or_off(labels), |builder, labels| match labels {
            Some(labels) => builder.with_section_counters(labels),
            None => Builder { sections: Vec::new(), ..builder },
        })
    }

    /// Applies the options for how records reach the outputs.
    fn apply_delivery(self) -> Self {
        self.apply("BUFFER_BUDGET", size, Builder::with_buffer_budget)
            .apply("LOSSLESS", switch, Builder::with_lossless)
            .apply("FLUSH_INTERVAL", time, Builder::with_flush_interval)
            .apply("FLUSH_TIMEOUT", or_off_word(time), |builder, timeout| {
                builder.with_flush_timeout(timeout.unwrap_or(Duration::MAX))
            })
            .apply("SAMPLE_PERIOD", time, Builder::with_sample_period)
    }

    /// Adds a notice for a time such as `5M`. In a size `M` and `m` are the same, but in a time `M` means months.
    fn note_times_in_months(mut self) -> Self {
        for name in TIME_VARIABLES {
            let value = (self.get)(&format!("{PREFIX}{name}")).unwrap_or_default();
            if value.to_string_lossy().split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
                self.builder.add_notice(format!("the `M` in {PREFIX}{name} means months. Write `m` for minutes."));
            }
        }
        self
    }

    /// Refuses an export in a build that cannot make one. The value is not repeated, since a URL can hold a password.
    #[cfg(not(feature = "otlp"))]
    fn apply_otlp(mut self) -> Self {
        let name = format!("{PREFIX}OTLP");
        let value = (self.get)(&name).unwrap_or_default();
        let value = value.to_string_lossy();
        if !unquote(&value).is_empty() && !is_off(&value) {
            self.builder.refuse(&name, "this program was built without the feature `otlp` of tracing-timeline".into());
        }
        self
    }

    /// Adds a notice if metrics are asked for in a build that has none.
    #[cfg(not(feature = "prometheus"))]
    fn apply_prometheus(self) -> Self {
        let reason = "this program was built without the feature `prometheus` of tracing-timeline";
        self.apply("PROMETHEUS", or_off(text), |mut builder, address| {
            if address.is_some() {
                builder.add_notice(format!("{PREFIX}PROMETHEUS has no effect, since {reason}"));
            }
            builder
        })
        .apply("PROMETHEUS_SERIES_LIMIT", text, |builder, _| builder)
    }

    /// Parses the variable `TRACING_TIMELINE_{short_name}` and passes its value to `set`, unless it is unset or empty.
    ///
    /// If `parse` or `set` refuses the value, the builder's error names the variable.
    pub(super) fn apply<T>(
        self,
        short_name: &str,
        parse: impl Fn(&str) -> Parsed<T>,
        set: impl Fn(Builder, T) -> Builder,
    ) -> Self {
        self.apply_setter(short_name, &|builder, text| match parse(text) {
            Ok(value) => (set(builder, value), Ok(())),
            Err(problem) => (builder, Err(problem)),
        })
    }

    /// The body of [`Variables::apply`]. It is not generic, so that it is compiled once and not for each variable.
    fn apply_setter(mut self, short_name: &str, setter: Setter<'_>) -> Self {
        let name = format!("{PREFIX}{short_name}");
        let value = (self.get)(&name).unwrap_or_default();
        let written = value.to_string_lossy();
        let text = unquote(&written);
        if text.is_empty() {
            return self;
        }
        let set = |builder| match value.to_str() {
            Some(_) => setter(builder, text),
            None => (builder, Err("it is not UTF-8")),
        };
        if self.builder.on_error == OnError::Skip {
            let (trial, parsed) = set(Builder::for_trial());
            let problem = match trial.error {
                Some(Error::Option { problem, .. }) => Some(problem),
                _ => parsed.err().map(str::to_owned),
            };
            if let Some(problem) = problem {
                self.builder.skip_variable(&name, &format!("cannot use {written:?}: {problem}"));
                return self;
            }
        }
        if !is_off(text) {
            self.builder.active_variables.push(short_name.to_owned());
        }

        // Sets an earlier error aside, so that any error from here on is known to be this variable's.
        let earlier_error = self.builder.error.take();
        let (builder, parsed) = set(self.builder);
        self.builder = builder;
        if let Err(problem) = parsed {
            self.builder.refuse(&name, problem.to_owned());
        }
        if let Some(Error::Option { option, problem }) = &mut self.builder.error {
            *option = name;
            *problem = format!("cannot use {written:?}: {problem}");
        }
        self.builder.error = earlier_error.or(self.builder.error);
        self
    }

    /// Like [`Variables::apply`], for a path, which need not be UTF-8. `set` gets `None` if the variable is off.
    fn apply_path(mut self, short_name: &str, set: fn(Builder, Option<PathBuf>) -> Builder) -> Self {
        match (self.get)(&format!("{PREFIX}{short_name}")) {
            Some(path) if path.to_str().is_none() => {
                self.builder = set(self.builder, Some(path.into()));
                self
            }
            _ => self.apply(short_name, or_off(|path| Ok(PathBuf::from(path))), set),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies variables to a builder on which the program has set some options.
    fn with(variables: &[(&str, &str)]) -> Builder {
        let get = |name: &str| {
            let (_, value) = variables.iter().find(|(known, _)| format!("{PREFIX}{known}") == name)?;
            Some(value.into())
        };
        crate::builder()
            .with_file("code")
            .with_lossless(true)
            .with_group_by("a")
            .with_hidden_fields(["pin"])
            .with_variables(get)
    }

    #[test]
    fn empty_variables_leave_the_code_alone() {
        let builder = with(&[("FILE", ""), ("LOSSLESS", " "), ("GROUP_BY", "\"\"\r")]);
        assert_eq!(builder.file.path, Some("code".into()));
        assert!(builder.lossless);
        assert_eq!(builder.group_by, ["a"]);
    }

    #[test]
    fn variables_override_the_code() {
        let builder = with(&[
            ("FILE", "x"),
            ("LOSSLESS", "OFF"),
            ("REPORT", "Yes"),
            ("GAMMA", "0.5"),
            ("GROUP_LIMIT", "7"),
            ("GROUP_BY", "b, c"),
            ("COUNTER_FIELDS", "queue, shard queue"),
            ("HIDDEN_FIELDS", "key"),
            ("ONLY_FIELDS", "n, pin, key"),
            ("SECTION_COUNTERS", "load, request[GET /]"),
        ]);
        assert_eq!(builder.file.path, Some("x".into()));
        assert!(!builder.lossless);
        assert_eq!(builder.report, Some(true));
        assert_eq!(builder.gamma, 0.5);
        assert_eq!(builder.group_limit, 7);
        assert_eq!(builder.group_by, ["b", "c"]);
        assert_eq!(builder.fields.counter_fields, ["queue", "shard"]);
        assert_eq!(["n", "pin", "key", "other"].map(|name| builder.fields.allow(name)), [true, false, false, false]);
        assert_eq!(builder.sections, ["load", "request[GET /]"]);
    }

    #[test]
    fn the_flight_recorder_can_be_switched_on_and_off() {
        let is_on = |variables: &[(&str, &str)]| with(variables).flight.is_on();
        assert!(is_on(&[("FLIGHT_RECORDER", "on")]));
        assert!(is_on(&[("DUMP_ON_SLOW", "1s")]));
        assert!(!is_on(&[("DUMP_ON_SLOW", "off")]));
        assert!(!is_on(&[("DUMP_ON_ERROR", "1"), ("FLIGHT_RECORDER", "0")]));
        assert!(!is_on(&[("DUMP_ON_ERROR", "1"), ("DUMP_FILE", "off")]));
    }

    #[test]
    fn cpu_time_and_stack_samples_have_variables() {
        assert_eq!(with(&[]).cpu_time, None);
        assert_eq!(with(&[("CPU_TIME", "off")]).cpu_time, Some(false));
        for (value, hertz) in [("", 0), ("250", 250), ("1", 1), ("on", 99), ("0", 0), ("off", 0)] {
            assert_eq!(with(&[("STACK_SAMPLES", value)]).stack_samples, hertz, "{value}");
        }
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        for (name, value) in [
            ("LOSSLESS", "maybe"),
            ("GAMMA", "1.5"),
            ("GAMMA", "0,5"),
            ("GAMMA", "NaN"),
            ("BUFFER_BUDGET", "1"),
            ("BUFFER_BUDGET", "-4m"),
            ("FILTER", "app=loud"),
            ("FLUSH_INTERVAL", "100"),
            ("FLUSH_TIMEOUT", "0s"),
            ("VALUE_LIMIT", "1g"),
            ("GROUP_LIMIT", "x"),
            ("COUNTER_FIELDS", "a b c d e f g h i j k l m n o p q"),
            ("EVENT_TYPES", "default,operator"),
            ("EVENT_TYPES", "512"),
            ("LIVE", "somewhere"),
            ("SIZE_LIMIT", "0"),
            ("ROTATION_INTERVAL", "10"),
            ("FLIGHT_RECORDER", "30s"),
            ("DUMP_ON_HANG", "1"),
            ("SAMPLE_PERIOD", "10us"),
            ("CPU_TIME", "99"),
            ("STACK_SAMPLES", "10ms"),
            ("STACK_SAMPLES", "-1"),
        ] {
            let message = with(&[(name, value)]).error.unwrap().to_string();
            assert!(message.starts_with(&format!("{PREFIX}{name}: cannot use {value:?}: ")), "{message}");
        }
    }
}
