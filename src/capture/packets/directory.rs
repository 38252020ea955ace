//! Our counters as Arm's: a directory with plain names, and samples of 32 bits.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::MAX_DATA_LENGTH;
use crate::os;
use crate::packet::{
    self, Category, CounterClass, CounterDirectory, CounterSet, CounterValue, Device, Interpolation, Packet,
    PeriodicCapture,
};
use crate::record::{Counter, CounterId, CounterOrigin, CounterOwner, Number, Timestamp};

const LONGEST_TEXT: usize = 200;
/// What a record and its place in a table take at most, besides their strings, which take 8 more each.
const RECORD_BYTES: usize = 36;
/// What is left of deltas at the end goes out in this many more values at most, which hold 2⁴⁴.
const MOST_LAST_VALUES: usize = 1 << 12;

/// What has been sent of one counter.
#[derive(Clone, Copy, Default)]
struct Channel {
    is_listed: bool,
    is_delta: bool,
    /// The total or the level, as a whole number.
    value: i128,
    /// The sum of its deltas so far.
    sent: i128,
}

/// A counter's uid is its id.
#[derive(Default)]
pub(crate) struct Directory {
    listed: CounterDirectory,
    channels: Vec<Channel>,
    /// The index of each category, and the uid of each device and set, by our names.
    categories: HashMap<String, usize>,
    groups: [HashMap<CounterOwner, u16>; 2],
    /// The names in use, with what they name. gatord does not tell a space from `_`.
    taken: HashSet<(&'static str, String)>,
    /// The first uid past the cores of the last counter that was listed.
    next_uid: u32,
    /// Deltas that have not fitted their samples.
    owed: BTreeSet<u16>,
    bytes: usize,
    has_grown: bool,
    has_warned: bool,
    latest: Timestamp,
}

/// Printable ASCII, with `\u{…}` for the rest.
fn text(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| {
        let is_plain = matches!(c, ' '..='~');
        is_plain.then_some(c).into_iter().chain((!is_plain).then(|| c.escape_unicode()).into_iter().flatten())
    });
    escaped.chain(text.is_empty().then_some('_')).take(LONGEST_TEXT).collect()
}

/// ASCII letters and digits, with `_` for the rest.
fn word(text: &str) -> String {
    let plain = text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
    plain.chain(text.is_empty().then_some('_')).take(LONGEST_TEXT).collect()
}

impl Directory {
    /// Takes the next counter. It is left out of the directory if that has no room, or has run out of uids.
    pub(crate) fn add(&mut self, counter: &Counter) {
        if counter.id.0 as usize != self.channels.len() {
            return;
        }
        let is_later_core = counter.id.0 < self.next_uid;
        let is_listed = is_later_core || (counter.core.unwrap_or(0) == 0 && self.list(counter).is_some());
        self.channels.push(Channel { is_listed, is_delta: counter.kind.only_grows(), ..Channel::default() });
        if !is_listed && !std::mem::replace(&mut self.has_warned, true) {
            os::warn(format_args!(
                "Arm's counter directory is full, so Arm's tools will not see {:?} and some later counters. \
                 Our own readers still do.",
                counter.name
            ));
        }
    }

    fn list(&mut self, counter: &Counter) -> Option<()> {
        let cores = counter.device.as_ref().filter(|_| counter.core.is_some()).map_or(1, |device| device.size.max(1));
        let uid = u16::try_from(counter.id.0).ok()?;
        let max_uid = uid.checked_add(cores - 1)?;
        let description = text(if counter.description.is_empty() { &counter.name } else { &counter.description });
        let (name, units) = (text(&counter.name), counter.unit.as_deref().map(word));

        let new_groups = self.groups.iter().zip([&counter.device, &counter.counter_set]);
        let new_groups = new_groups.filter(|(known, group)| group.as_ref().is_some_and(|it| !known.contains_key(it)));
        let new_records = new_groups.count() + usize::from(!self.categories.contains_key(&counter.category));
        let own = RECORD_BYTES + name.len() + description.len() + units.as_ref().map_or(0, String::len) + 3 * 8 + 8;
        let bytes = self.bytes + own + new_records * (RECORD_BYTES + LONGEST_TEXT + 16);
        // The sections' counters leave room for the program's.
        let share = if counter.origin == CounterOrigin::Section { 2 } else { 1 };
        self.bytes = Some(bytes).filter(|&bytes| bytes + RECORD_BYTES <= MAX_DATA_LENGTH as usize / share)?;

        let category = match self.categories.get(&counter.category) {
            Some(&index) => index,
            None => {
                let name = self.unique("category", "", word(&counter.category));
                self.listed.categories.push(Category { name, counters: Vec::new() });
                *self.categories.entry(counter.category.clone()).or_insert(self.listed.categories.len() - 1)
            }
        };
        let listed = packet::Counter {
            uid,
            max_uid,
            device: counter.device.as_ref().map_or(0, |device| self.group(0, device)),
            counter_set: counter.counter_set.as_ref().map_or(0, |set| self.group(1, set)),
            class: if counter.kind.only_grows() { CounterClass::Delta } else { CounterClass::Absolute },
            interpolation: if counter.is_step { Interpolation::Step } else { Interpolation::Linear },
            multiplier: counter.multiplier,
            name: self.unique("counter", &self.listed.categories[category].name.clone(), name),
            description,
            units,
        };
        self.listed.categories[category].counters.push(listed);
        (self.next_uid, self.has_grown) = (u32::from(max_uid) + 1, true);
        Some(())
    }

