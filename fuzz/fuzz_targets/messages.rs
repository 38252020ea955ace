//! Fuzzes the parsers of what other programs send, and of symbols.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tracing_timeline::__private::fuzz_messages(bytes);
});
