//! The split of self time into CPU, blocked and preempted, on real threads.
//!
//! Only the real clock has this split. So each test compares it with what the kernel says of the same thread, which
//! holds under any load.
#![cfg(all(target_os = "linux", not(tracing_timeline_portable)))]
#![allow(unsafe_code)]

mod support;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use support::process::{child, is_child};
use support::{Actor, Way, figures, ms, timeline};
use tracing::field::Empty;
use tracing::{Span, info_span};
use tracing_timeline::stats::Figures;
use tracing_timeline::{Builder, Guard, ManualClock, Snapshot};

const PLANTED: Duration = Duration::from_millis(30);
/// A wait of up to 250 µs at either end of a stretch can go to its neighbour, or count as CPU time.
const RESOLUTION: Duration = Duration::from_millis(1);

/// The times that the kernel has counted for one thread.
#[derive(Clone, Copy, Debug)]
struct Counted {
    cpu: Duration,
    /// The time in the queue for a CPU.
    queued: Duration,
}

impl Counted {
    fn so_far() -> Counted {
        let mut cpu = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the call only writes to `cpu`.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut cpu) };
        let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        let queued = schedstat.split(' ').nth(1).unwrap().parse().unwrap();
        Counted { cpu: Duration::new(cpu.tv_sec as u64, cpu.tv_nsec as u32), queued: Duration::from_nanos(queued) }
    }

    fn since(start: Counted) -> Counted {
        let now = Counted::so_far();
        Counted { cpu: now.cpu - start.cpu, queued: now.queued - start.queued }
    }

    fn during(work: impl FnOnce()) -> Counted {
        let start = Counted::so_far();
        work();
        Counted::since(start)
    }
}

fn burn_until(is_enough: impl Fn(Counted) -> bool) {
    let start = Counted::so_far();
    while !is_enough(Counted::since(start)) {}
}

fn burn() {
    burn_until(|counted| counted.cpu >= PLANTED);
}

fn sleep() {
    std::thread::sleep(PLANTED);
}

/// A thread can lose its core just before it falls asleep, and then spends a part of a plain sleep in the queue.
fn sleep_apart_from_queueing() {
    let before = Counted::so_far();
    let start = Instant::now();
    while start.elapsed() < Counted::since(before).queued + PLANTED {
        std::thread::sleep(RESOLUTION);
    }
}

/// Keeps this thread, and those that it starts, on one core.
fn stay_on_this_core() {
    // SAFETY: all zeros is an empty set, and the calls only use that set.
    unsafe {
        let mut cores = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu() as usize, &mut cores);
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&cores), &cores), 0);
    }
}

/// Runs `work` while `count` other threads spin on the same core.
fn beside_rivals<T>(count: usize, work: impl FnOnce() -> T) -> T {
    stay_on_this_core();
    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                while !is_over.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let result = work();
        is_over.store(true, Relaxed);
        result
    })
}

/// Checks that the figures have as much CPU time as was `counted` around their calls, at most.
#[track_caller]
fn assert_no_more_cpu(figures: &Figures, counted: Counted) {
    let drift = figures.self_time / 1000;
    assert!(figures.cpu().unwrap() <= counted.cpu + drift + RESOLUTION, "{figures:?} {counted:?}");
}

/// Checks the figures of calls that have slept for `time`. A thread can lose its core just before it falls asleep.
#[track_caller]
fn assert_slept(figures: &Figures, time: Duration, counted: Counted) {
    assert!(figures.blocked.unwrap() + counted.queued + RESOLUTION >= time, "{figures:?} {counted:?}");
    assert_no_more_cpu(figures, counted);
}

