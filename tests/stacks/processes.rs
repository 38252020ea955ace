//! Forks, `exec`, a system that gives no timers, and a stripped program.

use tracing::info_span;

use crate::support::process::{child, child_from, is_child};
use crate::support::{Way, ms};
use crate::{Sampling, burn, handled_signals, mask, own_process, repeat_for, tool};

/// Runs `work` in a forked child, and checks that it ends well.
fn in_fork(work: impl FnOnce()) {
    // SAFETY: the child runs only `work`, and ends without returning.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            libc::_exit(result.is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
        assert_eq!(status, 0);
    }
}

own_process! {
    fn a_fork_can_work_and_have_its_own_recorder_while_the_parent_goes_on() {
        let parent = Sampling::new(Way::Subscriber, |builder| builder.with_flush_interval(ms(1)));
        tracing::dispatcher::with_default(&parent.dispatch, || {
            let _span = info_span!("parent").entered();
            in_fork(|| {
                let own = Sampling::new(Way::Layer, |builder| builder);
                tracing::dispatcher::with_default(&own.dispatch, || info_span!("child").in_scope(burn));
                own.finish().assert_found("stacks::burn", Some("child"));
            });
            for _ in 0..10 {
                repeat_for(ms(4), || {});
                // This runs the destructors of the thread-locals that the child has inherited.
                in_fork(|| std::process::exit(0));
            }
            burn();
        });
        parent.finish().assert_found("stacks::burn", Some("parent"));
    }

    fn a_pending_signal_does_not_kill_the_program_that_is_executed() {
        in_fork(|| {
            let sampling = Sampling::start();
            let _span = info_span!("work").entered();
            let signal = handled_signals()[0];
            mask(libc::SIG_BLOCK, signal);
            repeat_for(ms(20), || {});
            std::fs::remove_dir_all(sampling.folder.path()).unwrap();
            let successor = child(concat!(module_path!(), "::unblocks_the_signals"));
            let arguments = [successor.get_program()].into_iter().chain(successor.get_args());
            let arguments: Vec<_> = arguments.map(|text| std::ffi::CString::new(text.to_str().unwrap()).unwrap()).collect();
            let pointers: Vec<_> = arguments.iter().map(|text| text.as_ptr()).chain([std::ptr::null()]).collect();
            // SAFETY: the list ends with null. `Command::exec` would unblock the signal first.
            unsafe { libc::execvp(pointers[0], pointers.as_ptr()) };
            panic!("{}", std::io::Error::last_os_error());
        });
    }

    fn with_no_timers_one_notice_says_so() {
        let none = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: the call only reads the limit.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_SIGPENDING, &none) }, 0);
        let sampling = Sampling::start();
        info_span!("work").in_scope(|| {});
        sampling.finish().assert_one_notice("the system gives no timer");
    }
}

/// A program that samples nothing has no handler, so a signal that is left over would end it here.
#[test]
fn unblocks_the_signals() {
    for signal in libc::SIGRTMIN()..=libc::SIGRTMAX() {
        mask(libc::SIG_UNBLOCK, signal);
    }
    assert_eq!(handled_signals(), [0; 0]);
}

#[test]
fn a_stripped_program_says_what_is_missing() {
    if is_child() {
        let sampling = Sampling::start();
        info_span!("work").in_scope(burn);
        let finished = sampling.finish();
        finished.with("[stripped program: build with strip = false]");
        finished.assert_one_notice("stripped of its symbol table. Build it with `strip = false`");
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let stripped = folder.path().join("stripped");
    assert!(tool("strip").arg("-o").arg(&stripped).arg(std::env::current_exe().unwrap()).status().unwrap().success());

    let test = concat!(module_path!(), "::a_stripped_program_says_what_is_missing");
    let output = child_from(&[], &stripped, test).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}
