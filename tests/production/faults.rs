//! Outputs that fail or stall.

use std::io;
use std::sync::{Arc, Mutex, mpsc};

use tracing::{info, info_span};
use tracing_timeline::capture::{Format, Writer};
use tracing_timeline::{Error, builder};

use crate::each_way;
use crate::support::{Stalled, Way, figures, ms, timeline};

fn calls(count: u64) {
    (0..count).for_each(|n| info_span!("call", n).in_scope(|| info!("done")));
}

/// The recorder's capture goes to `path`, and a second one to a file that works. Gives the error, after checking the rest.
fn beside_a_sound_output(way: Way, path: &std::path::Path, sabotage: impl FnOnce()) -> Error {
    let sound = tempfile::NamedTempFile::new().unwrap();
    let sink = Writer::new(sound.reopen().unwrap(), Format::Compact);
    let (dispatch, guard) = way.build(builder().with_file(path).with_sink(sink).with_flush_timeout(ms(5000)));
    tracing::dispatcher::set_global_default(dispatch).unwrap();
    sabotage();
    calls(2000);
    let (handle, error) = (guard.handle(), guard.finish().unwrap_err());
    let (run, _, records) = timeline::read(sound.path());
    assert_eq!(handle.summary().written_records, records);
    assert!(
        run.is_complete && [&handle.snapshot(), &run.replayed].iter().all(|all| figures(all, "call").calls() == 2000)
    );
    error
}

fn one_line(text: &str, part: &str) {
    assert!(text.lines().count() == 1 && text.contains(part), "{text}");
}

fn named_pipe(folder: &tempfile::TempDir) -> std::path::PathBuf {
    let path = folder.path().join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    path
}

each_way! {
    fn a_full_disk(way) {
        let error = beside_a_sound_output(way, "/dev/full".as_ref(), || {});
        assert!(matches!(error, Error::Output { error, .. } if error.kind() == io::ErrorKind::StorageFull));
    } stderr |text| one_line(text, "cannot write to /dev/full: No space left");

    fn a_limit_on_the_size_of_files_does_not_raise_its_signal(way) {
        let file = tempfile::NamedTempFile::new().unwrap();
        #[allow(unsafe_code)]
        // SAFETY: the pointer is valid, and the limit is this test's own process's.
        unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &libc::rlimit { rlim_cur: 256 << 10, rlim_max: 256 << 10 }) };
        let error = beside_a_sound_output(way, file.path(), || {});
        assert!(matches!(error, Error::Output { error, .. } if error.kind() == io::ErrorKind::FileTooLarge));
    }

    fn a_stalled_standard_error_does_not_hold_up_the_end(way) {
        let (_reader, writer) = io::pipe().unwrap();
        #[allow(unsafe_code)]
        // SAFETY: this only replaces the standard error of this test's own process.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&writer), libc::STDERR_FILENO) };
        let (dispatch, guard) = way.build(builder().with_sink(Writer::new(writer, Format::Packets)).with_flush_timeout(ms(1000)));
        tracing::dispatcher::with_default(&dispatch, || calls(2000));
        assert!(matches!(guard.finish(), Err(Error::Timeout { .. })));
    }

    fn a_removed_folder(way) {
        let folder = tempfile::tempdir().unwrap();
        let error = beside_a_sound_output(way, &folder.path().join("a.timelinez"), || folder.close().unwrap());
        assert!(error.to_string().ends_with("a.timelinez: the file has been removed"));
    } stderr |text| one_line(text, "the file has been removed");

    fn a_pipe_that_nobody_opens(way) {
        let folder = tempfile::tempdir().unwrap();
        assert!(matches!(beside_a_sound_output(way, &named_pipe(&folder), || {}), Error::Timeout { .. }));
    } stderr |text| one_line(text, "pipe has not taken all records within 5s");

    fn a_pipe_whose_reader_leaves_does_not_raise_its_signal(way) {
        #[allow(unsafe_code)]
        // SAFETY: this only gives the signal its default action, which is to end the process.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let folder = tempfile::tempdir().unwrap();
        let path = named_pipe(&folder);
        let error = beside_a_sound_output(way, &path, || drop(std::fs::File::open(&path).unwrap()));
        assert!(matches!(error, Error::Output { error, .. } if error.kind() == io::ErrorKind::BrokenPipe));
    } stderr |text| one_line(text, "Broken pipe");

    fn a_pipe_that_nobody_reads_as_the_only_output(way) {
        let (folder, heard) = (tempfile::tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (path, notices) = (named_pipe(&folder), heard.clone());
        let options = builder().with_file(&path).with_buffer_budget(64 << 10).with_flush_timeout(ms(200));
        let (dispatch, guard) = way.build(options.with_notices(move |line| notices.lock().unwrap().push(line.to_owned())));
        let _reader = std::fs::File::open(&path).unwrap();
        tracing::dispatcher::with_default(&dispatch, || calls(20_000));
        assert!(matches!(guard.flush(), Err(Error::Timeout { .. })));
        assert_eq!(figures(&guard.snapshot(), "call").calls(), 20_000);
        assert_eq!(*heard.lock().unwrap(), [guard.finish().unwrap_err().to_string()]);
    } stderr |text| assert_eq!(text, "");

    fn a_sink_that_stalls_loses_its_own_records_and_counts_them(way) {
        let (file, (release, wait)) = (tempfile::NamedTempFile::new().unwrap(), mpsc::channel());
        let sink = Stalled(Writer::new(file.reopen().unwrap(), Format::Compact), wait);
        let rig = way.start_with(|builder| builder.with_sink(sink).with_value_limit(1 << 20).with_buffer_budget(8 << 20));
        let (main, text) = (info_span!("main").entered(), "x".repeat(100 << 10));
        let has_ended = |calls| timeline::read(&rig.path).0.replayed.section("call").is_some_and(|it| it.figures.calls() == calls);
        for round in 1..=4 {
            // A part at a time, so that only the sink's own queue fills.
            (0..25).for_each(|_| info_span!("call", text).in_scope(|| info_span!("inner").in_scope(|| info!(monotonic_counter.n = 1))));
            while !has_ended(round * 25) {
                std::thread::sleep(ms(50));
            }
        }
        drop(release);
        rig.guard.flush().unwrap();
        rig.guard.flush().unwrap();
        info_span!("after").in_scope(|| {});
        drop(main);
        let (handle, summary) = (rig.guard.handle(), rig.guard.finish().unwrap());
        let ((thin, lines, records), (whole, _, all)) = (timeline::read(file.path()), timeline::read(&rig.path));
        assert_eq!((all, whole.replayed.lost_records, records + thin.replayed.lost_records), (504, 0, 504));
        assert_eq!((summary.written_records, summary.lost_records), (records, 504 - records));
        assert!(records < 504 && lines.contains(&"begin after<main @0".into()));
        assert_eq!((&thin.snapshot().sections, &thin.replayed.counters), (&handle.snapshot().sections, &whole.replayed.counters));
    }
}
