//! Finding which files belong to one run, and reading them as one stream.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{ReadSummary, Reader, read_parts};
use crate::record::{Part, Process, Record, Sink, sorting};
use crate::stream::Budget;

/// The captures of one run, in order. Read together, they yield each record once.
///
/// ```
/// use tracing_timeline::{capture::RunFiles, stats::Replay};
///
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures/v1.timelinez");
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::create_dir("captures")?;
/// # std::fs::copy(path, "captures/app.000001.timelinez")?;
/// let paths = std::fs::read_dir("captures")?.flatten().map(|entry| entry.path());
/// for run in RunFiles::group(paths) {
///     let mut replay = Replay::new();
///     if let Some(damage) = run.read_into(&mut replay)?.error {
///         eprintln!("{damage}");
///     }
///     println!("{}", replay.finish().snapshot());
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RunFiles {
    /// The process of the first file, if it could be read.
    process: Option<Process>,
    paths: Vec<PathBuf>,
    budget: Option<Budget>,
    keeps_unknown: bool,
}

impl RunFiles {
    /// Sorts files into runs, in the order in which each run first occurs.
    ///
    /// A run's rotated files form one group. Its dumps form another, which adds nothing if the run has other files. Any
    /// other capture is a group of its own. So is a file that cannot be read, or that can be read only once.
    pub fn group(paths: impl IntoIterator<Item: AsRef<Path>>) -> Vec<RunFiles> {
        let mut groups: Vec<Vec<CaptureFile>> = Vec::new();
        for path in paths {
            let file = CaptureFile::inspect(path.as_ref());
            match groups.iter_mut().find(|group| group[0].is_in_series_with(&file)) {
                Some(group) => group.push(file),
                None => groups.push(vec![file]),
            }
        }
        groups.into_iter().map(RunFiles::from_group).collect()
    }

    fn from_group(mut files: Vec<CaptureFile>) -> RunFiles {
        sorting::sort_by(&mut files, |a, b| a.part().cmp(&b.part()).then_with(|| a.path.cmp(&b.path)));
        let process = files[0].process.clone();
        let paths = files.into_iter().map(|file| file.path).collect();
        RunFiles { process, paths, budget: None, keeps_unknown: false }
    }

    /// Returns the files, in order.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Returns the process as the first file has it, or `None` if that file cannot be read.
    pub fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    /// Charges `budget`, instead of a new one for each reading of the files.
    #[must_use]
    pub fn with_budget(self, budget: &Budget) -> RunFiles {
        RunFiles { budget: Some(budget.clone()), ..self }
    }

    /// Sets [`Reader::with_unknown_extensions`] for each file.
    #[must_use]
    pub fn with_unknown_extensions(self, keep: bool) -> RunFiles {
        RunFiles { keeps_unknown: keep, ..self }
    }

    /// Writes every record that can be read to `sink`, and flushes it.
    ///
    /// Records that are missing between two files are counted as lost, and calls that ended there stay open. A
    /// [`Missing`](crate::record::Missing) record tells of such a gap, and of rotated files that are missing at the
    /// end.
    ///
    /// # Errors
    ///
    /// Returns only the errors of `sink`. A file that is damaged or cannot be opened is reported in the summary, and
    /// the next one is still read.
    pub fn read_into(&self, sink: &mut (impl Sink + ?Sized)) -> io::Result<ReadSummary> {
        let summary = self.read_with(|record| sink.write(record))?;
        sink.flush()?;
        Ok(summary)
    }

    /// Like [`read_into`](RunFiles::read_into), but passes the records to a function.
    ///
    /// # Errors
    ///
    /// Returns the first error of `take`.
    pub fn read_with<E>(&self, take: impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<ReadSummary, E> {
        let budget = self.budget.clone().unwrap_or_default();
        let mut summary = ReadSummary::default();
        // Each file is opened only when its turn comes.
        let readers = self.paths.iter().filter_map(|path| match Reader::open(path) {
            Ok(reader) => Some(reader.with_budget(&budget).with_unknown_extensions(self.keeps_unknown)),
            Err(error) => {
                summary.add_error(error);
                None
            }
        });
        for part in read_parts(readers, take)? {
            summary.add_part(part);
        }
        Ok(summary)
    }
}

/// A path, and the process that its capture declares.
struct CaptureFile {
    path: PathBuf,
    process: Option<Process>,
}

impl CaptureFile {
    fn inspect(path: &Path) -> CaptureFile {
        CaptureFile { path: path.to_owned(), process: read_process(path) }
    }

    fn part(&self) -> Option<Part> {
        self.process.as_ref()?.part
    }

    /// Returns `true` if both are rotated files of one run, or both are dumps of one run.
    fn is_in_series_with(&self, other: &CaptureFile) -> bool {
        let series = |file: &CaptureFile| Some((file.process.as_ref()?.run, file.part()?.is_dump));
        series(self).is_some() && series(self) == series(other)
    }
}

fn read_process(path: &Path) -> Option<Process> {
    // Every block of a compact file declares the process, so it is worth reading on after damage at the start.
    const ATTEMPTS: usize = 2;
    // A pipe would lose the bytes that are read here.
    if !path.is_file() {
        return None;
    }
    let mut file = File::open(path).ok()?;
    let mut reader = Reader::of_dyn(&mut file);
    for _ in 0..ATTEMPTS {
        if let Ok(Some(Record::Process(process))) = reader.read() {
            return Some(process.clone());
        }
    }
    None
}
