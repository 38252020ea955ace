//! The `TRACING_TIMELINE_*` variables.

use std::cell::RefCell;
use std::ffi::OsString;

use super::Builder;
use super::flight::FlightSettings;
use super::values::{Parsed, count, event_types, file_size, flight_size, labels, list, or_off, size, switch, time};
use crate::Error;

const PREFIX: &str = "TRACING_TIMELINE_";
/// How those variables start that only the readers, or only a build with the feature `otlp`, would ask for.
const ASKED_ELSEWHERE: [&str; 2] = ["TRACING_TIMELINE_READ_UNLIMITED", "TRACING_TIMELINE_OTLP_"];

impl Builder {
    /// Lets the environment override what came before: each `with_x` but the sink, the notices and the clock has a variable
    /// `TRACING_TIMELINE_X`. An empty one counts as unset, and `TRACING_TIMELINE_HIDDEN_FIELDS` only adds. If there is
    /// an export to OpenTelemetry, the `OTEL_*` variables override its options too.
    ///
    /// A variable with that prefix which is not known gets a [notice](Builder::with_notices). It is no error, since it
    /// may be meant for a program with a later version of this crate.
    pub fn with_default_env(self) -> Self {
        let asked = RefCell::new(Vec::new());
        let mut builder = self.with_variables(|name| {
            asked.borrow_mut().push(name.to_owned());
            std::env::var_os(name)
        });
        let (asked, elsewhere) = (asked.into_inner(), &ASKED_ELSEWHERE[..if cfg!(feature = "otlp") { 1 } else { 2 }]);
        let is_known = |name: &String| asked.contains(name) || elsewhere.iter().any(|start| name.starts_with(start));
        let set = std::env::vars_os().filter(|(_, value)| !value.is_empty());
        let names = set.filter_map(|(name, _)| name.into_string().ok());
        builder.unknown_variables = names.filter(|name| name.starts_with(PREFIX) && !is_known(name)).collect();
        builder
    }

    fn with_variables(mut self, get: impl Fn(&str) -> Option<OsString>) -> Builder {
        let path = |name: &str| get(&format!("{PREFIX}{name}")).filter(|path| !path.is_empty());
        self = path("FILE").into_iter().fold(self, Builder::with_file);
        self = path("DUMP_FILE").into_iter().fold(self, Builder::with_dump_file);
        Variables { builder: self, get: &get }
            .apply(
                "LIVE",
                |text| Ok(text.to_owned()),
                |builder, address| match switch(&address) {
                    Ok(false) => Builder { live: None, ..builder },
                    _ => builder.with_live(address),
                },
            )
            .apply("SIZE_LIMIT", file_size, Builder::with_size_limit)
            .apply("ROTATION_SIZE", file_size, Builder::with_rotation_size)
            .apply("ROTATION_INTERVAL", time, Builder::with_rotation_interval)
            .apply("FLIGHT_WINDOW", time, Builder::with_flight_window)
            .apply("DUMP_ON_SLOW", or_off(time), |builder, slow| builder.flight(|it| it.triggers.slow = slow))
            .apply("DUMP_ON_HANG", or_off(time), |builder, hang| builder.flight(|it| it.triggers.hang = hang))
            .apply("DUMP_SECTIONS", labels, Builder::with_dump_sections)
            .apply("DUMP_ON_ERROR", switch, Builder::with_dump_on_error)
            .apply("DUMP_ON_PANIC", switch, Builder::with_dump_on_panic)
            .apply("DUMP_INTERVAL", time, Builder::with_dump_interval)
            .apply("DUMP_LIMIT", count, Builder::with_dump_limit)
            .apply("FLIGHT_RECORDER", or_off(flight_size), |builder, bytes| match bytes {
                Some(bytes) => builder.with_flight_recorder(bytes),
                None => builder.flight(|all| *all = FlightSettings::default()),
            })
            .apply("EXIT_HOOKS", switch, Builder::with_exit_hooks)
            .apply("FLUSH_ON_PANIC", switch, Builder::with_flush_on_panic)
            .apply("SIGNAL_HANDLERS", switch, Builder::with_signal_handlers)
            .apply("FILTER", |text| Ok(text.to_owned()), Builder::with_filter)
            .apply("EVENT_TYPES", event_types, Builder::with_event_types)
            .apply("FIELDS", switch, Builder::with_fields)
            .apply("HIDDEN_FIELDS", list, Builder::with_hidden_fields)
            .apply("ONLY_FIELDS", list, Builder::with_only_fields)
            .apply("VALUE_LIMIT", size, Builder::with_value_limit)
            .apply("GROUP_BY", list, |builder, group_by| Builder { group_by, ..builder })
            .apply("GROUP_LIMIT", count, Builder::with_group_limit)
            .apply("GAMMA", |text| text.parse().map_err(|_| "write a number, such as 0.85"), Builder::with_gamma)
            .apply("BUFFER_BUDGET", size, Builder::with_buffer_budget)
            .apply("STATISTICS_BUDGET", size, Builder::with_statistics_budget)
            .apply("LOSSLESS", switch, Builder::with_lossless)
            .apply("FLUSH_INTERVAL", time, Builder::with_flush_interval)
            .apply("FLUSH_TIMEOUT", time, Builder::with_flush_timeout)
            .apply("SAMPLE_PERIOD", time, Builder::with_sample_period)
            .apply("SECTION_COUNTERS", labels, Builder::with_section_counters)
            .apply("REPORT", switch, Builder::with_report)
            .apply_otlp()
            .builder
    }

