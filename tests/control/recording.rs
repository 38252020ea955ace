//! `ctl record`, for programs with and without an output of their own.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use tracing::{Span, info, info_span};
use tracing_timeline::record::Number;
use tracing_timeline::{ManualClock, Snapshot};

use crate::support::process::wait_until;
use crate::support::{Way, figures, ms, timeline};
use crate::{Place, RECORDING, each_way, own_process};

/// A value that counts how often it is formatted.
#[derive(Default)]
struct Counted(AtomicUsize);

impl fmt::Debug for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fetch_add(1, Relaxed);
        f.write_str("value")
    }
}

fn request(clock: &ManualClock, value: &Counted) {
    let _request = info_span!("request", ?value).entered();
    clock.advance(ms(1));
    info!(name: "rows", ?value, monotonic_counter.rows = 2);
}

fn rows(snapshot: &Snapshot) -> Number {
    snapshot.counter("rows").unwrap().value
}

/// Records one request in an outer span that is entered all the time, twice over.
fn record_twice(place: &Place, clock: &ManualClock, value: &Counted, outer_fields: &str) {
    let _outer = info_span!("outer", id = 1).entered();
    for _ in 0..2 {
        request(clock, value);
        let straddling = info_span!("straddling");
        clock.advance(ms(1));
        let start = clock.now().as_nanos();
        let recording = place.record();
        clock.advance(ms(1));
        straddling.in_scope(|| clock.advance(ms(1)));
        drop(straddling);
        request(clock, value);
        let (run, lines) = recording.end();

        let at = |millis: u128| start + millis * 1_000_000;
        let fields = "value=Debug(\"value\")";
        let mut timeline: Vec<&str> = lines.iter().map(String::as_str).collect();
        let rest = timeline.split_off(timeline.len() - 5);
        assert!(timeline[0].ends_with(&format!(" outer @{start}{outer_fields}")), "{lines:#?}");
        assert!(timeline.contains(&&*format!("made straddling<outer @{start}")), "{lines:#?}");
        let expected = [
            format!("enter straddling @{}", at(1)),
            format!("end straddling @{}", at(2)),
            format!("begin request<outer @{} {fields}", at(2)),
            format!("add rows<request @{} {fields} monotonic_counter.rows=I64(2)", at(3)),
            format!("end request @{}", at(3)),
        ];
        assert_eq!(rest, expected);
        let snapshot = run.snapshot();
        assert_eq!(snapshot.elapsed, ms(3));
        assert_eq!(figures(snapshot, "outer").self_time, ms(1));
        assert_eq!(rows(snapshot), Number::from(2));
        assert_eq!(snapshot.built_in_counter("timeline.calls"), Some(2));
    }
}

