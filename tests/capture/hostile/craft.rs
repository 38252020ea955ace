//! Builds compact captures that no recorder would write, but whose checksums are right.

use crate::fuzzed::checks::blocks::block;
pub use crate::fuzzed::checks::blocks::{START, framed, number};

/// The flag of a Begin that also enters, or of an End that also exits.
pub const ENTERS: u8 = 0x10;
const HAS_FIELDS: u8 = 0x20;

// The first byte of each kind of operation.
const END: u8 = 0x03;
const SWITCH_THREAD: u8 = 0x07;
const PROCESS: u8 = 0x0f;
const EVENT: u8 = 0x14;
const SECTION: u8 = 0x1f;
const EVENT_SITE: u8 = 0x2f;
const KEY: u8 = 0x3f;
const FIGURES: u8 = 0x8f;
const STATISTICS: u8 = 0x9f;
const COUNTER: u8 = 0xbf;

/// A difference of one between two ids, in zigzag encoding.
const NEXT_ID: u8 = 2;
/// The type of a string field.
const STRING: u8 = 7;
/// A block ends when its content exceeds this many bytes.
const BLOCK_SIZE: usize = 1 << 20;

/// Encodes a text with its length.
pub fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&number(text.as_ref().len() as u64), text.as_ref()].concat()
}

/// Encodes a string field with the key 0.
pub fn string(value: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0, STRING], &text(value)[..]].concat()
}

/// Encodes the zigzag difference between `value` and `previous`, and then sets `previous` to `value`.
fn delta(previous: &mut u64, value: u64) -> Vec<u8> {
    let difference = value.wrapping_sub(*previous) as i64;
    *previous = value;
    number((difference << 1 ^ difference >> 63) as u64)
}

#[derive(Default)]
pub struct Craft {
    file: Vec<u8>,
    // The three columns of the current block.
    operations: Vec<u8>,
    times: Vec<u8>,
    fields: Vec<u8>,
    records: u64,
    records_before_block: u64,
    // The values that the next differences are taken from.
    last_time: u64,
    last_begun_call: u64,
    last_named_call: u64,
    /// The time of the next records.
    pub now: u64,
}

impl Craft {
    /// Starts a capture with a process, the section 0, the key 0, and a thread to record on.
    pub fn new() -> Craft {
        let mut craft = Craft { file: START.to_vec(), ..Craft::default() };
        craft.op(&[&[PROCESS, 1, 1, 1, 1, 0, 0, 0], &text("hostile"), &[0]]);
        craft.section(0, "call").key(0, "key").thread(1);
        craft
    }

    /// Appends an operation that has no time.
    pub fn op(&mut self, parts: &[&[u8]]) -> &mut Craft {
        for part in parts {
            self.operations.extend_from_slice(part);
        }
        self.end_block_if_full();
        self
    }

    /// Appends an operation at the time [`now`](Self::now).
    pub fn timed(&mut self, parts: &[&[u8]]) -> &mut Craft {
        self.times.extend(delta(&mut self.last_time, self.now));
        self.op(parts)
    }

    fn record(&mut self, mut first_byte: u8, parts: &[&[u8]], fields: &[u8]) -> &mut Craft {
        self.records += 1;
        if !fields.is_empty() {
            first_byte |= HAS_FIELDS;
            self.fields.extend(text(fields));
        }
        self.operations.push(first_byte);
        self.timed(parts)
    }

    fn end_block_if_full(&mut self) {
        if self.operations.len() + self.times.len() + self.fields.len() > BLOCK_SIZE {
            self.end_block();
        }
    }

    fn end_block(&mut self) {
        self.file.extend(block(self.records_before_block, [&self.operations, &self.times, &self.fields]));
        self.operations.clear();
        self.times.clear();
        self.fields.clear();
        self.records_before_block = self.records;
        self.last_time = 0;
        self.thread(1);
    }

    /// Appends damage, after which a reader accepts ids that were never declared.
    pub fn gap(&mut self) -> &mut Craft {
        self.end_block();
        self.file.extend([0; 40]);
        self
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.end_block();
        std::mem::take(&mut self.file)
    }

