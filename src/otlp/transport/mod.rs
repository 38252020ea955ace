//! The thread that sends queued requests to a collector, and retries them where the specification allows it.
//!
//! Each signal has its own connections, so none holds up another.

mod advice;
mod backoff;
#[cfg(any(test, fuzzing))]
pub(super) mod checks;
mod client;
mod connection;
mod reply;
mod secrets;
mod sender;
mod tls;
mod tunnel;

use std::sync::Arc;

use backoff::race;
use client::Client;
use sender::Sender;

use super::config::Refusal;
use super::queue::{Mode, Queue};
use super::{Config, Signal};
use crate::Error;
use crate::os::with_stdio_occupied;

/// Starts the thread that sends `signals`, and adds to `notices` what the user should know about their options.
///
/// Returns an error if the options are invalid or the thread cannot be started. In a running program, an `OTEL_*`
/// variable is never an error: if it leaves a signal with no way to a collector, that signal is dropped and counted.
pub(super) fn start(
    config: &Config,
    signals: Vec<Signal>,
    queue: &Arc<Queue>,
    notices: &mut Vec<String>,
) -> Result<(), Error> {
    let mut senders = Vec::new();
    for &signal in &signals {
        match create_client(config, signal, notices) {
            Ok(client) => senders.push(Sender::new(signal, client, config, queue.clone())),
            Err(refusal) if refusal.is_of_standard_variable() && queue.mode == Mode::Live => {
                queue.close_unusable(signal, &refusal.into_error().to_string());
            }
            Err(refusal) => return Err(refusal.into_error()),
        }
    }
    queue.spawn(signals, |queue| run_senders(senders, queue)).map_err(Error::Spawn)
}

fn create_client(config: &Config, signal: Signal, notices: &mut Vec<String>) -> Result<Client, Refusal> {
    let channel = &config.channels[signal];
    let endpoint = channel.endpoint(signal)?;
    let proxy = config.proxies.choose(&endpoint).unwrap_or_else(|notice| {
        if !notices.contains(&notice) {
            notices.push(notice);
        }
        None
    });
    Client::new(signal, channel, &endpoint, proxy)
}

/// Runs the senders until all have stopped or the queue is abandoned.
fn run_senders(senders: Vec<Sender>, queue: &Queue) {
    // The runtime is built on this thread, because dropping it inside the program's own runtime would panic.
    let build_runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = match with_stdio_occupied(build_runtime) {
        Ok(runtime) => runtime,
        Err(error) => {
            let problem = format!("cannot start the transport: {error}");
            for sender in &senders {
                queue.note_failure(sender.signal, &problem, true);
            }
            return;
        }
    };
    let tasks: Vec<_> = senders.into_iter().map(|sender| runtime.spawn(sender.run())).collect();
    let all_stopped = async {
        for task in tasks {
            // If a task has panicked, the queue counts its pending items when this thread ends.
            let _ = task.await;
        }
    };
    runtime.block_on(race(all_stopped, queue.abandoned.notified()));
}
