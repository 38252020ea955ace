//! Reading the rotated files, or the dumps, of one run as one stream.

use std::io::Read;

use super::{ReadSummary, Reader};
use crate::record::{FieldWriter, Fields, Keys, Part, Record, Timestamp};
use crate::stream::{Catalog, Mender};

/// Reads the [parts](Part) of one run, in order, as one stream that has each record once. Gives a summary of each.
///
/// It is for parts that are not plain files. For those that are, [`RunFiles`](super::RunFiles) also finds the order.
///
/// # Errors
///
/// The first of `take`. A part that is damaged says so in its summary, and the next one is still read.
pub fn read_parts<E>(
    parts: impl IntoIterator<Item = Reader<impl Read>>,
    mut take: impl FnMut(&Record<'_>) -> Result<(), E>,
) -> Result<Vec<ReadSummary>, E> {
    let mut joiner = Joiner::default();
    let summaries = parts.into_iter().map(|mut part| part.read_with(|record| joiner.add(record, &mut take)));
    let summaries = summaries.collect::<Result<_, E>>()?;
    joiner.finish(&mut take).map(|()| summaries)
}

/// Takes the streams of a run's [parts](Part), in order, and gives out one.
#[derive(Default)]
pub(crate) struct Joiner {
    mender: Mender,
    catalog: Catalog,
    /// The position of the next timeline record that is new. `None` before the first part.
    position: Option<u64>,
    /// Of the current part: timeline records that are still to be passed over, and then those that repeat what is open.
    repeated: u64,
    carried: u64,
    /// The times of the latest watermark, sample, statistics and loss, which overlapping parts repeat.
    marks: [Option<Timestamp>; 4],
    end: Option<Timestamp>,
    keys: Keys,
    /// Our index for each of the current part's names, and whether any differs.
    indexes: Vec<u32>,
    is_renamed: bool,
    fields: Vec<u8>,
}

impl Joiner {
    /// Takes the next record of the current part, or the first of the next. `take` gets what follows from it.
    pub(crate) fn add<E>(
        &mut self,
        record: &Record<'_>,
        take: &mut impl FnMut(&Record<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let is_new = match *record {
            _ if record.is_timeline() => self.count(),
            Record::Process(process) => self.start(process.part),
            Record::Section(_) | Record::EventSite(_) | Record::Counter(_) => self.catalog.declare(record),
            Record::ThreadStart { thread, .. } => !self.mender.has_thread(thread),
            Record::ThreadEnd { thread, .. } => self.repeated == 0 && self.mender.has_thread(thread),
            Record::Watermark { time } => self.marks[0] < Some(time) && self.is_latest(0, time),
            Record::Samples { time, .. } => self.is_latest(1, time),
            Record::Statistics(statistics) => self.is_latest(2, statistics.time),
            Record::Lost { time, .. } => self.is_latest(3, time),
            Record::Finish { time } => (self.end = Some(time), false).1,
            _ => false,
        };
        if is_new {
            match record.detached() {
                Some(plain) if self.mender.has_gap() => self.mender.resume(plain),
                Some(plain) => (self.mender.follow(&plain), self.mender.queue.push(plain)).1,
                None => {
                    let mut record = *record;
                    self.mender.admit(&mut record).then(|| take(&record)).transpose()?;
                }
            }
        }
        self.rename(record.fields());
        let bytes = if self.is_renamed { &self.fields } else { record.fields().bytes };
        let fields = Fields { keys: self.keys.names(), bytes };
        std::iter::from_fn(|| self.mender.queue.pop()).try_for_each(|record| take(&record.with_fields(fields)))
    }

    /// Says whether this is the first part.
    fn start(&mut self, part: Option<Part>) -> bool {
        let (position, carried) = part.map_or((0, 0), |part| (part.position, part.carried));
        let reached = self.position.replace(self.position.unwrap_or(0).max(position));
        (self.end, self.is_renamed) = (None, false);
        self.indexes.clear();
        (self.repeated, self.carried) = match reached {
            Some(reached) if reached >= position => (carried.saturating_add(reached - position), 0),
            Some(reached) => {
                self.mender.gap();
                self.mender.own_loss = self.mender.own_loss.saturating_add(position - reached);
                (0, carried)
            }
            None => (0, carried),
        };
        reached.is_none()
    }

    /// Moves on past a timeline record, and says whether it is new.
    fn count(&mut self) -> bool {
        let is_new = self.repeated == 0;
        match (&mut self.repeated, &mut self.carried) {
            (left @ 1.., _) | (_, left @ 1..) => *left -= 1,
            _ => self.position = self.position.map(|position| position.saturating_add(1)),
        }
        is_new
    }

    fn is_latest(&mut self, kind: usize, time: Timestamp) -> bool {
        self.marks[kind] = self.marks[kind].max(Some(time));
        self.marks[kind] == Some(time)
    }

    /// Each part numbers its fields' names in its own way.
    fn rename(&mut self, fields: Fields<'_>) {
        for name in fields.keys.get(self.indexes.len()..).unwrap_or_default() {
            let index = self.keys.index_of(name);
            self.is_renamed |= index as usize != self.indexes.len();
            self.indexes.push(index);
        }
        if self.is_renamed {
            self.fields.clear();
            for (key, field) in fields.indexed() {
                FieldWriter::put(&mut self.fields, self.indexes[key], field.value, field.is_cut);
            }
        }
    }

    /// Gives out the end mark, if the last part had one.
    pub(crate) fn finish<E>(mut self, take: &mut impl FnMut(&Record<'_>) -> Result<(), E>) -> Result<(), E> {
        self.mender.loss().into_iter().chain(self.end.map(|time| Record::Finish { time })).try_for_each(|it| take(&it))
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }
}
