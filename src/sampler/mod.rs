//! Samples the stacks of the threads that record spans, and names their functions.
//!
//! Each such thread has a timer on its own CPU time, so a thread that sleeps is never interrupted. The timer sends the
//! thread a real-time signal. The handler unwinds the stack and puts the addresses into the thread's ring. The worker
//! takes them from there and turns them into names.
//!
//! All of that is in `linux/`. Every other build has `unsupported.rs` in its place, so that the recorder needs no `cfg`.

#[cfg(all(
    feature = "stacks",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(tracing_timeline_portable)
))]
#[path = "linux/mod.rs"]
mod native;
#[cfg(not(all(
    feature = "stacks",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(tracing_timeline_portable)
)))]
#[path = "unsupported.rs"]
mod native;

#[cfg(any(test, fuzzing))]
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64", not(tracing_timeline_portable)))]
pub(crate) use native::demangle::function_name;
pub(crate) use native::{StackSampler, ThreadTimer};

use crate::record::StackSample;

/// The samples that the threads have taken since the worker last asked.
#[derive(Default)]
pub(crate) struct Collected {
    /// Those of each thread are in order. None has a call yet.
    pub(crate) samples: Vec<StackSample>,
    /// How many more did not fit their thread's ring.
    pub(crate) lost: u64,
}
