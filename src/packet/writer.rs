//! Writing numbers and strings into a buffer whose size is already checked.
//!
//! An SWTrace string is a `u32` that counts the characters and the NUL, the characters, the NUL, then zeros
//! until the characters and zeros together are a multiple of 4 bytes.

use super::ByteOrder;

/// The encoded size of `text` as an SWTrace string.
#[inline(always)]
pub(super) const fn string_len(text: &str) -> usize {
    4 + (text.len() + 1).next_multiple_of(4)
}

/// A cursor that cannot fail: all checks come before the first write, so that an error leaves no trace.
pub(super) struct Writer<'a> {
    buffer: &'a mut [u8],
    position: usize,
    order: ByteOrder,
}

impl<'a> Writer<'a> {
    #[inline(always)]
    pub(super) fn new(order: ByteOrder, buffer: &'a mut [u8]) -> Self {
        Self { buffer, position: 0, order }
    }

    #[inline(always)]
    pub(super) fn position(&self) -> usize {
        self.position
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self, bytes: &[u8]) {
        self.buffer[self.position..self.position + bytes.len()].copy_from_slice(bytes);
        self.position += bytes.len();
    }

    #[inline(always)]
    pub(super) fn u16(&mut self, value: u16) {
        self.bytes(&self.order.arrange(value.to_le_bytes()));
    }

    #[inline(always)]
    pub(super) fn u32(&mut self, value: u32) {
        self.bytes(&self.order.arrange(value.to_le_bytes()));
    }

    #[inline(always)]
    pub(super) fn u64(&mut self, value: u64) {
        self.bytes(&self.order.arrange(value.to_le_bytes()));
    }

    /// Two halves of one `u32`, which is not the same as two `u16`s in a little-endian stream.
    pub(super) fn halves(&mut self, high: u16, low: u16) {
        self.u32(u32::from(high) << 16 | u32::from(low));
    }

    /// An offset or a length inside a packet. It fits because the packet's length does.
    #[inline(always)]
    pub(super) fn size(&mut self, size: usize) {
        self.u32(size as u32);
    }

    #[inline(always)]
    pub(super) fn string(&mut self, text: &str) {
        let end = self.position + string_len(text);
        self.size(text.len() + 1);
        // The NUL and the padding always lie within the last word.
        self.buffer[end - 4..end].fill(0);
        self.bytes(text.as_bytes());
        self.position = end;
    }
}
