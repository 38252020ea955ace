//! Delivers the batches of one signal.
//!
//! While the collector answers, several requests are in flight. At the start, and from a failure until the next answer,
//! there is only one. So a collector that is down or overloaded is probed no faster than the backoff allows.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::backoff::{Backoff, race};
use super::client::Client;
use super::reply::Reply;
use crate::otlp::queue::{Batch, BatchResult, Mode, Next, Queue};
use crate::otlp::{Config, Signal};

/// An outage of this length gets a notice, although nothing is lost yet.
const WARN_AFTER: Duration = Duration::from_secs(10);
/// A program that is ending does not wait for a collector that has been failing for this long and is unreachable.
const GIVE_UP_AT_END_AFTER: Duration = Duration::from_secs(1);

/// A request that was sent once, beside others.
struct Attempt {
    client: Client,
    batch: Batch,
    started: Instant,
    reply: Reply,
}

impl Attempt {
    async fn make(mut client: Client, batch: Batch) -> Attempt {
        let body = client.encode_body(batch.body.clone());
        let started = Instant::now();
        let reply = client.send(body).await;
        Attempt { client, batch, started, reply }
    }
}

/// Such a request that has failed, and may be sent again.
struct Failure {
    batch: Batch,
    started: Instant,
    problem: String,
    requested_delay: Duration,
}

pub(super) struct Sender {
    pub(super) signal: Signal,
    client: Client,
    queue: Arc<Queue>,
    retry_limit: Duration,
    max_in_flight: usize,
    /// `Some` while the collector is failing.
    backoff: Option<Backoff>,
}

impl Sender {
    pub(super) fn new(signal: Signal, client: Client, config: &Config, queue: Arc<Queue>) -> Sender {
        // Backends refuse a point that is older than the latest of its series.
        let max_in_flight = if signal == Signal::Metrics { 1 } else { config.concurrent_requests };
        Sender { signal, client, queue, retry_limit: config.retry_limit, max_in_flight, backoff: None }
    }

    pub(super) async fn run(mut self) {
        // The batches that have failed once, with the oldest last.
        let mut failed = Vec::new();
        loop {
            let is_retry = !failed.is_empty();
            let batch = match failed.pop().map_or_else(|| self.queue.next(self.signal), Next::Deliver) {
                Next::Deliver(batch) => batch,
                Next::Wait => {
                    self.queue.arrived[self.signal].notified().await;
                    continue;
                }
                Next::Stop => return,
            };
            let result = self.deliver(&batch, is_retry).await;
            // A replay, or a program that is ending, would wait just as long again for each remaining batch. This is
            // decided first, since completing the batch ends a flush, after which the program may end at once.
            let drops_the_rest = result.dropped > 0 && (self.queue.mode == Mode::Replay || self.queue.is_ending());
            self.queue.complete(self.signal, batch.id, result);
            if drops_the_rest {
                self.queue.close(self.signal, "the collector does not answer");
                return;
            }
            if self.backoff.is_none() && failed.is_empty() {
                let failures = self.send_concurrently().await;
                self.start_backoff(&failures);
                failed.extend(failures.into_iter().map(|failure| failure.batch));
                failed.sort_by_key(|batch| std::cmp::Reverse(batch.id));
            }
        }
    }

