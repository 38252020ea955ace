//! The `OTEL_*` variables.

use std::ffi::OsString;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use super::{Channel, Config, Endpoint, LONGEST_TIME, Protocol, Temporality, endpoint};
use crate::otlp::Signal;
use crate::record::Sampler;

type Get<'a> = &'a dyn Fn(&str) -> Option<OsString>;
type Parsed<T> = Result<T, String>;

impl Config {
    /// Lets the variables override what came before.
    pub(crate) fn with_variables(self, get: Get<'_>) -> Config {
        let mut all = Variables { config: self, get };
        // The specification has any other value mean "false".
        if all.read("OTEL_SDK_DISABLED", |text| Ok(text.eq_ignore_ascii_case("true"))) == Some(true) {
            return Config { is_disabled: true, refusal: None, ..all.config };
        }
        Signal::ALL.into_iter().for_each(|signal| all.read_channel(signal));
        all.read_sampler();
        all.read_limits();
        all.set("OTEL_BSP_SCHEDULE_DELAY", millis, |config| &mut config.batch_delay);
        all.set("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", |text| positive(number(text)?), |config| &mut config.batch_spans);
        all.set("OTEL_METRIC_EXPORT_INTERVAL", |text| positive(millis(text)?), |config| &mut config.metric_interval);
        let temporalities =
            [("cumulative", Temporality::Cumulative), ("delta", Temporality::Delta), ("lowmemory", Temporality::Delta)];
        let name = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
        all.set(name, one_of(&temporalities), |config| &mut config.temporality);
        let filters = [("trace_based", true), ("always_on", true), ("always_off", false)];
        all.set("OTEL_METRICS_EXEMPLAR_FILTER", one_of(&filters), |config| &mut config.has_exemplars);

        let text = |value: Vec<u8>| String::from_utf8(value).map_err(|_| "a value is not UTF-8".to_owned());
        let attribute = |key: &str, value| Ok((percent_decode_str(key).decode_utf8_lossy().into_owned(), text(value)?));
        let attributes = all.read("OTEL_RESOURCE_ATTRIBUTES", |text| pairs(text, attribute)).unwrap_or_default();
        let service = all.read("OTEL_SERVICE_NAME", |name| Ok(("service.name".to_owned(), name.to_owned())));
        let attributes = attributes.into_iter().chain(service);
        attributes.fold(all.config, |config, (key, value)| config.with_resource_attribute(key, value))
    }
}

struct Variables<'a> {
    config: Config,
    get: Get<'a>,
}

