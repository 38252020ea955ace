//! The packet decoder, and the encoder on what it gives.

#![no_main]

use tracing_timeline_fuzz::checks;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    checks::decoder(bytes);
});
