//! Fuzzes the analyses and the converters with compact captures. The input is given valid checksums.

#![no_main]

use tracing_timeline_fuzz::{analyses, checks};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    analyses::analyses(&checks::in_blocks(bytes));
});