impl Variables<'_> {
    fn read<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Option<T> {
        let value = (self.get)(name).filter(|value| !value.to_string_lossy().trim().is_empty())?;
        let parsed = value.to_str().ok_or_else(|| "it is not UTF-8".to_owned()).and_then(|text| parse(text.trim()));
        parsed.map_err(|problem| self.config.refuse(name, problem)).ok()
    }

    fn set<T>(&mut self, name: &str, parse: impl Fn(&str) -> Parsed<T>, place: impl Fn(&mut Config) -> &mut T) {
        if let Some(value) = self.read(name, parse) {
            *place(&mut self.config) = value;
        }
    }

    /// The variables that both signals share, and over them the signal's own.
    fn read_channel(&mut self, signal: Signal) {
        let own = signal.to_string().to_uppercase();
        let exporters = one_of(&[("otlp", true), ("none", false)]);
        self.set(&format!("OTEL_{own}_EXPORTER"), exporters, |config| &mut config.channels[signal].is_enabled);

        // Its own headers replace the shared ones, which can hold the key to another collector.
        let mut given_headers = None;
        for (prefix, is_whole) in [("OTEL_EXPORTER_OTLP".into(), false), (format!("OTEL_EXPORTER_OTLP_{own}"), true)] {
            let (mut channel, name) = (self.config.channels[signal].clone(), |name| format!("{prefix}_{name}"));
            let Channel { endpoint, is_insecure, protocol, gzip, timeout, .. } = &mut channel;
            if let Some(mut given) = self.read(&name("ENDPOINT"), |url| Ok(Endpoint::parse(url, &name("ENDPOINT"))?)) {
                given.is_whole = is_whole;
                *endpoint = Some(given);
            }
            let protocols = [("http/protobuf", Protocol::HttpProtobuf), ("grpc", Protocol::Grpc)];
            *protocol = self.read(&name("PROTOCOL"), one_of(&protocols)).unwrap_or(*protocol);
            let switch = one_of(&[("true", true), ("false", false)]);
            *is_insecure = self.read(&name("INSECURE"), switch).unwrap_or(*is_insecure);
            *gzip = self.read(&name("COMPRESSION"), one_of(&[("gzip", true), ("none", false)])).unwrap_or(*gzip);
            // The specification has zero mean no limit.
            let limit = |text: &str| millis(text).map(|time| if time.is_zero() { LONGEST_TIME } else { time });
            *timeout = self.read(&name("TIMEOUT"), limit).unwrap_or(*timeout);
            let given = self.read(&name("HEADERS"), |text| pairs(text, |key, value| endpoint::header(key, &value)));
            given_headers = given.or(given_headers);
            for (file, variable) in [
                (&mut channel.certificate, "CERTIFICATE"),
                (&mut channel.client_certificate, "CLIENT_CERTIFICATE"),
                (&mut channel.client_key, "CLIENT_KEY"),
            ] {
                *file = (self.get)(&name(variable)).filter(|path| !path.is_empty()).map(Into::into).or(file.take());
            }
            self.config.channels[signal] = channel;
        }
        let headers = &mut self.config.channels[signal].headers;
        given_headers.into_iter().flatten().for_each(|(name, value)| drop(headers.insert(name, value)));
    }

    fn read_sampler(&mut self) {
        let samplers = [
            ("always_on", (false, Some(1.0))),
            ("always_off", (false, Some(0.0))),
            ("traceidratio", (false, None)),
            ("parentbased_always_on", (true, Some(1.0))),
            ("parentbased_always_off", (true, Some(0.0))),
            ("parentbased_traceidratio", (true, None)),
        ];
        let Some((follows_parent, ratio)) = self.read("OTEL_TRACES_SAMPLER", one_of(&samplers)) else { return };
        let parse = |text: &str| {
            let ratio = text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            ratio.ok_or_else(|| format!("cannot use {text:?}: write a number from 0 to 1, such as 0.25"))
        };
        let ratio: f64 = ratio.or_else(|| self.read("OTEL_TRACES_SAMPLER_ARG", parse)).unwrap_or(1.0);
        self.config.sampler = Sampler::ratio(ratio).with_parent_based(follows_parent);
    }

    fn read_limits(&mut self) {
        for name in ["OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"] {
            self.set(name, number, |config| &mut config.limits.attributes);
        }
        for name in ["OTEL_ATTRIBUTE_COUNT_LIMIT", "OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT"] {
            self.set(name, number, |config| &mut config.limits.event_attributes);
        }
        for name in ["OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"] {
            self.set(name, number, |config| &mut config.limits.text);
        }
        self.set("OTEL_SPAN_EVENT_COUNT_LIMIT", number, |config| &mut config.limits.events);
        self.set("OTEL_SPAN_LINK_COUNT_LIMIT", number, |config| &mut config.limits.links);
    }
}

fn one_of<'a, T: Copy>(choices: &'a [(&str, T)]) -> impl Fn(&str) -> Parsed<T> + 'a {
    |text| {
        choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|&(_, value)| value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            format!("cannot use {text:?}: write one of {}", names.join(", "))
        })
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Parsed<T> {
    text.parse().map_err(|_| format!("cannot use {text:?}: write a whole number"))
}

fn positive<T: Default + PartialEq>(value: T) -> Parsed<T> {
    if value == T::default() { Err("it must be more than 0".to_owned()) } else { Ok(value) }
}

fn millis(text: &str) -> Parsed<Duration> {
    let time = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
    time.map(|time| time.min(LONGEST_TIME))
        .map_err(|_| format!("cannot use {text:?}: write milliseconds, such as 5000"))
}