each_way! {
    fn a_program_with_only_statistics_has_a_timeline_only_while_it_is_recorded(way) {
        let place = Place::new();
        let (clock, guard) = place.start(way, |builder| builder);
        let value = Counted::default();
        record_twice(&place, &clock, &value, "");
        request(&clock, &value);
        assert_eq!(value.0.load(Relaxed), 4, "only the two recorded requests format their two values");

        let snapshot = guard.snapshot();
        assert_eq!(figures(&snapshot, "request").calls(), 5);
        assert_eq!(figures(&snapshot, "request").self_time, ms(5));
        assert_eq!(rows(&snapshot), Number::from(10));
        assert_eq!(guard.finish().unwrap(), Default::default());
    }

    fn a_recording_leaves_the_programs_own_file_whole(way) {
        let place = Place::new();
        let path = place.path("own.timelinez");
        let (clock, guard) = place.start(way, |builder| builder.with_file(&path));
        record_twice(&place, &clock, &Counted::default(), " id=I64(1)");
        guard.finish().unwrap();
        assert_eq!(figures(&timeline::read(&path).0.replayed, "request").calls(), 4);
    }

    fn the_end_of_the_program_completes_the_recording(way) {
        let place = Place::new();
        let (clock, guard) = place.start(way, |builder| match way {
            Way::Layer => builder,
            Way::Subscriber => builder.with_flight_recorder(1 << 20),
        });
        let mut recording = place.record();
        place.assert_fails(&["ctl", "record", "1s"], "it is making another recording");
        request(&clock, &Counted::default());
        guard.finish().unwrap();
        assert_eq!(recording.wait().out, format!("Saved 1.00 ms with 1 call in {RECORDING}\n"));
        assert!(timeline::read(&recording.path).0.is_complete);
    }

    fn a_command_that_is_killed_ends_the_timeline(way) {
        let place = Place::new();
        let (clock, _guard) = place.start(way, |builder| builder);
        drop(place.record());
        wait_until(|| {
            let value = Counted::default();
            request(&clock, &value);
            value.0.load(Relaxed) == 0
        });
        wait_until(|| place.run(&["ctl", "record", "1ms"]).code == 0);
    }

    fn records_beyond_the_budget_are_counted_in_their_recording_only(way) {
        let place = Place::new();
        let (clock, guard) = place.start(way, |builder| builder.with_buffer_budget(1024).with_lossless(true));
        let recording = place.record();
        // A field of this size never fits the budget.
        let lost = info_span!("lost", text = "x".repeat(1024));
        let (run, _) = recording.end();
        assert_eq!(run.snapshot().lost_records, 1);

        lost.in_scope(|| clock.advance(ms(1)));
        assert_eq!(guard.snapshot().lost_records, 1);
        let (run, lines) = place.record().end();
        assert_eq!(run.snapshot().lost_records, 0);
        assert_eq!(lines, [""; 0]);
    }

    fn recordings_that_start_and_end_among_busy_threads_are_well_formed(way) {
        let place = Place::new();
        let (dispatch, guard) = way.build(place.builder());
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        let is_done = AtomicBool::new(false);
        let (sender, receiver) = mpsc::sync_channel::<Span>(4);
        let made = thread::scope(|scope| {
            scope.spawn(move || {
                for task in receiver {
                    let poll = || task.in_scope(|| info_span!("step").in_scope(|| info!("event")));
                    poll();
                    thread::scope(|scope| scope.spawn(poll).join().unwrap());
                }
            });
            let is_done = &is_done;
            let producer = scope.spawn(move || {
                let _outer = info_span!("outer").entered();
                let mut made = 0;
                while !is_done.load(Relaxed) {
                    let task = info_span!("task", made);
                    task.in_scope(|| info_span!("prepare").in_scope(|| {}));
                    sender.send(task).unwrap();
                    made += 1;
                }
                made
            });
            let check = || {
                for _ in 0..10 {
                    place.text(&["ctl", "record", "20ms", "-o", RECORDING]);
                    let (run, lines, _) = timeline::read(&place.path(RECORDING));
                    assert!(run.is_complete && run.missing.is_empty());
                    assert_eq!(lines.iter().find(|line| line.contains("<lost")), None);
                }
            };
            let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(check));
            is_done.store(true, Relaxed);
            checked.unwrap();
            producer.join().unwrap()
        });
        let snapshot = guard.snapshot();
        assert_eq!(figures(&snapshot, "task").calls(), made);
        assert_eq!(figures(&snapshot, "step").calls(), 2 * made);
    }
}

own_process! {
    fn tail_names_the_cause_in_a_program_that_kept_only_statistics() {
        let place = Place::new();
        let (dispatch, guard) = Way::Layer.build(place.builder());
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        let serve = |is_slow: bool| {
            let _request = info_span!("request", is_slow).entered();
            let _query = info_span!("query").entered();
            if is_slow {
                thread::sleep(ms(150));
            }
        };
        // The thread has its lane before the recording begins.
        serve(false);
        let recording = place.record();
        for index in 0..600 {
            serve(index % 100 == 0);
        }
        let (run, _) = recording.end();

        let answer = place.text(&["tail", RECORDING]);
        assert!(answer.lines().next().unwrap().contains("`query`") && answer.contains("is_slow=true"), "{answer}");
        if cfg!(target_os = "linux") {
            let query = figures(run.snapshot(), "query");
            // However busy the machine is, a sleep is not time on the CPU.
            assert!(query.blocked.unwrap() > query.cpu().unwrap(), "{query:?}");
        }
        assert_eq!(figures(&guard.snapshot(), "query").blocked, None, "it was measured for a part of the run only");
    }
}

