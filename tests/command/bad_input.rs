//! Files that are missing, foreign, cut or damaged.

use std::path::Path;

use tracing::info_span;

use crate::support::{Outcome, Way};
use crate::{capture, command, json, result};

/// A capture with 1,000 calls, and its length after the first 500.
fn two_halves(way: Way) -> (Outcome, Vec<u8>, usize) {
    let mut half = 0;
    let outcome = capture(way, |rig| {
        let calls = || (0..500).for_each(|_| info_span!("call").in_scope(|| {}));
        calls();
        rig.guard.flush().unwrap();
        half = std::fs::metadata(&rig.path).unwrap().len() as usize;
        calls();
    });
    let bytes = std::fs::read(&outcome.path).unwrap();
    (outcome, bytes, half)
}

/// The one line that both commands give for `path`, without the part that names it.
fn refusal(path: &Path) -> String {
    let [report, dump] = ["report", "dump"].map(|name| result(&mut command(&[name], &[path])));
    assert_eq!((report.0, dump.0, &report.2, report.2.lines().count()), (2, 2, &dump.2, 1));
    report.2.strip_prefix(&format!("tracing-timeline: {}: ", path.display())).unwrap().trim_end().to_owned()
}

#[test]
fn what_is_no_capture_gets_one_line() {
    let folder = tempfile::tempdir().unwrap();
    let file = |bytes: &[u8]| {
        std::fs::write(folder.path().join("file"), bytes).unwrap();
        refusal(&folder.path().join("file"))
    };
    assert!(refusal(&folder.path().join("missing")).contains("os error 2"));
    assert!(refusal(folder.path()).contains("no .timeline or .timelinez file"));
    assert!(file(b"").starts_with("at byte offset 0: it is empty"));
    assert!(file(b"{\"traceEvents\": []}").starts_with("at byte offset 0: not a tracing-timeline capture"));
    assert!(file(&[0; 4096]).starts_with("at byte offset 8: not a tracing-timeline capture"));
}

#[test]
fn a_cut_capture_is_reported_up_to_the_cut() {
    for way in Way::ALL {
        let (outcome, bytes, half) = two_halves(way);
        std::fs::write(&outcome.path, &bytes[..half + 20]).unwrap();
        let report = json(&[], &[&outcome.path]);
        assert_eq!((report["sections"][0]["calls"].as_u64(), report["complete"].as_bool()), (Some(500), Some(false)));
        let (_, out, _) = result(&mut command(&["report"], &[&outcome.path]));
        assert!(
            out.contains("from a replay of the timeline") && out.contains("Incomplete: the program is still running"),
            "{out}"
        );
    }
}

#[test]
fn damage_is_named_with_its_offset_after_what_could_be_read() {
    let (outcome, mut bytes, half) = two_halves(Way::Layer);
    bytes[half + 8] = 9;
    std::fs::write(&outcome.path, &bytes).unwrap();
    assert!(refusal(&outcome.path).starts_with(&format!("at byte offset {}: the capture is damaged: ", half + 8)));
    assert!(result(&mut command(&["report"], &[&outcome.path])).1.contains(" 500 "));
    assert_eq!(result(&mut command(&["dump", "--packets"], &[&outcome.path])).0, 2);
}

#[test]
fn a_damaged_signature_does_not_make_a_capture_arm_nns() {
    let (outcome, mut bytes, _) = two_halves(Way::Layer);
    bytes[48] = b'T';
    std::fs::write(&outcome.path, &bytes).unwrap();
    assert!(refusal(&outcome.path).contains("Tracing-timeline"));
}

#[test]
fn joined_files_and_trailing_bytes_are_refused() {
    for (way, more) in Way::ALL.into_iter().flat_map(|way| [(way, 1), (way, 500)]) {
        let (outcome, bytes, _) = two_halves(way);
        std::fs::write(&outcome.path, [&bytes, &bytes[..more]].concat()).unwrap();
        assert!(
            refusal(&outcome.path)
                .contains(&format!("offset {}: the capture is damaged: more follows its end mark", bytes.len()))
        );
    }
}

#[test]
fn one_unreadable_file_among_several_gives_no_partial_sum() {
    let (outcome, ..) = two_halves(Way::Layer);
    let (code, out, err) = result(&mut command(&["report"], &[&outcome.path, Path::new("missing.timeline")]));
    assert!(code == 2 && out.is_empty() && err.contains("missing.timeline"));
}