/// `key=value,key=value`, with the values percent-encoded.
fn pairs<T>(text: &str, make: impl Fn(&str, Vec<u8>) -> Parsed<T>) -> Parsed<Vec<T>> {
    let entries = (1..).zip(text.split(',')).filter(|(_, entry)| !entry.trim().is_empty());
    entries
        .map(|(number, entry)| match entry.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
            Some((key, value)) if !key.is_empty() => make(key, percent_decode_str(value).collect()),
            _ => Err(format!("entry {number} is not key=value; write a comma in a value as %2C")),
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::otlp::config::Limits;

    fn over(config: Config, variables: &[(&str, &str)]) -> Config {
        let get = |name: &str| variables.iter().find(|(known, _)| format!("OTEL_{known}") == name);
        config.with_variables(&|name| get(name).map(|(_, value)| value.into()))
    }

    fn with(variables: &[(&str, &str)]) -> Config {
        over(Config::default(), variables)
    }

    fn urls(config: Config) -> [String; 2] {
        assert!(config.refusal.is_none());
        let url = |signal| config.channels[signal].endpoint(signal);
        Signal::ALL.map(|signal| url(signal).map_or_else(|no| no.into_error().to_string(), |url| url.to_string()))
    }

    #[test]
    fn endpoints_follow_the_specification() {
        const ENDPOINT: &str = "EXPORTER_OTLP_ENDPOINT";
        const GRPC: (&str, &str) = ("EXPORTER_OTLP_PROTOCOL", "grpc");
        let grpc = |base: &str| Signal::ALL.map(|signal| format!("{base}{}", signal.grpc_method()));
        let http = |base: &str| ["traces", "metrics"].map(|signal| format!("{base}/v1/{signal}"));
        assert_eq!(urls(with(&[(ENDPOINT, " ")])), http("http://localhost:4318"));
        assert_eq!(urls(with(&[GRPC])), grpc("http://localhost:4317"));
        assert_eq!(urls(with(&[(ENDPOINT, "HTTPS://u:p@[::1]:9/otlp/?key=1")])), http("https://[::1]:9/otlp"));
        assert_eq!(urls(Config::default().with_endpoint("http://a/v1/traces")), http("http://a"));
        assert_eq!(urls(with(&[GRPC, (ENDPOINT, "a:1")])), grpc("https://a:1"));
        assert_eq!(urls(with(&[GRPC, (ENDPOINT, "a:1"), ("EXPORTER_OTLP_INSECURE", "TRUE")])), grpc("http://a:1"));
        let no_scheme = "OTEL_EXPORTER_OTLP_ENDPOINT: the URL must start with http:// or https://";
        assert_eq!(urls(with(&[(ENDPOINT, "a:1")])), [no_scheme; 2]);

        let own = [(ENDPOINT, "http://a"), ("EXPORTER_OTLP_METRICS_ENDPOINT", "http://b")];
        assert_eq!(urls(with(&own)), ["http://a/v1/traces", "http://b/"]);
        assert_eq!(urls(with(&own).with_endpoint("http://c")), http("http://c"));
        assert_eq!(urls(over(Config::default().with_endpoint("http://c"), &own[..1])), http("http://a"));
    }

    #[test]
    fn each_variable_sets_its_option() {
        let config = with(&[
            ("EXPORTER_OTLP_HEADERS", "a=1, Authorization = Basic%20eA==,"),
            ("EXPORTER_OTLP_TRACES_HEADERS", "a=2"),
            ("EXPORTER_OTLP_METRICS_COMPRESSION", "gzip"),
            ("EXPORTER_OTLP_TIMEOUT", "250"),
            ("EXPORTER_OTLP_METRICS_TIMEOUT", "0"),
            ("EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta"),
            ("METRICS_EXEMPLAR_FILTER", "always_off"),
            ("METRIC_EXPORT_INTERVAL", "15s"),
            ("BSP_SCHEDULE_DELAY", "20"),
            ("BSP_MAX_EXPORT_BATCH_SIZE", "9"),
            ("RESOURCE_ATTRIBUTES", "service.name=a,place=K%C3%B6ln%2C DE"),
            ("SERVICE_NAME", "b"),
            ("ATTRIBUTE_COUNT_LIMIT", "1"),
            ("SPAN_ATTRIBUTE_COUNT_LIMIT", "2"),
            ("SPAN_EVENT_COUNT_LIMIT", "3"),
            ("SPAN_LINK_COUNT_LIMIT", "4"),
            ("ATTRIBUTE_VALUE_LENGTH_LIMIT", "5"),
            ("TRACES_SAMPLER", "parentbased_traceidratio"),
            ("TRACES_SAMPLER_ARG", "0.25"),
            ("TRACES_EXPORTER", "none"),
        ]);
        assert!(config.refusal.is_none());
        let [traces, metrics] = Signal::ALL.map(|signal| &config.channels[signal]);
        assert_eq!([&traces.headers["a"], &metrics.headers["a"]], ["2", "1"]);
        assert_eq!(metrics.headers["authorization"], "Basic eA==");
        assert_eq!((traces.gzip, traces.timeout.as_millis(), traces.is_enabled), (false, 250, false));
        assert_eq!((metrics.gzip, metrics.timeout, metrics.is_enabled), (true, LONGEST_TIME, true));
        assert_eq!((config.temporality, config.has_exemplars), (Temporality::Delta, false));
        assert_eq!((config.metric_interval.as_secs(), config.batch_delay.as_millis(), config.batch_spans), (15, 20, 9));
        assert_eq!(format!("{:?}", config.resource), r#"[("place", "Köln, DE"), ("service.name", "b")]"#);
        assert_eq!(config.limits, Limits { attributes: 2, events: 3, links: 4, event_attributes: 1, text: 5 });
        assert_eq!(config.sampler, Sampler::ratio(0.25).with_parent_based(true));
    }

    #[test]
    fn a_disabled_sdk_reads_nothing_else() {
        let config = with(&[("SDK_DISABLED", "True"), ("TRACES_SAMPLER", "x")]);
        assert!(!config.is_enabled() && config.refusal.is_none());
        assert!(with(&[("SDK_DISABLED", "1")]).is_enabled());
    }

    #[test]
    fn a_bad_value_names_its_variable_and_no_secret() {
        for (name, value) in [
            ("EXPORTER_OTLP_ENDPOINT", "ftp://user:secret@a"),
            ("EXPORTER_OTLP_ENDPOINT", "http://user:1/secret@a"),
            ("EXPORTER_OTLP_ENDPOINT", "http://user:secret"),
            ("EXPORTER_OTLP_ENDPOINT", "http://a:65536"),
            ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://:4318"),
            ("EXPORTER_OTLP_HEADERS", "a=1,secret"),
            ("EXPORTER_OTLP_HEADERS", "authorization: Basic secret=="),
            ("EXPORTER_OTLP_METRICS_HEADERS", "a=secret%0Ax"),
            ("EXPORTER_OTLP_HEADERS", "content-length=1"),
            ("EXPORTER_OTLP_PROTOCOL", "http/json"),
            ("EXPORTER_OTLP_COMPRESSION", "zstd"),
            ("EXPORTER_OTLP_TIMEOUT", "-1"),
            ("METRIC_EXPORT_INTERVAL", "0"),
            ("BSP_MAX_EXPORT_BATCH_SIZE", "0"),
            ("RESOURCE_ATTRIBUTES", "a"),
            ("TRACES_SAMPLER", "xray"),
            ("TRACES_SAMPLER_ARG", "NaN"),
            ("TRACES_EXPORTER", "zipkin"),
        ] {
            let message =
                with(&[(name, value), ("TRACES_SAMPLER", "traceidratio")]).refusal.unwrap().into_error().to_string();
            assert!(message.starts_with(&format!("OTEL_{name}: ")) && !message.contains("secret"), "{message}");
        }
    }
}
