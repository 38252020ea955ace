//! Writing protobuf straight into a buffer, and the messages that both signals have.
//!
//! Field numbers are those of `opentelemetry/proto` 1.x. A message's fields may come in any order, so parts that never
//! change are encoded once and copied.

use crate::record::varint;

const VARINT: u64 = 0;
const FIXED64: u64 = 1;
const SIZED: u64 = 2;
const FIXED32: u64 = 5;

/// An `AnyValue`.
#[derive(Clone, Copy)]
pub(super) enum Any<'a> {
    Text(&'a str),
    Bool(bool),
    Int(i64),
    Double(f64),
    Texts(&'a [&'a str]),
    Bytes(&'a [u8]),
}

/// OTLP's integers are signed, and no count of ours gets near the limit.
pub(super) fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) trait Put {
    fn number(&mut self, field: u64, value: u64);
    fn fixed32(&mut self, field: u64, value: u32);
    fn fixed64(&mut self, field: u64, value: u64);
    fn bytes(&mut self, field: u64, value: &[u8]);
    fn message(&mut self, field: u64, write: impl FnOnce(&mut Self));

    /// Starts a message that may grow to 256 MiB without being moved: its length always takes four bytes.
    fn open(&mut self, field: u64) -> Opened;
    fn close(&mut self, opened: Opened);

    fn double(&mut self, field: u64, value: f64) {
        self.fixed64(field, value.to_bits());
    }

    #[inline]
    fn text(&mut self, field: u64, value: &str) {
        self.bytes(field, value.as_bytes());
    }

    /// A `KeyValue`, in a field below 16.
    fn attribute(&mut self, field: u64, key: &str, value: Any<'_>);
}

/// Where the content of an open message starts.
#[derive(Clone, Copy)]
pub(super) struct Opened(usize);

impl Put for Vec<u8> {
    #[inline(always)]
    fn number(&mut self, field: u64, value: u64) {
        varint::put(self, field << 3 | VARINT);
        varint::put(self, value);
    }

    #[inline(always)]
    fn fixed32(&mut self, field: u64, value: u32) {
        varint::put(self, field << 3 | FIXED32);
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn fixed64(&mut self, field: u64, value: u64) {
        varint::put(self, field << 3 | FIXED64);
        self.extend_from_slice(&value.to_le_bytes());
    }

    #[inline(always)]
    fn bytes(&mut self, field: u64, value: &[u8]) {
        varint::put(self, field << 3 | SIZED);
        varint::put(self, value.len() as u64);
        self.extend_from_slice(value);
    }

    #[inline(always)]
    fn message(&mut self, field: u64, write: impl FnOnce(&mut Self)) {
        self.bytes(field, &[]);
        let start = self.len();
        write(self);
        match self.len() - start {
            len @ ..0x80 => self[start - 1] = len as u8,
            _ => widen(self, start),
        }
    }

    /// Most are short numbers or texts, whose lengths are known beforehand and take a byte each.
    #[inline(always)]
    fn attribute(&mut self, field: u64, key: &str, value: Any<'_>) {
        let (tag, len) = match value {
            Any::Int(number) => (3 << 3 | VARINT, (number as u64 | 1).ilog2() as usize / 7 + 1),
            Any::Text(text) => (1 << 3 | SIZED, text.len() + 1),
            _ => (0, 0x80),
        };
        let whole @ ..0x80 = 2 + key.len() + 3 + len else { return put_any_attribute(self, field, key, value) };
        self.extend_from_slice(
            &[field << 3 | SIZED, whole as u64, 1 << 3 | SIZED, key.len() as u64].map(|byte| byte as u8),
        );
        self.extend_from_slice(key.as_bytes());
        let head = [2 << 3 | SIZED, len as u64 + 1, tag, len as u64 - 1].map(|byte| byte as u8);
        if let Any::Text(text) = value {
            self.extend_from_slice(&head);
            self.extend_from_slice(text.as_bytes());
        } else if let Any::Int(number) = value {
            self.extend_from_slice(&head[..3]);
            varint::put(self, number as u64);
        }
    }

    #[inline(always)]
    fn open(&mut self, field: u64) -> Opened {
        varint::put(self, field << 3 | SIZED);
        self.extend_from_slice(&[0; 4]);
        Opened(self.len())
    }

    #[inline(always)]
    fn close(&mut self, Opened(start): Opened) {
        let len = self.len() - start;
        let parts = [len | 0x80, len >> 7 | 0x80, len >> 14 | 0x80, len >> 21];
        self[start - 4..start].copy_from_slice(&parts.map(|part| part as u8));
    }
}

#[inline(never)]
fn put_any_attribute(out: &mut Vec<u8>, field: u64, key: &str, value: Any<'_>) {
    out.message(field, |out| {
        out.text(1, key);
        out.message(2, |out| match value {
            Any::Text(text) => out.text(1, text),
            Any::Bool(value) => out.number(2, value.into()),
            Any::Int(value) => out.number(3, value as u64),
            Any::Double(value) => out.double(4, value),
            Any::Texts(texts) => {
                out.message(5, |out| texts.iter().for_each(|text| out.message(1, |out| out.text(1, text))));
            }
            Any::Bytes(bytes) => out.bytes(7, bytes),
        });
    });
}

/// Makes room for the length of the message from `start` on, which has one byte and needs more.
#[inline(never)]
fn widen(out: &mut Vec<u8>, start: usize) {
    let (end, mut len) = (out.len(), out.len() - start);
    let more = len.ilog2() as usize / 7;
    out.resize(end + more, 0);
    out.copy_within(start..end, start + more);
    for byte in &mut out[start - 1..start + more] {
        *byte = len as u8 & 0x7f | if len >= 0x80 { 0x80 } else { 0 };
        len >>= 7;
    }
}

/// Takes the first of a row of encoded attributes. Gives its key, and all its bytes.
pub(super) fn take_attribute<'a>(row: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let whole = *row;
    varint::take(row)?;
    let key = varint::take_bytes(&mut varint::take_bytes(row)?.get(1..)?)?;
    Some((key, &whole[..whole.len() - row.len()]))
}

#[cfg(test)]
mod tests {
    use opentelemetry_proto::tonic::common::v1::{KeyValueList, any_value};
    use prost::Message;

    use super::*;

    #[test]
    fn numbers_of_every_width_are_what_prost_writes() {
        for (number, len) in
            (0..64).flat_map(|bit| [1i64 << bit, (1i64 << bit).wrapping_sub(1)]).zip((108..124).cycle())
        {
            let (key, mut out) = ("k".repeat(len), Vec::new());
            out.attribute(1, &key, Any::Int(number));
            let list = KeyValueList::decode(&out[..]).unwrap();
            assert_eq!(list.values[0].value.as_ref().unwrap().value, Some(any_value::Value::IntValue(number)));
            assert_eq!((&list.values[0].key, list.encode_to_vec()), (&key, out));
        }
    }

    #[test]
    fn messages_of_every_width_are_what_prost_writes() {
        for len in (0..300).chain(16_360..16_400).chain([1 << 21]) {
            let (text, mut out) = ("x".repeat(len), Vec::new());
            out.attribute(1, "key", Any::Text(&text));
            let list = KeyValueList::decode(&out[..]).unwrap();
            assert_eq!(list.values[0].value.as_ref().unwrap().value, Some(any_value::Value::StringValue(text)));
            assert_eq!(list.encode_to_vec(), out);
            assert_eq!(take_attribute(&mut &out[..]), Some((&b"key"[..], &out[..])));
        }
    }
}
