//! The questions that the command answers, asked of programs that ran on the manual clock.

#[path = "../support/mod.rs"]
mod support;

/// Where the maker of hostile captures looks for its blocks.
#[cfg(target_os = "linux")]
#[path = "../capture/fuzzed"]
mod fuzzed {
    #[path = "."]
    pub mod checks {
        pub mod blocks;
    }
}

mod bad_input;
#[cfg(target_os = "linux")]
mod budget;
mod depth;
mod diff;
mod hostile;
mod profiles;
mod promise;
mod selection;
mod sets;
mod tail;
mod timeline;
mod tree;
mod view;

use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;
use support::{Rig, Way, ms};
use tracing::Span;
use tracing_timeline::Builder;

const MS: u64 = 1_000_000;

struct Capture {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

/// Records `program` in a compact capture. What it returns stays alive until the capture has ended.
fn capture<T>(program: impl FnOnce(&Rig) -> T) -> Capture {
    capture_with(Way::Subscriber, |builder| builder, program)
}

fn capture_with<T>(way: Way, options: impl FnOnce(Builder) -> Builder, program: impl FnOnce(&Rig) -> T) -> Capture {
    // Most programs have no route, which would get a notice.
    let usual = |builder: Builder| builder.with_group_by("route").with_notices(|_| {}).with_lossless(true);
    let (dispatch, rig) = Rig::new(way.extension(), |builder| way.build(options(usual(builder))));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(rig.path.file_name().unwrap());
    tracing::dispatcher::with_default(&dispatch, || {
        let _kept = program(&rig);
        let Rig { guard, path: written, .. } = rig;
        guard.finish().unwrap();
        std::fs::copy(written, &path).unwrap();
    });
    Capture { path, _folder: folder }
}

impl Capture {
    fn beside(&self, name: &str) -> PathBuf {
        self.path.with_file_name(name)
    }

    /// Runs the command that `args` starts with on this capture, and gives what it printed.
    fn text(&self, args: &[&str]) -> String {
        let (code, out, err) = result(command(&args[..1], &[&self.path]).args(&args[1..]));
        assert_eq!(code, 0, "{err}");
        out
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.text(&[args, &["--format", "json"]].concat())).unwrap()
    }

    /// Each node of `tree` as its indented name and these figures, with times in milliseconds.
    fn tree(&self, args: &[&str], keys: &[&str]) -> Vec<String> {
        let line = |node: &Value| {
            let indent = "  ".repeat(node["depth"].as_u64().unwrap() as usize);
            format!("{indent}{}", figures(node, &[&["section"], keys].concat()))
        };
        self.json(&[&["tree"], args].concat())["nodes"].as_array().unwrap().iter().map(line).collect()
    }
}

/// The values of these keys, with times in milliseconds.
fn figures(object: &Value, keys: &[&str]) -> String {
    let figure = |key: &&str| match object.pointer(&format!("/{key}")).unwrap_or_else(|| panic!("no {key} in {object}"))
    {
        Value::String(text) => text.clone(),
        Value::Number(nanos) if key.ends_with("_ns") => (nanos.as_f64().unwrap() / MS as f64).to_string(),
        other => other.to_string(),
    };
    keys.iter().map(figure).collect::<Vec<_>>().join(" ")
}

fn each(list: &Value, keys: &[&str]) -> Vec<String> {
    list.as_array().unwrap().iter().map(|object| figures(object, keys)).collect()
}

fn command(args: &[&str], files: &[&Path]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tracing-timeline"));
    command.args(args).args(files).env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    command
}

/// The exit code, standard output and standard error.
fn result(command: &mut Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    (output.status.code().unwrap(), out, err)
}

/// A plain call.
fn work(rig: &Rig, span: Span, millis: u64) {
    span.in_scope(|| rig.work(ms(millis)));
}

/// What an executor does to a future that has nothing to compute.
fn poll(spans: &[&Span]) {
    if let Some((first, inner)) = spans.split_first() {
        first.in_scope(|| poll(inner));
    }
}

/// The same numbers from 0 to 1 for each seed.
struct Noise(u64);

impl Noise {
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed =
            [30, 27].into_iter().fold(self.0, |bits, shift| (bits ^ bits >> shift).wrapping_mul(0xbf58_476d_1ce4_e5b9));
        (mixed >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Around 1, with this standard deviation.
    fn factor(&mut self, deviation: f64) -> f64 {
        (deviation * ((0..12).map(|_| self.next()).sum::<f64>() - 6.0)).exp()
    }
}
