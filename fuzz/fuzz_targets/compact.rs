//! The reader of compact captures, behind its checksums, and all that takes its records.

#![no_main]

use tracing_timeline_fuzz::checks;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::capture(&checks::in_blocks(bytes));
});
