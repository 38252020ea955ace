//! A capture in one file, whose timeline stops at the size limit.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use super::open_file::OpenFile;
use super::retention::Retention;
use super::sink::Layout;
use super::{Destination, FileOutput};
use crate::record::Record;
use crate::stream::{Budget, Checkpoint, NewStream, StreamRepair};

pub(super) struct SingleFile {
    /// Absolute, since the program may change its working directory.
    path: PathBuf,
    /// Has the size limit, and the files of earlier runs if those count against it.
    retention: Retention,
    is_full: bool,
    /// Follows all but the timeline, to start a new file if this one is removed. Following the open calls too would
    /// slow down every record.
    declarations: Checkpoint,
    /// Set once the file has been replaced. It drops the records of calls that began in the removed file.
    repair: Option<Box<StreamRepair>>,
    /// The records of removed files, and those that `repair` has dropped.
    lost_records: u64,
    output: Arc<FileOutput>,
}

impl SingleFile {
    pub(super) fn new(path: PathBuf, retention: Retention, output: Arc<FileOutput>) -> SingleFile {
        SingleFile {
            path,
            retention,
            is_full: false,
            declarations: Checkpoint::default(),
            repair: None,
            lost_records: 0,
            output,
        }
    }

    fn stop_timeline(&mut self) {
        self.is_full = true;
        self.output.notifier.tell(format_args!(
            "{} has reached its size limit of {} bytes, so its timeline stops here. It still gets the final \
             statistics. Raise TRACING_TIMELINE_SIZE_LIMIT, or rotate with TRACING_TIMELINE_ROTATION_SIZE.",
            self.output.name,
            self.retention.limit()
        ));
    }

    /// Opens the path again, unless something other than an empty file has been put there.
    fn reopen(&self) -> io::Result<Destination> {
        let destination = Destination::open(&self.path)?;
        match destination.regular_file() {
            Some(file) if file.metadata()?.len() == 0 => Ok(destination),
            _ => Err(io::Error::new(io::ErrorKind::AlreadyExists, "another file has taken its place")),
        }
    }
}

/// Writes a record to a file that has replaced a removed one. Counts it in `lost` if it refers to the removed part.
#[inline(never)]
fn write_repaired(
    repair: &mut StreamRepair,
    file: &mut OpenFile,
    mut record: Record<'_>,
    lost: &mut u64,
) -> io::Result<()> {
    let ends_round = matches!(record, Record::Watermark { .. } | Record::Statistics(_) | Record::Finish { .. });
    if ends_round && let Some(loss) = repair.loss() {
        file.write_not_inlined(&loss)?;
    }
    if !repair.admit(&mut record) {
        *lost += 1;
        return Ok(());
    }
    file.write_not_inlined(&record)
}

impl Layout for SingleFile {
    #[inline(always)]
    fn write(&mut self, file: &mut OpenFile, record: &Record<'_>) -> io::Result<()> {
        if !record.is_timeline() {
            self.declarations.follow(record);
        }
        match &mut self.repair {
            None => file.write(record),
            Some(repair) => write_repaired(repair, file, *record, &mut self.lost_records),
        }
    }

    fn room_until(&mut self, file: &mut OpenFile) -> io::Result<Option<u64>> {
        while !self.is_full && file.has_reached(self.retention.free_bytes())? {
            if self.retention.is_empty() {
                self.stop_timeline();
            } else if let Err(error) = self.retention.delete_oldest() {
                self.output.notifier.tell(error);
                self.stop_timeline();
            }
        }
        Ok(if self.is_full { None } else { Some(self.retention.free_bytes()) })
    }

    fn replace_removed(&mut self, file: &mut OpenFile) -> io::Result<()> {
        let destination = self.reopen()?;
        self.lost_records += file.lost_records();
        self.is_full = false;
        *file = OpenFile::new(destination);

        let repair = self.repair.insert(Box::new(StreamRepair::new(&Budget::unlimited())));
        repair.gap();
        repair.count_lost(self.lost_records);
        self.declarations.replay(NewStream::Standalone, &mut |record| {
            write_repaired(repair, file, *record, &mut self.lost_records)
        })?;
        if let Some(loss) = repair.loss() {
            file.write_not_inlined(&loss)?;
        }
        file.flush()
    }

    fn lost_records(&self) -> u64 {
        self.lost_records
    }
}
