//! Rows of encoded attributes, each key once.

use std::borrow::Cow;

use super::wire::{Any, Put, take_attribute};
use crate::record::{Callsite, EventType, Field, FieldWriter, Value, field};

/// The most bytes of a span's attributes, and of its events. With both, and a full request before it, it fits 4 MiB.
pub(super) const MOST_BYTES: usize = 3 << 19;
/// The most bytes of a name, a status or a part of a callsite.
const LONGEST_LABEL: usize = 16 << 10;

pub(super) fn label(text: &str) -> &str {
    FieldWriter::shorten(text, LONGEST_LABEL)
}

/// The value as text, with `…` if it was cut.
#[inline]
pub(super) fn text_of<'a>(field: &Field<'a>) -> Cow<'a, str> {
    match field.value {
        Value::Str(text) | Value::Debug(text) if !field.is_cut => text.into(),
        value => format!("{value}{}", if field.is_cut { "…" } else { "" }).into(),
    }
}

/// What a row is for, and how much it may hold.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    /// The protobuf field of its attributes.
    pub(super) field: u64,
    pub(super) count: u32,
    /// The most characters of a text.
    pub(super) text: usize,
}

impl Rules {
    /// For a row that is prepared once, and counted when it is added to another.
    pub(super) fn unlimited(self) -> Rules {
        Rules { count: u32::MAX, ..self }
    }

    #[inline]
    fn shorten(self, text: &str) -> &str {
        if text.len() <= self.text {
            return text;
        }
        text.char_indices().nth(self.text).map_or(text, |(end, _)| &text[..end])
    }
}

#[derive(Default)]
pub(super) struct Row {
    pub(super) bytes: Vec<u8>,
    count: u32,
    pub(super) dropped: u32,
    /// A bit for each key, which spares nearly every search for an equal one.
    keys: [u64; 4],
}

#[inline(always)]
fn bit_of(key: &[u8]) -> (usize, u64) {
    let byte = |index: usize| key.get(index).map_or(0, |&byte| usize::from(byte));
    let hash = key.len() * 29 + byte(0) * 7 + byte(key.len() / 2) * 3 + byte(key.len().wrapping_sub(1));
    (hash / 64 % 4, 1 << (hash % 64))
}

impl Row {
    /// The target and the place in the source, under the keys that `tracing-opentelemetry` gives them.
    pub(super) fn of_callsite(callsite: &Callsite, rules: Rules) -> Row {
        let (mut row, rules) = (Row::default(), rules.unlimited());
        row.set("target", Any::Text(label(&callsite.target)), rules);
        callsite.file.iter().for_each(|file| row.set("code.file.path", Any::Text(label(file)), rules));
        callsite.line.iter().for_each(|&line| row.set("code.line.number", Any::Int(line.into()), rules));
        if callsite.event_type != EventType::Default {
            row.set(field::TYPE, Any::Text(callsite.event_type.as_str()), rules);
        }
        row
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        (self.count, self.dropped, self.keys) = (0, 0, [0; 4]);
    }

    #[inline(always)]
    fn find(&self, key: &[u8]) -> Option<std::ops::Range<usize>> {
        let (word, bit) = bit_of(key);
        if self.keys[word] & bit == 0 {
            return None;
        }
        let mut rest = &self.bytes[..];
        let (_, found) = std::iter::from_fn(|| take_attribute(&mut rest)).find(|&(known, _)| known == key)?;
        let end = self.bytes.len() - rest.len();
        Some(end - found.len()..end)
    }

    /// Counts the attribute that starts at `start`, or takes it out again if it is beyond a limit.
    #[inline(always)]
    fn admit(&mut self, key: &[u8], start: usize, rules: Rules) {
        if self.count < rules.count && self.bytes.len() <= MOST_BYTES {
            let (word, bit) = bit_of(key);
            (self.count, self.keys[word]) = (self.count + 1, self.keys[word] | bit);
        } else {
            self.bytes.truncate(start);
            self.dropped = self.dropped.saturating_add(1);
        }
    }

