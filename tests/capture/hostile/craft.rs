//! Compact captures that no recorder would write, with checksums that are right.

use crate::fuzzed::checks::blocks::block;
pub use crate::fuzzed::checks::blocks::{START, framed, number};

pub const ENTERS: u8 = 0x10;
const HAS_FIELDS: u8 = 0x20;
const BLOCK: usize = 1 << 20;

pub fn text(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&number(text.as_ref().len() as u64), text.as_ref()].concat()
}

fn delta(from: &mut u64, to: u64) -> Vec<u8> {
    let delta = to.wrapping_sub(std::mem::replace(from, to)) as i64;
    number((delta << 1 ^ delta >> 63) as u64)
}

#[derive(Default)]
pub struct Craft {
    file: Vec<u8>,
    columns: [Vec<u8>; 3],
    records: [u64; 2],
    /// What the block's deltas are from.
    time: u64,
    begun: u64,
    named: u64,
    /// That of the next records.
    pub now: u64,
}

impl Craft {
    /// With a process, the section 0, the key 0, and a thread to record on.
    pub fn new() -> Craft {
        let mut craft = Craft { file: START.to_vec(), ..Craft::default() };
        craft.op(&[&[0x0f, 1, 1, 1, 1, 0, 0, 0], &text("hostile"), &[0]]).section(0, "call").key(0, "key").thread(1);
        craft
    }

    pub fn op(&mut self, parts: &[&[u8]]) -> &mut Craft {
        parts.iter().for_each(|part| self.columns[0].extend_from_slice(part));
        if self.columns.iter().map(Vec::len).sum::<usize>() > BLOCK { self.end_block() } else { self }
    }

    pub fn timed(&mut self, parts: &[&[u8]]) -> &mut Craft {
        self.columns[1].extend(delta(&mut self.time, self.now));
        self.op(parts)
    }

    fn record(&mut self, first: u8, parts: &[&[u8]], fields: &[u8]) -> &mut Craft {
        self.records[1] += 1;
        if !fields.is_empty() {
            self.columns[2].extend(text(fields));
        }
        self.columns[0].push(first | if fields.is_empty() { 0 } else { HAS_FIELDS });
        self.timed(parts)
    }

    fn end_block(&mut self) -> &mut Craft {
        let columns = std::mem::take(&mut self.columns);
        self.file.extend(block(self.records[0], columns.each_ref().map(Vec::as_slice)));
        (self.records[0], self.time) = (self.records[1], 0);
        self.thread(1)
    }

    /// Damage, after which declarations may be missing.
    pub fn gap(&mut self) -> &mut Craft {
        self.end_block().file.extend([0; 40]);
        self
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.end_block().file)
    }

    pub fn thread(&mut self, id: u64) -> &mut Craft {
        (self.begun, self.named) = (0, 0);
        self.op(&[&[0x07], &number(id)])
    }

    pub fn section(&mut self, id: u64, name: &str) -> &mut Craft {
        self.op(&[&[0x1f], &number(id), &text(name), &[0, 0, 0, 2, 1, 0]])
    }

    pub fn event_site(&mut self, id: u64, name: &str, type_bit: u64) -> &mut Craft {
        self.op(&[&[0x2f], &number(id), &text(name), &[0, 0, 0, 2], &number(type_bit)])
    }

    pub fn key(&mut self, index: u64, name: &str) -> &mut Craft {
        self.op(&[&[0x3f], &number(index), &text(name)])
    }

    pub fn counter(&mut self, id: u64, name: &str, more: &str) -> &mut Craft {
        let lines = format!("id {id}\nname {name}\ncategory c\ndescription \nkind gauge\nmultiplier 1\n{more}");
        self.op(&[&[0xbf], &text(lines)])
    }

    /// With this many buckets in both histograms.
    pub fn figures(&mut self, section: u64, buckets: u64) -> &mut Craft {
        let histogram = [&[0; 5], &number(buckets)[..], &[1, 1].repeat(buckets as usize)].concat();
        self.op(&[&[0x8f], &number(section), &[0; 10], &histogram, &histogram])
    }

    /// Final ones, of the figures and readings before.
    pub fn statistics(&mut self, parts: u64) -> &mut Craft {
        self.timed(&[&[0x9f, 0, 1, 0], &number(parts), &[0]])
    }

    pub fn begin(&mut self, flags: u8, section: u64, call: u64, fields: &[u8]) -> &mut Craft {
        let id = delta(&mut self.begun, call);
        self.named = call;
        self.record(flags, &[&number(section), &id], fields)
    }

    /// An Enter (1), an Exit (2), an End (3) or an Add (0x44).
    pub fn on(&mut self, first: u8, call: u64, fields: &[u8]) -> &mut Craft {
        let id = delta(&mut self.named, call);
        self.record(first, &[&id], fields)
    }

    pub fn call(&mut self, section: u64, nanos: u64, fields: &[u8]) -> &mut Craft {
        self.begin(ENTERS, section, 0, fields);
        self.now = self.now.wrapping_add(nanos);
        self.on(3 | ENTERS, 0, &[])
    }

    pub fn event(&mut self, site: u64, fields: &[u8]) -> &mut Craft {
        self.record(0x14, &[&number(site)], fields)
    }

    pub fn repeat(&mut self, count: u64, mut step: impl FnMut(&mut Craft, u64) -> &mut Craft) -> &mut Craft {
        (0..count).for_each(|index| _ = step(self, index));
        self
    }
}

/// A string field with the key 0.
pub fn string(value: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0, 7], &text(value)[..]].concat()
}
