//! Splitting a stream into packets.

use super::reader::Reader;
use super::stream_metadata::MAGIC;
use super::{
    ByteOrder, CounterDirectory, DecodeError, DecodeErrorKind, Header, JobCapture, MessageDirectory, MessageLayout,
    Packet, PacketKind, PerJobSelection, PeriodicCapture, PeriodicSelection, StreamMetadata, Timeline,
};

/// Reads the packets of one direction of one connection, or of one file.
///
/// It keeps no bytes, only what earlier packets said about later ones: the byte order and the message directory.
/// It checks each packet's layout, not whether the packet makes sense at that point or from that side.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    byte_order: Option<ByteOrder>,
    directory: Option<MessageDirectory>,
}

impl Decoder {
    /// A decoder for a client's stream, which starts with stream metadata whose magic shows the byte order.
    pub const fn new() -> Self {
        Self { byte_order: None, directory: None }
    }

    /// A decoder for a server's stream, which has no metadata and is in the order that the client chose.
    ///
    /// ```
    /// use tracing_timeline::packet::{ByteOrder, Decoder, Packet};
    ///
    /// let mut decoder = Decoder::with_byte_order(ByteOrder::Little);
    /// assert_eq!(decoder.decode(&[0, 0, 6, 0, 0])?, None);
    /// assert_eq!(decoder.decode(&[0, 0, 6, 0, 0, 0, 0, 0])?, Some((Packet::ActivateTimeline, 8)));
    /// # Ok::<(), tracing_timeline::packet::DecodeError>(())
    /// ```
    pub const fn with_byte_order(order: ByteOrder) -> Self {
        Self { byte_order: Some(order), directory: None }
    }

    /// The stream's byte order. For a client's stream it is `None` until the first packet is decoded.
    pub fn byte_order(&self) -> Option<ByteOrder> {
        self.byte_order
    }

    /// The layout of the stream's messages, or `None` until a message directory is decoded.
    pub fn message_layout(&self) -> Option<MessageLayout> {
        Some(self.directory?.layout(self.byte_order?))
    }

    /// Reads the header of the packet that `bytes` starts with.
    ///
    /// Returns `None` if more bytes are needed: 12 for a client's first packet, else 8. The length is only what
    /// the other side claims, up to 4 GiB, so limit it before you allocate for it.
    ///
    /// # Errors
    ///
    /// If the header is none of the 13 packets. The start of a client's stream is refused at the first byte that
    /// cannot belong to stream metadata.
    pub fn header(&self, bytes: &[u8]) -> Result<Option<Header>, DecodeError> {
        Ok(self.frame(bytes)?.map(|(header, _)| header))
    }

    /// Reads the packet that `bytes` starts with, and returns it with its size, header included.
    ///
    /// Returns `None` if `bytes` is not a whole packet yet: call again with the same bytes and more.
    ///
    /// # Errors
    ///
    /// Those of [`header`](Self::header), and a malformed body. The decoder is then unchanged, so you may skip a
    /// malformed body by its header's length. Timeline messages are checked later, in [`Timeline::messages`].
    pub fn decode<'a>(&mut self, bytes: &'a [u8]) -> Result<Option<(Packet<'a>, usize)>, DecodeError> {
        let Some((header, order)) = self.frame(bytes)? else { return Ok(None) };
        let len = Header::LEN.saturating_add(header.length as usize);
        let Some(bytes) = bytes.get(..len) else { return Ok(None) };
        let packet = self.body(header.kind, Reader::new(header.kind, order, bytes))?;
        self.byte_order = Some(order);
        if let Packet::MessageDirectory(directory) = &packet {
            self.directory = Some(*directory);
        }
        Ok(Some((packet, len)))
    }

    fn frame(&self, bytes: &[u8]) -> Result<Option<(Header, ByteOrder)>, DecodeError> {
        let order = match self.byte_order {
            Some(order) => Some(order),
            None => detect_byte_order(bytes)?,
        };
        let (Some(order), Some(header)) = (order, bytes.first_chunk()) else { return Ok(None) };
        Ok(Some((Header::decode(order, *header)?, order)))
    }

    fn body<'a>(&self, kind: PacketKind, body: Reader<'a>) -> Result<Packet<'a>, DecodeError> {
        let command = |packet| body.finish().map(|()| packet);
        match kind {
            PacketKind::StreamMetadata => StreamMetadata::decode(body).map(Packet::StreamMetadata),
            PacketKind::ConnectionAck => command(Packet::ConnectionAck),
            PacketKind::CounterDirectory => CounterDirectory::decode(body).map(Packet::CounterDirectory),
            PacketKind::RequestCounterDirectory => command(Packet::RequestCounterDirectory),
            PacketKind::PeriodicSelection => PeriodicSelection::decode(body).map(Packet::PeriodicSelection),
            PacketKind::PerJobSelection => PerJobSelection::decode(body).map(Packet::PerJobSelection),
            PacketKind::ActivateTimeline => command(Packet::ActivateTimeline),
            PacketKind::DeactivateTimeline => command(Packet::DeactivateTimeline),
            PacketKind::MessageDirectory => MessageDirectory::decode(body).map(Packet::MessageDirectory),
            PacketKind::Timeline => match self.message_layout() {
                Some(layout) => Ok(Packet::Timeline(Timeline::new(layout, body.rest()))),
                None => Err(DecodeError::new(0, DecodeErrorKind::MissingMessageDirectory)),
            },
            PacketKind::PeriodicCapture => PeriodicCapture::decode(body).map(Packet::PeriodicCapture),
            PacketKind::PreJobCapture => JobCapture::decode(body).map(Packet::PreJobCapture),
            PacketKind::PostJobCapture => JobCapture::decode(body).map(Packet::PostJobCapture),
        }
    }
}

/// The byte order of a client's stream, or `None` while `start` could still become one.
fn detect_byte_order(start: &[u8]) -> Result<Option<ByteOrder>, DecodeError> {
    // The header word of stream metadata is zero in either order.
    if start.iter().take(4).any(|&byte| byte != 0) {
        return Err(DecodeError::new(0, DecodeErrorKind::ForeignStream));
    }
    let body = start.get(Header::LEN..).unwrap_or_default();
    let magic = &body[..body.len().min(4)];
    let order = [ByteOrder::Little, ByteOrder::Big]
        .into_iter()
        .find(|order| order.arrange(MAGIC.to_le_bytes()).starts_with(magic))
        .ok_or_else(|| DecodeError::new(Header::LEN, DecodeErrorKind::BadMagic))?;
    Ok((magic.len() == 4).then_some(order))
}
