//! One thread's records on their way to the worker.
//!
//! An entry is a header and a payload. Entries hold no pointers and fields are already encoded, so the worker reads
//! them in one pass and copies nothing.
//!
//! | At | Header |
//! |---|---|
//! | 0 | `u8` kind |
//! | 1 | `u24` length of the payload |
//! | 4 | `u32` id, by kind |
//! | 8 | `u64` time, by which the worker merges threads |
//! | 16 | `u64` call |

use super::Pool;
use crate::record::{CallId, SectionId};

pub(super) const HEADER: usize = 24;
pub(super) const LONGEST_PAYLOAD: usize = (1 << 24) - 1;
/// In place of a parent's id.
pub(super) const ROOT: u64 = 0;
pub(super) const LOST_PARENT: u64 = u64::MAX;
/// In place of the time of the first entry.
pub(super) const NOT_ENTERED: u64 = u64::MAX;

pub(super) mod kind {
    /// id: section. Payload: `u64` parent, `u64` time of the entry that is its Begin, fields.
    pub(crate) const BEGIN: u8 = 0;
    pub(crate) const ENTER: u8 = 1;
    /// The entry that is the Begin of a call whose `BEGIN` went out with the batch before.
    pub(crate) const FIRST_ENTER: u8 = 2;
    pub(crate) const EXIT: u8 = 3;
    pub(crate) const STRAY_EXIT: u8 = 4;
    /// The last exit and the close in one. id: see `moved`.
    pub(crate) const EXIT_AND_END: u8 = 5;
    /// id: see `moved`. Payload: `u64` time of the End.
    pub(crate) const END: u8 = 6;
    /// As `END`, right after an `EXIT` that went out with the batch before.
    pub(crate) const END_AFTER_EXIT: u8 = 7;
    /// id: event. Payload: fields.
    pub(crate) const EVENT: u8 = 8;
    /// Payload: fields.
    pub(crate) const FIELDS: u8 = 9;
    /// Payload: `u64` cause.
    pub(crate) const FOLLOWS: u8 = 10;
    /// call: the thread's rank from here on, which orders records of equal time.
    pub(crate) const RANK: u8 = 11;
    /// id: thread. call: 1 if it has a name. Payload: the name.
    pub(crate) const THREAD_START: u8 = 12;
    pub(crate) const THREAD_END: u8 = 13;
}

/// The id of an End: the section that the call has moved to, plus one, or zero.
#[inline(always)]
pub(super) fn moved(from: SectionId, to: SectionId) -> u32 {
    if from == to { 0 } else { to.0 + 1 }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Header {
    pub(super) kind: u8,
    pub(super) id: u32,
    pub(super) time: u64,
    pub(super) call: CallId,
}

/// The `index`th little-endian word.
#[inline(always)]
pub(super) fn word(bytes: &[u8], index: usize) -> u64 {
    bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_le_bytes)
}

/// The first entry of `bytes`: its header and its payload.
#[inline(always)]
pub(super) fn first_entry(bytes: &[u8]) -> Option<(Header, &[u8])> {
    let (header, rest) = bytes.split_first_chunk::<HEADER>()?;
    let first = word(header, 0);
    let payload = rest.get(..(first as u32 >> 8) as usize)?;
    Some((
        Header { kind: first as u8, id: (first >> 32) as u32, time: word(header, 1), call: CallId(word(header, 2)) },
        payload,
    ))
}

/// Makes the `BEGIN` at the start of `entry` one that enters at `time`.
#[inline(always)]
pub(super) fn set_entered(entry: &mut [u8], time: u64) {
    entry[HEADER + 8..HEADER + 16].copy_from_slice(&time.to_le_bytes());
}

/// Makes the `EXIT` at the start of `entry` an `EXIT_AND_END`.
#[inline(always)]
pub(super) fn set_ended(entry: &mut [u8], moved: u32) {
    entry[..8].copy_from_slice(&(u64::from(kind::EXIT_AND_END) | u64::from(moved) << 32).to_le_bytes());
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    current: Vec<u8>,
    /// How far new records may fill `current`. Zero if it was taken beyond the budget, only to close what is open.
    limit: usize,
    /// Where the last entry starts.
    last: usize,
    full: Vec<Vec<u8>>,
    pub(super) lost: u64,
}

impl Batch {
    /// Whether a new record with a payload of `len` bytes can be written within the budget.
    #[inline(always)]
    pub(super) fn admits(&mut self, pool: &Pool, len: usize) -> bool {
        self.current.len() + HEADER + len <= self.limit || self.ask(pool, len)
    }

    #[cold]
    fn ask(&mut self, pool: &Pool, len: usize) -> bool {
        if len > LONGEST_PAYLOAD || !pool.admits(HEADER + len) {
            return false;
        }
        if self.current.len() + HEADER + len > self.current.capacity() {
            self.next_chunk(pool, HEADER + len);
        }
        self.limit = self.current.capacity();
        true
    }

    #[cold]
    fn next_chunk(&mut self, pool: &Pool, len: usize) {
        let within_budget = pool.admits(len);
        let next = pool.take(len, self.current.len());
        self.limit = if within_budget { next.capacity() } else { 0 };
        let old = std::mem::replace(&mut self.current, next);
        if old.capacity() > 0 {
            self.full.push(old);
        }
    }

    /// Writes an entry, beyond the budget if need be.
    #[inline(always)]
    pub(super) fn write<const WORDS: usize>(&mut self, pool: &Pool, header: Header, words: [u64; WORDS], bytes: &[u8]) {
        let len = 8 * WORDS + bytes.len();
        if self.current.capacity() - self.current.len() < HEADER + len {
            self.next_chunk(pool, HEADER + len);
        }
        self.last = self.current.len();
        let mut fixed = [[0; 8]; 5];
        let first = u64::from(header.kind) | (len as u64) << 8 | u64::from(header.id) << 32;
        for (place, word) in fixed.iter_mut().zip([first, header.time, header.call.0].into_iter().chain(words)) {
            *place = word.to_le_bytes();
        }
        self.current.extend_from_slice(fixed[..3 + WORDS].as_flattened());
        if !bytes.is_empty() {
            self.current.extend_from_slice(bytes);
        }
    }

    /// The lane's last entry, unless the worker has it already.
    #[inline(always)]
    pub(super) fn last_entry(&mut self) -> Option<&mut [u8]> {
        self.current.get_mut(self.last..).filter(|entry| !entry.is_empty())
    }

    /// Takes the chunks out, in order.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Vec<u8>> {
        (self.limit, self.last) = (0, 0);
        self.full.drain(..).chain(Some(std::mem::take(&mut self.current)).filter(|chunk| chunk.capacity() > 0))
    }
}
