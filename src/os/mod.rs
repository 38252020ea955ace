//! All that depends on the system.

mod clock;
mod files;
mod hooks;
#[cfg_attr(all(target_os = "linux", not(tracing_timeline_portable)), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(tracing_timeline_portable))), path = "portable.rs")]
mod native;
mod system;
mod ticks;
mod user;

pub(crate) use clock::ThreadClock;
pub use clock::{Clock, ManualClock};
pub(crate) use files::{FileIdentity, is_named_pipe, is_removed};
pub(crate) use hooks::{at_exit, at_fork, catch_fatal_signals};
#[cfg(unix)]
pub(crate) use native::abstract_socket;
pub(crate) use native::{HAS_USAGE, cpu_time, prefer_huge_pages, resident_bytes, thread_id};
pub(crate) use system::{build_id, lock, prefetch_for_write, process_name, spawn, unlikely, warn};
#[cfg(unix)]
pub(crate) use user::check_private_folder;
pub(crate) use user::user_id;
