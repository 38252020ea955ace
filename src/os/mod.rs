//! Everything that depends on the operating system or the processor.

mod clock;
mod descriptors;
mod executable;
mod file_lock;
mod files;
mod hints;
mod hooks;
#[cfg_attr(all(target_os = "linux", not(tracing_timeline_portable)), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(tracing_timeline_portable))), path = "portable.rs")]
mod native;
mod probe;
#[cfg_attr(not(all(target_os = "linux", not(tracing_timeline_portable))), path = "no_scheduler.rs")]
mod scheduler;
#[cfg(unix)]
mod signal_mask;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod socket_file;
#[cfg(unix)]
mod sockets;
mod stderr;
mod threads;
mod ticks;
mod user;

pub use clock::{Clock, ManualClock};
pub(crate) use clock::{ThreadClock, Ticks};
pub(crate) use descriptors::above_stdio;
#[cfg(any(feature = "otlp", feature = "prometheus"))]
pub(crate) use descriptors::with_stdio_occupied;
pub(crate) use executable::{build_id, process_name};
pub(crate) use file_lock::LockedFile;
#[cfg(feature = "prometheus")]
pub(crate) use file_lock::fork::Registration as ClosedAtFork;
pub(crate) use files::{FileIdentity, is_named_pipe, is_removed};
pub(crate) use hints::{prefetch, prefetch_for_write, unlikely};
pub(crate) use hooks::{ForkHooks, at_exit, at_fork};
#[cfg(unix)]
pub(crate) use native::abstract_socket;
pub(crate) use native::{HAS_USAGE, cpu_time, prefer_huge_pages, resident_bytes, system_time, thread_id};
pub(crate) use probe::{Switches, ThreadProbe};
pub(crate) use scheduler::SchedulerProbe;
#[cfg(unix)]
pub(crate) use signals::catch_fatal_signals;
#[cfg(all(feature = "control", unix))]
pub(crate) use socket_file::remove_stale_socket;
#[cfg(unix)]
pub(crate) use socket_file::{SocketFile, bind_socket, create_private_folder};
#[cfg(all(feature = "control", unix))]
pub(crate) use sockets::{connect_at_once, poll_readable, process_exists, release_inherited};
pub(crate) use stderr::write_stderr;
pub(crate) use threads::{lock, spawn, yield_if_early};
#[cfg(unix)]
pub(crate) use user::check_private_folder;
pub(crate) use user::socket_folder;
#[cfg(all(feature = "control", unix))]
pub(crate) use user::temporary_socket_folder;

/// Returns an error, because this system has no signals.
#[cfg(not(unix))]
pub(crate) fn catch_fatal_signals(_before_death: fn(&'static str)) -> std::io::Result<()> {
    Err(std::io::Error::new(std::io::ErrorKind::Unsupported, "this system has no signals"))
}
