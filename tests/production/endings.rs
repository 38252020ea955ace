//! Processes that exit, abort, fork or are killed.
#![allow(unsafe_code)]

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing::{info, info_span};
use tracing_timeline::profiler::{EventType, Profiler};
use tracing_timeline::stats::Run;
use tracing_timeline::{Builder, Guard, builder};

use crate::support::{Way, figures, ms, on_another_thread, process, timeline};
use crate::{each_way, open_names};

const NEVER: &str = "1h";

/// In the child: a recorder as the variables say, 20 calls on two threads, and three spans that are still entered.
fn start(options: impl FnOnce(Builder) -> Builder) -> Guard {
    let way = Way::ALL[std::env::var("WAY").unwrap().parse::<usize>().unwrap()];
    let (dispatch, guard) = way.build(options(builder().with_default_env()));
    tracing::dispatcher::set_global_default(dispatch).unwrap();
    let work = || (0..10).for_each(|_| info_span!("work").in_scope(|| {}));
    work();
    on_another_thread(work);
    std::mem::forget([1, 2, 3].map(|depth| info_span!("deep", depth).entered()));
    guard
}

fn wait_for_death() {
    println!("\nready");
    std::thread::sleep(ms(60_000));
}

/// Runs this test again as a child, for each way. If it gets ready, it is sent `signal` once its file has all calls.
fn each_child(test: &str, flush_interval: &str, signal: i32, check: impl Fn(ExitStatus, &str, Run)) {
    for (index, way) in Way::ALL.into_iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("app.{}", way.extension()));
        let mut command = process::child(&format!("{}::{test}", module_path!()));
        command.env("WAY", index.to_string()).env("TRACING_TIMELINE_FILE", &path).env("RUST_BACKTRACE", "0");
        command.env("TRACING_TIMELINE_FLUSH_INTERVAL", flush_interval).current_dir(&folder);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if BufReader::new(child.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready") {
            while flush_interval != NEVER && timeline::read(&path).0.open_calls.len() < 3 {
                std::thread::sleep(ms(20));
            }
            // SAFETY: it only sends a signal, to our own child.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
        let (status, mut stderr) = (child.wait().unwrap(), String::new());
        child.stderr.unwrap().read_to_string(&mut stderr).unwrap();
        let (run, ..) = timeline::read(&path);
        assert_eq!(figures(&run.replayed, "work").calls(), 20, "{status} {stderr}");
        assert_eq!(open_names(&run), ["deep depth=1", "deep depth=2", "deep depth=3"]);
        check(status, &stderr, run);
    }
}

#[test]
fn exit_loses_nothing() {
    if process::is_child() {
        let _guard = start(|builder| builder.with_report(true));
        on_another_thread(|| std::process::exit(7));
    }
    each_child("exit_loses_nothing", NEVER, 0, |status, stderr, run| {
        assert!(status.code() == Some(7) && run.is_complete && stderr.matches("section ").count() == 1, "{stderr}");
        assert_eq!(figures(run.stored.as_ref().unwrap(), "deep").open, 3);
    });
}

#[test]
fn a_guard_that_is_never_dropped_loses_nothing() {
    if process::is_child() {
        return std::mem::forget(start(|builder| builder));
    }
    each_child("a_guard_that_is_never_dropped_loses_nothing", NEVER, 0, |status, _, run| {
        assert!(status.success() && run.is_complete)
    });
}

/// `tests/outside/install` has a program that is built with `panic = "abort"`.
#[test]
fn a_panic_that_aborts_loses_nothing_and_the_programs_hook_runs() {
    extern "C" fn cannot_unwind() {
        panic!("the end");
    }
    if process::is_child() {
        std::panic::set_hook(Box::new(|_| (eprintln!("their hook"), info!("last words")).0));
        let _guard = start(|builder| builder);
        cannot_unwind();
    }
    each_child("a_panic_that_aborts_loses_nothing_and_the_programs_hook_runs", NEVER, 0, |status, stderr, run| {
        assert!(status.signal() == Some(libc::SIGABRT) && run.is_complete, "{stderr}");
        assert_eq!((stderr.matches("their hook").count(), run.replayed.events[0].count), (2, 2));
    });
}

#[test]
fn a_hook_that_aborts_loses_nothing_if_every_panic_flushes() {
    if process::is_child() {
        std::panic::set_hook(Box::new(|_| std::process::abort()));
        let _guard = start(|builder| builder.with_flush_on_panic(true));
        panic!("the end");
    }
    each_child("a_hook_that_aborts_loses_nothing_if_every_panic_flushes", NEVER, 0, |status, _, _| {
        assert_eq!(status.signal(), Some(libc::SIGABRT));
    });
}

#[test]
fn a_listener_may_exit() {
    if process::is_child() {
        let _guard = start(|builder| builder.with_dump_on_error(true).with_notices(|_| std::process::exit(9)));
        tracing::error!("failed");
        std::thread::sleep(ms(60_000));
    }
    each_child("a_listener_may_exit", "10ms", 0, |status, _, run| assert!(status.code() == Some(9) && run.is_complete));
}

