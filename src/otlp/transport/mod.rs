//! The thread that sends requests to a collector, and tries again where the specification says so.
//!
//! Each signal has one connection with one request under way, so neither holds up the other.

mod client;
mod connection;
mod outage;
mod reply;
mod tls;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use client::Client;
use outage::Outage;
use reply::Reply;

use super::config::Refusal;
use super::queue::{Batch, Next, Outcome, Queue};
use super::{Config, Signal};
use crate::Error;

/// An outage that lasts this long is worth a warning, though nothing is lost yet.
const LASTING: Duration = Duration::from_secs(10);
/// The end of a program does not wait for a collector that has taken no connection for this long.
const GONE: Duration = Duration::from_secs(1);

/// Checks the options of `signals`, and starts the thread.
pub(super) fn start(config: &Config, signals: Vec<Signal>, queue: &Arc<Queue>) -> Result<(), Error> {
    let courier = |signal| {
        let client = Client::new(&config.channels[signal], signal).map_err(Refusal::into_error)?;
        Ok(Courier { signal, client, queue: queue.clone(), retry_limit: config.retry_limit, outage: None })
    };
    let couriers = signals.iter().copied().map(courier).collect::<Result<Vec<_>, Error>>()?;
    let spawned = queue.spawn(signals, |queue| {
        // Made here, since a runtime must not be dropped on a thread of the program's own.
        let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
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
    outage: Option<Outage>,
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
        let lost = |problem| Outcome { rejected: 0, dropped: batch.items, problem: Some(problem) };
        let limit = |outage: &Outage| outage.since.max(batch.made) + self.retry_limit;
        // The request before was given up. If this one is too before the pause is over, it is never sent.
        if let Some(outage) = &mut self.outage {
            let hurried = self.queue.hurry[self.signal].notified();
            if self.queue.is_ending() {
                outage.own = outage.since;
            }
            outage.pause(limit(outage), hurried).await;
            if Instant::now() < outage.asked.max(outage.own) {
                return lost(outage.problem.clone());
            }
        }
        let body = self.client.pack(batch.body.clone());
        loop {
            let started = Instant::now();
            let is_last_chance = !self.queue.is_patient && self.queue.is_ending();
            // Made before the attempt, so that a flush during it is not missed.
            let hurried = self.queue.hurry[self.signal].notified();
            let (problem, asked) = match self.client.send(body.clone()).await {
                Reply::Unreachable { problem }
                    if is_last_chance && self.outage.as_ref().is_some_and(|outage| outage.since.elapsed() >= GONE) =>
                {
                    return lost(problem);
                }
                Reply::Unreachable { problem } => (problem, None),
                Reply::Later { problem, after } => (problem, after),
                Reply::Final { rejected, problem } => {
                    self.outage = None;
                    return Outcome { rejected, dropped: 0, problem };
                }
            };
            let outage = self.outage.get_or_insert_with(|| Outage::new(started));
            self.queue.note_failure(self.signal, &problem, outage.since.elapsed() >= LASTING);
            outage.add_failure(problem, asked.unwrap_or_default(), self.retry_limit);
            let limit = limit(outage);
            outage.pause(limit, hurried).await;
            if outage.asked >= limit {
                return lost(outage.problem.clone());
            }
            self.queue.count_retry(self.signal);
        }
    }
}
