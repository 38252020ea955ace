//! Encoding fields. The table in the [parent module](super) has their bytes.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::{BYTES, CUT, DEBUG, ERROR, F64, FALSE, I64, I128, NEXT_SOURCE, STR, TRUE, U64, U128, Value};
use crate::record::varint;

/// A table that gives each field name an index.
#[derive(Debug, Default)]
pub(crate) struct Keys {
    names: Vec<Arc<str>>,
    indexes: HashMap<Arc<str>, u32>,
}

impl Keys {
    /// Creates a table that starts with `names`, each at its present index.
    pub(crate) fn continuing(names: &[Arc<str>]) -> Keys {
        Keys { names: names.to_vec(), indexes: names.iter().cloned().zip(0..).collect() }
    }

    /// Returns the index of `name`, which is added if it is new.
    pub(crate) fn index_of(&mut self, name: &str) -> u32 {
        if let Some(&index) = self.indexes.get(name) {
            return index;
        }
        let name = Arc::<str>::from(name);
        let index = self.names.len() as u32;
        self.names.push(name.clone());
        self.indexes.insert(name, index);
        index
    }

    pub(crate) fn names(&self) -> &[Arc<str>] {
        &self.names
    }
}

/// The length of a field's start if its key takes one byte: the key and the type.
const SHORT_HEAD_LEN: usize = 2;
/// The lowest number whose varint takes more than one byte.
const LONG_VARINT: u32 = 0x80;

/// Appends the start of a field: its key, its type byte, and a varint if the type has one.
#[inline(always)]
fn put_head(out: &mut Vec<u8>, key: u32, type_byte: u8, number: Option<u64>) {
    let short = match number {
        Some(number) => varint::short(number),
        None => Some(varint::Short { word: 0, len: 0 }),
    };
    match short {
        // The fast path stores all of it as one word, and then drops the bytes that are unused.
        Some(number) if key < LONG_VARINT => {
            let end = out.len() + SHORT_HEAD_LEN + number.len;
            let word = u64::from(key) | u64::from(type_byte) << 8 | u64::from(number.word) << 16;
            out.extend_from_slice(&word.to_le_bytes());
            out.truncate(end);
        }
        _ => put_long_head(out, key, type_byte, number),
    }
}

#[inline(never)]
fn put_long_head(out: &mut Vec<u8>, key: u32, type_byte: u8, number: Option<u64>) {
    varint::put(out, key.into());
    out.push(type_byte);
    if let Some(number) = number {
        varint::put(out, number);
    }
}

/// Appends a field whose value is stored after its length.
#[inline(always)]
fn put_sized(out: &mut Vec<u8>, key: u32, type_byte: u8, bytes: &[u8]) {
    put_head(out, key, type_byte, Some(bytes.len() as u64));
    out.extend_from_slice(bytes);
}

/// Appends a field whose type implies the length of its value.
#[inline]
fn put_fixed(out: &mut Vec<u8>, key: u32, type_byte: u8, bytes: &[u8]) {
    put_head(out, key, type_byte, None);
    out.extend_from_slice(bytes);
}

/// The type of value that formatted text is stored as.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub(crate) enum TextKind {
    Str = STR,
    Debug = DEBUG,
    Error = ERROR,
}

/// Encodes one text value as it is formatted, and stops the formatting with an error at a limit.
pub(crate) struct FieldWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Where the text starts, after the type and one byte for the length.
    start: usize,
    /// How many more bytes fit.
    room: usize,
    is_cut: bool,
}

