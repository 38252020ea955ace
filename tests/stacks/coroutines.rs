//! Code that runs on another stack than its thread's.

use std::mem::zeroed;

use tracing::info_span;

use crate::{Sampling, burn, own_process};

/// Runs `work` on a stack from the heap, as a coroutine does.
fn on_another_stack(work: extern "C" fn()) {
    let mut stack = vec![0_u8; 64 << 10];
    // SAFETY: the stack and both contexts outlive the switch, and `work` returns through `uc_link`.
    unsafe {
        let mut caller: libc::ucontext_t = zeroed();
        let mut coroutine: libc::ucontext_t = zeroed();
        libc::getcontext(&mut coroutine);
        coroutine.uc_stack = libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: stack.len() };
        coroutine.uc_link = &raw mut caller;
        libc::makecontext(&mut coroutine, work, 0);
        assert_eq!(libc::swapcontext(&raw mut caller, &coroutine), 0);
    }
}

extern "C" fn burn_in_coroutine() {
    burn();
}

own_process! {
    fn on_a_coroutine_stack_only_the_leaf_is_taken() {
        let sampling = Sampling::start();
        info_span!("coroutine").in_scope(|| on_another_stack(burn_in_coroutine));
        let finished = sampling.finish();
        finished.assert_found("stacks::burn", Some("coroutine"));
        assert!(finished.with("stacks::burn").iter().all(|sample| sample.frames == ["[unknown]", "stacks::burn"]));
    }
}
