//! Runs the commands under a real limit of 256 MiB. Crafted files must be refused, and large recorded ones must be read.

#[allow(dead_code, unused_imports, reason = "the tests of the readers use the rest")]
#[path = "../capture/hostile/craft.rs"]
mod craft;

use std::path::Path;
use std::time::Duration;

use craft::{Craft, ENTERS, string};
use tracing::{Span, info_span};
use tracing_timeline::analysis::{Selection, Tree, Trusted};
use tracing_timeline::capture::{ReadError, ReadErrorKind};

use crate::{capture, result, work};

const MEMORY: &str = "it would take more than 208 MiB of memory; if you trust it";
const SEARCHES: &str = "it would take too many searches";

/// Runs the command in `folder` with at most 256 MiB. An allocation beyond that would abort it.
fn run_limited(line: &str, folder: &Path) -> (i32, String, String) {
    let mut shell = assert_cmd::Command::new("sh");
    shell.args(["-c", r#"ulimit -d 262144 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_tracing-timeline")]);
    shell.args(line.replace("IN", "in.timelinez").split(' ')).current_dir(folder);
    result(shell.env_remove("TRACING_TIMELINE_READ_UNLIMITED"))
}

/// Checks that each command line refuses `bytes` with one message, and leaves no file behind.
#[track_caller]
fn refused(cause: &str, lines: &[&str], bytes: &[u8]) {
    assert!(bytes.len() <= 1 << 20, "{} bytes are no small file", bytes.len());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.timelinez"), bytes).unwrap();
    for line in lines {
        let (code, out, err) = run_limited(line, folder.path());
        let is_one_line = err.starts_with("tracing-timeline: in.timelinez: ") && err.lines().count() == 1;
        assert!(code == 2 && out.is_empty() && is_one_line && err.contains(cause), "`{line}` gave {code}: {err}");
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "{line}");
    }
}

#[test]
fn open_calls() {
    let bytes = Craft::new().open_calls(0, 1_900_000, &[]).finish();
    refused(MEMORY, &["tree IN", "calls IN", "convert IN out.pftrace"], &bytes);
}

#[test]
fn the_later_fields_of_open_calls() {
    let field = string(vec![b'x'; 100_000]);
    let bytes = Craft::new().repeat(3000, |it, n| it.begin(0, 0, n, &[]).on(0x44, n, &field)).finish();
    refused(MEMORY, &["convert IN out.json", "calls IN"], &bytes);
}

#[test]
fn the_slices_of_many_sections_in_the_last_pass() {
    let mut craft = Craft::new();
    craft.repeat(10_000, |it, n| it.section(n + 1, "s")).repeat(1_200_000, |it, n| it.call(n % 10_000, 1, &[]));
    refused(MEMORY, &["view IN"], &craft.finish());
}

#[test]
fn searches_that_grow_with_the_square_unless_the_records_are_trusted() {
    let mut craft = Craft::new();
    craft.repeat(13_000, |it, n| it.begin(ENTERS, 0, n, &[])).repeat(13_000, |it, n| it.on(3 | ENTERS, n, &[]));
    let bytes = craft.finish();
    refused(SEARCHES, &["tail IN", "view IN", "diff IN IN", "convert IN out.pftrace"], &bytes);
    let error = Tree::read(&bytes[..]).unwrap_err().downcast::<ReadError>().unwrap();
    assert!(matches!(error.kind(), ReadErrorKind::OverBudget(_)), "{error}");
    assert_eq!(Tree::read(Trusted(&bytes[..])).unwrap().nodes()[0].figures.calls(), 13_000);
}

#[test]
fn too_many_open_calls_are_blamed_on_the_input_whatever_is_selected() {
    let bytes = Craft::new().open_calls(0, 2_000_001, &[]).finish();
    refused("more than 2000000 calls are open at once", &["convert IN out.timelinez --thread 7"], &bytes);
}

#[test]
fn the_fields_of_calls_that_are_open_before_a_window() {
    let field = string(vec![b'x'; 100_000]);
    let at_begin = Craft::new().repeat(3000, |it, n| it.begin(0, 0, n, &field)).finish();
    let lines = [
        "convert IN out.timelinez --since 1h",
        "convert IN out.timeline --since 1h",
        "convert IN out.pftrace --since 1h",
        "tree IN --since 1h --group-by other",
        "tail IN --since 1h",
        "view IN --since 1h",
        "diff IN IN --since 1h",
    ];
    refused(MEMORY, &lines, &at_begin);

    let later = Craft::new().repeat(3000, |it, n| it.begin(0, 0, n, &[]).on(0x44, n, &field)).finish();
    refused(MEMORY, &lines[..1], &later);

    let selected = Selection::default().with_since(Duration::from_secs(3600)).apply(&at_begin[..]);
    let error = Tree::read(selected).unwrap_err().downcast::<ReadError>().unwrap();
    assert!(matches!(error.kind(), ReadErrorKind::OverBudget(_)), "{error}");
}

#[test]
fn the_calls_that_a_window_starts_with_all_at_once() {
    let mut craft = Craft::new();
    craft.open_calls(0, 900_000, &[]);
    craft.now = 2_000_000_000;
    refused(MEMORY, &["tree IN --since 1s"], &craft.begin(0, 0, 900_000, &[]).finish());
}

#[test]
fn the_names_of_threads_before_a_window() {
    let name = craft::text(vec![b'x'; 100_000]);
    let bytes = Craft::new().repeat(3000, |it, n| it.thread(n + 1).timed(&[&[0x4f, 1], &name])).finish();
    refused(MEMORY, &["convert IN out.timelinez --since 1h"], &bytes);
}

/// Expands to a list of functions, each of which makes a span at a callsite of its own.
macro_rules! callsites {
    ($($tens:literal)*) => {
        [$(callsites!(@row $tens: 0 1 2 3 4 5 6 7 8 9)),*].concat()
    };
    (@row $tens:literal: $($ones:literal)*) => {
        [$((|route| info_span!(concat!("handler_", $tens, $ones), route)) as fn(&str) -> Span),*]
    };
}

#[test]
fn every_command_reads_many_callsites_with_all_their_groups() {
    let callsites = callsites!(0 1 2 3 4 5 6 7 8 9 10 11 12);
    let capture = capture(|rig| {
        for group in 0..256 {
            let route = format!("/api/items/{group}");
            for callsite in &callsites {
                work(rig, callsite(&route), 1 + group % 7);
            }
        }
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(&capture.path, folder.path().join("in.timelinez")).unwrap();
    let lines = [
        "report IN",
        "report IN --top 0",
        "report IN --format json",
        // With `--by tag`, a table of this many rows really needs the whole budget.
        "report IN --by type",
        "tree IN",
        "tree IN --format json",
        "tail IN",
        "view IN",
        "diff IN IN",
        "dump IN",
        "convert IN out.pftrace",
        "convert IN out.pb.gz",
        "convert IN out.timeline",
    ];
    for line in lines {
        let (code, _, err) = run_limited(line, folder.path());
        assert_eq!(code, 0, "`{line}`: {err}");
    }
    assert_eq!(Tree::read(&capture.path).unwrap().nodes().len(), 130 * 256);
}