    /// Puts the next records on another thread.
    pub fn thread(&mut self, id: u64) -> &mut Craft {
        self.last_begun_call = 0;
        self.last_named_call = 0;
        self.op(&[&[SWITCH_THREAD], &number(id)])
    }

    pub fn section(&mut self, id: u64, name: &str) -> &mut Craft {
        self.op(&[&[SECTION], &number(id), &text(name), &[0, 0, 0, 2, 1, 0]])
    }

    pub fn event_site(&mut self, id: u64, name: &str, type_bit: u64) -> &mut Craft {
        self.op(&[&[EVENT_SITE], &number(id), &text(name), &[0, 0, 0, 2], &number(type_bit)])
    }

    pub fn key(&mut self, index: u64, name: &str) -> &mut Craft {
        self.op(&[&[KEY], &number(index), &text(name)])
    }

    /// Declares a gauge. `more` holds any further lines of its declaration.
    pub fn counter(&mut self, id: u64, name: &str, more: &str) -> &mut Craft {
        let lines = format!("id {id}\nname {name}\ncategory c\ndescription \nkind gauge\nmultiplier 1\n{more}");
        self.op(&[&[COUNTER], &text(lines)])
    }

    /// Appends the figures of a section, with this many buckets in both histograms.
    pub fn figures(&mut self, section: u64, buckets: u64) -> &mut Craft {
        let histogram = [&[0; 5], &number(buckets)[..], &[1, 1].repeat(buckets as usize)].concat();
        self.op(&[&[FIGURES], &number(section), &[0; 10], &histogram, &histogram])
    }

    /// Appends final statistics, which consist of the `parts` figures and readings before them.
    pub fn statistics(&mut self, parts: u64) -> &mut Craft {
        self.timed(&[&[STATISTICS, 0, 1, 0], &number(parts), &[0]])
    }

    pub fn begin(&mut self, flags: u8, section: u64, call: u64, fields: &[u8]) -> &mut Craft {
        let id = delta(&mut self.last_begun_call, call);
        self.last_named_call = call;
        self.record(flags, &[&number(section), &id], fields)
    }

    /// Begins the calls below `count` in the section 0. It is much quicker than calling [`begin`](Self::begin) for each.
    pub fn open_calls(&mut self, flags: u8, count: u64, fields: &[u8]) -> &mut Craft {
        const BATCH: u64 = 1000;
        let first_byte = if fields.is_empty() { flags } else { flags | HAS_FIELDS };
        for first in (0..count).step_by(BATCH as usize) {
            let len = BATCH.min(count - first);
            self.operations.extend([first_byte, 0]);
            self.operations.extend(delta(&mut self.last_begun_call, first));
            self.times.extend(delta(&mut self.last_time, self.now));
            // Each of the others has the next id and the same time.
            let others = len as usize - 1;
            self.operations.extend([first_byte, 0, NEXT_ID].repeat(others));
            self.times.extend(vec![0; others]);
            if !fields.is_empty() {
                self.fields.extend(text(fields).repeat(len as usize));
            }
            self.last_begun_call = first + len - 1;
            self.last_named_call = self.last_begun_call;
            self.records += len;
            self.end_block_if_full();
        }
        self
    }

    /// Appends a record about `call`. Its first byte makes it an Enter (1), an Exit (2), an End (3) or an Add (0x44).
    pub fn on(&mut self, first_byte: u8, call: u64, fields: &[u8]) -> &mut Craft {
        let id = delta(&mut self.last_named_call, call);
        self.record(first_byte, &[&id], fields)
    }

    /// Appends a plain call that takes `nanos`.
    pub fn call(&mut self, section: u64, nanos: u64, fields: &[u8]) -> &mut Craft {
        self.begin(ENTERS, section, 0, fields);
        self.now = self.now.wrapping_add(nanos);
        self.on(END | ENTERS, 0, &[])
    }

    pub fn event(&mut self, site: u64, fields: &[u8]) -> &mut Craft {
        self.record(EVENT, &[&number(site)], fields)
    }

    /// Calls `step` with each number below `count`.
    pub fn repeat(&mut self, count: u64, mut step: impl FnMut(&mut Craft, u64) -> &mut Craft) -> &mut Craft {
        for index in 0..count {
            step(self, index);
        }
        self
    }
}
