//! Threads and their stacks: deep, small, unwinding, and coming and going.

use std::hint::black_box;
use std::mem::zeroed;
use std::time::Duration;

use tracing::info_span;

use crate::support::process::{child, is_child};
use crate::support::{ms, on_another_thread};
use crate::{ENOUGH, Sampling, burn, own_process, repeat_for};

#[inline(never)]
pub fn recurse(depth: u32, leaf: fn()) {
    if depth == 0 {
        leaf()
    } else {
        recurse(depth - 1, leaf)
    }
    black_box(depth);
}

/// Goes down until the stack has less room than the kernel needs to deliver a signal on it, and burns there.
#[inline(never)]
fn burn_at_the_bottom(bottom: usize) {
    const ROOM: usize = 1200;
    let local = 0_u8;
    if (&raw const local).addr() - bottom < ROOM {
        burn()
    } else {
        burn_at_the_bottom(bottom)
    }
    black_box(&local);
}

fn stack_bottom() -> usize {
    let mut bottom = std::ptr::null_mut();
    // SAFETY: the first call initialises the attributes, and the others only use those and write to locals.
    unsafe {
        let mut attributes = zeroed();
        assert_eq!(libc::pthread_getattr_np(libc::pthread_self(), &mut attributes), 0);
        libc::pthread_attr_getstack(&attributes, &mut bottom, &mut 0);
        libc::pthread_attr_destroy(&mut attributes);
    }
    bottom.addr()
}

/// Returns the number of the process's timers, and of its mappings.
fn resources() -> (usize, usize) {
    let timers = std::fs::read_to_string("/proc/self/timers").unwrap();
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap();
    (timers.matches("ID: ").count() - timers.matches("ClockID: ").count(), mappings.lines().count())
}

struct BurnOnDrop;

impl Drop for BurnOnDrop {
    #[inline(never)]
    fn drop(&mut self) {
        burn();
        black_box(self);
    }
}

own_process! {
    fn a_deep_stack_keeps_its_inner_frames() {
        let sampling = Sampling::start();
        info_span!("deep").in_scope(|| recurse(10_000, burn));
        let finished = sampling.finish();
        for sample in finished.with("stacks::burn") {
            assert_eq!(sample.frames[..3], ["[more frames]", "stacks::threads::recurse", "stacks::burn"]);
        }
    }

    fn a_small_stack_that_is_nearly_full_is_sampled() {
        let sampling = Sampling::start();
        // The first call of a library's function can take a lot of stack.
        crate::cpu_time();
        let work = || info_span!("small").in_scope(|| burn_at_the_bottom(stack_bottom()));
        std::thread::Builder::new().stack_size(32 << 10).spawn(work).unwrap().join().unwrap();
        sampling.finish().assert_found("::burn_at_the_bottom", Some("small"));
    }

    fn on_a_small_signal_stack_of_the_program_only_the_leaf_is_taken() {
        let sampling = Sampling::start();
        on_another_thread(|| {
            let _span = info_span!("replaced").entered();
            let memory = vec![0_u8; 24 << 10].leak();
            let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: memory.len() };
            // SAFETY: the memory is never freed.
            assert_eq!(unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) }, 0);
            burn();
        });
        let finished = sampling.finish();
        assert!(finished.with("stacks::burn").iter().all(|sample| sample.frames == ["[unknown]", "stacks::burn"]));
    }

    fn panics_are_sampled_while_they_unwind() {
        let sampling = Sampling::start();
        let throw = || recurse(20, || std::panic::resume_unwind(Box::new(())));
        info_span!("throwing").in_scope(|| repeat_for(2 * ENOUGH, || assert!(std::panic::catch_unwind(throw).is_err())));
        let panicked = std::panic::catch_unwind(|| {
            let _span = info_span!("dropping").entered();
            let _burner = BurnOnDrop;
            throw();
        });
        assert!(panicked.is_err());
        let finished = sampling.finish();
        finished.assert_found("stacks::burn", Some("dropping"));
        assert!(finished.samples.iter().any(|sample| sample.span.as_deref() == Some("throwing")));
    }

    fn threads_that_come_and_go_leave_nothing_behind() {
        let sampling = Sampling::start();
        let brief = || info_span!("brief").in_scope(|| repeat_for(Duration::from_micros(20), || {}));
        on_another_thread(brief);
        let (_, mappings_before) = resources();
        // This is more than can be sampled at one time.
        for _ in 0..1100 {
            on_another_thread(brief);
        }
        on_another_thread(|| info_span!("last").in_scope(burn));
        let (timers, mappings) = resources();
        assert!(timers == 0 && mappings < mappings_before + 100, "{timers} {mappings}");

        let finished = sampling.finish();
        finished.assert_found("stacks::burn", Some("last"));
        assert_eq!(finished.notices, [""; 0]);
    }

    fn a_thread_can_work_while_it_ends() {
        thread_local! {
            static EARLY: BurnOnDrop = const { BurnOnDrop };
            static LATE: BurnOnDrop = const { BurnOnDrop };
        }
        let sampling = Sampling::start();
        // One of the two is destroyed before the recorder's thread-locals, and one after them.
        on_another_thread(|| (EARLY.with(|_| ()), info_span!("work").in_scope(|| {}), LATE.with(|_| ())));
        sampling.finish().assert_found("stacks::burn", None);
    }

    fn finishing_deletes_the_timers_of_threads_that_go_on() {
        let sampling = Sampling::start();
        info_span!("work").in_scope(|| {});
        assert_eq!(resources().0, 1);
        sampling.finish();
        assert_eq!(resources().0, 0);
        repeat_for(ms(10), || {});
    }
}

#[test]
fn a_stack_overflow_is_still_reported() {
    if is_child() {
        let no_core_file = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only reads the limit.
        unsafe { libc::setrlimit(libc::RLIMIT_CORE, &no_core_file) };
        let (dispatch, _guard) = crate::support::Way::Subscriber
            .build(tracing_timeline::builder().with_flight_recorder(1 << 20).with_stack_samples(crate::HERTZ));
        tracing::dispatcher::with_default(&dispatch, || info_span!("endless").in_scope(|| recurse(u32::MAX, burn)));
        return;
    }
    let output = child(concat!(module_path!(), "::a_stack_overflow_is_still_reported")).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("has overflowed its stack"), "{output:?}");
}
