//! The counter directory packet. Every field is a `u32` except the multiplier; `a : b` is a word with `a` in
//! its high half and `b` in its low half.
//!
//! | Part | At | Content |
//! |---|---|---|
//! | body | 0 | device count : 0, offset of the device table |
//! | | 8 | counter set count : 0, offset of the counter set table |
//! | | 16 | category count : 0, offset of the category table |
//! | | 24 | the three tables, then the devices, the counter sets and the categories |
//! | device | 0 | uid : cores, offset of the name |
//! | | 8 | name |
//! | counter set | 0 | uid : count, offset of the name |
//! | | 8 | name |
//! | category | 0 | counter count : 0, offset of the counter table, offset of the name |
//! | | 12 | counter table, name, counters |
//! | counter | 0 | max uid : uid, device : counter set, class : interpolation |
//! | | 12 | `f64` multiplier |
//! | | 20 | offsets of the name, the description and the units (0 for none) |
//! | | 32 | name, description, units |
//!
//! A table holds one offset per record. Every offset counts from the start of the part or table that it is in.
//! The strings are SWTrace strings.
//!
//! The layout of Arm NN 20.02 is read too. It shows in a device table at offset 0, and differs in this:
//!
//! - An offset in a part counts from the end of that part's fixed fields.
//! - An entry of the body's tables counts from the end of the last of them.
//! - A category starts with one more word, device : counter set. Counters that name none of their own get these.
//! - A per-core counter's record is repeated for each core. It is given once.

use super::reader::Reader;
use super::writer::{Writer, string_len};
use super::{Category, Counter, CounterClass, CounterSet, DecodeError, DecodeErrorKind, Device, Interpolation};

const BODY_FIXED_LEN: usize = 24;
/// Devices and counter sets have the same layout.
const GROUP_FIXED_LEN: usize = 8;
const CATEGORY_FIXED_LEN: usize = 12;
const COUNTER_FIXED_LEN: usize = 32;
const ENTRY_LEN: usize = 4;

/// How many times its own size a directory may take to read. Arm NN's take exactly their size; the margin is
/// for a writer that stores a repeated string once. Without a limit, offsets that all point at the same record
/// would make a small packet decode to gigabytes.
const MAX_EXPANSION: usize = 4;

/// Every counter that the client offers. A later directory replaces an earlier one.
///
/// Encoding enforces the rules given on the fields of the records. Decoding requires only a sound layout, so
/// it may return a directory that breaks them; bytes of a string that are not UTF-8 are replaced.
///
/// ```
/// use tracing_timeline::packet::{ByteOrder, Category, Counter, CounterDirectory, Packet};
///
/// let counters = vec![Counter::new(0, "calls", "Number of calls")];
/// let categories = vec![Category { name: "my::module".into(), counters }];
/// let packet = Packet::CounterDirectory(CounterDirectory { categories, ..Default::default() });
/// assert_eq!(
///     packet.to_vec(ByteOrder::Little).unwrap_err().to_string(),
///     "the name of the category at index 0 has byte 0x3a at position 2; use only ASCII letters, digits and `_`",
/// );
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CounterDirectory {
    /// The devices that counters refer to.
    pub devices: Vec<Device>,
    /// The counter sets that counters refer to.
    pub counter_sets: Vec<CounterSet>,
    /// The counters, by category.
    pub categories: Vec<Category>,
}

impl CounterDirectory {
    /// The sizes of the records behind each of the three tables.
    fn record_lens(&self) -> [Vec<usize>; 3] {
        [
            self.devices.iter().map(|device| group_len(&device.name)).collect(),
            self.counter_sets.iter().map(|set| group_len(&set.name)).collect(),
            self.categories.iter().map(category_len).collect(),
        ]
    }

    pub(super) fn body_len(&self) -> usize {
        BODY_FIXED_LEN + self.record_lens().iter().flatten().map(|len| ENTRY_LEN + len).sum::<usize>()
    }

