//! The buffer in which one thread's records wait for the worker.
//!
//! A batch is a list of chunks, and a chunk is a run of *items*. An item is a header and a payload. It holds no pointers,
//! and its fields are already encoded, so the worker reads it in one pass and copies nothing.
//!
//! | Offset | Content of the header, little-endian |
//! |---|---|
//! | 0 | `u8` [`Kind`] |
//! | 1 | `u24` length of the payload |
//! | 4 | `u32` detail, whose meaning depends on the kind |
//! | 8 | `u64` time, by which the worker merges threads |
//! | 16 | `u64` call id, or 0 for none |

use super::Pool;
use crate::os;
use crate::record::{CallId, Outcome, Parent, SectionId};

const WORD: usize = size_of::<u64>();
pub(super) const HEADER_LEN: usize = 3 * WORD;
/// The most that the header's 24 bits can say.
const MAX_PAYLOAD_LEN: usize = (1 << 24) - 1;
/// How many bytes ahead a thread that writes, and the worker that reads, prefetch. The other's core had this memory last,
/// and a write that has to fetch it holds up the next lock.
pub(super) const PREFETCH_DISTANCE: usize = 512;

/// Call ids start at 1 and never reach the maximum, so these values are free.
const NO_CALL: u64 = 0;
const LOST_PARENT: u64 = u64::MAX;
/// Stands in a Begin's payload until its entry is joined with it.
const NOT_ENTERED: u64 = u64::MAX;
/// The offset, in a Begin's item, of the time of its entry.
const ENTRY_TIME_OFFSET: usize = HEADER_LEN + WORD;
/// The length of a Begin's payload before its fields.
pub(super) const BEGIN_WORDS_LEN: usize = 2 * WORD;

/// The kind of an item, which decides what its detail and its payload mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Kind(u8);

impl Kind {
    /// Detail: the section. Payload: [`begin_words`], then the fields.
    pub(super) const BEGIN: Kind = Kind(0);
    pub(super) const ENTER: Kind = Kind(1);
    /// The entry that is a call's Begin, when its `BEGIN` went out with the batch before.
    pub(super) const FIRST_ENTER: Kind = Kind(2);
    pub(super) const EXIT: Kind = Kind(3);
    pub(super) const STRAY_EXIT: Kind = Kind(4);
    /// The last exit and the close in one. Detail: an [`Ending`].
    pub(super) const EXIT_AND_END: Kind = Kind(5);
    /// Detail: an [`Ending`]. Payload: the time of the End, which can be earlier than the header's.
    pub(super) const END: Kind = Kind(6);
    /// As `END`, directly after an `EXIT` that went out with the batch before.
    pub(super) const END_AFTER_EXIT: Kind = Kind(7);
    /// Detail: the event site. Payload: the fields.
    pub(super) const EVENT: Kind = Kind(8);
    /// Payload: fields that a span got after its creation.
    pub(super) const FIELDS: Kind = Kind(9);
    /// Payload: the id of the cause.
    pub(super) const FOLLOWS: Kind = Kind(10);
    /// Payload: the thread's rank from here on, which orders records of equal time.
    pub(super) const RANK: Kind = Kind(11);
    /// Detail: the thread's id.
    pub(super) const THREAD_START: Kind = Kind(12);
    /// Detail: the thread's id. Payload: its name.
    pub(super) const NAMED_THREAD_START: Kind = Kind(13);
    pub(super) const THREAD_END: Kind = Kind(14);
    /// As `BEGIN`, for a call that is never entered. It began at the time in its payload.
    pub(super) const PAST_BEGIN: Kind = Kind(15);
    /// Payload: the trace context as text.
    pub(super) const REMOTE_PARENT: Kind = Kind(16);
    /// Payload: the start of the stretch, and its blocked and preempted nanoseconds. It ends at the header's time.
    pub(super) const THREAD_TIME: Kind = Kind(17);
    /// Payload: the number of allocations, and their bytes.
    pub(super) const ALLOCATIONS: Kind = Kind(18);
    /// Payload: the text of an extension that belongs to no call.
    pub(super) const EXTENSION: Kind = Kind(19);

