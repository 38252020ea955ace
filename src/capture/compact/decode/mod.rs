//! Decoding the operations of a block into records. The table in [`write`](super::write) has their bytes.
//!
//! Throughout this module, `None` means that an operation cannot be decoded. Usually it is malformed. After damage it
//! may also use an id whose declaration was lost. Then [`declared`] makes up stand-ins, and the operation is decoded
//! again. So an operation must change nothing that matters until it has checked all its ids.

mod declared;
mod frequent;
mod rare;
mod statistics;

use std::ops::Range;

use declared::Declared;
use statistics::PendingStatistics;

use super::op;
use super::threads::BlockThreads;
use super::values::take_u32;
use crate::capture::extensions::ExtensionReader;
use crate::record::{Fields, OwnedRecord, Record, Timestamp};
use crate::stream::{Budget, Share};

/// The result of decoding one operation.
pub(super) enum Decoded {
    /// A record that borrows nothing but its fields, which [`Decoder::add_fields`] adds.
    Plain(Record<'static>),
    /// A record that the decoder owns. [`Decoder::owned`] returns it.
    Owned,
    Nothing,
    EndOfBlock,
}

/// Decodes one block after another.
pub(super) struct Decoder {
    /// The current block, decompressed.
    content: Vec<u8>,
    unread: ColumnRanges,
    state: State,
}

/// The unread part of each column, as positions in the block's content.
#[derive(Default)]
struct ColumnRanges {
    ops: Range<usize>,
    times: Range<usize>,
    fields: Range<usize>,
}

/// The unread part of each column. Operations read from a copy, which is kept only if they succeed.
#[derive(Clone, Copy)]
struct Columns<'a> {
    ops: &'a [u8],
    times: &'a [u8],
    fields: &'a [u8],
}

impl ColumnRanges {
    #[inline]
    fn columns<'a>(&self, content: &'a [u8]) -> Columns<'a> {
        Columns {
            ops: &content[self.ops.clone()],
            times: &content[self.times.clone()],
            fields: &content[self.fields.clone()],
        }
    }

    #[inline]
    fn advance_to(&mut self, unread: Columns<'_>) {
        self.ops.start = self.ops.end - unread.ops.len();
        self.times.start = self.times.end - unread.times.len();
        self.fields.start = self.fields.end - unread.fields.len();
    }
}

/// The state that carries over from one operation to the next.
struct State {
    /// The time that the next delta is from.
    time: u64,
    threads: BlockThreads,
    /// The number of timeline records in this block so far.
    record_count: u64,
    /// The length of the last record's fields, which end where the unread part of their column starts.
    last_fields_len: usize,
    declared: Declared,
    statistics: PendingStatistics,
    extensions: ExtensionReader,
    /// The record of the last [`Decoded::Owned`].
    owned: OwnedRecord,
    /// Holds the memory for the longest list of samples or of event counts.
    list_share: Share,
}

impl Decoder {
    pub(super) fn new(budget: &Budget, keeps_unknown: bool) -> Decoder {
        let state = State {
            time: 0,
            threads: BlockThreads::new(budget),
            record_count: 0,
            last_fields_len: 0,
            declared: Declared::new(budget),
            statistics: PendingStatistics::new(budget),
            extensions: ExtensionReader::new(budget, keeps_unknown),
            owned: OwnedRecord::Plain(Record::watermark(Timestamp(0))),
            list_share: budget.share(),
        };
        Decoder { content: Vec::new(), unread: ColumnRanges::default(), state }
    }

    /// Returns a buffer for the content of the next block. Fill it, and then call [`start_block`](Self::start_block).
    pub(super) fn content_buffer(&mut self, len: usize) -> &mut [u8] {
        self.unread = ColumnRanges::default();
        if len > self.content.capacity() {
            // New memory comes zeroed, and the old content need not be copied. It is freed first, to keep the peak low.
            self.content = Vec::new();
            self.content = vec![0; len];
        }
        self.content.resize(len, 0);
        &mut self.content
    }

    /// Finds the columns in the content.
    pub(super) fn start_block(&mut self) -> Option<()> {
        let mut rest = self.content.as_slice();
        let ops_len = take_u32(&mut rest)? as usize;
        let times_len = take_u32(&mut rest)? as usize;
        if ops_len.checked_add(times_len)? > rest.len() {
            return None;
        }
        let ops_start = self.content.len() - rest.len();
        let times_start = ops_start + ops_len;
        let fields_start = times_start + times_len;
        self.unread = ColumnRanges {
            ops: ops_start..times_start,
            times: times_start..fields_start,
            fields: fields_start..self.content.len(),
        };
        self.state.time = 0;
        self.state.threads.clear();
        Some(())
    }

