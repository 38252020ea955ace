//! Small files that would take much memory or time in a question or a format, under a real limit of 256 MiB.

#[allow(dead_code, unused_imports, reason = "the tests of the readers use the rest")]
#[path = "../capture/hostile/craft.rs"]
mod craft;

use craft::{Craft, ENTERS, string};
use tracing_timeline::analysis::{Tree, Trusted};
use tracing_timeline::capture::{ReadError, ReadErrorKind};

use crate::result;

const MEMORY: &str = "it would take more than 208 MiB of memory; if you trust it";
const SEARCHES: &str = "it would take too many searches";

/// Each line is refused with one message and no file. An allocation beyond the limit would abort it.
#[track_caller]
fn refused(cause: &str, lines: &[&str], bytes: &[u8]) {
    assert!(bytes.len() <= 1 << 20, "{} bytes are no small file", bytes.len());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.timelinez"), bytes).unwrap();
    for line in lines {
        let mut shell = assert_cmd::Command::new("sh");
        shell.args(["-c", r#"ulimit -d 262144 && exec "$0" "$@""#, env!("CARGO_BIN_EXE_tracing-timeline")]);
        let (code, out, err) = result(shell.args(line.replace("IN", "in.timelinez").split(' ')).current_dir(&folder));
        let is_one_line = err.starts_with("tracing-timeline: in.timelinez: ") && err.lines().count() == 1;
        assert!(code == 2 && out.is_empty() && is_one_line && err.contains(cause), "`{line}` gave {code}: {err}");
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1, "{line}");
    }
}

#[test]
fn open_calls() {
    let bytes = Craft::new().repeat(1_900_000, |it, n| it.begin(0, 0, n, &[])).finish();
    refused(MEMORY, &["tree IN", "convert IN out.pftrace"], &bytes);
}

#[test]
fn the_later_fields_of_open_calls() {
    let field = string(vec![b'x'; 100_000]);
    let bytes = Craft::new().repeat(3000, |it, n| it.begin(0, 0, n, &[]).on(0x44, n, &field)).finish();
    refused(MEMORY, &["convert IN out.json"], &bytes);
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
    let bytes = Craft::new().repeat(2_000_001, |it, n| it.begin(0, 0, n, &[])).finish();
    refused("more than 2000000 calls are open at once", &["convert IN out.timelinez --thread 7"], &bytes);
}
