//! From the paths on the command line to runs.

use std::fs;
use std::path::{Path, PathBuf};

use tracing_timeline::capture::RunFiles;

use crate::Failure;

/// The files of each run, in order. A folder stands for the captures in it.
pub fn runs(paths: &[PathBuf]) -> Result<Vec<RunFiles>, Failure> {
    let files: Vec<Vec<PathBuf>> = paths.iter().map(|path| captures(path)).collect::<Result<_, _>>()?;
    Ok(RunFiles::group(files.concat()))
}

/// The same for a command that reads one run. Its dumps are used only if it has no other file.
pub fn one_run(paths: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    let all = runs(paths)?;
    let id = |files: &RunFiles| files.process().map(|process| process.run);
    if let Some(other) = all.iter().skip(1).find(|other| id(other).is_none() || id(other) != id(&all[0])) {
        let [first, second] = [&all[0], other].map(|files| files.paths()[0].display());
        return Err(Failure::input(format!(
            "{first} and {second} are not captures of one run; give one capture, or the rotated files of one run"
        )));
    }
    let is_dump = |files: &&RunFiles| files.process().and_then(|process| process.part).is_some_and(|part| part.is_dump);
    Ok(all.iter().min_by_key(is_dump).map(|files| files.paths().to_vec()).unwrap_or_default())
}

/// The path itself, or the captures in a folder.
fn captures(path: &Path) -> Result<Vec<PathBuf>, Failure> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| Failure::input(format!("{}: {error}", path.display())))?;
    let is_capture =
        |extension: &std::ffi::OsStr| ["timeline", "timelinez"].iter().any(|ours| extension.eq_ignore_ascii_case(ours));
    paths.retain(|path| path.extension().is_some_and(is_capture));
    paths.sort();
    if paths.is_empty() {
        Err(Failure::input(format!("{}: it is a directory with no .timeline or .timelinez file", path.display())))
    } else {
        Ok(paths)
    }
}
