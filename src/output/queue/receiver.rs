//! The thread that takes batches from an output's queue and writes them to its sink.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::Instant;

use super::{Batch, Queue, QueuedRecord, State, StatisticsAhead};
use crate::os::{self, lock};
use crate::output::member::Member;
use crate::record::{Fields, OwnedRecord, Record, Sink};
use crate::stream::Catalog;

/// The thread yields its core to the program once in this many records.
const RECORDS_PER_YIELD: usize = 256;

/// Writes the records of `queue` to `sink`, until the sender is dropped or the sink fails.
pub(in crate::output) fn deliver(queue: &Queue, sink: Box<dyn Sink + Send>, member: &Member) {
    let mut accepted_records = 0;
    // A sink that has panicked is never called again, so nothing sees its broken state.
    let result = catch_unwind(AssertUnwindSafe(|| {
        let mut receiver = Receiver {
            sink,
            keys: Vec::new(),
            declared: Catalog::default(),
            sequence_ahead: 0,
            woken_at: Instant::now(),
            accepted_records: &mut accepted_records,
        };
        receiver.run(queue)
    }));
    member.sink_ended(result, accepted_records);
    queue.update(|state| {
        state.is_closed = true;
        state.bytes = 0;
        state.waiting.clear();
    });
}

struct Receiver<'a> {
    sink: Box<dyn Sink + Send>,
    /// The names of all fields so far.
    keys: Vec<Arc<str>>,
    /// The declarations that the sink has had. Some may have gone ahead of their batch, with statistics.
    declared: Catalog,
    /// The sequence number of the last statistics that went ahead. Older ones in the batches are skipped.
    sequence_ahead: u64,
    /// When the thread last stopped waiting for a batch.
    woken_at: Instant,
    /// Counts the timeline records that the sink has accepted.
    accepted_records: &'a mut u64,
}

impl Receiver<'_> {
    fn run(&mut self, queue: &Queue) -> io::Result<()> {
        loop {
            let is_idle = |state: &mut State| state.waiting.is_empty() && !state.is_sender_dropped;
            let mut state = lock(&queue.state);
            if is_idle(&mut state) {
                state = queue.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner);
                self.woken_at = Instant::now();
            }
            let Some(next) = state.waiting.pop_front() else { return Ok(()) };
            // Nothing may pass the first batch, which starts with the process.
            let ahead = if state.delivered_batches > 0 { state.ahead.take() } else { None };
            drop(state);

            if let Some(ahead) = ahead {
                self.write_ahead(&ahead)?;
            }
            let bytes = next.batch.bytes;
            self.write_batch(next.batch)?;
            if next.then_flush {
                self.sink.flush()?;
            }
            queue.update(|state| {
                state.bytes -= bytes;
                state.delivered_batches += 1;
            });
        }
    }

    fn write_ahead(&mut self, ahead: &StatisticsAhead) -> io::Result<()> {
        for declaration in ahead.catalog.records_since(self.declared.lens()) {
            self.write_rare(&declaration)?;
        }
        self.sequence_ahead = ahead.statistics.sequence;
        self.sink.write(&Record::Statistics(&ahead.statistics))?;
        self.sink.flush()
    }

    fn write_batch(&mut self, mut batch: Batch) -> io::Result<()> {
        self.keys.append(&mut batch.new_keys);
        let mut fields = batch.fields.as_slice();
        for (number, QueuedRecord { record, fields_len }) in (1_usize..).zip(&batch.records) {
            if number.is_multiple_of(RECORDS_PER_YIELD) {
                os::yield_if_early(self.woken_at.elapsed());
            }
            if let OwnedRecord::Plain(record) = record {
                let bytes = fields.split_off(..*fields_len).unwrap_or_default();
                self.sink.write(&record.with_fields(Fields { keys: &self.keys, bytes }))?;
                *self.accepted_records += u64::from(record.is_timeline());
            } else {
                self.write_rare(&record.record())?;
            }
        }
        Ok(())
    }

    /// Writes a record that has no fields, unless the sink has had it already or has had newer statistics.
    fn write_rare(&mut self, record: &Record<'_>) -> io::Result<()> {
        let is_new = match record {
            Record::Section(_) | Record::EventSite(_) | Record::Counter(_) => self.declared.declare(record),
            Record::Statistics(statistics) => statistics.sequence >= self.sequence_ahead,
            _ => true,
        };
        if is_new {
            self.sink.write(record)?;
            *self.accepted_records += u64::from(record.is_timeline());
        }
        Ok(())
    }
}
