//! What the recorder makes is what each format gives back. Random programs are converted in `recording/model.rs`.

use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tracing::{info, info_span};
use tracing_timeline::capture::Format;
use tracing_timeline::record::{Record, Sink};

use crate::own_process;
use crate::support::{Rig, Way, convert, ns};

type Numbers = (u64, i64, u128, i128, f64, bool);

#[derive(Clone, Default)]
struct Witness(Arc<Mutex<Vec<String>>>);

impl Sink for Witness {
    fn write(&mut self, record: &Record<'_>) -> std::io::Result<()> {
        self.0.lock().unwrap().push(format!("{record:?}"));
        Ok(())
    }
}

own_process! {
    fn any_values_survive_both_formats() {
        let values = (any::<Numbers>(), r"(?s)(str:|\\|.){0,30}", prop::collection::vec(any::<u8>(), 0..50), 0..1u64 << 50);
        let config = Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let check = |calls: Vec<(Numbers, String, Vec<u8>, u64)>| {
            for way in Way::ALL {
                let witness = Witness::default();
                let (dispatch, rig) = Rig::new(way.extension(), |builder| way.build(builder.with_sink(witness.clone()).with_value_limit(40).with_group_by("text")));
                tracing::dispatcher::with_default(&dispatch, || {
                    for ((a, b, c, d, e, f), text, bytes, wall) in &calls {
                        info_span!("call", a, b, c, d, text).in_scope(|| (info!(e, f, bytes = &bytes[..], "{text}"), rig.work(ns(*wall))));
                    }
                });
                let bytes = std::fs::read(&rig.finish().path).unwrap();
                prop_assert_eq!(&convert::records(&bytes), &*witness.0.lock().unwrap());
                convert::assert_no_record_is_lost(&bytes);
            }
            Ok(())
        };
        TestRunner::new(config).run(&prop::collection::vec(values, 0..20), check).unwrap();
    }

    fn a_plain_span_takes_260_bytes_in_packets_and_under_8_in_a_compact_file() {
        let rig = Way::Subscriber.start_with(|builder| builder.with_lossless(true));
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
