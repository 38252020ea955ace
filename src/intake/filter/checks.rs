//! Checks the filter's parser and its advice. The unit tests and the fuzzer both run this.

use tracing_core::Level;

use super::{Filter, RejectedSpans};

impl Filter {
    /// Parses `text`, and asks for the advice that a filter which lets nothing through gets.
    ///
    /// # Panics
    ///
    /// Panics if the hint for `tracing` would hide a level that passes, or if a notice is not one line.
    pub(crate) fn check_text(text: &str) {
        let Ok(filter) = Filter::parse(text) else { return };
        let targets = ["my_app", "my_app::größe", text];
        for target in targets {
            for level in [Level::ERROR, Level::INFO, Level::TRACE] {
                assert!(!filter.passes(target, level) || level <= filter.max_level());
            }
        }
        let rejected = targets.map(|target| RejectedSpans { target: target.to_owned(), level: Level::INFO });
        for notice in [filter.advice(&rejected), filter.early_notice().unwrap_or_default()] {
            assert!(!notice.contains(char::is_control), "{notice:?}");
        }
    }
}