    /// Returns `true` if the item's record borrows a value that has to be built first. These kinds come last.
    #[inline]
    pub(super) fn needs_building(self) -> bool {
        self.0 >= Kind::REMOTE_PARENT.0
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) kind: Kind,
    pub(super) detail: u32,
    pub(super) time: u64,
    /// Only events and the items about threads can lack a call. Use [`Header::optional_call`] for those.
    pub(super) call: CallId,
}

impl Header {
    #[inline]
    pub(super) fn new(kind: Kind, time: u64, call: CallId) -> Header {
        Header { kind, detail: 0, time, call }
    }

    #[inline]
    pub(super) fn without_call(kind: Kind, time: u64) -> Header {
        Header::new(kind, time, CallId(NO_CALL))
    }

    #[inline]
    pub(super) fn with_detail(self, detail: u32) -> Header {
        Header { detail, ..self }
    }

    #[inline]
    pub(super) fn optional_call(&self) -> Option<CallId> {
        (self.call.0 != NO_CALL).then_some(self.call)
    }
}

#[inline]
fn first_header_word(kind: Kind, payload_len: usize, detail: u32) -> u64 {
    u64::from(kind.0) | (payload_len as u64) << 8 | u64::from(detail) << 32
}

/// The detail of an End.
///
/// It is encoded as the outcome's four flags, and above them the section's id plus one, or zero if the call has not moved.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ending {
    pub(super) moved_to: Option<SectionId>,
    pub(super) outcome: Outcome,
}

impl Ending {
    const FAILED: u32 = 1 << 0;
    const PANICKED: u32 = 1 << 1;
    const CANCELLED: u32 = 1 << 2;
    const CLOSED_LATE: u32 = 1 << 3;
    const SECTION_SHIFT: u32 = 4;

    #[inline]
    pub(super) fn encode(self) -> u32 {
        let Outcome { failed, panicked, cancelled, closed_late } = self.outcome;
        let flag = |is_set: bool, bit: u32| if is_set { bit } else { 0 };
        let section = self.moved_to.map_or(0, |section| section.0 + 1);
        flag(failed, Self::FAILED)
            | flag(panicked, Self::PANICKED)
            | flag(cancelled, Self::CANCELLED)
            | flag(closed_late, Self::CLOSED_LATE)
            | section << Self::SECTION_SHIFT
    }

    #[inline]
    pub(super) fn decode(detail: u32) -> Ending {
        if detail == 0 {
            return Ending::default();
        }
        os::unlikely();
        let outcome = Outcome {
            failed: detail & Self::FAILED != 0,
            panicked: detail & Self::PANICKED != 0,
            cancelled: detail & Self::CANCELLED != 0,
            closed_late: detail & Self::CLOSED_LATE != 0,
        };
        Ending { moved_to: (detail >> Self::SECTION_SHIFT).checked_sub(1).map(SectionId), outcome }
    }
}

/// Returns the start of a Begin's payload: the parent, and the time at which the call began if that is not the header's.
#[inline]
pub(super) fn begin_words(parent: Parent, begin: Option<u64>) -> [u64; 2] {
    let parent = match parent {
        Parent::Root => NO_CALL,
        Parent::Lost => LOST_PARENT,
        Parent::Call(call) => call.0,
    };
    [parent, begin.unwrap_or(NOT_ENTERED)]
}

/// One record in a batch.
#[derive(Clone, Copy)]
pub(super) struct Item<'a> {
    pub(super) header: Header,
    pub(super) payload: &'a [u8],
}

impl<'a> Item<'a> {
    /// Reads the item at the start of `bytes`. Returns `None` if there is none.
    #[inline]
    pub(super) fn read(bytes: &'a [u8]) -> Option<Item<'a>> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_LEN>()?;
        let first = word(header, 0);
        let payload_len = (first as u32 >> 8) as usize;
        let header = Header {
            kind: Kind(first as u8),
            detail: (first >> 32) as u32,
            time: word(header, 1),
            call: CallId(word(header, 2)),
        };
        Some(Item { header, payload: rest.get(..payload_len)? })
    }