    /// Forgets what was collected for a later record, because blocks were skipped.
    pub(super) fn discard_pending(&mut self) {
        self.state.statistics.clear();
        self.state.extensions.discard_pending();
    }

    /// Returns the number of timeline records since the last call.
    pub(super) fn take_record_count(&mut self) -> u64 {
        std::mem::take(&mut self.state.record_count)
    }

    /// Returns the record of the last [`Decoded::Owned`].
    pub(super) fn owned(&self) -> Record<'_> {
        self.state.owned.record()
    }

    /// Adds the fields of the last [`Decoded::Plain`] to `record`, if it is of a kind that has fields.
    pub(super) fn add_fields(&self, record: Record<'static>) -> Record<'_> {
        if !matches!(record, Record::Begin { .. } | Record::Add { .. }) {
            return record;
        }
        let end = self.unread.fields.start;
        let bytes = &self.content[end - self.state.last_fields_len..end];
        record.with_fields(Fields { keys: self.state.declared.keys(), bytes })
    }

    /// Decodes one operation. Declarations may be missing only if the stream `has_gap`.
    pub(super) fn next(&mut self, has_gap: bool) -> Option<Decoded> {
        if self.state.declared.needs_stand_ins() {
            return if has_gap { self.state.next_stand_in() } else { None };
        }
        let mut columns = self.unread.columns(&self.content);
        let Some(&first_byte) = columns.ops.split_off_first() else {
            let is_used_up = columns.times.is_empty() && columns.fields.is_empty();
            return is_used_up.then_some(Decoded::EndOfBlock);
        };
        let decoded = if op::is_frequent(first_byte) {
            self.state.frequent_operation(first_byte, &mut columns, |record, _| Decoded::Plain(record))
        } else {
            self.state.rare_operation(first_byte, &mut columns, has_gap)
        };
        let Some(mut decoded) = decoded else {
            return self.state.declared.needs_stand_ins().then_some(Decoded::Nothing);
        };
        self.unread.advance_to(columns);

        if self.state.extensions.has_pending() && first_byte != op::EXTENSION {
            match &mut decoded {
                Decoded::Plain(record) => *record = self.state.extensions.attach_to_plain(*record),
                Decoded::Owned => self.state.extensions.attach(&mut self.state.owned),
                Decoded::Nothing | Decoded::EndOfBlock => {}
            }
        }
        Some(decoded)
    }

    /// Returns `true` if the next operation is a frequent one without attachments.
    #[inline]
    pub(super) fn has_frequent_next(&self) -> bool {
        let first_byte = self.content[self.unread.ops.clone()].first();
        first_byte.is_some_and(|&byte| op::is_frequent(byte)) && !self.state.extensions.has_pending()
    }

    /// Decodes such an operation, and shows the record to `follow`. Returns `None` if it is malformed.
    #[inline(always)]
    pub(super) fn next_frequent(&mut self, follow: impl FnOnce(&Record<'_>)) -> Option<Record<'_>> {
        let mut columns = self.unread.columns(&self.content);
        let first_byte = *columns.ops.split_off_first()?;
        let record = self.state.frequent_operation(
            first_byte,
            &mut columns,
            #[inline(always)]
            |record, fields| {
                follow(&record);
                record.with_fields(fields)
            },
        )?;
        self.unread.advance_to(columns);
        Some(record)
    }

    /// The fast path: passes records to `take` for as long as they are frequent ones without attachments.
    #[inline(always)]
    pub(super) fn run<E>(&mut self, mut take: impl FnMut(&mut Record<'_>) -> Result<(), E>) -> Result<(), E> {
        if self.state.extensions.has_pending() {
            return Ok(());
        }
        let mut columns = self.unread.columns(&self.content);
        let mut result = Ok(());
        while result.is_ok()
            && let Some((&first_byte, ops)) = columns.ops.split_first()
            && op::is_frequent(first_byte)
        {
            let mut after = Columns { ops, ..columns };
            let taken = self.state.frequent_operation(
                first_byte,
                &mut after,
                #[inline(always)]
                |record, fields| take(&mut record.with_fields(fields)),
            );
            // `next` will decode this operation again, and deal with the problem.
            let Some(taken) = taken else { break };
            columns = after;
            result = taken;
        }
        self.unread.advance_to(columns);
        result
    }
}
