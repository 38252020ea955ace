//! The simple values that operations are made of. Each `take_` function returns `None` if its bytes are malformed.
//!
//! | Value | Bytes |
//! |---|---|
//! | number | an unsigned LEB128 varint |
//! | delta | a zigzag-coded number, which is added to an earlier value with wrapping |
//! | text | its length as a number, then UTF-8 |
//! | `x?` | the byte 0, or the byte 1 and then `x` |
//! | duration | seconds, then nanoseconds, as numbers |

use std::time::Duration;

use crate::record::varint::{put, take, take_text, unzigzag, zigzag};

const NANOS_PER_SECOND: u32 = 1_000_000_000;

#[inline]
pub(super) fn take_u32(bytes: &mut &[u8]) -> Option<u32> {
    take(bytes)?.try_into().ok()
}

#[inline(always)]
pub(super) fn put_delta(out: &mut Vec<u8>, value: u64, from: u64) {
    put(out, zigzag(value.wrapping_sub(from) as i64));
}

#[inline]
pub(super) fn take_delta(bytes: &mut &[u8], from: u64) -> Option<u64> {
    Some(from.wrapping_add(unzigzag(take(bytes)?) as u64))
}

pub(super) fn put_text(out: &mut Vec<u8>, text: &str) {
    put(out, text.len() as u64);
    out.extend_from_slice(text.as_bytes());
}

pub(super) fn take_string(bytes: &mut &[u8]) -> Option<String> {
    take_text(bytes).map(str::to_owned)
}

pub(super) fn put_option<T>(out: &mut Vec<u8>, value: Option<T>, put_value: impl FnOnce(&mut Vec<u8>, T)) {
    out.push(value.is_some().into());
    if let Some(value) = value {
        put_value(out, value);
    }
}

/// The inner `Option` is the value that was stored.
pub(super) fn take_option<'a, T>(
    bytes: &mut &'a [u8],
    take_value: impl FnOnce(&mut &'a [u8]) -> Option<T>,
) -> Option<Option<T>> {
    match bytes.split_off_first()? {
        0 => Some(None),
        1 => take_value(bytes).map(Some),
        _ => None,
    }
}

pub(super) fn put_duration(out: &mut Vec<u8>, duration: Duration) {
    put(out, duration.as_secs());
    put(out, duration.subsec_nanos().into());
}

pub(super) fn take_duration(bytes: &mut &[u8]) -> Option<Duration> {
    let seconds = take(bytes)?;
    let nanos = take_u32(bytes).filter(|&nanos| nanos < NANOS_PER_SECOND)?;
    Some(Duration::new(seconds, nanos))
}