    /// Returns the number of bytes that the item takes.
    #[inline]
    pub(super) fn len(&self) -> usize {
        HEADER_LEN + self.payload.len()
    }

    #[inline]
    pub(super) fn first_word(&self) -> u64 {
        word(self.payload, 0)
    }

    /// Returns the first words of the payload.
    pub(super) fn words<const N: usize>(&self) -> [u64; N] {
        std::array::from_fn(|index| word(self.payload, index))
    }

    /// Returns the parent of a Begin.
    #[inline]
    pub(super) fn parent(&self) -> Parent {
        match self.first_word() {
            NO_CALL => Parent::Root,
            LOST_PARENT => Parent::Lost,
            id => Parent::Call(CallId(id)),
        }
    }

    /// Returns the time at which a Begin's call began, if that is not the header's time.
    #[inline]
    pub(super) fn begin_time(&self) -> Option<u64> {
        let time = word(self.payload, 1);
        (time != NOT_ENTERED).then_some(time)
    }
}

#[inline]
fn word(bytes: &[u8], index: usize) -> u64 {
    let (words, _) = bytes.as_chunks::<WORD>();
    words.get(index).copied().map_or(0, u64::from_le_bytes)
}

/// Makes the `BEGIN` at the start of `item` one that enters at `time`.
#[inline]
pub(super) fn set_entered(item: &mut [u8], time: u64) {
    item[ENTRY_TIME_OFFSET..ENTRY_TIME_OFFSET + WORD].copy_from_slice(&time.to_le_bytes());
}

/// Makes the `EXIT` at the start of `item` an `EXIT_AND_END`.
#[inline]
pub(super) fn set_ended(item: &mut [u8], ending: Ending) {
    item[..WORD].copy_from_slice(&first_header_word(Kind::EXIT_AND_END, 0, ending.encode()).to_le_bytes());
}

/// A piece of memory from the pool, and how much of it holds items.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub(super) memory: Box<[u8]>,
    /// Offsets are 32 bits wide, so that sums of them need no check for overflow.
    len: u32,
}

impl Chunk {
    pub(super) fn items(&self) -> &[u8] {
        &self.memory[..self.len as usize]
    }
}

/// The records that one lane has written since the worker last collected them.
#[derive(Debug, Default)]
pub(super) struct Batch {
    current: Chunk,
    /// How far [`Batch::try_write`] may fill `current`. Zero makes every write take the slow path.
    limit: u32,
    /// Whether `current` was taken beyond the budget, and so may only hold records that close something.
    is_over_budget: bool,
    /// The offset of the last item in `current`.
    last_item: u32,
    full: Vec<Chunk>,
    /// How many records were dropped.
    pub(super) lost: u64,
    /// How many stretches and counts of allocations were. They are not among the records above.
    pub(super) lost_measurements: u64,
}

impl Batch {
    /// Returns `true` if [`Batch::try_write`] will take a payload of this length.
    #[inline]
    pub(super) fn has_room(&self, payload_len: usize) -> bool {
        self.current.len as usize + HEADER_LEN + payload_len <= self.limit as usize
    }

    /// Writes an item whose payload is `words` and then `bytes`. Returns `false` if that needs the slow path.
    #[inline(always)]
    pub(super) fn try_write(&mut self, header: Header, words: &[u64], bytes: &[u8]) -> bool {
        self.has_room(size_of_val(words) + bytes.len()) && self.append(header, words, bytes)
    }

