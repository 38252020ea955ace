//! Files that cannot be opened, and sinks that fail.

use std::io;

use tracing::{info, info_span};
use tracing_timeline::record::{Record, Sink};
use tracing_timeline::{Error, builder};

use crate::each_way;
use crate::support::{figures, timeline};

/// A sink that calls a function at each `Begin`.
struct OnBegin(fn() -> io::Result<()>);

impl Sink for OnBegin {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if matches!(record, Record::Begin { .. }) { self.0() } else { Ok(()) }
    }
}

each_way! {
    fn a_sink_that_fails_or_panics_harms_no_other(way) {
        let failing = OnBegin(|| Err(io::Error::other("no space")));
        let panicking = OnBegin(|| panic!("the sink panics"));
        let rig = way.start_with(|builder| builder.with_sink(failing).with_sink(panicking));
        for _ in 0..3 {
            info_span!("call").in_scope(|| {});
        }
        assert_eq!(rig.guard.flush().unwrap_err().to_string(), "cannot write to sink 1: no space");
        assert!(matches!(rig.guard.finish(), Err(Error::Output { .. })));
        let (run, ..) = timeline::read(&rig.path);
        assert_eq!((figures(&run.replayed, "call").calls(), run.is_complete), (3, true));
    } stderr |text| assert_eq!(text.matches("tracing-timeline: cannot write to sink").count(), 2, "{text}");

    fn a_sinks_own_spans_are_not_recorded(way) {
        let chatty = OnBegin(|| {
            info_span!("sink").in_scope(|| info!("writing"));
            Ok(())
        });
        let rig = way.start_with(|builder| builder.with_sink(chatty));
        info_span!("call").in_scope(|| {});
        rig.guard.flush().unwrap();
        assert_eq!(rig.finish().lines, ["begin call @0", "end call @0"]);
    }
}

#[test]
fn a_path_that_cannot_be_opened_fails_the_build() {
    let path = tempfile::tempdir().unwrap().path().join("app.timeline");
    let message = builder().with_file(&path).build().unwrap_err().to_string();
    assert!(message.starts_with(&format!("cannot create {}: ", path.display())), "{message}");
}

#[test]
fn a_file_that_is_being_written_is_left_alone() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, vec![1; 100_000]).unwrap();
    let (_layer, guard) = builder().with_file(file.path()).build().unwrap();
    guard.flush().unwrap();
    assert!(matches!(builder().with_file(file.path()).build(), Err(Error::InUse { .. })));
    guard.finish().unwrap();
    assert!(timeline::read(file.path()).0.is_complete);
}

/// The lock tells other runs not to delete the file. On Windows, it would also keep readers from the bytes it covers.
#[test]
fn a_file_that_is_being_written_is_locked_and_can_be_read() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (_layer, guard) = builder().with_file(file.path()).build().unwrap();
    guard.flush().unwrap();
    assert!(!std::fs::read(&file).unwrap().is_empty());
    assert!(matches!(file.as_file().try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)));
    guard.finish().unwrap();
    file.as_file().try_lock_shared().unwrap();
}

#[test]
fn a_bad_option_fails_the_build_before_the_file_is_touched() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "precious").unwrap();
    let error = builder().with_file(file.path()).with_gamma(2.0).with_filter("a=b").build().unwrap_err();
    assert_eq!(error.to_string(), "with_gamma: it must be from 0 to 1");
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "precious");
}

#[test]
fn a_variable_that_is_no_option_gets_a_notice() {
    use crate::support::process::{child, is_child};
    if is_child() {
        drop(builder().with_default_env().build().unwrap());
        return;
    }
    let variables =
        [("FIEL", "app.timeline"), ("GAMMA", "0.5"), ("OTLP_KEEP_ERRORS", "1"), ("READ_UNLIMITED", "1"), ("X", "")];
    let output = child(concat!(module_path!(), "::a_variable_that_is_no_option_gets_a_notice"))
        .envs(variables.map(|(name, value)| (format!("TRACING_TIMELINE_{name}"), value)))
        .output()
        .unwrap();
    assert!(output.status.success());
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "tracing-timeline: TRACING_TIMELINE_FIEL is ignored, since there is no such option\n"
    );
}
