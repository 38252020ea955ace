//! Reading numbers and strings out of one packet, with every access checked.

use super::{ByteOrder, DecodeError, DecodeErrorKind, Header, PacketKind};

/// A cursor in a packet. Positions count from the start of the packet's header, as error offsets do.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    packet: &'a [u8],
    /// Never beyond the end of `packet`.
    position: usize,
    order: ByteOrder,
    kind: PacketKind,
}

impl<'a> Reader<'a> {
    /// Starts at the body of `packet`, which is one whole packet with its header.
    pub(super) fn new(kind: PacketKind, order: ByteOrder, packet: &'a [u8]) -> Self {
        Self { packet, position: Header::LEN, order, kind }
    }

    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.packet[self.position..]
    }

    pub(super) fn bytes(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        let bytes = self.rest().get(..len).ok_or_else(|| self.truncated())?;
        self.position += len;
        Ok(bytes)
    }

    fn number<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let bytes = *self.rest().first_chunk().ok_or_else(|| self.truncated())?;
        self.position += N;
        Ok(self.order.arrange(bytes))
    }

    pub(super) fn u8(&mut self) -> Result<u8, DecodeError> {
        self.number().map(u8::from_le_bytes)
    }

    pub(super) fn u16(&mut self) -> Result<u16, DecodeError> {
        self.number().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Result<u32, DecodeError> {
        self.number().map(u32::from_le_bytes)
    }

    pub(super) fn u64(&mut self) -> Result<u64, DecodeError> {
        self.number().map(u64::from_le_bytes)
    }

    /// The high and the low half of one `u32`.
    pub(super) fn halves(&mut self) -> Result<(u16, u16), DecodeError> {
        self.u32().map(|word| ((word >> 16) as u16, word as u16))
    }

    /// Whether the next `u32` is there and is zero. Does not move.
    pub(super) fn at_zero_word(&self) -> bool {
        self.rest().starts_with(&[0; 4])
    }

    /// Reads an offset that counts from `base` and returns a cursor at its target, which must lie at least
    /// `least` bytes after `base`: beyond the fixed part that the offset is in.
    pub(super) fn follow(&mut self, base: usize, least: usize) -> Result<Self, DecodeError> {
        let at = self.position;
        let offset = self.u32()?;
        match base.checked_add(offset as usize) {
            Some(position) if offset as usize >= least && position <= self.packet.len() => {
                Ok(Self { position, ..*self })
            }
            _ => Err(DecodeError::new(at, DecodeErrorKind::BadOffset { packet: self.kind, offset })),
        }
    }

    /// The characters of an SWTrace string.
    pub(super) fn string(&mut self) -> Result<&'a [u8], DecodeError> {
        let (text, len) = split_string(self.order, self.rest()).map_err(|error| match error {
            StringError::Truncated => self.truncated(),
            StringError::Unterminated => DecodeError::new(self.position, DecodeErrorKind::UnterminatedString),
        })?;
        self.position += len;
        Ok(text)
    }

    /// Reads items of `item_len` bytes up to the end of the packet.
    pub(super) fn list<T>(
        &mut self,
        item_len: usize,
        item: impl Fn(&mut Self) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, DecodeError> {
        let mut items = Vec::with_capacity(self.rest().len() / item_len);
        while self.rest().len() >= item_len {
            items.push(item(self)?);
        }
        self.finish().map(|()| items)
    }

    pub(super) fn finish(&self) -> Result<(), DecodeError> {
        match self.rest() {
            [] => Ok(()),
            _ => Err(DecodeError::new(self.position, DecodeErrorKind::TrailingBytes { packet: self.kind })),
        }
    }

    fn truncated(&self) -> DecodeError {
        DecodeError::new(self.position, DecodeErrorKind::TruncatedPacket { packet: self.kind })
    }
}

pub(super) enum StringError {
    Truncated,
    Unterminated,
}

/// The characters of the SWTrace string that `bytes` starts with, and its encoded size.
#[inline(always)]
pub(super) fn split_string(order: ByteOrder, bytes: &[u8]) -> Result<(&[u8], usize), StringError> {
    let (count, rest) = bytes.split_first_chunk().ok_or(StringError::Truncated)?;
    let count = u32::from_le_bytes(order.arrange(*count)) as usize;
    let padded = count.checked_next_multiple_of(4).and_then(|len| rest.get(..len)).ok_or(StringError::Truncated)?;
    match &padded[..count] {
        [text @ .., 0] => Ok((text, 4 + padded.len())),
        _ => Err(StringError::Unterminated),
    }
}