    /// Keeps several requests in flight, until one fails or the queue ends. Then waits for the others.
    async fn send_concurrently(&mut self) -> Vec<Failure> {
        // The latest client is reused first, so a light load needs only one connection.
        let unconnected = self.client.unconnected();
        let mut idle_clients = vec![std::mem::replace(&mut self.client, unconnected)];
        let mut in_flight = JoinSet::new();
        let mut failures = Vec::new();
        loop {
            let has_room = failures.is_empty() && in_flight.len() < self.max_in_flight;
            let next = if has_room { self.queue.next(self.signal) } else { Next::Stop };
            let joined = match next {
                Next::Deliver(batch) => {
                    let client = idle_clients.pop().unwrap_or_else(|| self.client.unconnected());
                    in_flight.spawn(Attempt::make(client, batch));
                    continue;
                }
                Next::Wait if in_flight.is_empty() => {
                    self.queue.arrived[self.signal].notified().await;
                    continue;
                }
                Next::Wait => {
                    let mut joined = None;
                    let arrived = self.queue.arrived[self.signal].notified();
                    race(async { joined = in_flight.join_next().await }, arrived).await;
                    joined
                }
                Next::Stop if in_flight.is_empty() => return failures,
                Next::Stop => in_flight.join_next().await,
            };

            let Attempt { client, batch, started, reply } = match joined {
                None => continue,
                Some(Ok(attempt)) => attempt,
                // Nothing cancels these tasks, so this is a panic.
                Some(Err(error)) => resume_unwind(error.into_panic()),
            };
            let (problem, requested_delay) = match reply {
                Reply::Final(result) => {
                    self.queue.complete(self.signal, batch.id, result);
                    idle_clients.push(client);
                    continue;
                }
                Reply::Unreachable { problem } => (problem, Duration::ZERO),
                Reply::Retry { problem, after } => (problem, after.unwrap_or_default()),
            };
            failures.push(Failure { batch, started, problem, requested_delay });
        }
    }

    /// Starts the delays after requests that were in flight together. They count as one failure.
    fn start_backoff(&mut self, failures: &[Failure]) {
        let Some(longest) = failures.iter().max_by_key(|failure| failure.requested_delay) else { return };
        let mut backoff = Backoff::new(longest.started);
        self.queue.note_failure(self.signal, &longest.problem, longest.started.elapsed() >= WARN_AFTER);
        backoff.add_failure(longest.problem.clone(), longest.requested_delay, self.retry_limit);
        self.backoff = Some(backoff);
    }

    /// Sends a batch until the collector gives a final answer or the retry limit has passed.
    async fn deliver(&mut self, batch: &Batch, is_retry: bool) -> BatchResult {
        let dropped = |problem| BatchResult { dropped: batch.items, problem: Some(problem), ..BatchResult::default() };
        let retry_limit = self.retry_limit;
        let deadline_of = |backoff: &Backoff| backoff.failing_since.max(batch.queued_at) + retry_limit;

        // An earlier failure has started a delay. If this batch's deadline comes first, it is not sent.
        if let Some(backoff) = &mut self.backoff {
            let hurried = self.queue.hurry[self.signal].notified();
            if self.queue.is_ending() {
                backoff.skip_own_delay();
            }
            let deadline = deadline_of(backoff);
            backoff.wait(deadline, hurried).await;
            if !backoff.has_passed() || (is_retry && backoff.requested_until >= deadline) {
                return dropped(backoff.problem.clone());
            }
        }
        if is_retry {
            self.queue.count_retry(self.signal);
        }

        let body = self.client.encode_body(batch.body.clone());
        loop {
            let started = Instant::now();
            let is_program_ending = self.queue.mode == Mode::Live && self.queue.is_ending();
            // Subscribe before the attempt, so that a flush during it is not missed.
            let hurried = self.queue.hurry[self.signal].notified();
            let (problem, requested_delay) = match self.client.send(body.clone()).await {
                Reply::Final(result) => {
                    self.backoff = None;
                    return result;
                }
                Reply::Unreachable { problem } if is_program_ending && self.has_failed_for(GIVE_UP_AT_END_AFTER) => {
                    return dropped(problem);
                }
                Reply::Unreachable { problem } => (problem, Duration::ZERO),
                Reply::Retry { problem, after } => (problem, after.unwrap_or_default()),
            };

            let backoff = self.backoff.get_or_insert_with(|| Backoff::new(started));
            self.queue.note_failure(self.signal, &problem, backoff.failing_since.elapsed() >= WARN_AFTER);
            backoff.add_failure(problem, requested_delay, retry_limit);
            let deadline = deadline_of(backoff);
            backoff.wait(deadline, hurried).await;
            if backoff.requested_until >= deadline {
                return dropped(backoff.problem.clone());
            }
            self.queue.count_retry(self.signal);
        }
    }

    fn has_failed_for(&self, time: Duration) -> bool {
        self.backoff.as_ref().is_some_and(|backoff| backoff.failing_since.elapsed() >= time)
    }
}
