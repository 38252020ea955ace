//! Stacks on which callers are hard to find: in code with no unwind table, and on the main thread.

use std::arch::naked_asm;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tracing::info_span;

use crate::support::process::wait_until;
use crate::{ENOUGH, Sampling, burn, own_process, repeat_for};

/// Counts down from `count`, with `decoy` where a return address could be. A naked function gets no unwind rules.
#[unsafe(naked)]
extern "C" fn count_without_rules(count: u64, decoy: usize) {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rsi", "2:", "dec rdi", "jnz 2b", "pop rsi", "ret");
    #[cfg(target_arch = "aarch64")]
    naked_asm!("stp x1, x1, [sp, #-16]!", "2:", "subs x0, x0, 1", "b.ne 2b", "add sp, sp, #16", "ret");
}

#[inline(never)]
fn call_without_rules() {
    // This looks like a return address, and `burn` is never called.
    count_without_rules(300_000, (burn as fn()) as usize + 1);
    black_box(());
}

/// Burns a mebibyte down the stack, which is far more of it than a process starts with.
#[inline(never)]
fn burn_far_down() {
    let ballast = [0_u8; 1 << 20];
    black_box(&ballast);
    burn();
    black_box(&ballast);
}

static MAIN_THREAD_IS_DONE: AtomicBool = AtomicBool::new(false);

extern "C" fn work_on_the_main_thread(_signal: i32) {
    info_span!("main").in_scope(burn_far_down);
    MAIN_THREAD_IS_DONE.store(true, SeqCst);
}

/// Runs [`work_on_the_main_thread`]. A test has a thread of its own, so only a signal can get the main one to work.
fn borrow_the_main_thread() {
    let main_thread = std::process::id();
    // Once it sleeps, it is waiting for this test and holds no lock.
    let status = format!("/proc/self/task/{main_thread}/status");
    wait_until(|| std::fs::read_to_string(&status).unwrap().contains("State:\tS"));
    // SAFETY: the handler is a plain function, and interrupts only that wait.
    unsafe {
        libc::signal(libc::SIGUSR1, work_on_the_main_thread as extern "C" fn(_) as libc::sighandler_t);
        assert_eq!(libc::syscall(libc::SYS_tgkill, main_thread, main_thread, libc::SIGUSR1), 0);
    }
    wait_until(|| MAIN_THREAD_IS_DONE.load(SeqCst));
}

own_process! {
    fn a_function_with_no_unwind_rules_gets_no_wrong_caller() {
        let sampling = Sampling::start();
        info_span!("work").in_scope(|| repeat_for(ENOUGH, call_without_rules));
        for sample in sampling.finish().with("::count_without_rules") {
            if cfg!(target_arch = "aarch64") {
                let known = ["stacks::callers::call_without_rules", "stacks::callers::count_without_rules"];
                assert_eq!(sample.frames, ["[unknown]", known[0], known[1]]);
            } else {
                assert_eq!(sample.frames, ["[unknown]", "stacks::callers::count_without_rules"]);
            }
        }
    }

    fn the_main_stack_is_followed_after_it_has_grown() {
        let sampling = Sampling::start();
        borrow_the_main_thread();
        let finished = sampling.finish();
        finished.assert_found("stacks::burn", Some("main"));
        for sample in finished.with("stacks::burn") {
            assert!(sample.has("::burn_far_down") && sample.has("::work_on_the_main_thread"), "{sample:#?}");
        }
    }
}
