//! Checks that no value of an `OTEL_*` or proxy variable does harm. The unit tests and the fuzzer both run this.

use super::Config;
use crate::otlp::Signal;

const PASSWORD: &str = "hunter2";

impl Config {
    /// Sets all variables to `text`, and then puts `text` into a URL's password. Nothing is contacted.
    ///
    /// # Panics
    ///
    /// Panics if a message is not one line, or shows the password.
    pub(crate) fn check_variables(text: &str) {
        let config = Config::default().with_variables(&|name| (name != "REQUEST_METHOD").then(|| text.into()));
        for message in config.messages() {
            assert!(!message.contains(char::is_control), "{message:?}");
        }

        for url in [format!("http://me:{text}{PASSWORD}@otel.test"), format!("http://me:{PASSWORD}{text}@otel.test")] {
            let is_url = |name: &str| name.ends_with("_ENDPOINT") || name == "ALL_PROXY";
            let config = Config::default().with_variables(&|name| is_url(name).then(|| url.as_str().into()));
            for message in config.messages() {
                assert!(!message.contains(PASSWORD), "{message:?}");
            }
        }
    }

    /// Returns all that a user can be shown about the options.
    fn messages(&self) -> Vec<String> {
        let mut messages = self.notices.clone();
        messages.push(format!("{self:?}"));
        match self.channels[Signal::Traces].endpoint(Signal::Traces) {
            Ok(endpoint) => match self.proxies.choose(&endpoint) {
                Ok(proxy) => messages.extend(proxy.map(|proxy| proxy.to_string())),
                Err(notice) => messages.push(notice),
            },
            Err(refusal) => messages.push(refusal.into_error().to_string()),
        }
        messages
    }
}