    /// Returns `false` if the item does not fit into the current chunk.
    #[inline(always)]
    fn append(&mut self, header: Header, words: &[u64], bytes: &[u8]) -> bool {
        let payload_len = size_of_val(words) + bytes.len();
        let start = self.current.len as usize;
        let end = start + HEADER_LEN + payload_len;
        let Some(item) = self.current.memory.get_mut(start..end) else { return false };
        os::prefetch_for_write(item.as_ptr().wrapping_add(PREFETCH_DISTANCE));

        let (fixed_part, byte_part) = item.split_at_mut(HEADER_LEN + size_of_val(words));
        let (places, _) = fixed_part.as_chunks_mut::<WORD>();
        places[0] = first_header_word(header.kind, payload_len, header.detail).to_le_bytes();
        places[1] = header.time.to_le_bytes();
        places[2] = header.call.0.to_le_bytes();
        for (place, word) in places[3..].iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
        // Most items have no fields, and the check spares them a call to `memcpy`.
        if !bytes.is_empty() {
            byte_part.copy_from_slice(bytes);
        }
        self.last_item = start as u32;
        self.current.len = end as u32;
        true
    }

    /// Makes [`Batch::try_write`] fail until the next [`Batch::write`].
    pub(super) fn force_slow_write(&mut self) {
        self.limit = 0;
    }

    /// Returns `true` if a record with a payload of this length can be written within the budget.
    pub(super) fn admits(&self, pool: &Pool, payload_len: usize) -> bool {
        let len = HEADER_LEN + payload_len;
        let fits = self.current.len as usize + len <= self.current.memory.len();
        (fits && !self.is_over_budget) || (payload_len <= MAX_PAYLOAD_LEN && pool.admits(len))
    }

    /// Writes an item, in a new chunk and beyond the budget if need be.
    pub(super) fn write(&mut self, pool: &Pool, header: Header, words: &[u64], bytes: &[u8]) {
        if !self.append(header, words, bytes) {
            self.start_chunk(pool, HEADER_LEN + size_of_val(words) + bytes.len());
            self.append(header, words, bytes);
        } else if self.is_over_budget {
            self.is_over_budget = !pool.admits(0);
        }
        self.limit = if self.is_over_budget { 0 } else { self.current.memory.len() as u32 };
    }

    fn start_chunk(&mut self, pool: &Pool, min_len: usize) {
        self.is_over_budget = !pool.admits(min_len);
        let next = Chunk { memory: pool.take(min_len, self.current.len as usize), len: 0 };
        let previous = std::mem::replace(&mut self.current, next);
        if previous.len > 0 {
            self.full.push(previous);
        }
    }

    /// Joins an entry at `time` with the last item, which must be its call's `BEGIN`. Returns `false` if the worker has
    /// taken that item.
    #[inline]
    pub(super) fn set_last_begin_entered(&mut self, time: u64) -> bool {
        let Some(item) = self.last_item_mut(HEADER_LEN + BEGIN_WORDS_LEN) else { return false };
        set_entered(item, time);
        true
    }

    /// Joins a close with the last item, which must be its call's `EXIT`. Returns `false` if the worker has taken that
    /// item.
    #[inline]
    pub(super) fn set_last_exit_ended(&mut self, ending: Ending) -> bool {
        let Some(item) = self.last_item_mut(HEADER_LEN) else { return false };
        set_ended(item, ending);
        true
    }

    /// Takes back the last item, which must be an `EXIT`. Returns `None` if the worker has taken it.
    ///
    /// The caller must write an item next, so that the chunk is not left empty.
    pub(super) fn remove_last_exit(&mut self) -> Option<Header> {
        let exit = Item::read(self.last_item_mut(HEADER_LEN)?)?.header;
        self.current.len = self.last_item;
        Some(exit)
    }

    #[inline]
    fn last_item_mut(&mut self, len: usize) -> Option<&mut [u8]> {
        let start = self.last_item as usize;
        self.current.memory.get_mut(start..start + len)
    }

    /// Closes the current chunk, so that no later action is written to it or joined with its last item.
    pub(super) fn seal(&mut self) {
        self.limit = 0;
        self.last_item = 0;
        if self.current.len > 0 {
            self.full.push(std::mem::take(&mut self.current));
        }
    }

    /// Takes all chunks out, in order.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Chunk> {
        self.limit = 0;
        self.last_item = 0;
        let current = std::mem::take(&mut self.current);
        self.full.drain(..).chain((current.len > 0).then_some(current))
    }
}