/// A global recorder with a capture, on the real clock.
struct Recording {
    guard: Guard,
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Recording {
    fn start(way: Way, options: impl FnOnce(Builder) -> Builder) -> Recording {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(format!("test.{}", way.extension()));
        let builder = tracing_timeline::builder().with_file(&path).with_flush_timeout(ms(100_000));
        let (dispatch, guard) = way.build(options(builder));
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        Recording { guard, path, _folder: folder }
    }

    /// Returns the final snapshot, and checks that the stored statistics and a replay have the same split.
    fn finish(self) -> Snapshot {
        let handle = self.guard.handle();
        self.guard.finish().unwrap();
        let live = handle.snapshot();
        let (run, ..) = timeline::read(&self.path);
        assert_eq!(off_cpu(&run.stored.unwrap()), off_cpu(&live));
        assert_eq!(off_cpu(&run.replayed), off_cpu(&live));
        live
    }
}

fn off_cpu(snapshot: &Snapshot) -> Vec<(String, Option<Duration>, Option<Duration>)> {
    let sections = snapshot.sections.iter();
    sections.map(|section| (section.label(), section.figures.blocked, section.figures.preempted)).collect()
}

each_way! {
    fn a_sleep_is_blocked_time_of_the_innermost_call(way) {
        let recording = Recording::start(way, |builder| builder);
        let work = info_span!("work").entered();
        burn();
        let counted = Counted::during(|| info_span!("sleep").in_scope(sleep));
        burn();
        drop(work);

        let snapshot = recording.finish();
        assert_slept(&figures(&snapshot, "sleep"), PLANTED, counted);
        let work = figures(&snapshot, "work");
        assert!(work.cpu().unwrap() + RESOLUTION >= 2 * PLANTED, "{work:?}");
        assert_eq!(work.cpu().unwrap() + work.blocked.unwrap() + work.preempted.unwrap(), work.self_time);
    }

    fn a_rival_on_the_same_core_makes_preempted_time(way) {
        let recording = Recording::start(way, |builder| builder);
        let work = || burn_until(|counted| counted.queued >= PLANTED);
        let counted = beside_rivals(1, || Counted::during(|| info_span!("work").in_scope(work)));

        let work = figures(&recording.finish(), "work");
        assert!(work.preempted.unwrap() + RESOLUTION >= PLANTED, "{work:?}");
        assert_no_more_cpu(&work, counted);
    }

    fn losing_the_core_between_an_exit_and_the_close_makes_no_late_close(way) {
        let recording = Recording::start(way, |builder| builder);
        let close_after = |span: Span, delay: fn()| {
            span.in_scope(|| {});
            delay();
        };
        close_after(info_span!("slept"), sleep_apart_from_queueing);
        close_after(info_span!("burnt"), burn);
        // With this many rivals, the thread runs for only a small part of the time that it waits.
        beside_rivals(16, || close_after(info_span!("preempted"), || burn_until(|counted| counted.queued >= PLANTED)));

        let snapshot = recording.finish();
        assert_eq!(["slept", "burnt", "preempted"].map(|name| figures(&snapshot, name).late_closes), [1, 1, 0]);
    }

    fn the_wait_between_two_polls_is_not_blocked_time(way) {
        let recording = Recording::start(way, |builder| builder);
        let task = info_span!("task");
        task.in_scope(burn);
        sleep();
        task.in_scope(burn);
        drop(task);
        // Blocked time that did not belong there would come out of the CPU time.
        let task = figures(&recording.finish(), "task");
        assert!(task.cpu().unwrap() + RESOLUTION >= 2 * PLANTED && task.idle >= PLANTED, "{task:?}");
    }

    fn blocked_time_adds_up_across_threads_and_moves_to_a_late_group(way) {
        let recording = Recording::start(way, |builder| builder.with_group_by("route"));
        let task = info_span!("task", route = Empty);
        let poll = |task: Span| move || Counted::during(|| task.in_scope(sleep));
        let here = poll(task.clone())();
        let there = Actor::new().run(poll(task.clone()));
        task.record("route", "/a");
        drop(task);

        let snapshot = recording.finish();
        let counted = Counted { cpu: here.cpu + there.cpu, queued: here.queued + there.queued };
        assert_slept(&figures(&snapshot, "task[/a]"), 2 * PLANTED, counted);
        assert_eq!(figures(&snapshot, "task").blocked, Some(Duration::ZERO));
    }

    fn a_thread_that_hangs_in_a_span_is_off_the_cpu_before_it_leaves(way) {
        let recording = Recording::start(way, |builder| builder);
        let hanging = Actor::new();
        let span = info_span!("hang");
        let start = hanging.run(Counted::so_far);
        hanging.enter(&span);
        sleep();
        let snapshot_start = Instant::now();
        let hang = figures(&recording.guard.snapshot(), "hang");
        // Self time runs on while the snapshot is being taken.
        let unmeasured = snapshot_start.elapsed();
        let counted = hanging.run(move || Counted::since(start));
        assert_slept(&hang, PLANTED, Counted { cpu: counted.cpu + unmeasured, ..counted });

        hanging.exit(&span);
        drop((span, hanging));
        recording.finish();
    }

    fn a_reset_starts_the_split_afresh(way) {
        let recording = Recording::start(way, |builder| builder);
        let span = info_span!("work").entered();
        sleep();
        let reset_start = Instant::now();
        recording.guard.reset();
        // A reset reads the thread's waits and then the clock, so a wait between the two goes to the new period.
        let unmeasured = reset_start.elapsed();
        burn();
        drop(span);
        let work = figures(&recording.guard.snapshot(), "work");
        assert!(work.cpu().unwrap() + unmeasured + RESOLUTION >= PLANTED, "{work:?} {unmeasured:?}");
    }
}

/// Returns whether a recorder with these options measures CPU time, and its notices.
fn measures(options: impl FnOnce(Builder) -> Builder) -> (bool, Vec<String>) {
    let notices = Arc::<Mutex<Vec<String>>>::default();
    let heard = notices.clone();
    let builder = tracing_timeline::builder().with_notices(move |notice| heard.lock().unwrap().push(notice.to_owned()));
    let (dispatch, guard) = Way::Subscriber.build(options(builder));
    tracing::dispatcher::with_default(&dispatch, || info_span!("work").in_scope(|| {}));
    let work = figures(&guard.snapshot(), "work");
    assert_eq!([work.blocked.is_some(), work.preempted.is_some()], [work.cpu().is_some(); 2]);
    (work.cpu().is_some(), notices.lock().unwrap().clone())
}

fn with_output(builder: Builder) -> Builder {
    builder.with_flight_recorder(1 << 20)
}

own_process! {
    fn it_is_on_by_default_where_there_is_a_timeline() {
        assert_eq!(measures(with_output), (true, vec![]));
        assert_eq!(measures(|builder| with_output(builder).with_cpu_time(false)), (false, vec![]));
        assert_eq!(measures(|builder| builder), (false, vec![]));
        assert_eq!(measures(|builder| builder.with_cpu_time(true)), (true, vec![]));
    }

    fn where_it_cannot_work_only_those_who_ask_get_a_notice() {
        let manual = |builder: Builder| with_output(builder).with_clock(ManualClock::new());
        assert_eq!(measures(manual), (false, vec![]));
        let notice = "CPU time is not measured, because the clock is a `ManualClock`".to_owned();
        assert_eq!(measures(|builder| manual(builder).with_cpu_time(true)), (false, vec![notice]));
    }

    fn many_threads_keep_few_descriptors_and_none_after_the_end() {
        let descriptors = || std::fs::read_dir("/proc/self/fd").unwrap().count();
        let before = descriptors();
        let recording = Recording::start(Way::Subscriber, |builder| builder);
        let threads: Vec<Actor> = (0..100).map(|_| Actor::new()).collect();
        for thread in &threads {
            thread.run(|| info_span!("work").in_scope(|| {}));
        }
        // Beyond the 64 threads, there are the capture and the files that the worker has open for a moment.
        assert!(descriptors() < before + 70, "{}", descriptors());
        let counted = threads[99].run(|| Counted::during(|| info_span!("sleep").in_scope(sleep)));

        assert_slept(&figures(&recording.finish(), "sleep"), PLANTED, counted);
        assert_eq!(descriptors(), before);
    }
}

#[test]
fn the_variable_overrides_the_code() {
    if is_child() {
        let is_wanted = std::env::var("TRACING_TIMELINE_CPU_TIME").unwrap() == "on";
        let options = |builder| with_output(builder).with_cpu_time(!is_wanted).with_default_env();
        assert_eq!(measures(options), (is_wanted, vec![]));
        return;
    }
    for value in ["on", "off"] {
        let mut command = child(concat!(module_path!(), "::the_variable_overrides_the_code"));
        let output = command.env("TRACING_TIMELINE_CPU_TIME", value).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
}