    /// The uid of a device (0) or a counter set (1).
    fn group(&mut self, which: usize, group: &CounterOwner) -> u16 {
        if let Some(&uid) = self.groups[which].get(group) {
            return uid;
        }
        // The two share their uids in Arm NN. The directory's size keeps them few.
        let uid = (self.groups[0].len() + self.groups[1].len() + 1) as u16;
        if which == 0 {
            let name = self.unique("device", "", text(&group.name));
            self.listed.devices.push(Device { uid, cores: group.size, name });
        } else {
            let name = self.unique("set", "", word(&group.name));
            self.listed.counter_sets.push(CounterSet { uid, count: group.size, name });
        }
        *self.groups[which].entry(group.clone()).or_insert(uid)
    }

    /// `name`, with a number after it if another has become the same.
    fn unique(&mut self, kind: &'static str, within: &str, name: String) -> String {
        let mut unique = name.clone();
        let mut number = self.channels.len();
        while !self.taken.insert((kind, format!("{within}_{}", unique.replace(' ', "_")))) {
            (unique, number) = (format!("{name}_{number}"), number + 1);
        }
        unique
    }

    /// The whole directory.
    pub(crate) fn packet(&mut self) -> Packet<'static> {
        self.has_grown = false;
        Packet::CounterDirectory(self.listed.clone())
    }

    pub(crate) fn if_grown(&mut self) -> Option<Packet<'static>> {
        self.has_grown.then(|| self.packet())
    }

    /// How many counters it has been given.
    pub(crate) fn len(&self) -> usize {
        self.channels.len()
    }

    pub(crate) fn has(&self, uid: u16) -> bool {
        self.channels.get(usize::from(uid)).is_some_and(|channel| channel.is_listed)
    }

    /// What is left over of each delta waits until its counter is sampled again.
    pub(crate) fn postpone_leftovers(&mut self) {
        self.owed.clear();
    }

    /// The sample of these counters, and of those that have a delta left over. `None` if there are none.
    ///
    /// A delta beyond 32 bits carries into the next sample. A level is rounded down, and stops at 0 and at 2³² − 1.
    pub(crate) fn changes(&mut self, time: Timestamp, values: &[(CounterId, Number)]) -> Option<Packet<'static>> {
        let mut uids = std::mem::take(&mut self.owed);
        for &(id, value) in values {
            if let Some(channel) = self.channels.get_mut(id.0 as usize).filter(|channel| channel.is_listed) {
                channel.value = whole(value);
                uids.insert(id.0 as u16);
            }
        }
        let sample = |uid: u16| {
            let channel = &mut self.channels[usize::from(uid)];
            let due = if channel.is_delta { channel.value.saturating_sub(channel.sent) } else { channel.value };
            let value = due.clamp(0, u32::MAX.into());
            channel.sent = channel.sent.saturating_add(value);
            self.owed.extend((channel.is_delta && due > value).then_some(uid));
            CounterValue { uid, value: value as u32 }
        };
        let values: Vec<CounterValue> = uids.into_iter().map(sample).collect();
        self.latest = self.latest.max(time);
        (!values.is_empty()).then_some(Packet::PeriodicCapture(PeriodicCapture { timestamp: self.latest.0, values }))
    }

    /// The samples that pay what deltas are left over.
    pub(crate) fn last_captures(&mut self, time: Timestamp) -> impl Iterator<Item = Packet<'static>> {
        let captures = MOST_LAST_VALUES / self.owed.len().max(1);
        std::iter::from_fn(move || self.changes(time, &[])).take(captures)
    }
}

fn whole(value: Number) -> i128 {
    match value {
        Number::Int(value) => value,
        Number::Float(value) => value as i128,
    }
}