    fn flight(mut self, change: impl FnOnce(&mut FlightSettings)) -> Builder {
        change(&mut self.flight);
        self
    }
}

pub(super) struct Variables<'a> {
    pub(super) builder: Builder,
    pub(super) get: &'a dyn Fn(&str) -> Option<OsString>,
}

impl Variables<'_> {
    #[cfg(not(feature = "otlp"))]
    fn apply_otlp(mut self) -> Self {
        let name = format!("{PREFIX}OTLP");
        let value = (self.get)(&name).unwrap_or_default();
        if !matches!(value.to_string_lossy().trim(), text if text.is_empty() || switch(text) == Ok(false)) {
            self.builder.refuse(&name, "this program was built without the feature `otlp` of tracing-timeline".into());
        }
        self
    }

    pub(super) fn apply<T>(
        mut self,
        name: &str,
        parse: impl Fn(&str) -> Parsed<T>,
        set: impl Fn(Builder, T) -> Builder,
    ) -> Self {
        let name = format!("{PREFIX}{name}");
        let value = (self.get)(&name).unwrap_or_default();
        let text = value.to_string_lossy();
        if text.trim().is_empty() {
            return self;
        }
        let earlier = self.builder.error.take();
        match value.to_str().ok_or("it is not UTF-8").and_then(|text| parse(text.trim())) {
            Ok(value) => self.builder = set(self.builder, value),
            Err(problem) => self.builder.refuse(&name, problem.to_owned()),
        }
        // Whether the text or the value was refused, it is the variable that the user has to change.
        if let Some(Error::Option { option, problem }) = &mut self.builder.error {
            (*option, *problem) = (name, format!("cannot use {text:?}: {problem}"));
        }
        self.builder.error = earlier.or(self.builder.error);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::EventMask;

    fn with(variables: &[(&str, &str)]) -> Builder {
        let get = |name: &str| {
            variables.iter().find(|(known, _)| format!("{PREFIX}{known}") == name).map(|(_, value)| value.into())
        };
        crate::builder()
            .with_file("code")
            .with_lossless(true)
            .with_group_by("a")
            .with_hidden_fields(["pin"])
            .with_variables(get)
    }

    #[test]
    fn variables_override_the_code_and_empty_ones_do_not() {
        let builder =
            with(&[("FILE", ""), ("LOSSLESS", " "), ("REPORT", "Yes"), ("GAMMA", "0.5"), ("GROUP_LIMIT", "7")]);
        assert_eq!((builder.file.path.unwrap().to_str(), builder.lossless, builder.report), (Some("code"), true, true));
        assert_eq!((builder.gamma, builder.group_limit), (0.5, 7));

        let builder = with(&[
            ("FILE", "x"),
            ("LOSSLESS", "OFF"),
            ("GROUP_BY", "b, c"),
            ("HIDDEN_FIELDS", "key"),
            ("ONLY_FIELDS", "n"),
        ]);
        assert_eq!((builder.file.path.unwrap().to_str(), builder.lossless), (Some("x"), false));
        assert_eq!([builder.group_by, builder.fields.hidden], [["b", "c"], ["pin", "key"]]);
        assert_eq!(builder.fields.only.unwrap(), ["n"]);
    }

    #[test]
    fn event_types_and_sections_are_lists() {
        assert_eq!(["Default, operator_invoke", "1|2", "3"].map(event_types), [Ok(EventMask::from_bits(3)); 3]);
        assert_eq!(with(&[("SECTION_COUNTERS", "load, request[GET /]")]).sections, ["load", "request[GET /]"]);
    }

    #[test]
    fn the_flight_recorder_can_be_switched_on_and_off() {
        let is_on = |variables: &[(&str, &str)]| with(variables).flight.resolve().unwrap().map(|(it, _)| it.bytes);
        assert_eq!([is_on(&[("FLIGHT_RECORDER", "on")]), is_on(&[("DUMP_ON_SLOW", "1s")])], [Some(16 << 20); 2]);
        assert_eq!(
            [is_on(&[("DUMP_ON_SLOW", "off")]), is_on(&[("DUMP_ON_ERROR", "1"), ("FLIGHT_RECORDER", "0")])],
            [None; 2]
        );
    }

    #[test]
    fn a_bad_value_names_its_variable() {
        let bad = [
            ("LOSSLESS", "maybe"),
            ("GAMMA", "1.5"),
            ("GAMMA", "0,5"),
            ("GAMMA", "NaN"),
            ("BUFFER_BUDGET", "1"),
            ("BUFFER_BUDGET", "-4m"),
        ];
        for (name, value) in bad.into_iter().chain([
            ("FILTER", "app=loud"),
            ("FLUSH_INTERVAL", "100"),
            ("FLUSH_TIMEOUT", "0s"),
            ("VALUE_LIMIT", "1g"),
            ("GROUP_LIMIT", "x"),
            ("EVENT_TYPES", "default,operator"),
            ("EVENT_TYPES", "512"),
            ("LIVE", "somewhere"),
            ("SIZE_LIMIT", "0"),
            ("ROTATION_INTERVAL", "10"),
            ("FLIGHT_RECORDER", "30s"),
            ("DUMP_ON_HANG", "1"),
            ("SAMPLE_PERIOD", "10us"),
        ]) {
            let message = with(&[(name, value)]).error.unwrap().to_string();
            assert!(message.starts_with(&format!("{PREFIX}{name}: cannot use {value:?}: ")), "{message}");
        }
    }
}
