//! From the explicit profiler's tags and values to the recorder's sections and fields.

use std::sync::OnceLock;

use super::Intake;
use super::fields::Scratch;
use super::limited::{Limited, adding};
use crate::counters::UNRECORDED;
use crate::record::{Callsite, EventId, EventType, FieldWriter, Group, PANIC_TAG, SectionId, Value, field};
use crate::recorder::Within;

/// What explicit events have in place of a module's path.
const TARGET: &str = "profiler";
/// For each type. Later ones count as one, `(overflow)`.
const MOST_TAGS: usize = 16_384;
const LONGEST_TAG: usize = 1024;
/// Of the data of all events.
const MOST_KEYS: usize = 4096;

#[derive(Default)]
struct Tag {
    section: OnceLock<SectionId>,
    event: OnceLock<EventId>,
}

#[derive(Default)]
pub(super) struct Tags {
    /// By type, with the one that stands for all beyond the limit.
    tags: [(Limited<Tag>, Tag); EventType::ALL.len()],
    /// `None` for a name that is not recorded.
    keys: Limited<Option<u32>>,
    /// The same for the two numbers of metadata and the metric.
    own_keys: [OnceLock<Option<u32>>; 3],
    panic: OnceLock<EventId>,
}

/// An explicit event's two numbers of metadata, and its metric. `None` is left out.
pub(crate) type Numbers = [Option<Value<'static>>; 3];

impl Intake {
    /// The section or the event of a tag, if events of its type are being recorded.
    fn id_of<T: Copy>(
        &self,
        (text, event_type): (&str, EventType),
        place: impl Fn(&Tag) -> &OnceLock<T>,
        declare: impl FnOnce(Callsite) -> T,
    ) -> Option<T> {
        if !self.is_recording() || !self.sites.mask.contains(event_type) {
            return None;
        }
        let (text, (tags, overflow)) = (FieldWriter::shorten(text, LONGEST_TAG), &self.tags.tags[event_type.index()]);
        let tag = tags.get(text.as_bytes(), MOST_TAGS, Tag::default);
        let name = || tag.map_or_else(|| Group::Overflow.to_string(), |_| text.to_owned());
        let id = place(tag.unwrap_or(overflow));
        id.get().or_else(|| adding(|| id.get_or_init(|| declare(Callsite::new(name(), TARGET, event_type))))).copied()
    }

    fn section_of(&self, tag: (&str, EventType)) -> Option<SectionId> {
        self.id_of(tag, |tag| &tag.section, |callsite| self.recorder.declarations.add_section(callsite, None))
    }

    fn with_fields<R>(&self, numbers: Numbers, data: &[(&str, Value<'_>)], then: impl FnOnce(&[u8]) -> R) -> R {
        if !self.recorder.has_timeline() || self.recorder.is_forked() {
            return then(&[]);
        }
        let (mut scratch, rules) = (Scratch::take(), &self.sites.rules);
        let (bytes, key) = (scratch.bytes(), |name| rules.allow(name).then(|| self.recorder.declarations.key(name)));
        for ((name, known), value) in
            [field::META1, field::META2, field::METRIC].iter().zip(&self.tags.own_keys).zip(numbers)
        {
            let Some(value) = value else { continue };
            if let Some(&Some(key)) = known.get().or_else(|| adding(|| known.get_or_init(|| key(name)))) {
                FieldWriter::put(bytes, key, value, false);
            }
        }
        for &(name, value) in data {
            let name = FieldWriter::shorten(name, LONGEST_TAG);
            match self.tags.keys.get(name.as_bytes(), MOST_KEYS, || key(name)) {
                Some(&Some(key)) => FieldWriter::put_within(bytes, key, value, rules.value_limit),
                Some(None) => {}
                None => self.recorder.counters.count(UNRECORDED),
            }
        }
        let result = then(bytes);
        scratch.finish();
        result
    }

    /// Gives the call's key, if it is recorded.
    pub(crate) fn begin_explicit(&self, tag: (&str, EventType), numbers: Numbers) -> Option<u64> {
        let section = self.section_of(tag)?;
        self.with_fields(numbers, &[], |fields| self.recorder.begin_explicit(section, fields))
    }

    pub(crate) fn end_explicit(&self, key: u64, numbers: Option<Numbers>) {
        match numbers {
            Some(numbers) => self.with_fields(numbers, &[], |fields| self.recorder.end_explicit(key, Some(fields))),
            None => self.recorder.end_explicit(key, None),
        }
    }

    pub(crate) fn add_elapsed(&self, tag: (&str, EventType), nanos: u64, numbers: Numbers) {
        if let Some(section) = self.section_of(tag) {
            self.with_fields(numbers, &[], |fields| self.recorder.add_elapsed(section, nanos, fields));
        }
    }

    /// The event that makes the flight recorder dump, whatever the mask and the limit on tags.
    pub(crate) fn add_panic(&self, data: &[(&str, Value<'_>)]) {
        let declare = || self.recorder.declarations.add_event(Callsite::new(PANIC_TAG, TARGET, EventType::Default));
        if let Some(id) = adding(|| *self.tags.panic.get_or_init(declare)) {
            self.with_fields([None; 3], data, |fields| self.recorder.event(id, false, Within::Current, fields));
        }
    }

    pub(crate) fn add_explicit(&self, tag: (&str, EventType), numbers: Numbers, data: &[(&str, Value<'_>)]) {
        if let Some(id) = self.id_of(tag, |tag| &tag.event, |callsite| self.recorder.declarations.add_event(callsite)) {
            self.with_fields(numbers, data, |fields| self.recorder.event(id, false, Within::Current, fields));
        }
    }
}
