//! Tests of counters from events, from handles and built in, as the snapshot, captures and Arm's tools see them.

use std::collections::BTreeMap;
use std::path::Path;

use tracing::{info, info_span};
use tracing_subscriber::prelude::*;
use tracing_timeline::Snapshot;
use tracing_timeline::capture::PacketReader;
use tracing_timeline::counters::CounterError;
use tracing_timeline::packet::{self, CounterClass, CounterDirectory, Interpolation, Packet};
use tracing_timeline::record::Number::{self, Float, Int};

use crate::support::{Rig, ms};
use crate::{each_way, own_process};

fn values(snapshot: &Snapshot) -> Vec<(&str, Number)> {
    snapshot.own_counters().map(|counter| (counter.name(), counter.value)).collect()
}

/// The counter packets of a capture, which are all that Arm's tools read.
struct Wire {
    directories: Vec<CounterDirectory>,
    samples: BTreeMap<u16, Vec<u32>>,
}

impl Wire {
    fn of(path: &Path) -> Wire {
        let mut reader = PacketReader::open(path).unwrap();
        let mut wire = Wire { directories: vec![], samples: [].into() };
        while let Some((_, packet)) = reader.read().unwrap() {
            assert!(packet.encoded_len() <= (512 << 10) + 8);
            match packet {
                Packet::CounterDirectory(directory) => wire.directories.push(directory),
                Packet::PeriodicCapture(capture) => {
                    for sample in capture.values {
                        assert!(wire.counters().any(|it| (it.uid..=it.max_uid).contains(&sample.uid)));
                        wire.samples.entry(sample.uid).or_default().push(sample.value);
                    }
                }
                _ => {}
            }
        }
        wire
    }

    fn counters(&self) -> impl Iterator<Item = &packet::Counter> {
        self.directories.last().unwrap().categories.iter().flat_map(|category| &category.counters)
    }

    fn counter(&self, name: &str) -> &packet::Counter {
        self.counters().find(|counter| counter.name == name).unwrap_or_else(|| panic!("no counter {name}"))
    }

    fn samples(&self, name: &str) -> &[u32] {
        &self.samples[&self.counter(name).uid]
    }

    fn sum(&self, name: &str) -> u64 {
        self.samples(name).iter().copied().map(u64::from).sum()
    }
}

/// Returns a recorder with a packet file, and a function that makes the worker take a sample. That function sleeps for
/// more than the sample period, so a sample is due at its flush however slow the machine is.
fn sampled() -> (tracing_timeline::Layer, Rig, impl Fn(&Rig)) {
    let (layer, rig) = Rig::new("timeline", |builder| builder.with_sample_period(ms(1)).build().unwrap());
    (layer, rig, |rig: &Rig| {
        std::thread::sleep(ms(2));
        rig.guard.flush().unwrap();
    })
}

