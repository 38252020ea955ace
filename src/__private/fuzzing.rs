//! Checks that the parsers of text must pass for any input. The fuzzers run them, and so do the unit tests.
//!
//! A parser that is private to its module has its check there, in a file named `checks.rs`.

use crate::Builder;
use crate::record::{Attachment, Extension, TraceContext};
use crate::rules::Rule;
use crate::settings::{self, comparison};

/// Gives `text` to the parsers of everything that a user types: variables, filters, rules and conditions.
///
/// # Panics
///
/// Panics if one of them breaks its promise.
pub fn fuzz_text(text: &str) {
    check_values(text);
    check_rule(text);
    check_extension(text);
    crate::intake::Filter::check_text(text);
    #[cfg(feature = "analysis")]
    check_condition(text);
    // Setting every variable takes far longer than all the rest, so only one input in eight is used for that.
    if crc32fast::hash(text.as_bytes()).is_multiple_of(8) {
        check_variables(text);
    }
}

/// Gives `bytes` to the parsers of everything that comes from another program: headers, replies, requests and symbols.
///
/// # Panics
///
/// Panics if one of them breaks its promise.
pub fn fuzz_messages(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    check_trace_context(&text);
    #[cfg(feature = "tower")]
    crate::tower::check_headers(bytes);
    #[cfg(feature = "otlp")]
    crate::otlp::check_reply(bytes);
    #[cfg(all(feature = "control", unix))]
    crate::control::check_messages(bytes);
    #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64", not(tracing_timeline_portable)))]
    assert!(crate::sampler::function_name(&text).len() <= 200);
}

fn check_variables(text: &str) {
    Builder::check_variables(text);
    #[cfg(feature = "otlp")]
    crate::otlp::Config::check_variables(text);
}

fn check_values(text: &str) {
    if let Ok(time) = settings::time(text) {
        assert_eq!(settings::time(&humantime::format_duration(time).to_string()), Ok(time));
    }
    if let Ok(bytes) = settings::file_size(text) {
        assert_eq!(settings::file_size(&bytes.to_string()), Ok(bytes));
    }
    if let Ok(number) = comparison::number_limit(text) {
        assert_eq!(comparison::number_limit(&number.to_string()), Ok(number));
    }
    for item in settings::names(text).iter().chain(&settings::labels(text)) {
        assert!(!item.is_empty() && text.contains(item));
    }
}

fn check_rule(text: &str) {
    match text.parse::<Rule>() {
        Ok(rule) => {
            let finding = rule.check(&crate::Snapshot::default());
            assert_eq!(finding.verdict, crate::rules::Verdict::CannotTell, "no evidence gives {finding}");
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

#[cfg(feature = "analysis")]
fn check_condition(text: &str) {
    use crate::analysis::calls::{Condition, parse_trace_id};

    match Condition::parse(text) {
        Ok(condition) => assert!(!condition.explain_absence(["route", "otel.name", text].into_iter()).is_empty()),
        Err(hint) => assert!(!hint.is_empty()),
    }
    if let Ok(id) = parse_trace_id(text) {
        assert_eq!(parse_trace_id(&format!("{id:032x}")), Ok(id));
    }
}

fn check_extension(text: &str) {
    if let Some(extension) = Extension::parse(text) {
        assert_eq!(Extension::parse(&extension.to_string()), Some(extension));
    }
    if let Some(attachment) = Attachment::parse(text) {
        let written = attachment.to_string();
        assert_eq!(Attachment::parse(&written).map(|again| again.to_string()), Some(written));
    }
}

/// Takes the first line as a `traceparent` and the rest as its `tracestate`.
fn check_trace_context(text: &str) {
    let (parent, state) = text.split_once('\n').unwrap_or((text, ""));
    let Ok(context) = TraceContext::from_traceparent(parent) else { return };
    let context = context.with_tracestate(state);
    assert!(context.tracestate().len() <= 512);
    let forwarded = TraceContext::from_traceparent(&context.traceparent()).expect("it is our own header");
    assert_eq!(forwarded.with_tracestate(context.tracestate()), context);
    assert_eq!(TraceContext::from_text(&context.to_text()), Some(context));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seeds(target: &str) -> Vec<String> {
        let path = format!("{}/tests/data/seeds/{target}.txt", env!("CARGO_MANIFEST_DIR"));
        let lines = std::fs::read_to_string(path).unwrap();
        lines.lines().map(|line| line.replace(r"\n", "\n").replace(r"\t", "\t")).collect()
    }

    /// Returns every start of each seed, so that each parser sees its input cut everywhere.
    fn cut_seeds(target: &str) -> Vec<String> {
        let mut texts = Vec::new();
        for seed in seeds(target) {
            texts.extend(seed.char_indices().map(|(end, _)| seed[..end].to_owned()));
            texts.push(seed);
        }
        assert!(texts.len() > 500);
        texts
    }

    #[test]
    fn every_variable_passes_its_checks_with_every_seed() {
        for seed in seeds("text") {
            check_variables(&seed);
        }
    }

    #[test]
    fn typed_text_passes_its_checks() {
        for text in cut_seeds("text") {
            fuzz_text(&text);
        }
    }

    #[test]
    fn a_value_with_several_lines_gets_messages_of_one_line() {
        for text in ["info\nmy_app=debug", "a=\u{1b}[2J", "a\nb"] {
            check_variables(text);
        }
    }

    #[test]
    fn messages_pass_their_checks() {
        for text in cut_seeds("messages") {
            fuzz_messages(text.as_bytes());
        }
    }
}
