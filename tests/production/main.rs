//! What a program that leaves the recorder on relies on.

#[path = "../support/mod.rs"]
mod support;

mod endings;
mod faults;
mod flight;
mod rotation;

use std::path::{Path, PathBuf};

use support::timeline;
use tracing_timeline::capture::{Format, RunFiles, Writer};
use tracing_timeline::stats::Run;

/// The files in a folder whose names start so, in order.
fn files(folder: &Path, start: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> =
        paths.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(start)).collect();
    paths.sort();
    paths
}

/// The files of one run, read as one and checked for their order.
fn joined(paths: &[PathBuf]) -> (Run, Vec<String>, u64) {
    let [run] = &RunFiles::group(paths)[..] else { panic!("{paths:?} are not of one run") };
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(&file, Format::Compact);
    run.read_into(&mut writer).unwrap().into_result().unwrap();
    timeline::read(file.path())
}

/// Text that does not compress.
fn noise(seed: u64) -> String {
    (0..4)
        .map(|part| format!("{:016x}", (seed * 4 + part + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23)))
        .collect()
}

fn open_names(run: &Run) -> Vec<String> {
    let fields =
        |fields: &[(String, String)]| fields.iter().map(|(name, value)| format!(" {name}={value}")).collect::<String>();
    run.open_calls.iter().map(|call| format!("{}{}", call.callsite.name, fields(&call.fields))).collect()
}
