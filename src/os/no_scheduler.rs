//! The fallback for `scheduler.rs`, on systems that do not tell why a thread was off the CPU.

use std::convert::Infallible;

use super::{Switches, ThreadProbe};

/// No probe can be made. The field is private, so that the compiler does not warn of unreachable code in its users.
pub(crate) struct SchedulerProbe(Infallible);

impl SchedulerProbe {
    pub(crate) fn for_this_thread() -> Option<SchedulerProbe> {
        None
    }

    pub(crate) fn obstacle() -> Option<&'static str> {
        Some("it needs Linux")
    }

    pub(crate) fn close_file(&mut self) {
        match self.0 {}
    }
}

impl ThreadProbe for SchedulerProbe {
    fn cpu_nanos(&self) -> Option<u64> {
        match self.0 {}
    }

    fn switches(&mut self) -> Switches {
        match self.0 {}
    }
}
