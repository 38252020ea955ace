//! The `TRACING_TIMELINE_*` variables.

use std::ffi::OsString;
use std::time::Duration;

use super::Builder;
use super::flight::{self, FlightSettings};
use crate::Error;
use crate::record::{EventMask, EventType};

const PREFIX: &str = "TRACING_TIMELINE_";

impl Builder {
    pub(super) fn with_variables(mut self, get: impl Fn(&str) -> Option<OsString>) -> Builder {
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
            .apply("SECTIONS", labels, Builder::with_sections)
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

pub(super) type Parsed<T> = Result<T, &'static str>;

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

pub(super) fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("write 1 or 0, true or false, on or off, yes or no"),
    }
}

/// `None` for a switch that is off.
fn or_off<T>(parse: fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |text| if switch(text) == Ok(false) { Ok(None) } else { parse(text).map(Some) }
}

fn count(text: &str) -> Parsed<usize> {
    text.parse().map_err(|_| "write a whole number")
}

fn flight_size(text: &str) -> Parsed<usize> {
    if switch(text) == Ok(true) { Ok(flight::DEFAULT_BYTES) } else { size(text) }
}

fn list(text: &str) -> Parsed<Vec<String>> {
    let names = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    Ok(names.map(|name| name.trim_matches(['"', '\''])).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// As `list`, for names that can have spaces in them.
fn labels(text: &str) -> Parsed<Vec<String>> {
    let labels = text.split([',', ';', '\n']).map(|label| label.trim().trim_matches(['"', '\'']));
    Ok(labels.filter(|label| !label.is_empty()).map(str::to_owned).collect())
}

/// Names of types, or sums of their bits.
fn event_types(text: &str) -> Parsed<EventMask> {
    let bits = |word: &str| word.parse().ok().filter(|&bits| bits <= EventMask::ALL.bits()).map(EventMask::from_bits);
    let mask = |word: &String| word.parse::<EventType>().ok().map(EventMask::from).or_else(|| bits(word));
    let all = list(&text.replace('|', ","))?.iter().try_fold(EventMask::NONE, |all, word| Some(all | mask(word)?));
    all.ok_or("write event types, such as default,operator_invoke, or the sum of their bits")
}

pub(super) fn size(text: &str) -> Parsed<usize> {
    isize::try_from(file_size(text)?).map(isize::unsigned_abs).map_err(|_| "it is too large")
}

/// `k`, `m`, `g` and `t` alone are powers of 1024, as in `KiB`; `kB`, `MB`, `GB` and `TB` are powers of 1000.
fn file_size(text: &str) -> Parsed<u64> {
    const HINT: &str = "write a size, such as 4096, 64m or 64MiB";
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        "t" | "ti" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(HINT),
    };
    let bytes = number.parse::<f64>().map_err(|_| HINT)? * unit as f64;
    if bytes < u64::MAX as f64 { Ok(bytes as u64) } else { Err("it is too large") }
}

pub(super) fn time(text: &str) -> Parsed<Duration> {
    humantime::parse_duration(text).map_err(|_| "write a time with its unit, such as 100ms or 1.5 s")
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn sizes_and_times_are_read_as_people_write_them() {
        assert_eq!(["64MiB", "64m", "64 M", "0.0625g", "67108864"].map(size), [Ok(64 << 20); 5]);
        assert_eq!(size("2kB"), Ok(2000));
        assert_eq!(["1500ms", "1.5 s", "1s 500ms"].map(time), [Ok(Duration::from_millis(1500)); 3]);
    }

    #[test]
    fn event_types_and_sections_are_lists() {
        assert_eq!(["Default, operator_invoke", "1|2", "3"].map(event_types), [Ok(EventMask::from_bits(3)); 3]);
        assert_eq!(with(&[("SECTIONS", "load, request[GET /]")]).sections, ["load", "request[GET /]"]);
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
