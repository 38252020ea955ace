//! Entry points for the fuzzers.

/// Gives a live link any bytes as a server's, and panics unless its answers are sound.
pub fn commands(bytes: &[u8]) {
    crate::live::Client::check_commands(bytes);
}
