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
use crate::os;
use crate::record::{CallId, SectionId};

pub(super) const HEADER: usize = 24;
pub(super) const LONGEST_PAYLOAD: usize = (1 << 24) - 1;
/// The worker's core read this memory last, and a write that has to fetch it holds up the next lock.
const PREFETCH: usize = 512;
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
    /// As `BEGIN`, for a call that is never entered and began at the payload's time.
    pub(crate) const PAST_BEGIN: u8 = 14;
    /// Payload: the context as text.
    pub(crate) const REMOTE_PARENT: u8 = 15;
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

/// A piece of buffer from the pool, and how much of it holds entries.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub(super) memory: Box<[u8]>,
    /// Offsets are narrow, so that sums of them need no check for overflow.
    len: u32,
}

impl Chunk {
    pub(super) fn entries(&self) -> &[u8] {
        &self.memory[..self.len as usize]
    }
}

#[derive(Debug, Default)]
pub(super) struct Batch {
    current: Chunk,
    /// How far `try_write` may fill `current`. Zero if it must not.
    limit: u32,
    /// Whether `current` was taken beyond the budget, only to close what is open.
    is_overdrawn: bool,
    /// Where the last entry starts.
    last: u32,
    full: Vec<Chunk>,
    pub(super) lost: u64,
}

impl Batch {
    /// Whether `try_write` will take a payload of `len` bytes.
    #[inline(always)]
    pub(super) fn has_room(&self, len: usize) -> bool {
        self.current.len as usize + HEADER + len <= self.limit as usize
    }

    /// Writes an entry if that needs no decision, and says whether it did.
    #[inline(always)]
    pub(super) fn try_write<const WORDS: usize>(&mut self, header: Header, words: [u64; WORDS], bytes: &[u8]) -> bool {
        self.has_room(8 * WORDS + bytes.len()) && self.put(header, &words, bytes)
    }

    #[inline(always)]
    fn put(&mut self, header: Header, words: &[u64], bytes: &[u8]) -> bool {
        let (start, payload) = (self.current.len as usize, 8 * words.len() + bytes.len());
        let Some(entry) = self.current.memory.get_mut(start..start + HEADER + payload) else { return false };
        os::prefetch_for_write(entry.as_ptr().wrapping_add(PREFETCH));
        let (fixed, rest) = entry.split_at_mut(HEADER + 8 * words.len());
        let first = u64::from(header.kind) | (payload as u64) << 8 | u64::from(header.id) << 32;
        let (places, _) = fixed.as_chunks_mut();
        places[..3].copy_from_slice(&[first, header.time, header.call.0].map(u64::to_le_bytes));
        places[3..].iter_mut().zip(words).for_each(|(place, word)| *place = word.to_le_bytes());
        if !bytes.is_empty() {
            rest.copy_from_slice(bytes);
        }
        (self.last, self.current.len) = (start as u32, (start + HEADER + payload) as u32);
        true
    }

    /// Makes the next `try_write` fail.
    pub(super) fn interrupt(&mut self) {
        self.limit = 0;
    }

    /// Whether a new record with a payload of `len` bytes can be written within the budget.
    pub(super) fn admits(&self, pool: &Pool, len: usize) -> bool {
        let fits = self.current.len as usize + HEADER + len <= self.current.memory.len() && !self.is_overdrawn;
        fits || (len <= LONGEST_PAYLOAD && pool.admits(HEADER + len))
    }

    /// Writes an entry, beyond the budget if need be.
    pub(super) fn write(&mut self, pool: &Pool, header: Header, words: &[u64], bytes: &[u8]) {
        let len = HEADER + 8 * words.len() + bytes.len();
        if !self.put(header, words, bytes) {
            self.is_overdrawn = !pool.admits(len);
            let next = Chunk { memory: pool.take(len, self.current.len as usize), len: 0 };
            self.full.extend(Some(std::mem::replace(&mut self.current, next)).filter(|old| old.len > 0));
            self.put(header, words, bytes);
        } else if self.is_overdrawn {
            self.is_overdrawn = !pool.admits(0);
        }
        self.limit = if self.is_overdrawn { 0 } else { self.current.memory.len() as u32 };
    }

    /// The lane's last entry, unless the worker has it already.
    #[inline(always)]
    pub(super) fn last_entry<const LEN: usize>(&mut self) -> Option<&mut [u8; LEN]> {
        self.current.memory.get_mut(self.last as usize..self.last as usize + LEN)?.try_into().ok()
    }

    /// Takes the chunks out, in order.
    pub(super) fn drain(&mut self) -> impl Iterator<Item = Chunk> {
        (self.limit, self.last) = (0, 0);
        self.full.drain(..).chain(Some(std::mem::take(&mut self.current)).filter(|chunk| chunk.len > 0))
    }
}