crate::own_process! {
    fn our_threads_take_none_of_the_programs_signals() {
        let rig = Way::Layer.start_with(|builder| builder.with_flight_recorder(1 << 20));
        rig.guard.flush().unwrap();
        let statuses = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path().join("status"));
        let statuses = statuses.map(|path| std::fs::read_to_string(path).unwrap());
        let ours = statuses.filter(|status| status.starts_with("Name:\ttimeline-") || status.starts_with("Name:\ttracing-timeli"));
        let mask = |status: String| u64::from_str_radix(&status.split_once("SigBlk:\t").unwrap().1[..16], 16).unwrap();
        let masks: Vec<u64> = ours.map(mask).collect();
        assert!(masks.len() >= 2 && masks.iter().all(|mask| mask & 1 << (libc::SIGTERM - 1) != 0), "{masks:x?}");
    }
}

#[test]
fn signals_cost_the_last_flush_interval_at_most() {
    if process::is_child() {
        let _guard = start(|builder| builder);
        return wait_for_death();
    }
    for signal in [libc::SIGKILL, libc::SIGTERM, libc::SIGINT, libc::SIGABRT] {
        each_child("signals_cost_the_last_flush_interval_at_most", "100ms", signal, |status, _, run| {
            assert!(status.signal() == Some(signal) && !run.is_complete && run.open_calls[0].age > ms(0));
        });
    }
}

#[test]
fn with_handlers_a_signal_loses_nothing_and_still_ends_the_process() {
    if process::is_child() {
        let _guard = start(|builder| builder.with_signal_handlers(true));
        return wait_for_death();
    }
    each_child(
        "with_handlers_a_signal_loses_nothing_and_still_ends_the_process",
        NEVER,
        libc::SIGTERM,
        |status, _, run| {
            assert!(status.signal() == Some(libc::SIGTERM) && run.is_complete);
        },
    );
}

#[test]
fn a_forked_child_never_hangs_records_nothing_and_warns_once() {
    static IS_DONE: AtomicBool = AtomicBool::new(false);
    if process::is_child() {
        let guard = start(|builder| builder.with_flight_recorder(1 << 20));
        let (shared, event) = (info_span!("shared"), guard.profiler().begin_event("op", EventType::Default, 0, 0));
        // At each fork, this thread may be holding any of the recorder's locks.
        let (handle, theirs) = (guard.handle(), shared.clone());
        let busy = std::thread::spawn(move || {
            while !IS_DONE.load(Relaxed) {
                theirs.in_scope(|| (handle.snapshot(), handle.counter("n").monotonic()).1.unwrap().add(1));
            }
        });
        for round in 0..20 {
            // SAFETY: the child only does what this test is about, and exits.
            let child = unsafe { libc::fork() };
            if child == 0 {
                shared.in_scope(|| (0..2).for_each(|_| info_span!("work").in_scope(|| info!("in the child"))));
                guard.profiler().end_event_with(event, 1, 1);
                guard.counter("n").monotonic().unwrap().add(1);
                let is_silent =
                    guard.snapshot().sections.is_empty() && guard.flush().is_ok() && guard.dump("x").is_err();
                if round % 2 == 0 {
                    drop(guard);
                }
                std::process::exit(i32::from(!is_silent));
            }
            let mut status = -1;
            // SAFETY: the pointer is valid for a write.
            assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
        }
        IS_DONE.store(true, Relaxed);
        busy.join().unwrap();
        guard.profiler().end_event(event);
        return drop(shared);
    }
    each_child("a_forked_child_never_hangs_records_nothing_and_warns_once", "1ms", 0, |status, stderr, run| {
        assert!(status.success() && run.is_complete && run.replayed.events.is_empty(), "{stderr}");
        assert_eq!((stderr.matches("this process is a fork").count(), stderr.lines().count()), (20, 20), "{stderr}");
    });
}

#[test]
fn a_second_process_cannot_take_the_file() {
    if process::is_child() {
        return eprint!("{}", builder().with_default_env().build().unwrap_err());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let (_layer, guard) = builder().with_file(file.path()).build().unwrap();
    let mut second = process::child(concat!(module_path!(), "::a_second_process_cannot_take_the_file"));
    let said = second.env("TRACING_TIMELINE_FILE", file.path()).output().unwrap().stderr;
    assert!(String::from_utf8(said).unwrap().contains("is being written by another recorder; put {pid} in the path"));
    guard.finish().unwrap();
    assert!(timeline::read(file.path()).0.is_complete);
}

each_way! {
    fn a_caught_panic_waits_for_no_output(way) {
        let (release, rig) = way.start_stalled(|builder| builder.with_flush_timeout(ms(3_600_000)));
        assert!(std::panic::catch_unwind(|| info_span!("call").in_scope(|| panic!("caught"))).is_err());
        drop(release);
        assert_eq!(rig.finish().lines, ["begin call @0", "end call @0"]);
    }
}
