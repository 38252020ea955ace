//! All that depends on the system.

mod clock;
mod files;
mod hooks;
mod system;
mod ticks;
mod usage;
mod user;

pub(crate) use clock::ThreadClock;
pub use clock::{Clock, ManualClock};
pub(crate) use files::{FileIdentity, is_named_pipe, is_removed};
pub(crate) use hooks::{at_exit, at_fork, catch_fatal_signals};
pub(crate) use system::{
    block_broken_pipe_signal, build_id, prefer_huge_pages, prefetch_for_write, process_name, thread_id, warn,
};
pub(crate) use usage::{HAS_USAGE, usage};
pub(crate) use user::{check_private_folder, user_id};