    /// Adds an attribute, in place of one with the same key.
    #[inline(always)]
    pub(super) fn set(&mut self, key: &str, value: Any<'_>, rules: Rules) {
        if let Some(old) = self.find(key.as_bytes()) {
            self.bytes.drain(old);
            self.count -= 1;
        }
        let value = if let Any::Text(text) = value { Any::Text(rules.shorten(text)) } else { value };
        let start = self.bytes.len();
        self.bytes.attribute(rules.field, key, value);
        self.admit(key.as_bytes(), start, rules);
    }

    /// Adds one of our own, unless the program has given the key a value.
    #[inline(always)]
    pub(super) fn offer(&mut self, key: &str, value: Any<'_>, rules: Rules) {
        if self.find(key.as_bytes()).is_none() {
            self.set(key, value, rules);
        }
    }

    /// As `offer`, for each of `ours`.
    #[inline(always)]
    pub(super) fn offer_all(&mut self, ours: &Row, rules: Rules) {
        let may_clash = self.keys.iter().zip(ours.keys).any(|(a, b)| a & b != 0);
        if !may_clash && ours.count <= rules.count - self.count {
            self.bytes.extend_from_slice(&ours.bytes);
            self.count += ours.count;
            return self.keys.iter_mut().zip(ours.keys).for_each(|(a, b)| *a |= b);
        }
        self.offer_each(ours, rules);
    }

    #[inline(never)]
    fn offer_each(&mut self, ours: &Row, rules: Rules) {
        let mut rest = &ours.bytes[..];
        while let Some((key, attribute)) = take_attribute(&mut rest) {
            if self.find(key).is_none() {
                self.bytes.extend_from_slice(attribute);
                self.admit(key, self.bytes.len() - attribute.len(), rules);
            }
        }
    }

    /// A whole number that OTLP's signed 64 bits cannot hold becomes its digits.
    #[inline]
    pub(super) fn set_field(&mut self, field: &Field<'_>, rules: Rules) {
        let exact = match field.value {
            Value::Bool(value) => Some(Any::Bool(value)),
            Value::I64(value) => Some(Any::Int(value)),
            Value::U64(value) => value.try_into().ok().map(Any::Int),
            Value::U128(value) => value.try_into().ok().map(Any::Int),
            Value::I128(value) => value.try_into().ok().map(Any::Int),
            Value::F64(value) => Some(Any::Double(value)),
            Value::Bytes(bytes) => Some(Any::Bytes(bytes.get(..rules.text).unwrap_or(bytes))),
            Value::Error(_) => {
                self.set_exception(field, rules);
                return self.set_error(field, field.name, &format!("{}.chain", field.name), rules);
            }
            Value::Str(_) | Value::Debug(_) => None,
        };
        let text = if exact.is_none() { text_of(field) } else { Cow::default() };
        self.set(field.name, exact.unwrap_or(Any::Text(&text)), rules);
    }

    pub(super) fn set_exception(&mut self, field: &Field<'_>, rules: Rules) {
        self.set_error(field, "exception.message", "exception.stacktrace", rules);
    }

    /// An error's own message under one key, and its sources' under the other.
    #[cold]
    fn set_error(&mut self, field: &Field<'_>, own: &str, sources: &str, rules: Rules) {
        let Value::Error(chain) = field.value else { return };
        let mut messages: Vec<&str> = chain.messages().collect();
        let cut = messages.pop_if(|_| field.is_cut).map(|last| format!("{last}…"));
        let messages: Vec<&str> = messages.into_iter().chain(cut.as_deref()).map(|text| rules.shorten(text)).collect();
        if let Some((first, rest)) = messages.split_first() {
            self.set(own, Any::Text(first), rules);
            self.set(sources, Any::Texts(rest), rules);
        }
    }
}