    pub(super) fn encode(&self, out: &mut Writer<'_>) {
        let start = out.position();
        let tables = self.record_lens();
        let mut offset = BODY_FIXED_LEN;
        for table in &tables {
            out.halves(table.len() as u16, 0);
            out.size(offset);
            offset += ENTRY_LEN * table.len();
        }
        let mut record = start + offset;
        for table in tables {
            record = encode_table(out, record, table);
        }
        self.devices.iter().for_each(|device| encode_group(out, device.uid, device.cores, &device.name));
        self.counter_sets.iter().for_each(|set| encode_group(out, set.uid, set.count, &set.name));
        self.categories.iter().for_each(|category| encode_category(out, category));
    }

    pub(super) fn decode(mut body: Reader<'_>) -> Result<Self, DecodeError> {
        let mut probe = body;
        probe.u32()?;
        let mut walk =
            Walk { budget: body.rest().len().saturating_mul(MAX_EXPANSION), is_legacy: probe.at_zero_word() };
        let origin = walk.origin(&body, BODY_FIXED_LEN);
        let mut tables =
            [walk.table(&mut body, origin)?, walk.table(&mut body, origin)?, walk.table(&mut body, origin)?];
        if walk.is_legacy {
            let base = tables[2].entries.position() + ENTRY_LEN * tables[2].count;
            tables.iter_mut().for_each(|table| table.origin = CounterOrigin { base, least: 0 });
        }
        let [devices, sets, categories] = tables;
        Ok(Self {
            devices: devices
                .records(|record| walk.group(record).map(|(uid, cores, name)| Device { uid, cores, name }))?,
            counter_sets: sets
                .records(|record| walk.group(record).map(|(uid, count, name)| CounterSet { uid, count, name }))?,
            categories: categories.records(|record| walk.category(record))?,
        })
    }
}

fn group_len(name: &str) -> usize {
    GROUP_FIXED_LEN + string_len(name)
}

fn category_len(category: &Category) -> usize {
    let counters: usize = category.counters.iter().map(|counter| ENTRY_LEN + counter_len(counter)).sum();
    CATEGORY_FIXED_LEN + string_len(&category.name) + counters
}

fn counter_len(counter: &Counter) -> usize {
    let units = counter.units.as_deref().map_or(0, string_len);
    COUNTER_FIXED_LEN + string_len(&counter.name) + string_len(&counter.description) + units
}

/// Writes the table of records that will lie back to back from position `record`. Returns where they end.
fn encode_table(out: &mut Writer<'_>, mut record: usize, lens: impl IntoIterator<Item = usize>) -> usize {
    let table = out.position();
    for len in lens {
        out.size(record - table);
        record += len;
    }
    record
}

fn encode_group(out: &mut Writer<'_>, uid: u16, size: u16, name: &str) {
    out.halves(uid, size);
    out.size(GROUP_FIXED_LEN);
    out.string(name);
}

fn encode_category(out: &mut Writer<'_>, category: &Category) {
    let name_offset = CATEGORY_FIXED_LEN + ENTRY_LEN * category.counters.len();
    let first_counter = out.position() + name_offset + string_len(&category.name);
    out.halves(category.counters.len() as u16, 0);
    out.size(CATEGORY_FIXED_LEN);
    out.size(name_offset);
    encode_table(out, first_counter, category.counters.iter().map(counter_len));
    out.string(&category.name);
    category.counters.iter().for_each(|counter| encode_counter(out, counter));
}

fn encode_counter(out: &mut Writer<'_>, counter: &Counter) {
    let description_offset = COUNTER_FIXED_LEN + string_len(&counter.name);
    let units_offset = description_offset + string_len(&counter.description);
    out.halves(counter.max_uid, counter.uid);
    out.halves(counter.device, counter.counter_set);
    out.halves(counter.class as u16, counter.interpolation as u16);
    out.u64(counter.multiplier.to_bits());
    out.size(COUNTER_FIXED_LEN);
    out.size(description_offset);
    out.size(if counter.units.is_some() { units_offset } else { 0 });
    out.string(&counter.name);
    out.string(&counter.description);
    if let Some(units) = &counter.units {
        out.string(units);
    }
}

/// What the offsets in one part count from, and the least that points beyond that part.
#[derive(Clone, Copy)]
struct CounterOrigin {
    base: usize,
    least: usize,
}

struct Table<'a> {
    entries: Reader<'a>,
    count: usize,
    origin: CounterOrigin,
}

