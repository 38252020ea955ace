//! Variable-length integers, in unsigned LEB128.
//!
//! Each byte holds seven bits of the number, lowest first. Its top bit says whether another byte follows. Signed
//! numbers go through the zigzag mapping first, which makes small negative numbers short.

/// The bit of a byte that says that another follows.
const MORE: u8 = 0x80;
const PAYLOAD_BITS: u32 = 7;
const PAYLOAD_MASK: u8 = 0x7f;

/// Appends `value`.
#[inline(always)]
pub(crate) fn put(out: &mut Vec<u8>, value: u64) {
    if value < 1 << PAYLOAD_BITS {
        out.push(value as u8);
    } else if value < 1 << (2 * PAYLOAD_BITS) {
        out.push(value as u8 | MORE);
        out.push((value >> PAYLOAD_BITS) as u8);
    } else {
        put_long(out, value);
    }
}

#[inline(never)]
fn put_long(out: &mut Vec<u8>, mut value: u64) {
    while value >= 1 << PAYLOAD_BITS {
        out.push(value as u8 | MORE);
        value >>= PAYLOAD_BITS;
    }
    out.push(value as u8);
}

/// A varint of at most four bytes.
pub(crate) struct Short {
    /// The bytes, as a little-endian word.
    pub(crate) word: u32,
    pub(crate) len: usize,
}

/// Encodes `value` without a loop. Returns `None` if it needs more than four bytes.
#[inline(always)]
pub(crate) fn short(value: u64) -> Option<Short> {
    const MORE_IN_THREE_BYTES: u32 = u32::from_le_bytes([MORE, MORE, MORE, 0]);
    if value < 1 << PAYLOAD_BITS {
        return Some(Short { word: value as u32, len: 1 });
    }
    if value >= 1 << (4 * PAYLOAD_BITS) {
        return None;
    }
    // Each group of seven bits moves up to a byte of its own.
    let group = |index: u32| (value as u32 & (u32::from(PAYLOAD_MASK) << (PAYLOAD_BITS * index))) << index;
    let payload = group(0) | group(1) | group(2) | group(3);
    let last_byte = payload.ilog2() / u8::BITS;
    let more_bits = MORE_IN_THREE_BYTES >> (u8::BITS * (3 - last_byte));
    Some(Short { word: payload | more_bits, len: last_byte as usize + 1 })
}

/// Removes a varint from the start of `bytes`. Returns `None` if they end first, or if it has more than 64 bits.
#[inline(always)]
pub(crate) fn take(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first & MORE == 0 {
        return Some(first.into());
    }
    let mut value = u64::from(first & PAYLOAD_MASK);
    for shift in (PAYLOAD_BITS..u64::BITS).step_by(PAYLOAD_BITS as usize) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & PAYLOAD_MASK) << shift;
        if byte & MORE == 0 {
            // The tenth byte has room for only one bit.
            let fits = shift < u64::BITS - 1 || byte <= 1;
            return fits.then_some(value);
        }
    }
    None
}

/// Removes a length, and that many bytes, from the start of `bytes`.
#[inline]
pub(crate) fn take_bytes<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take(bytes)?).ok()?;
    bytes.split_off(..len)
}

/// Like [`take_bytes`], but also returns `None` if the bytes are not UTF-8.
#[inline]
pub(crate) fn take_text<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    str::from_utf8(take_bytes(bytes)?).ok()
}

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3.
#[inline]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

/// The inverse of [`zigzag`].
#[inline]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_width_read_back() {
        for value in (0..64).flat_map(|bit| [1u64 << bit, (1 << bit) - 1]).chain([u64::MAX]) {
            let mut out = Vec::new();
            put(&mut out, value);
            assert_eq!(take(&mut &out[..]), Some(value));
            assert_eq!(take(&mut &out[..out.len() - 1]), None);
            assert_eq!(
                short(value).map(|Short { word, len }| word.to_le_bytes()[..len].to_vec()),
                (out.len() <= 4).then_some(out)
            );
            assert_eq!(unzigzag(zigzag(value as i64)), value as i64);
        }
    }

    #[test]
    fn more_than_64_bits_are_refused() {
        assert_eq!(take(&mut &[0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 2][..]), None);
        assert_eq!(take(&mut &[0x80; 11][..]), None);
    }
}
