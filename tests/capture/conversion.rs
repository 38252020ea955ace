//! Each format reads back exactly what the recorder has made.
//!
//! Random programs are converted in `recording/model.rs`.

use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tracing::{info, info_span};
use tracing_timeline::capture::Format;
use tracing_timeline::record::{Record, Sink};

use crate::own_process;
use crate::support::{Rig, Way, convert, ms, ns};

type Numbers = (u64, i64, u128, i128, f64, bool);

/// Keeps the `Debug` text of each record.
#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<String>>>);

impl Sink for Witness {
    fn write(&mut self, record: &Record<'_>) -> std::io::Result<()> {
        self.0.lock().unwrap().push(format!("{record:?}"));
        Ok(())
    }
}

/// The values of one call, and how long it takes.
type Call = (Numbers, String, Vec<u8>, u64);

/// Records `calls`, and checks that the file and its conversions hold exactly what a sink has seen.
fn check_round_trip(way: Way, calls: &[Call]) {
    let witness = Witness::default();
    let (dispatch, rig) = Rig::new(way.extension(), |builder| {
        way.build(builder.with_sink(witness.clone()).with_value_limit(40).with_group_by("text"))
    });
    tracing::dispatcher::with_default(&dispatch, || {
        for ((a, b, c, d, e, f), text, bytes, wall) in calls {
            let _call = info_span!("call", a, b, c, d, text).entered();
            info!(e, f, bytes = &bytes[..], "{text}");
            rig.work(ns(*wall));
        }
    });
    let bytes = std::fs::read(&rig.finish().path).unwrap();
    assert_eq!(convert::records(&bytes), *witness.0.lock().unwrap());
    convert::assert_no_record_is_lost(&bytes);
}

own_process! {
    fn any_values_survive_both_formats() {
        let text = r"(?s)(str:|\\|.){0,30}";
        let bytes = prop::collection::vec(any::<u8>(), 0..50);
        let calls = prop::collection::vec((any::<Numbers>(), text, bytes, 0..1u64 << 50), 0..20);
        let config = Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let result = TestRunner::new(config).run(&calls, |calls| {
            for way in Way::ALL {
                check_round_trip(way, &calls);
            }
            Ok(())
        });
        result.unwrap();
    }

    fn a_plain_span_takes_260_bytes_in_packets_and_under_8_in_a_compact_file() {
        // Each flush adds a sample of the counters, and a slow machine would make more of them.
        let rig = Way::Subscriber.start_with(|builder| builder.with_lossless(true).with_flush_interval(ms(1_000_000)));
        let mut random = 1u64;
        for _ in 0..100_000 {
            random = random.wrapping_mul(6364136223846793005).wrapping_add(1);
            rig.work(ns(random >> 54));
            info_span!("call").in_scope(|| rig.work(ns((random >> 30) % 1024)));
        }
        let compact = std::fs::read(&rig.finish().path).unwrap();
        assert!(compact.len() < 8 * 100_000, "{}", compact.len());
        assert_eq!(convert::convert(&compact, Format::Packets).len() / 100_000, 260);
    }
}