impl<'a> Table<'a> {
    fn records<T>(
        mut self,
        mut record: impl FnMut(Reader<'a>) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        (0..self.count).map(|_| record(self.entries.follow(self.origin.base, self.origin.least)?)).collect()
    }
}

/// Follows a directory's offsets, and pays for every byte that it reads.
struct Walk {
    budget: usize,
    /// Whether the layout is that of Arm NN 20.02.
    is_legacy: bool,
}

impl Walk {
    fn spend(&mut self, position: usize, len: usize) -> Result<(), DecodeError> {
        let left = self.budget.checked_sub(len);
        self.budget = left.ok_or_else(|| DecodeError::new(position, DecodeErrorKind::OverlappingRecords))?;
        Ok(())
    }

    /// Of a part whose fixed fields are the next `fixed_len` bytes.
    fn origin(&self, part: &Reader<'_>, fixed_len: usize) -> CounterOrigin {
        let start = part.position();
        if self.is_legacy {
            CounterOrigin { base: start + fixed_len, least: 0 }
        } else {
            CounterOrigin { base: start, least: fixed_len }
        }
    }

    /// Reads a count and a table's offset from `part`.
    fn table<'a>(&mut self, part: &mut Reader<'a>, origin: CounterOrigin) -> Result<Table<'a>, DecodeError> {
        let count = usize::from(part.halves()?.0);
        let entries = part.follow(origin.base, origin.least)?;
        let (base, len) = (entries.position(), ENTRY_LEN * count);
        entries.clone().bytes(len)?;
        self.spend(base, len)?;
        Ok(Table { entries, count, origin: CounterOrigin { base, least: len } })
    }

    /// Reads a string's offset from `part`, and decodes the string.
    fn string(&mut self, part: &mut Reader<'_>, origin: CounterOrigin) -> Result<String, DecodeError> {
        let mut string = part.follow(origin.base, origin.least)?;
        let position = string.position();
        let text = string.string()?;
        self.spend(position, string.position() - position)?;
        Ok(String::from_utf8_lossy(text).into_owned())
    }

    fn group(&mut self, mut record: Reader<'_>) -> Result<(u16, u16, String), DecodeError> {
        let origin = self.origin(&record, GROUP_FIXED_LEN);
        self.spend(record.position(), GROUP_FIXED_LEN)?;
        let (uid, size) = record.halves()?;
        Ok((uid, size, self.string(&mut record, origin)?))
    }

    fn category(&mut self, mut record: Reader<'_>) -> Result<Category, DecodeError> {
        self.spend(record.position(), CATEGORY_FIXED_LEN)?;
        let (device, counter_set) = if self.is_legacy { record.halves()? } else { (0, 0) };
        let origin = self.origin(&record, CATEGORY_FIXED_LEN);
        let mut counters = self.table(&mut record, origin)?.records(|record| self.counter(record))?;
        if self.is_legacy {
            counters.dedup();
            for counter in &mut counters {
                counter.device = if counter.device == 0 { device } else { counter.device };
                counter.counter_set = if counter.counter_set == 0 { counter_set } else { counter.counter_set };
            }
        }
        Ok(Category { name: self.string(&mut record, origin)?, counters })
    }

    fn counter(&mut self, mut record: Reader<'_>) -> Result<Counter, DecodeError> {
        let (start, origin) = (record.position(), self.origin(&record, COUNTER_FIXED_LEN));
        self.spend(start, COUNTER_FIXED_LEN)?;
        let (max_uid, uid) = record.halves()?;
        let (device, counter_set) = record.halves()?;
        let (class, interpolation) = record.halves()?;
        let class = match class {
            0 => CounterClass::Delta,
            1 => CounterClass::Absolute,
            other => return Err(DecodeError::new(start + 8, DecodeErrorKind::UnknownCounterClass(other))),
        };
        let interpolation = match interpolation {
            0 => Interpolation::Linear,
            1 => Interpolation::Step,
            other => return Err(DecodeError::new(start + 8, DecodeErrorKind::UnknownInterpolation(other))),
        };
        let multiplier = f64::from_bits(record.u64()?);
        let name = self.string(&mut record, origin)?;
        let description = self.string(&mut record, origin)?;
        let units = if record.at_zero_word() { None } else { Some(self.string(&mut record, origin)?) };
        Ok(Counter { uid, max_uid, device, counter_set, class, interpolation, multiplier, name, description, units })
    }
}
