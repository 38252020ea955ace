//! What a counter directory must satisfy to be written.

use std::collections::HashSet;

use super::encode_error::check_count;
use super::text::check_characters;
use super::{Counter, CounterDirectory, EncodeError, TextField};

/// Returns the first broken rule, going through the records in the order in which they are written.
pub(super) fn check(directory: &CounterDirectory) -> Result<(), EncodeError> {
    check_count(&directory.devices)?;
    check_count(&directory.counter_sets)?;
    check_count(&directory.categories)?;

    let mut uids = Uids::default();
    let mut names = Names::default();
    for device in &directory.devices {
        names.add(TextField::DeviceName { uid: device.uid }, &device.name)?;
        if device.uid == 0 || !uids.devices.insert(device.uid) {
            return Err(EncodeError::InvalidDeviceUid(device.uid));
        }
    }

    let mut names = Names::default();
    for set in &directory.counter_sets {
        names.add(TextField::CounterSetName { uid: set.uid }, &set.name)?;
        if set.uid == 0 || !uids.counter_sets.insert(set.uid) {
            return Err(EncodeError::InvalidCounterSetUid(set.uid));
        }
    }

    let mut names = Names::default();
    for (category, index) in directory.categories.iter().zip(0..=u16::MAX) {
        names.add(TextField::CategoryName { index }, &category.name)?;
        if category.counters.is_empty() {
            return Err(EncodeError::EmptyCategory { index });
        }
        check_count(&category.counters)?;
        let mut counter_names = Names::default();
        for counter in &category.counters {
            counter_names.add(TextField::CounterName { uid: counter.uid }, &counter.name)?;
            check_properties(counter)?;
            uids.add_counter(counter)?;
        }
    }
    Ok(())
}

fn check_properties(counter: &Counter) -> Result<(), EncodeError> {
    let uid = counter.uid;
    check_text(TextField::CounterDescription { uid }, &counter.description)?;
    if let Some(units) = &counter.units {
        check_text(TextField::CounterUnits { uid }, units)?;
    }
    if counter.multiplier == 0.0 || !counter.multiplier.is_finite() {
        return Err(EncodeError::InvalidMultiplier { uid });
    }
    Ok(())
}

fn check_text(field: TextField, text: &str) -> Result<(), EncodeError> {
    if text.is_empty() {
        return Err(EncodeError::EmptyName(field));
    }
    check_characters(field, text)
}

/// Names that must differ from each other.
#[derive(Default)]
struct Names<'a>(HashSet<&'a str>);

impl<'a> Names<'a> {
    fn add(&mut self, field: TextField, name: &'a str) -> Result<(), EncodeError> {
        check_text(field, name)?;
        if self.0.insert(name) { Ok(()) } else { Err(EncodeError::DuplicateName(field)) }
    }
}

/// The uids in use so far.
#[derive(Default)]
struct Uids {
    devices: HashSet<u16>,
    counter_sets: HashSet<u16>,
    counters: HashSet<u16>,
}

impl Uids {
    fn add_counter(&mut self, counter: &Counter) -> Result<(), EncodeError> {
        let &Counter { uid, max_uid, device, counter_set, .. } = counter;
        if max_uid < uid {
            return Err(EncodeError::InvalidUidRange { uid, max_uid });
        }
        if let Some(taken) = (uid..=max_uid).find(|&uid| !self.counters.insert(uid)) {
            return Err(EncodeError::DuplicateCounterUid(taken));
        }
        if device != 0 && !self.devices.contains(&device) {
            return Err(EncodeError::UnknownDevice { uid, device });
        }
        if counter_set != 0 && !self.counter_sets.contains(&counter_set) {
            return Err(EncodeError::UnknownCounterSet { uid, counter_set });
        }
        Ok(())
    }
}
