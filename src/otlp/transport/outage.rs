//! The pauses between attempts, which go on from a request that is given up to the next.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use tokio::time::sleep_until;

use super::either;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The failures since the collector last gave a final answer.
pub(super) struct Outage {
    /// The start of the first attempt.
    pub(super) since: Instant,
    /// That of the latest.
    pub(super) problem: String,
    /// The end of the pause that the collector asked for, and of the one of our own choice.
    pub(super) asked: Instant,
    pub(super) own: Instant,
    next_pause: Duration,
}

impl Outage {
    pub(super) fn new(since: Instant) -> Outage {
        Outage { since, problem: String::new(), asked: since, own: since, next_pause: FIRST_PAUSE }
    }

    /// Neither pause lasts beyond `longest`, so that one answer cannot end the export for good.
    pub(super) fn add_failure(&mut self, problem: String, asked: Duration, longest: Duration) {
        let now = Instant::now();
        // From half of the pause to all of it, so that a fleet does not come back in step.
        let own = self.next_pause.mul_f64(0.5 + f64::from(RandomState::new().hash_one(now) as u8) / 510.0);
        (self.problem, self.asked, self.own) = (problem, now + asked.min(longest), now + own.min(longest));
        self.next_pause = (self.next_pause * 2).min(LONGEST_PAUSE);
    }

    /// Waits for both pauses, until `limit` at most. `hurried` ends our own.
    pub(super) async fn pause(&mut self, limit: Instant, hurried: impl Future<Output = ()>) {
        sleep_until(self.asked.min(limit).into()).await;
        either(sleep_until(self.own.min(limit).into()), async {
            hurried.await;
            (self.own, self.next_pause) = (self.since, FIRST_PAUSE);
        })
        .await;
    }
}
