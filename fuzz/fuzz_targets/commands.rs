//! The live link's handling of a server's commands.

#![no_main]

use tracing_timeline::fuzzing;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    fuzzing::commands(bytes);
});