each_way! {
    fn event_fields_feed_counters_whose_values_read_back_exactly(way) {
        let rig = way.start();
        for size in 1..=100u64 {
            info!(monotonic_counter.rows = u64::MAX, counter.queued = -2, histogram.size = size, "read");
        }
        info!(monotonic_counter.rows = 5, counter.queued = 1, gauge.load = 3, monotonic_counter.seconds = 1);
        info!(gauge.load = -0.1, monotonic_counter.seconds = 0.25, "gauge.größe 日本" = 1e300);
        info!(monotonic_counter.rows = -1, gauge.load = f64::NAN, counter.queued = "3");
        let outcome = rig.finish();
        let rows = Int(100 * i128::from(u64::MAX) + 5);
        let expected = [("größe 日本", Float(1e300)), ("load", Float(-0.1)), ("queued", Int(-199)), ("rows", rows)];
        assert_eq!(values(&outcome.live), [&expected[..], &[("seconds", Float(1.25)), ("size", Int(100))]].concat());
        assert_eq!(outcome.run.replayed.counters, outcome.live.counters);
        assert_eq!(outcome.live.built_in_counter("timeline.unrecorded"), Some(3));
        assert!(outcome.live.to_string().contains("size: 100 samples, min 1, mean 50.5, p50 50, p99 99, max 100"));
    }

    fn counters_count_without_fields_but_not_when_hidden(way) {
        let rig = way.start_with(|builder| builder.with_fields(false).with_hidden_fields(["gauge.pin"]));
        info!(monotonic_counter.rows = 2, gauge.pin = 1234);
        assert_eq!(values(&rig.finish().live), [("rows", Int(2))]);
    }

    fn a_reset_restarts_totals_and_keeps_levels_and_captures(way) {
        let rig = way.start();
        let count = |n: u64| info_span!("call").in_scope(|| info!(monotonic_counter.a = n, counter.b = n, histogram.c = n));
        count(10);
        rig.guard.reset();
        count(1);
        let outcome = rig.finish_unchecked();
        assert_eq!(values(&outcome.live), [("a", Int(1)), ("b", Int(11)), ("c", Int(1))]);
        assert_eq!(values(outcome.run.snapshot()), [("a", Int(11)), ("b", Int(11)), ("c", Int(2))]);
        assert_eq!(outcome.live.counter("c").unwrap().histogram.as_ref().unwrap().max(), Int(1));
        assert_eq!([&outcome.live, outcome.run.snapshot()].map(|it| it.built_in_counter("timeline.calls")), [Some(1), Some(2)]);
    }

    fn threads_lose_no_count(way) {
        let rig = way.start();
        let total = rig.guard.counter("total").monotonic().unwrap();
        let work = || {
            for _ in 0..5000 {
                total.add(3);
                info!(histogram.size = 2);
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(work);
            }
        });
        assert_eq!(values(&rig.finish().live), [("size", Int(20_000)), ("total", Int(60_000))]);
    }
}

own_process! {
    fn the_built_in_counters_add_up_to_the_figures() {
        let (layer, rig, sample) = sampled();
        tracing_subscriber::registry().with(layer).init();
        for _ in 0..3 {
            info_span!("outer").in_scope(|| {
                rig.work(ms(1));
                info_span!("inner").in_scope(|| rig.work(ms(3_000_000)));
            });
            sample(&rig);
        }
        let outcome = rig.finish();
        let wire = Wire::of(&outcome.path);
        let sums = ["outer calls", "outer busy", "inner busy", "timeline.calls", "timeline.busy"].map(|it| wire.sum(it));
        assert_eq!(sums, [3, 9_000_003_000, 9_000_000_000, 6, 9_000_003_000]);
        let cpu_time = outcome.live.built_in_counter("process.cpu_time");
        let memory = outcome.live.built_in_counter("process.resident_memory");
        if cfg!(all(target_os = "linux", not(tracing_timeline_portable))) {
            assert_eq!(cpu_time, Some(wire.sum("process.cpu_time")));
            assert!((1 << 10..1 << 20).contains(&memory.unwrap()));
        } else {
            assert_eq!((cpu_time, memory), (None, None));
        }
    }
}

#[test]
fn the_wire_has_what_changed_and_its_deltas_add_up() {
    let (_layer, rig, sample) = sampled();
    let bytes = rig.guard.counter("bytes").monotonic().unwrap();
    let level = rig.guard.counter("level").gauge().unwrap();
    for (more, new) in [(10 << 32, 7.9), (0, 7.9), (5, -1.0), (20 << 32, 1e10)] {
        bytes.add(more);
        level.set(new);
        sample(&rig);
    }
    let late = rig.guard.counter("late").gauge::<u64>().unwrap();
    late.set(u64::MAX);
    let outcome = rig.finish();
    let wire = Wire::of(&outcome.path);
    assert_eq!((wire.sum("bytes"), wire.samples("level")), ((30 << 32) + 5, &[7, 0, u32::MAX][..]));
    assert!(wire.directories.len() >= 2 && wire.samples("late") == [u32::MAX]);
    let exact = [("bytes", Int((30 << 32) + 5)), ("late", u64::MAX.into()), ("level", Float(1e10))];
    assert_eq!(values(&outcome.run.replayed), exact);
}

