//! The intervals of a callsite whose calls start so often, on several threads, that each thread logs its starts.

use std::time::Duration;

use tracing::info_span;
use tracing_timeline::stats::{Bucket, Distribution};

use crate::each_way;
use crate::support::{Actor, Rig, Way, figures, ms, ns};

fn call() {
    info_span!("call").in_scope(|| {});
}

/// The worker makes no round by itself, so that it never races with the threads for the logs.
fn start_without_races(way: Way) -> Rig {
    way.start_with(|builder| builder.with_flush_interval(Duration::from_secs(3600)))
}

/// Makes calls on three threads in turn, with `gap` of its number before each. Returns the sum of the gaps.
fn take_turns(rig: &Rig, actors: &[Actor; 3], calls: u64, gap: impl Fn(u64) -> Duration) -> Duration {
    for number in 0..calls {
        rig.work(gap(number));
        actors[number as usize % actors.len()].run(call);
    }
    (0..calls).map(gap).sum()
}

/// From 1 to 100 ns, which all have buckets of their own.
fn short_gap(number: u64) -> Duration {
    ns(1 + number * 37 % 100)
}

/// Everything but the average, which each thread keeps for the intervals that it has counted.
fn exact_part(intervals: &Distribution) -> (Duration, Vec<Bucket>) {
    (intervals.sum(), intervals.buckets().collect())
}

each_way! {
    fn the_intervals_are_exact_before_while_and_after_a_callsite_is_contended(way) {
        let rig = start_without_races(way);
        let actors = [Actor::new(), Actor::new(), Actor::new()];
        call();
        let mut sum = Duration::ZERO;
        let mut count = 0;
        for (calls, gap) in [(1000, short_gap as fn(u64) -> Duration), (7, short_gap), (300, |_| ms(1)), (1000, short_gap)] {
            sum += take_turns(&rig, &actors, calls, gap);
            count += calls;
            let intervals = rig.figures("call").interval;
            assert_eq!((intervals.count(), intervals.sum()), (count, sum));
        }
        take_turns(&rig, &actors, 5, short_gap);

        let outcome = rig.finish();
        let live = outcome.figures("call");
        let replayed = figures(&outcome.run.replayed, "call");
        assert_eq!(exact_part(&live.interval), exact_part(&replayed.interval));
        assert_eq!((live.interval.min(), live.interval.max()), (ns(1), ms(1)));
        assert_eq!(live.last_start, replayed.last_start);
    }

    fn a_callsite_can_become_contended_while_the_clock_stands_still(way) {
        let rig = start_without_races(way);
        let actors = [Actor::new(), Actor::new(), Actor::new()];
        // The first thread makes it contended with its 256th start, which has the time of the third's last.
        call();
        take_turns(&rig, &actors, 765, short_gap);
        take_turns(&rig, &actors, 1, |_| ns(0));
        take_turns(&rig, &actors, 9, |_| ns(10));
        let outcome = rig.finish();
        let replayed = figures(&outcome.run.replayed, "call");
        assert_eq!(exact_part(&outcome.figures("call").interval), exact_part(&replayed.interval));
    }

    fn a_reset_leaves_out_the_logged_starts_before_it(way) {
        let rig = start_without_races(way);
        let actors = [Actor::new(), Actor::new(), Actor::new()];
        take_turns(&rig, &actors, 1000, short_gap);
        // A few starts are counted by the snapshot, and many by the threads.
        for calls in [10, 500] {
            rig.guard.reset();
            take_turns(&rig, &actors, calls, |_| ns(200));
            let intervals = rig.figures("call").interval;
            assert_eq!((intervals.count(), intervals.sum()), (calls - 1, ns(200 * (calls - 1))));
            assert_eq!((intervals.min(), intervals.ema()), (ns(200), ns(200)));
        }
    }

    fn the_average_forgets_a_pause_that_a_snapshot_has_counted(way) {
        let rig = start_without_races(way);
        let actors = [Actor::new(), Actor::new(), Actor::new()];
        take_turns(&rig, &actors, 1000, short_gap);
        take_turns(&rig, &actors, 1, |_| ms(600_000));
        assert_eq!(rig.figures("call").interval.max(), ms(600_000));
        take_turns(&rig, &actors, 600, |_| ms(1));
        assert!(rig.figures("call").interval.ema().abs_diff(ms(1)) <= ns(1));
    }

    fn racing_threads_and_snapshots_lose_no_interval(way) {
        const THREADS: u64 = 4;
        const CALLS: u64 = 5_000;
        let rig = way.start();
        call();
        let before = take_turns(&rig, &[Actor::new(), Actor::new(), Actor::new()], 1000, short_gap);
        let make_calls = || {
            for _ in 0..CALLS {
                rig.work(ns(1));
                call();
            }
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = (0..THREADS).map(|_| scope.spawn(make_calls)).collect();
            while !threads.iter().all(|thread| thread.is_finished()) {
                rig.guard.snapshot();
            }
        });
        let intervals = rig.figures("call").interval;
        assert_eq!((intervals.count(), intervals.sum()), (1000 + THREADS * CALLS, before + ns(THREADS * CALLS)));
    }
}
