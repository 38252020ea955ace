//! Fuzzes the parsers of what a user types.

#![no_main]

#[allow(dead_code, reason = "the command uses more of it")]
#[path = "../../src/bin/tracing-timeline/time_of_day/mod.rs"]
mod time_of_day;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    tracing_timeline::__private::fuzz_text(&text);
    time_of_day::checks::check_text(&text);
});