impl<'a> FieldWriter<'a> {
    /// Appends a whole field.
    #[inline(always)]
    pub(crate) fn put(out: &mut Vec<u8>, key: u32, value: Value<'_>, is_cut: bool) {
        let mark = if is_cut { CUT } else { 0 };
        match value {
            Value::Str(text) => put_sized(out, key, STR | mark, text.as_bytes()),
            Value::Debug(text) => put_sized(out, key, DEBUG | mark, text.as_bytes()),
            Value::Bytes(bytes) => put_sized(out, key, BYTES | mark, bytes),
            Value::Error(chain) => put_sized(out, key, ERROR | mark, chain.0),
            Value::Bool(value) => put_head(out, key, if value { TRUE } else { FALSE }, None),
            Value::U64(value) => put_head(out, key, U64, Some(value)),
            Value::I64(value) => put_head(out, key, I64, Some(varint::zigzag(value))),
            Value::U128(value) => put_fixed(out, key, U128, &value.to_le_bytes()),
            Value::I128(value) => put_fixed(out, key, I128, &value.to_le_bytes()),
            Value::F64(value) => put_fixed(out, key, F64, &value.to_le_bytes()),
        }
    }

    /// Appends a whole field, with its text or bytes cut to `limit` bytes.
    #[inline(always)]
    pub(crate) fn put_within(out: &mut Vec<u8>, key: u32, mut value: Value<'_>, limit: usize) {
        let mut is_cut = false;
        match &mut value {
            Value::Str(text) | Value::Debug(text) if text.len() > limit => {
                *text = FieldWriter::shorten(text, limit);
                is_cut = true;
            }
            Value::Bytes(bytes) if bytes.len() > limit => {
                *bytes = &bytes[..limit];
                is_cut = true;
            }
            _ => {}
        }
        FieldWriter::put(out, key, value, is_cut);
    }

    /// Returns the longest prefix of `text` that has at most `limit` bytes.
    #[inline]
    pub(crate) fn shorten(text: &str, limit: usize) -> &str {
        if text.len() <= limit {
            return text;
        }
        (0..=limit).rev().find_map(|end| text.get(..end)).unwrap_or("")
    }

    /// Starts a field of at most `limit` bytes. Write its text, and then call [`finish`](Self::finish).
    #[inline]
    pub(crate) fn new(out: &'a mut Vec<u8>, key: u32, kind: TextKind, limit: usize) -> Self {
        put_head(out, key, kind as u8, Some(0));
        FieldWriter { start: out.len(), out, room: limit, is_cut: false }
    }

    /// Ends one message of an error, and starts its source's. This takes room too, so that a circular chain ends.
    pub(crate) fn next_source(&mut self) -> fmt::Result {
        if self.room == 0 {
            self.is_cut = true;
            return Err(fmt::Error);
        }
        self.room -= 1;
        self.out.push(NEXT_SOURCE);
        Ok(())
    }

    /// Returns `true` if some text has not fitted.
    pub(crate) fn is_full(&self) -> bool {
        self.is_cut
    }

    /// Fills in the field's length, and marks it as cut if `is_cut` is set or some text has not fitted.
    // A call would copy the writer just after its last change, and the processor stalls on such a copy.
    #[inline(always)]
    pub(crate) fn finish(self, is_cut: bool) {
        let length_position = self.start - 1;
        let type_position = self.start - 2;
        if is_cut || self.is_cut {
            self.out[type_position] |= CUT;
        }
        let len = self.out.len() - self.start;
        if len < LONG_VARINT as usize {
            self.out[length_position] = len as u8;
        } else {
            put_long_length(self.out, self.start);
        }
    }
}

/// Fills in the length of the text from `start` on, which needs more than the one byte that was reserved before it.
#[inline(never)]
fn put_long_length(out: &mut Vec<u8>, start: usize) {
    let end = out.len();
    varint::put(out, (end - start) as u64);
    let width = out.len() - end;
    out[start..].rotate_right(width);
    out.remove(start - 1);
}

impl fmt::Write for FieldWriter<'_> {
    #[inline]
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let kept = FieldWriter::shorten(text, self.room);
        self.out.extend_from_slice(kept.as_bytes());
        if kept.len() < text.len() {
            // Leave no room even for a shorter piece, in case the caller ignores the error.
            self.room = 0;
            self.is_cut = true;
            return Err(fmt::Error);
        }
        self.room -= kept.len();
        Ok(())
    }
}
