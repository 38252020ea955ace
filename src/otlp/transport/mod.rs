//! The thread that sends requests to a collector, and tries again where the specification says so.
//!
//! Each signal has one connection with one request under way, so neither holds up the other.

mod client;
mod connection;
mod reply;
mod tls;

use std::future::poll_fn;
use std::hash::{BuildHasher, RandomState};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use client::Client;
use reply::Reply;

use super::queue::{Batch, Next, Outcome, Queue};
use super::{Config, Signal};
use crate::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// An outage that lasts this long is worth a warning, though nothing is lost yet.
const LASTING: Duration = Duration::from_secs(10);
/// The end of a program does not wait for a collector that has taken no connection for this long.
const GONE: Duration = Duration::from_secs(1);

/// Checks the options of `signals`, and starts the thread.
pub(super) fn start(config: &Config, signals: Vec<Signal>, queue: &Arc<Queue>) -> Result<(), Error> {
    let courier = |signal| {
        let client = Client::new(&config.channels[signal], signal)?;
        Ok(Courier { signal, client, queue: queue.clone(), retry_limit: config.retry_limit, failing_since: None })
    };
    let couriers = signals.iter().copied().map(courier).collect::<Result<Vec<_>, Error>>()?;
    let spawned = queue.spawn(signals, |queue| {
        // Made here, since a runtime must not be dropped on a thread of the program's own.
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build() {
            Ok(runtime) => runtime,
            Err(error) => {
                let problem = format!("cannot start the transport: {error}");
                return couriers.iter().for_each(|courier| queue.note_failure(courier.signal, &problem, true));
            }
        };
        let tasks: Vec<_> = couriers.into_iter().map(|courier| runtime.spawn(courier.run())).collect();
        let all = async {
            for task in tasks {
                let _ = task.await;
            }
        };
        runtime.block_on(either(all, queue.abandoned.notified()));
        // A name that is being looked up cannot be cancelled, and is not waited for.
        runtime.shutdown_background();
    });
    spawned.map_err(Error::Spawn)
}

async fn either(a: impl Future<Output = ()>, b: impl Future<Output = ()>) {
    let (mut a, mut b) = (pin!(a), pin!(b));
    poll_fn(|context| if a.as_mut().poll(context).is_ready() { Poll::Ready(()) } else { b.as_mut().poll(context) })
        .await;
}

struct Courier {
    signal: Signal,
    client: Client,
    queue: Arc<Queue>,
    retry_limit: Duration,
    /// The start of the first attempt since the collector last gave a final answer.
    failing_since: Option<Instant>,
}

impl Courier {
    async fn run(mut self) {
        loop {
            match self.queue.next(self.signal) {
                Next::Batch(batch) => {
                    let outcome = self.deliver(batch).await;
                    let has_given_up = outcome.dropped > 0;
                    self.queue.settle(self.signal, outcome);
                    // Otherwise a replay, or the end, would wait as long again for each request that is left.
                    if has_given_up && (self.queue.is_patient || self.queue.is_ending()) {
                        return self.queue.close(self.signal, "the collector does not answer");
                    }
                }
                Next::Nothing => self.queue.arrived[self.signal].notified().await,
                Next::End => return,
            }
        }
    }

    async fn deliver(&mut self, batch: Batch) -> Outcome {
        let (body, mut pause) = (self.client.pack(batch.body), FIRST_PAUSE);
        loop {
            let started = Instant::now();
            let is_last_chance = !self.queue.is_patient && self.queue.is_ending();
            // Made before the attempt, so that a flush during it is not missed.
            let hurried = self.queue.hurry[self.signal].notified();
            let (problem, asked) = match self.client.send(body.clone()).await {
                Reply::Unreachable { problem }
                    if is_last_chance && self.failing_since.is_some_and(|since| since.elapsed() >= GONE) =>
                {
                    return Outcome { rejected: 0, dropped: batch.items, problem: Some(problem) };
                }
                Reply::Unreachable { problem } => (problem, None),
                Reply::Later { problem, after } => (problem, after),
                Reply::Final { rejected, problem } => {
                    self.failing_since = None;
                    return Outcome { rejected, dropped: 0, problem };
                }
            };
            let since = *self.failing_since.get_or_insert(started);
            self.queue.note_failure(self.signal, &problem, since.elapsed() >= LASTING);
            let left = self.retry_limit.saturating_sub(since.max(batch.made).elapsed());
            // From half of the pause to all of it, so that a fleet does not come back in step.
            let own = pause.mul_f64(0.5 + f64::from(RandomState::new().hash_one(started) as u8) / 510.0);
            pause = (pause * 2).min(LONGEST_PAUSE);

            let asked = asked.unwrap_or_default();
            tokio::time::sleep(asked.min(left)).await;
            if asked >= left {
                return Outcome { rejected: 0, dropped: batch.items, problem: Some(problem) };
            }
            let hurry = async {
                hurried.await;
                pause = FIRST_PAUSE;
            };
            either(tokio::time::sleep(own.min(left).saturating_sub(asked)), hurry).await;
            self.queue.count_retry(self.signal);
        }
    }
}
