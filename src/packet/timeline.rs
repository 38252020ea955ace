//! The timeline packet.
//!
//! | At | Content |
//! |---|---|
//! | 0 | whole [`Message`]s back to back, up to the end of the body |

use std::iter::FusedIterator;

use super::{ByteOrder, DecodeError, EncodeError, Header, Message, MessageLayout};

/// A run of encoded messages.
///
/// It borrows their bytes and decodes them only in [`messages`](Self::messages), so that is where damage
/// inside the packet shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeline<'a> {
    layout: MessageLayout,
    body: &'a [u8],
}

impl<'a> Timeline<'a> {
    /// Wraps messages that are already encoded with `layout`.
    pub const fn new(layout: MessageLayout, body: &'a [u8]) -> Self {
        Self { layout, body }
    }

    /// Encodes `messages` onto the end of `storage` and wraps those new bytes.
    ///
    /// ```
    /// use tracing_timeline::packet::{ByteOrder, MessageLayout, Packet, Timeline, well_known};
    ///
    /// let mut storage = Vec::new();
    /// let timeline = Timeline::from_messages(MessageLayout::DEFAULT, well_known::MESSAGES, &mut storage)?;
    /// assert_eq!(Packet::Timeline(timeline).to_vec(ByteOrder::Little)?.len(), 460);
    /// # Ok::<(), tracing_timeline::packet::EncodeError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The first error of [`Message::encode`]. `storage` then holds what it held before.
    pub fn from_messages<'m>(
        layout: MessageLayout,
        messages: impl IntoIterator<Item = Message<'m>>,
        storage: &'a mut Vec<u8>,
    ) -> Result<Self, EncodeError> {
        let start = storage.len();
        for message in messages {
            let at = storage.len();
            storage.resize(at + message.encoded_len(layout), 0);
            message.encode(layout, &mut storage[at..]).inspect_err(|_| storage.truncate(start))?;
        }
        Ok(Self::new(layout, &storage[start..]))
    }

    /// The layout that the messages are encoded with.
    pub const fn layout(&self) -> MessageLayout {
        self.layout
    }

    /// The encoded messages, without the packet's header.
    pub const fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Decodes the messages one by one.
    #[inline]
    pub fn messages(&self) -> Messages<'a> {
        Messages { layout: self.layout, rest: self.body, offset: Header::LEN }
    }

    /// A body that keeps its byte order is copied unread, so only a conversion can fail.
    pub(super) fn check(&self, order: ByteOrder) -> Result<(), EncodeError> {
        if order == self.layout.byte_order {
            return Ok(());
        }
        self.messages().try_for_each(|message| message.map(drop)).map_err(damaged)
    }

    pub(super) fn encode(&self, order: ByteOrder, mut body: &mut [u8]) -> Result<(), EncodeError> {
        if order == self.layout.byte_order {
            body.copy_from_slice(self.body);
            return Ok(());
        }
        let layout = MessageLayout { byte_order: order, ..self.layout };
        for message in self.messages() {
            let len = message.map_err(damaged)?.encode(layout, body)?;
            body = &mut body[len..];
        }
        Ok(())
    }
}

fn damaged(error: DecodeError) -> EncodeError {
    EncodeError::DamagedTimeline { offset: error.offset() }
}

/// The messages of a [`Timeline`]. It ends after the first error, because the next message cannot be found.
#[derive(Clone, Debug)]
pub struct Messages<'a> {
    layout: MessageLayout,
    rest: &'a [u8],
    offset: usize,
}

impl Messages<'_> {
    /// Where the next message starts, counted from the start of the packet's header.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = Result<Message<'a>, DecodeError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        Some(match Message::decode(self.layout, self.rest) {
            Ok((message, len)) => {
                self.rest = &self.rest[len..];
                self.offset += len;
                Ok(message)
            }
            Err(error) => {
                self.rest = &[];
                Err(DecodeError::new(self.offset + error.offset(), error.kind()))
            }
        })
    }
}

impl FusedIterator for Messages<'_> {}
