//! What a sample says: its functions, its call and its weight.

use std::hint::black_box;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use tracing::{Instrument, info_span};
use tracing_timeline::ManualClock;
use tracing_timeline::capture::Reader;
use tracing_timeline::record::{Extension, Record};

use crate::support::{Way, ms, on_another_thread};
use crate::{ENOUGH, Sampling, burn, cpu_time, each_way, own_process};

/// Defines functions that burn CPU time. Each has a body of its own, so that no optimiser merges them.
macro_rules! burners {
    ($($name:ident)*) => {$(
        #[inline(never)]
        fn $name() {
            burn();
            black_box(stringify!($name));
        }
    )*};
}

burners!(first second third fourth);

#[tracing::instrument]
async fn handler() {
    first();
    tokio::task::yield_now().await;
    second();
}

each_way! {
    fn each_sample_goes_to_the_innermost_call_or_to_no_span(way) {
        let sampling = Sampling::new(way, |builder| builder.with_flush_interval(ms(5))).install();
        let outer = info_span!("outer").entered();
        first();
        info_span!("inner").in_scope(second);
        third();
        let _still_open = outer.exit();
        fourth();

        let finished = sampling.finish();
        finished.assert_found("stacks::samples::first", Some("outer"));
        finished.assert_found("stacks::samples::second", Some("inner"));
        finished.assert_found("stacks::samples::third", Some("outer"));
        finished.assert_found("stacks::samples::fourth", None);
        for sample in finished.with("stacks::burn") {
            assert!(sample.is_whole(), "{sample:#?}");
            assert!(!sample.frames.iter().any(|frame| frame.contains(['{', '$'])), "{sample:#?}");
        }
        assert_eq!(finished.notices, [""; 0]);
    }
}

own_process! {
    fn a_task_is_sampled_in_each_poll_and_a_task_with_no_span_in_none() {
        let sampling = Sampling::start();
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(async {
            let request = tokio::spawn(handler().instrument(info_span!("request")));
            tokio::spawn(async { third() }).await.unwrap();
            request.await.unwrap();
        });
        let finished = sampling.finish();
        finished.assert_found("::first", Some("handler"));
        finished.assert_found("::second", Some("handler"));
        finished.assert_found("::third", None);

        let tree = tracing_timeline::analysis::Tree::read(&*finished.path).unwrap();
        let mut folded = Vec::new();
        tracing_timeline::convert::folded(&tree, Default::default(), &mut folded).unwrap();
        let folded = String::from_utf8(folded).unwrap();
        let line_with = |function| folded.lines().find(|line| line.contains(function)).unwrap();
        assert!(line_with("::first;stacks::burn").starts_with("request;handler;stacks::samples::"), "{folded}");
        assert!(line_with("::third;stacks::burn").starts_with("(no span);stacks::samples::"), "{folded}");
        assert!(!line_with("::third;stacks::burn").contains("block_on"), "{folded}");
    }

    fn the_weights_add_up_to_the_cpu_time_and_sleep_has_none() {
        let sampling = Sampling::start();
        let before = cpu_time();
        info_span!("work").in_scope(|| (burn(), std::thread::sleep(2 * ENOUGH), burn()));
        let finished = sampling.finish();
        let used = cpu_time() - before;
        let sampled: Duration = finished.samples.iter().map(|sample| sample.weight).sum();
        // Only what follows the last tick is missing, and the first period is shorter than it counts for.
        assert!(sampled > ENOUGH && sampled <= used + ms(1), "{sampled:?} of {used:?}");
    }

    fn on_the_manual_clock_a_sample_follows_the_records_of_its_time() {
        let clock = ManualClock::new();
        let sampling = Sampling::new(Way::Layer, |builder| builder.with_clock(clock.clone())).install();
        info_span!("one").in_scope(|| (first(), clock.advance(ms(1))));
        info_span!("two").in_scope(|| (second(), clock.advance(ms(1))));
        let finished = sampling.finish();
        finished.assert_found("::first", Some("one"));
        finished.assert_found("::second", Some("two"));
    }

    fn samples_that_the_worker_does_not_fetch_in_time_are_counted() {
        // The first notice holds up the worker. It is about a thread that blocks the signal.
        let (has_stalled, stalled) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        let released = Mutex::new(released);
        let stall = move |_: &str| {
            has_stalled.send(()).unwrap();
            released.lock().unwrap().recv().unwrap();
        };
        let sampling = Sampling::new(Way::Subscriber, |builder| builder.with_notices(stall)).install();
        on_another_thread(|| {
            crate::mask(libc::SIG_BLOCK, crate::handled_signals()[0]);
            info_span!("blocked").in_scope(|| {});
        });
        stalled.recv().unwrap();
        // A ring holds 63 samples of the greatest depth.
        info_span!("deep").in_scope(|| (0..12).for_each(|_| crate::threads::recurse(200, burn)));
        release.send(()).unwrap();

        let finished = sampling.finish();
        finished.assert_found("stacks::burn", Some("deep"));
        let mut lost = 0;
        let summary = Reader::open(&finished.path).unwrap().read_with(|record| {
            if let Record::Extension(Extension::LostMeasurements(count)) = record {
                lost += count;
            }
            std::io::Result::Ok(())
        });
        assert!(summary.is_ok() && lost > 0);
    }

    fn a_stopped_recorder_takes_no_samples() {
        let sampling = Sampling::start();
        info_span!("before").in_scope(|| {});
        sampling.guard.stop();
        info_span!("ignored").in_scope(first);
        sampling.guard.start();
        info_span!("after").in_scope(second);
        let finished = sampling.finish();
        finished.assert_found("::second", Some("after"));
        assert!(!finished.samples.iter().any(|sample| sample.has("::first")));
    }

    fn two_recorders_each_get_their_own_samples() {
        let one = Sampling::new(Way::Layer, |builder| builder);
        let two = Sampling::new(Way::Subscriber, |builder| builder.with_stack_samples(200));
        tracing::dispatcher::with_default(&one.dispatch, || info_span!("one").in_scope(first));
        tracing::dispatcher::with_default(&two.dispatch, || info_span!("two").in_scope(second));
        let one = one.finish();
        tracing::dispatcher::with_default(&two.dispatch, || info_span!("later").in_scope(third));
        let two = two.finish();

        one.assert_found("::first", Some("one"));
        one.assert_found("::second", None);
        two.assert_found("::second", Some("two"));
        two.assert_found("::third", Some("later"));
        assert!(two.samples.iter().all(|sample| sample.weight.as_millis() % 5 == 0));
        assert_eq!(crate::handled_signals().len(), 1);
    }

    fn with_no_output_one_notice_says_so_and_no_signal_is_taken() {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let listener = notices.clone();
        let builder = tracing_timeline::builder().with_stack_samples(99);
        let builder = builder.with_notices(move |notice| listener.lock().unwrap().push(notice.to_owned()));
        let (dispatch, guard) = Way::Layer.build(builder);
        tracing::dispatcher::with_default(&dispatch, || info_span!("work").in_scope(|| {}));

        assert_eq!(crate::support::figures(&guard.snapshot(), "work").calls(), 1);
        assert!(matches!(&notices.lock().unwrap()[..], [notice] if notice.contains("no output")));
        assert_eq!(crate::handled_signals(), [0; 0]);
    }
}
