//! Checks that no value of a variable does harm. The unit tests and the fuzzer both run this.

use super::{Builder, OnError};

impl Builder {
    /// Sets all variables to `text`, once as `build` reads them and once as `layer` does. Nothing is started.
    ///
    /// # Panics
    ///
    /// Panics if a message is not one line, or if a variable would keep a recorder without a guard from starting.
    pub(crate) fn check_variables(text: &str) {
        for on_error in [OnError::Fail, OnError::Skip] {
            let builder = Builder { on_error, ..Builder::default() }.with_variables(|_| Some(text.into()));
            assert!(on_error == OnError::Fail || builder.error.is_none(), "{:?}", builder.error);
            let mut messages = builder.setting_notices();
            messages.extend(builder.error.as_ref().map(ToString::to_string));
            for message in messages {
                assert!(!message.contains(char::is_control), "{message:?}");
            }
        }
    }
}
