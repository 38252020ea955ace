//! Turns an excerpt of the ring into a capture file.

use std::io;

use super::RunFigures;
use super::ring::Excerpt;
use crate::capture::{Joiner, Reader};
use crate::output::Destination;
use crate::output::file::Capture;
use crate::record::{Record, Sink};
use crate::stream::Budget;

/// Writes a dump to `file`, in the format that its name calls for.
pub(super) fn write_dump(excerpt: Excerpt, figures: &RunFigures, file: Destination) -> io::Result<()> {
    write_records(excerpt, figures, &mut Capture::new(file))
}

/// Writes the excerpt's segments as one stream, followed by the statistics of the whole run and an end mark.
///
/// The statistics can be later than the end of the timeline.
pub(super) fn write_records(excerpt: Excerpt, figures: &RunFigures, capture: &mut dyn Sink) -> io::Result<()> {
    let mut write = |record: &Record<'_>| capture.write(record);
    let mut joiner = Joiner::default();
    for segment in excerpt.segments {
        let mut bytes = io::Cursor::new(segment.to_bytes());
        // The budget guards against strangers' files. These bytes stand for no more than the program has held already.
        let mut reader = Reader::of_dyn(&mut bytes).with_budget(&Budget::unlimited());
        reader.read_with(|record| joiner.add(record, &mut write))?.into_result()?;
    }
    if let Some(total) = excerpt.lost_total {
        write(&Record::Lost { time: excerpt.end, total })?;
    }
    // The statistics may refer to sections that the timeline has not declared yet.
    for declaration in figures.catalog.records_since(joiner.catalog().lens()) {
        write(&declaration)?;
    }
    write(&Record::Statistics(&figures.statistics))?;
    write(&Record::Finish { time: excerpt.end })?;
    capture.flush()
}