#[cfg(all(
    feature = "stacks",
    feature = "tokio",
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]
own_process! {
    fn stack_samples_and_the_watch_of_a_runtime_work_in_every_recording() {
        /// Uses 100 ms of this thread's CPU time.
        #[inline(never)]
        fn planted_work() {
            let cpu_nanos = || -> u64 {
                let schedstat = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
                schedstat.split(' ').next().unwrap().parse().unwrap()
            };
            let end = cpu_nanos() + 100_000_000;
            while cpu_nanos() < end {}
        }

        let place = Place::new();
        let (dispatch, guard) = Way::Layer.build(place.builder().with_stack_samples(1000));
        tracing::dispatcher::set_global_default(dispatch).unwrap();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        guard.watch_runtime(runtime.handle());
        let _entered_before = info_span!("render").entered();
        for _ in 0..2 {
            let recording = place.record();
            planted_work();
            recording.end();
            place.text(&["convert", RECORDING, "stacks.folded"]);
            let folded = std::fs::read_to_string(place.path("stacks.folded")).unwrap();
            assert!(folded.lines().any(|line| line.starts_with("render;") && line.contains("planted_work")), "{folded}");
            assert!(place.text(&["dump", RECORDING]).contains("watched"));
        }
    }
}

own_process! {
    fn recordings_of_one_process_are_added_up() {
        let place = Place::new();
        let (clock, guard) = place.start(Way::Layer, |builder| builder.with_file(place.path("own.timelinez")));
        for (name, millis) in [("fast.timelinez", 2), ("slow.timelinez", 9)] {
            clock.advance(ms(20));
            let recording = place.record();
            info_span!("request").in_scope(|| clock.advance(ms(millis)));
            recording.end();
            std::fs::rename(place.path(RECORDING), place.path(name)).unwrap();
        }
        guard.finish().unwrap();

        let both = ["fast.timelinez", "slow.timelinez"];
        let run = |command: &[&str], files: &[&str]| place.run(&[command, files].concat());
        assert_eq!(run(&["check", "--expect", "request.max < 5ms"], &both).code, 1);
        for files in [&both[..], &[both[0], both[1], both[0]], &[both[0], both[1], "own.timelinez"]] {
            let checked = run(&["check", "--expect", "request.calls <= 2", "--expect", "request.calls >= 2"], files);
            assert_eq!(checked.code, 0, "{checked:?}");
            let listed = run(&["calls"], files);
            assert_eq!(listed.out.matches("request ").count(), 2, "{listed:?}");
            assert_eq!(listed.err.contains("slow.timelinez: it was left out"), files.contains(&"own.timelinez"));
        }
    }

    fn a_recording_is_not_added_to_a_dump_that_may_hold_its_calls() {
        let place = Place::new();
        let (clock, _guard) = place.start(Way::Layer, |builder| builder.with_flight_recorder(1 << 20));
        let request = || info_span!("request").in_scope(|| clock.advance(ms(1)));
        request();
        place.text(&["ctl", "dump", "-o", "before.timelinez"]);
        clock.advance(ms(20));
        let recording = place.record();
        request();
        recording.end();
        place.text(&["ctl", "dump", "-o", "after.timelinez"]);

        let cause = format!("after.timelinez and {RECORDING} are of one run and may hold the same calls");
        for command in ["report", "calls", "tree"] {
            place.assert_fails(&[command, "after.timelinez", RECORDING], &cause);
            place.assert_fails(&[command, RECORDING, "after.timelinez"], &cause);
        }
        let listed = place.text(&["calls", "before.timelinez", RECORDING]);
        assert_eq!(listed.matches("request ").count(), 2, "{listed}");
    }
}
