//! Spans that come at a bad moment: under a layer that is swapped in, or while the recorder shuts down.

use std::time::Duration;

use tracing::{error, info_span};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{prelude::*, reload};
use tracing_timeline::record::{Record, Sink};

use crate::support::Rig;
use crate::{each_way, own_process};

/// Takes longer over the end mark than the grace that a dropped guard gets.
struct SlowToFinish;

impl Sink for SlowToFinish {
    fn write(&mut self, record: &Record<'_>) -> std::io::Result<()> {
        if matches!(record, Record::Finish { .. }) {
            std::thread::sleep(Duration::from_millis(1300));
        }
        Ok(())
    }
}

own_process! {
    fn an_error_in_a_hidden_span_finds_its_parent_under_a_swapped_in_layer() {
        let (layer, rig) = Rig::with_layer();
        let (place, reload) = reload::Layer::new(None::<tracing_timeline::Layer>);
        let filtered = place.with_filter(filter_fn(|metadata| metadata.name() != "hidden"));
        let log = tracing_subscriber::fmt::layer().with_writer(std::io::sink);
        tracing::subscriber::with_default(tracing_subscriber::registry().with(filtered).with(log), || {
            reload.reload(Some(layer)).unwrap();
            info_span!("visible").in_scope(|| info_span!("hidden").in_scope(|| error!("failed")));
        });
        assert_eq!(rig.finish().figures("visible").errors, 1);
    }
}

each_way! {
    fn a_slow_shutdown_is_not_taken_for_a_guard_dropped_by_mistake(way) {
        let (dispatch, guard) = way.build(tracing_timeline::builder().with_sink(SlowToFinish));
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        info_span!("work").in_scope(|| {});
        let shutdown = std::thread::spawn(move || drop(guard));
        while !shutdown.is_finished() {
            info_span!("straggler").in_scope(|| {});
            std::thread::sleep(Duration::from_millis(1));
        }
    } stderr |text| assert_eq!(text, "");
}
