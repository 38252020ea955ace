//! The recorder's lock-free files, compiled against loom and run in every order that the memory model allows.
#![allow(dead_code, reason = "the files have more than the tests use")]

#[path = "../../src/recorder/count.rs"]
mod count;
#[path = "../../src/recorder/lane_lock.rs"]
mod lane_lock;
#[path = "../../src/recorder/lanes.rs"]
mod lanes;
mod sync;

use std::sync::Arc;

use loom::thread::spawn;

/// A number that loom watches: an access that is not ordered with all others fails the test.
#[derive(Default)]
struct Watched(loom::cell::Cell<u64>);

// SAFETY: loom runs one thread at a time, and reports what would be a data race.
#[allow(unsafe_code)]
unsafe impl Sync for Watched {}

impl Watched {
    fn add(&self, amount: u64) {
        self.0.set(self.0.get() + amount);
    }
}

impl lanes::Private for Watched {
    fn turn(&mut self, _: u64) {
        self.add(0);
    }
}

type Lanes = lanes::Lanes<Watched, Watched, Watched>;

fn model(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions);
    builder.check(test);
}

fn add_lane(lanes: &Lanes) -> usize {
    lanes.add(|_| Watched::default(), Default::default())
}

fn with_lanes(count: usize) -> Arc<Lanes> {
    let lanes = Arc::new(Lanes::new());
    for _ in 0..count {
        add_lane(&lanes);
    }
    lanes
}

/// Adds `amount` to all that the lane holds, by the usual path if that is open. Gives what it added.
fn act(lanes: &Lanes, index: usize, amount: u64) -> u64 {
    let lane = lanes.get(index).unwrap();
    let held = lane.try_take().and_then(|taken| lanes.try_hold(taken)).or_else(|| lanes.hold(lane.take().unwrap()));
    held.map_or(0, |mut held| {
        let (private, delta, batch) = held.parts();
        for part in [private, delta, batch] {
            part.add(amount);
        }
        amount
    })
}

/// Stands for the lock of a slot, which is always free here.
struct SlotLock;

impl sync::AtomicGuard for SlotLock {}

/// As `act`, but it first tries to take the lane together with a slot, as an entry, an exit or a close does.
fn act_with_slot(lanes: &Lanes, index: usize, amount: u64) -> u64 {
    // Loom's threads share the real thread's cache, but do not switch before the next step has read it.
    lanes.cache(index);
    let held = lanes.announce().and_then(|announced| lanes.try_hold_with(announced, || Some(SlotLock)));
    let Some((mut held, _)) = held else { return act(lanes, index, amount) };
    let (private, delta, batch) = held.parts();
    for part in [private, delta, batch] {
        part.add(amount);
    }
    amount
}

fn stats(lanes: &Lanes) -> u64 {
    let mut sum = 0;
    lanes.collect_stats(false, |_, delta| sum += delta.0.take());
    sum
}

fn batches(lanes: &Lanes) -> u64 {
    let mut sum = 0;
    lanes.collect_batches(|_, batch| sum += batch.0.take());
    sum
}

#[test]
fn a_collector_never_meets_a_writer_and_gets_each_action_once() {
    model(4, || {
        let lanes = with_lanes(1);
        let theirs = lanes.clone();
        let writer = spawn(move || act(&theirs, 0, 1) + act(&theirs, 0, 2));
        let during = stats(&lanes) + stats(&lanes);
        assert_eq!((writer.join().unwrap(), during + stats(&lanes), batches(&lanes)), (3, 3, 3));
    });
}

#[test]
fn stats_and_batches_are_collected_side_by_side() {
    model(2, || {
        let lanes = with_lanes(1);
        let [first, second] = [lanes.clone(), lanes.clone()];
        let writer = spawn(move || act(&first, 0, 1));
        let worker = spawn(move || batches(&second));
        let stats_during = stats(&lanes);
        let batches_during = worker.join().unwrap();
        let _ = writer.join().unwrap();
        assert_eq!((stats_during + stats(&lanes), batches_during + batches(&lanes)), (1, 1));
    });
}

#[test]
fn a_flip_is_a_consistent_cut_even_with_a_lane_that_is_just_being_added() {
    model(3, || {
        let lanes = with_lanes(1);
        let theirs = lanes.clone();
        let writer = spawn(move || act(&theirs, add_lane(&theirs), 1) + act(&theirs, 0, 2));
        let during = stats(&lanes);
        assert_ne!(during, 2, "the later action was collected without the earlier");
        assert_eq!((writer.join().unwrap(), during + stats(&lanes)), (3, 3));
    });
}

#[test]
fn a_visitor_and_the_owner_take_turns() {
    model(3, || {
        let lanes = with_lanes(1);
        let theirs = lanes.clone();
        let owner = spawn(move || act(&theirs, 0, 1));
        lanes.hold(lanes.get(0).unwrap().visit()).unwrap().parts().1.add(2);
        assert_eq!((owner.join().unwrap(), stats(&lanes)), (1, 3));
    });
}

#[test]
fn a_slots_lock_is_fence_enough_for_a_collector() {
    model(4, || {
        let lanes = with_lanes(1);
        let before = act(&lanes, 0, 1);
        let theirs = lanes.clone();
        let writer = spawn(move || act_with_slot(&theirs, 0, 2));
        let during = stats(&lanes);
        assert_eq!((before + writer.join().unwrap(), during + stats(&lanes)), (3, 3));
    });
}

#[test]
fn a_slots_lock_is_fence_enough_for_visitors() {
    for waits in [true, false] {
        model(3, move || {
            let lanes = with_lanes(1);
            let before = act(&lanes, 0, 1);
            let theirs = lanes.clone();
            let owner = spawn(move || act_with_slot(&theirs, 0, 2));
            let lane = lanes.get(0).unwrap();
            let taken = if waits { Some(lane.visit()) } else { lane.try_visit() };
            let visited = taken.map_or(0, |taken| {
                lanes.hold(taken).unwrap().parts().1.add(4);
                4
            });
            assert_eq!(before + owner.join().unwrap() + visited, stats(&lanes));
        });
    }
}

#[test]
fn after_the_close_one_collection_has_all_that_was_written() {
    model(4, || {
        let lanes = with_lanes(1);
        let theirs = lanes.clone();
        let writer = spawn(move || act(&theirs, 0, 1) + act(&theirs, 0, 2));
        lanes.close();
        let collected = [stats(&lanes), batches(&lanes)];
        assert_eq!([writer.join().unwrap(); 2], collected);
    });
}

#[test]
fn exactly_one_handle_is_the_last_and_it_sees_all_uses() {
    model(4, || {
        let span = Arc::new((count::Handles::default(), [Watched::default(), Watched::default()]));
        span.0.start();
        span.0.add();
        let use_and_drop = move |index: usize| {
            span.0.add();
            assert!(!span.0.remove());
            span.1[index].add(1);
            span.0.remove().then(|| span.1[0].0.get() + span.1[1].0.get())
        };
        let other = use_and_drop.clone();
        let other = spawn(move || other(1));
        assert_eq!(use_and_drop(0).xor(other.join().unwrap()), Some(2));
    });
}
