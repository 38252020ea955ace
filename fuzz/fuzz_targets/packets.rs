//! The readers of our packets and of Arm NN's, and all that takes their records.

#![no_main]

use tracing_timeline_fuzz::checks;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::capture(bytes);
});
