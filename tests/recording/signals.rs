//! Spans that come from a signal handler, which may have interrupted an action.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tracing::info_span;

use crate::own_process;
use crate::support::{Way, figures};

static SIGNALS: AtomicU64 = AtomicU64::new(0);

extern "C" fn make_span(_: libc::c_int) {
    info_span!("in handler").in_scope(|| {});
    SIGNALS.fetch_add(1, SeqCst);
}

own_process! {
    fn every_span_of_a_signal_handler_is_recorded_or_counted() {
        let (dispatch, guard) = Way::Subscriber.build(tracing_timeline::builder());
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        // A handler must not allocate, so both callsites are used first, at every depth.
        let work = || info_span!("work").in_scope(|| {});
        info_span!("warm up").in_scope(|| make_span(0));
        work();

        #[allow(unsafe_code)]
        // SAFETY: the handler is a plain function, and only this thread is signalled, while it is alive.
        let this_thread = unsafe {
            libc::signal(libc::SIGUSR1, make_span as extern "C" fn(_) as libc::sighandler_t);
            libc::pthread_self() as usize
        };
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while SIGNALS.load(SeqCst) < 300 {
                    #[allow(unsafe_code)]
                    // SAFETY: as above.
                    unsafe { libc::pthread_kill(this_thread as libc::pthread_t, libc::SIGUSR1) };
                    std::thread::sleep(Duration::from_micros(200));
                }
                is_done.store(true, SeqCst);
            });
            while !is_done.load(SeqCst) {
                work();
            }
        });

        let snapshot = guard.snapshot();
        let recorded = figures(&snapshot, "in handler").calls();
        let ignored = snapshot.built_in_counter("timeline.unrecorded").unwrap();
        assert!(ignored > 0, "no signal came during an action");
        assert_eq!(recorded + ignored, SIGNALS.load(SeqCst));
    }
}
