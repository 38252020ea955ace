//! The captures that earlier runs have left at the same path.
//!
//! A service that crashes is usually restarted at once, with the same settings. The capture that explains the crash is
//! therefore renamed and not overwritten. Only one is kept, so that many restarts do not fill the disk.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::Destination;
use super::retention::FinishedFile;
use crate::capture::{Reader, ends_with_end_mark};
use crate::host::Notifier;
use crate::os::{self, FileIdentity};
use crate::output::names::{self, is_name_of_any_run};
use crate::record::{Process, Record, RunId, sorting};

/// A capture that has no timeline record in this many bytes is still taken to have some later.
const SEARCHED_BYTES: u64 = 1 << 20;

/// Creates the file at `path`. If an incomplete capture is there, it is first renamed, and the user is told.
pub(super) fn create_keeping_incomplete(path: &Path, notifier: &Notifier) -> io::Result<Destination> {
    let old = Destination::open(path)?;
    let Some(file) = old.regular_file() else { return Ok(old) };
    let Some(capture) = IncompleteCapture::inspect(file) else {
        old.clear()?;
        return Ok(old);
    };
    let metadata = file.metadata()?;
    if FileIdentity::of(&metadata) != FileIdentity::of(&path.metadata()?) {
        // Another recorder has renamed the file since it was opened here, and has taken the path.
        return Err(io::ErrorKind::WouldBlock.into());
    }

    let problem = format!("{} is the incomplete capture of an earlier run", path.display());
    match capture.keep(path) {
        Ok(outcome) => {
            notifier.tell(format_args!("{problem}. {outcome}."));
            let new = Destination::create(path)?;
            if let Some(file) = new.regular_file() {
                // The user may have restricted the old file. Not every file system supports this.
                let _ = file.set_permissions(metadata.permissions());
            }
            Ok(new)
        }
        Err(reason) => {
            notifier.tell(format_args!("{problem}. It is overwritten, because {reason}."));
            old.clear()?;
            Ok(old)
        }
    }
}

/// A capture that has no end mark.
struct IncompleteCapture {
    has_timeline: bool,
}

impl IncompleteCapture {
    /// Returns `None` if `file` is a complete capture, or no capture at all. It reads only the start and the end.
    fn inspect(mut file: &File) -> Option<IncompleteCapture> {
        let mut start = file.take(SEARCHED_BYTES);
        let mut reader = Reader::of_dyn(&mut start);
        read_process(&mut reader)?;
        let mut has_timeline = file.metadata().ok()?.len() > SEARCHED_BYTES;
        while !has_timeline && let Ok(Some(record)) = reader.read() {
            has_timeline = record.is_timeline();
        }
        let is_complete = ends_with_end_mark(&mut file).unwrap_or(false);
        if is_complete { None } else { Some(IncompleteCapture { has_timeline }) }
    }

    /// Renames the capture at `path`. Returns the text that says what was done, or else why it was not.
    fn keep(&self, path: &Path) -> Result<String, String> {
        // A symbolic link stays, and its target is renamed.
        let resolved = if path.is_symlink() { path.canonicalize().ok() } else { None };
        let path = resolved.as_deref().unwrap_or(path);
        let kept_path = names::with_suffix(path, names::INCOMPLETE);
        let kept = kept_path.display();

        let replaces_older = kept_path.exists();
        if replaces_older && open_capture(&kept_path).is_none() {
            return Err(format!("{kept} is in the way and is not a capture"));
        }
        if replaces_older && !self.has_timeline {
            return Err(format!("it has no spans or events; {kept} still holds the incomplete capture before it"));
        }
        std::fs::rename(path, &kept_path).map_err(|error| format!("it cannot be renamed to {kept}: {error}"))?;
        let replaced = if replaces_older { ", in place of an older one" } else { "" };
        Ok(format!("It is kept as {kept}{replaced}"))
    }
}

/// Returns the captures that ended runs have written under `pattern`, oldest first.
///
/// Dumps, files that are no captures, and all files of a run that is still going on are left out.
pub(super) fn find_files(pattern: &Path) -> io::Result<Vec<FinishedFile>> {
    struct Found {
        modified: Option<SystemTime>,
        path: PathBuf,
        run: RunId,
        file: FinishedFile,
    }

    let pattern = std::path::absolute(pattern)?;
    let mut found = Vec::new();
    let mut running = HashSet::new();
    for entry in names::read_folder_of(&pattern)?.flatten() {
        if !is_name_of_any_run(&pattern, &entry.file_name()) {
            continue;
        }
        let path = entry.path();
        let Some(metadata) = entry.metadata().ok().filter(|metadata| metadata.is_file()) else { continue };
        let Some((file, process)) = open_capture(&path) else { continue };
        if process.part.is_some_and(|part| part.is_dump) {
            continue;
        }
        if let Err(TryLockError::WouldBlock) = file.try_lock_shared() {
            running.insert(process.run);
        }
        let file = FinishedFile::new(path.clone(), &metadata);
        found.push(Found { modified: metadata.modified().ok(), path, run: process.run, file });
    }
    found.retain(|found| !running.contains(&found.run));
    sorting::sort_by(&mut found, |a, b| a.modified.cmp(&b.modified).then_with(|| a.path.cmp(&b.path)));
    Ok(found.into_iter().map(|found| found.file).collect())
}

/// Opens the regular file at `path`, and reads the process that it names. Returns `None` if it is not a capture.
fn open_capture(path: &Path) -> Option<(File, Process)> {
    if !path.is_file() {
        return None;
    }
    let mut file = File::open(path).and_then(os::above_stdio).ok()?;
    let process = read_process(&mut Reader::of_dyn(&mut file))?;
    Some((file, process))
}

fn read_process(reader: &mut Reader<impl Read>) -> Option<Process> {
    match reader.read() {
        Ok(Some(Record::Process(process))) => Some(process.clone()),
        _ => None,
    }
}