#[test]
fn every_property_and_any_name_reaches_the_directory() {
    let (_layer, rig) = Rig::with_layer();
    let heat = rig.guard.counter("heat").with_category("my gpu").with_description("Wärme").with_unit("°C");
    let heat =
        heat.with_device("Mali", 3).with_counter_set("slow ones", 2).with_multiplier(0.5).with_step_interpolation(true);
    heat.gauge_per_core::<i64>().unwrap()[2].add(41);
    let names = ["", "_", " ", "a b", "a_b", "größe\0\n", &"x".repeat(3000), &"x".repeat(3001)];
    for (name, category) in names.iter().flat_map(|name| ["", "-", "日本"].map(|category| (name, category))) {
        rig.guard.counter(name).with_category(category).with_device(name, 1).monotonic().unwrap().add(1);
    }
    let outcome = rig.finish();
    let wire = Wire::of(&outcome.path);
    let heat = wire.counter("heat");
    let directory = wire.directories.last().unwrap();
    assert_eq!((heat.class, heat.interpolation, heat.multiplier), (CounterClass::Absolute, Interpolation::Step, 0.5));
    assert_eq!((heat.description.as_str(), heat.units.as_deref()), (r"W\u{e4}rme", Some("_C")));
    assert_eq!((heat.max_uid - heat.uid, &wire.samples[&heat.max_uid][..]), (2, &[41][..]));
    assert_eq!((directory.devices[0].uid, directory.counter_sets[0].uid), (heat.device, heat.counter_set));
    assert_eq!(outcome.run.replayed.counter("heat").unwrap().to_string(), "heat: 20.5 °C (by core: 0, 0, 20.5)");

    // gatord's key for a counter.
    let key =
        |category: &packet::Category, it: &packet::Counter| format!("{}_{}", category.name, it.name.replace(' ', "_"));
    let keys = directory.categories.iter().flat_map(|category| category.counters.iter().map(|it| key(category, it)));
    assert_eq!(keys.collect::<std::collections::HashSet<_>>().len(), outcome.live.counters.len());
    assert!(names.iter().all(|name| outcome.run.replayed.counter(name).is_some_and(|it| it.value == Int(1))));
}

#[test]
fn registering_again_shares_the_counter_and_mistakes_are_errors() {
    let (_layer, guard) = tracing_timeline::builder().build().unwrap();
    for _ in 0..3 {
        guard.counter("n").monotonic().unwrap().add(u64::MAX);
        guard.snapshot();
    }
    assert_eq!(values(&guard.snapshot()), [("n", Int(3 * i128::from(u64::MAX)))]);
    guard.counter("level").gauge::<u64>().unwrap();
    assert_eq!(guard.counter("level").gauge::<f64>().unwrap_err(), CounterError::Conflict("level".into()));
    assert_eq!(guard.counter("n").with_unit("B").monotonic().unwrap_err(), CounterError::Conflict("n".into()));
    assert_eq!(guard.counter("m").with_multiplier(0.0).monotonic().unwrap_err(), CounterError::Multiplier("m".into()));
    assert_eq!(guard.counter("c").monotonic_per_core().unwrap_err(), CounterError::NoCores("c".into()));
}

each_way! {
    fn running_out_of_uids_and_of_directory_is_reported(way) {
        let rig = way.start_with(|builder| builder.with_sample_period(ms(3_600_000)));
        let register = |n: u64| rig.guard.counter(n.to_string()).monotonic().map(|counter| counter.add(n));
        let free = 65_536 - rig.guard.snapshot().counters.len() as u64;
        assert_eq!((0..70_000).try_for_each(register), Err(CounterError::OutOfUids(free.to_string())));
        info_span!("call").in_scope(|| info!(gauge.late = 1));
        let outcome = rig.finish();
        assert_eq!(outcome.run.replayed.counter(&(free - 1).to_string()).unwrap().value, (free - 1).into());
        assert_eq!(outcome.live.built_in_counter("timeline.unrecorded"), Some(1));
        if way == crate::support::Way::Layer {
            assert!(Wire::of(&outcome.path).counters().count() > 5000);
        }
    }
    stderr |text| assert!(text.contains("all 65,536 counter uids are taken") && text.lines().count() <= 3, "{text}");
}
