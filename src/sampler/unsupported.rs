//! The sampler of a build that cannot take samples.

use super::Collected;
use crate::host::Notifier;
use crate::os::Clock;

/// There is no value of this type, because no sampler starts.
pub(crate) enum StackSampler {}

/// There is no value of this type either.
pub(crate) enum ThreadTimer {}

impl StackSampler {
    /// Returns the reason why there will be no samples.
    pub(crate) fn start(_hertz: u32, _clock: &Clock, _notifier: &Notifier) -> Result<StackSampler, String> {
        if cfg!(feature = "stacks") {
            Err("they work only on Linux on x86-64 and aarch64".to_owned())
        } else {
            Err("this program was built without the feature `stacks` of tracing-timeline".to_owned())
        }
    }

    pub(crate) fn attach_thread(&self) -> Option<ThreadTimer> {
        match *self {}
    }

    pub(crate) fn set_paused(&self, _is_paused: bool) {
        match *self {}
    }

    pub(crate) fn set_timers_running(&self, _are_running: bool) {
        match *self {}
    }

    pub(crate) fn collect(&self) -> Collected {
        match *self {}
    }

    pub(crate) fn stop(&self) {
        match *self {}
    }
}
