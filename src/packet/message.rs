//! The five timeline messages. Each starts with its `u32` id and has no length of its own.
//!
//! | Id | Message | Fields after the id | Bytes |
//! |---|---|---|---|
//! | 0 | label | `u64` guid, SWTrace string | 16, plus the text and its NUL rounded up to 4 |
//! | 1 | entity | `u64` guid | 12 |
//! | 2 | event class | `u64` guid, `u64` name | 20 |
//! | 3 | relationship | `u32` kind, `u64` guid, `u64` head, `u64` tail, `u64` attribute | 40 |
//! | 4 | event | `u64` timestamp, thread id, `u64` guid | 20, plus 4 or 8 for the thread id |
//!
//! In Arm NN 20.02 an event class ends before its name, and a relationship before its attribute.

use super::encode_error::claim;
use super::reader::{StringError, split_string};
use super::writer::{Writer, string_len};
use super::{
    ByteOrder, DecodeError, DecodeErrorKind, EncodeError, Guid, Header, MessageLayout, PacketKind, ThreadIdWidth,
};

pub(super) const LABEL: u32 = 0;
pub(super) const ENTITY: u32 = 1;
pub(super) const EVENT_CLASS: u32 = 2;
pub(super) const RELATIONSHIP: u32 = 3;
pub(super) const EVENT: u32 = 4;

const LABEL_STRING_AT: usize = 12;
const ENTITY_LEN: usize = 12;
const EVENT_CLASS_LEN: usize = 20;
const NAMELESS_CLASS_LEN: usize = 12;
const RELATIONSHIP_LEN: usize = 40;
const BARE_RELATIONSHIP_LEN: usize = 32;
const NARROW_EVENT_LEN: usize = 24;
const WIDE_EVENT_LEN: usize = 28;

/// What a relationship says about its head and its tail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RelationshipKind {
    /// The head owns the tail.
    Retention = 0,
    /// The tail is an event that happened to the head. The attribute is the event's class.
    Execution = 1,
    /// Data passes between the head and the tail.
    Data = 2,
    /// The tail is a label of the head. The attribute says which property it is.
    Label = 3,
}

impl TryFrom<u32> for RelationshipKind {
    type Error = EncodeError;

    #[inline(always)]
    fn try_from(value: u32) -> Result<Self, EncodeError> {
        match value {
            0 => Ok(Self::Retention),
            1 => Ok(Self::Execution),
            2 => Ok(Self::Data),
            3 => Ok(Self::Label),
            _ => Err(EncodeError::InvalidRelationshipKind(value)),
        }
    }
}

/// One declaration on the timeline.
///
/// ```
/// use tracing_timeline::packet::{Guid, Message, MessageLayout};
///
/// let event = Message::Event { timestamp: 1_000, thread: 42, guid: Guid(7) };
/// let mut buffer = [0; 64];
/// let len = event.encode(MessageLayout::DEFAULT, &mut buffer)?;
/// assert_eq!(Message::decode(MessageLayout::DEFAULT, &buffer)?, (event, len));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Message<'a> {
    /// A string that other messages refer to.
    Label {
        /// Usually [`Guid::of_text`] of the text.
        guid: Guid,
        /// ASCII only. As in Arm NN, it may be empty and may hold control characters, even NUL.
        text: &'a str,
    },
    /// A thing that has labels, relationships and events.
    Entity {
        /// Its identifier.
        guid: Guid,
    },
    /// A kind of event.
    EventClass {
        /// Its identifier.
        guid: Guid,
        /// The label that names it, or [`Guid::NONE`] in a layout without names.
        name: Guid,
    },
    /// A directed link.
    Relationship {
        /// What the link means.
        kind: RelationshipKind,
        /// The identifier of the link itself.
        guid: Guid,
        /// Where the link starts.
        head: Guid,
        /// Where the link ends.
        tail: Guid,
        /// A label or an event class that refines the meaning, or [`Guid::NONE`].
        attribute: Guid,
    },
    /// A moment on a thread. An execution link says what happened, and to what.
    Event {
        /// Nanoseconds since boot.
        timestamp: u64,
        /// The thread's id.
        thread: u64,
        /// Its identifier.
        guid: Guid,
    },
}

impl<'a> Message<'a> {
    /// The label for `text`, with its static GUID.
    #[inline]
    pub const fn label(text: &'a str) -> Self {
        Self::Label { guid: Guid::of_text(text), text }
    }

    /// The number of bytes that [`encode`](Self::encode) writes.
    #[inline(always)]
    pub const fn encoded_len(&self, layout: MessageLayout) -> usize {
        match (self, layout.thread_id_width) {
            (Self::Label { text, .. }, _) => LABEL_STRING_AT + string_len(text),
            (Self::Entity { .. }, _) => ENTITY_LEN,
            (Self::EventClass { .. }, _) if layout.omits_class_names => NAMELESS_CLASS_LEN,
            (Self::EventClass { .. }, _) => EVENT_CLASS_LEN,
            (Self::Relationship { .. }, _) if layout.omits_attributes => BARE_RELATIONSHIP_LEN,
            (Self::Relationship { .. }, _) => RELATIONSHIP_LEN,
            (Self::Event { .. }, ThreadIdWidth::Four) => NARROW_EVENT_LEN,
            (Self::Event { .. }, ThreadIdWidth::Eight) => WIDE_EVENT_LEN,
        }
    }

    /// Writes the message to the start of `buffer` and returns its size.
    ///
    /// # Errors
    ///
    /// In this order, which is Arm's, and with `buffer` untouched:
    ///
    /// 1. [`EncodeError::BufferTooSmall`] for a label and an empty buffer.
    /// 2. [`EncodeError::InvalidLabel`], or [`EncodeError::PacketTooLarge`] for a label that no packet can hold.
    /// 3. [`EncodeError::BufferTooSmall`].
    /// 4. [`EncodeError::ThreadIdTooWide`] or [`EncodeError::NotInLayout`].
    #[inline(always)]
    pub fn encode(&self, layout: MessageLayout, buffer: &mut [u8]) -> Result<usize, EncodeError> {
        let order = layout.byte_order;
        match *self {
            Self::Label { guid, text } => {
                let len = self.encoded_len(layout);
                if !buffer.is_empty() {
                    if !text.is_ascii() {
                        let (position, byte) = first_non_ascii(text.as_bytes());
                        return Err(EncodeError::InvalidLabel { position, byte });
                    }
                    Header::for_body(PacketKind::Timeline, len)?;
                }
                let mut out = Writer::new(order, claim(buffer, len)?);
                out.u32(LABEL);
                out.u64(guid.0);
                out.string(text);
                Ok(len)
            }
            Self::Entity { guid } => {
                let mut out = Writer::new(order, claim(buffer, ENTITY_LEN)?);
                out.u32(ENTITY);
                out.u64(guid.0);
                Ok(ENTITY_LEN)
            }
            Self::EventClass { guid, name } => {
                let len = self.encoded_len(layout);
                let mut out = Writer::new(order, claim(buffer, len)?);
                let name = unless_omitted(layout.omits_class_names, name)?;
                out.u32(EVENT_CLASS);
                out.u64(guid.0);
                if let Some(name) = name {
                    out.u64(name.0);
                }
                Ok(len)
            }
            Self::Relationship { kind, guid, head, tail, attribute } => {
                let len = self.encoded_len(layout);
                let mut out = Writer::new(order, claim(buffer, len)?);
                let attribute = unless_omitted(layout.omits_attributes, attribute)?;
                out.u32(RELATIONSHIP);
                out.u32(kind as u32);
                out.u64(guid.0);
                out.u64(head.0);
                out.u64(tail.0);
                if let Some(attribute) = attribute {
                    out.u64(attribute.0);
                }
                Ok(len)
            }
            Self::Event { timestamp, thread, guid } => match layout.thread_id_width {
                ThreadIdWidth::Four => {
                    let mut out = Writer::new(order, claim(buffer, NARROW_EVENT_LEN)?);
                    let thread = u32::try_from(thread).map_err(|_| thread_id_too_wide(thread))?;
                    out.u32(EVENT);
                    out.u64(timestamp);
                    out.u32(thread);
                    out.u64(guid.0);
                    Ok(NARROW_EVENT_LEN)
                }
                ThreadIdWidth::Eight => {
                    let mut out = Writer::new(order, claim(buffer, WIDE_EVENT_LEN)?);
                    out.u32(EVENT);
                    out.u64(timestamp);
                    out.u64(thread);
                    out.u64(guid.0);
                    Ok(WIDE_EVENT_LEN)
                }
            },
        }
    }

    /// Reads the message that `bytes` starts with, and returns it with its size.
    ///
    /// # Errors
    ///
    /// If `bytes` ends inside the message, the id or the relationship kind is unknown, or a label is malformed.
    #[inline(always)]
    pub fn decode(layout: MessageLayout, bytes: &'a [u8]) -> Result<(Message<'a>, usize), DecodeError> {
        let order = layout.byte_order;
        match Fields::<4>::new(order, bytes)?.u32(0) {
            LABEL => {
                let guid = Fields::<LABEL_STRING_AT>::new(order, bytes)?.guid(4);
                let (text, len) = decode_label_text(order, &bytes[LABEL_STRING_AT..])?;
                Ok((Self::Label { guid, text }, LABEL_STRING_AT + len))
            }
            ENTITY => Ok((Self::Entity { guid: Fields::<ENTITY_LEN>::new(order, bytes)?.guid(4) }, ENTITY_LEN)),
            EVENT_CLASS if layout.omits_class_names => {
                let guid = Fields::<NAMELESS_CLASS_LEN>::new(order, bytes)?.guid(4);
                Ok((Self::EventClass { guid, name: Guid::NONE }, NAMELESS_CLASS_LEN))
            }
            EVENT_CLASS => {
                let fields = Fields::<EVENT_CLASS_LEN>::new(order, bytes)?;
                Ok((Self::EventClass { guid: fields.guid(4), name: fields.guid(12) }, EVENT_CLASS_LEN))
            }
            RELATIONSHIP => {
                let (attribute, len) = if layout.omits_attributes {
                    (Guid::NONE, BARE_RELATIONSHIP_LEN)
                } else {
                    (Fields::<RELATIONSHIP_LEN>::new(order, bytes)?.guid(32), RELATIONSHIP_LEN)
                };
                let fields = Fields::<BARE_RELATIONSHIP_LEN>::new(order, bytes)?;
                let kind = RelationshipKind::try_from(fields.u32(4))
                    .map_err(|_| DecodeError::new(4, DecodeErrorKind::UnknownRelationshipKind(fields.u32(4))))?;
                let (guid, head, tail) = (fields.guid(8), fields.guid(16), fields.guid(24));
                Ok((Self::Relationship { kind, guid, head, tail, attribute }, len))
            }
            EVENT => match layout.thread_id_width {
                ThreadIdWidth::Four => {
                    let fields = Fields::<NARROW_EVENT_LEN>::new(order, bytes)?;
                    let thread = fields.u32(12).into();
                    Ok((Self::Event { timestamp: fields.u64(4), thread, guid: fields.guid(16) }, NARROW_EVENT_LEN))
                }
                ThreadIdWidth::Eight => {
                    let fields = Fields::<WIDE_EVENT_LEN>::new(order, bytes)?;
                    let thread = fields.u64(12);
                    Ok((Self::Event { timestamp: fields.u64(4), thread, guid: fields.guid(20) }, WIDE_EVENT_LEN))
                }
            },
            id => Err(DecodeError::new(0, DecodeErrorKind::UnknownMessage(id))),
        }
    }
}

/// The field to write, if the layout has it. One that says something is never dropped in silence.
#[inline(always)]
fn unless_omitted(is_omitted: bool, field: Guid) -> Result<Option<Guid>, EncodeError> {
    match (is_omitted, field) {
        (false, _) => Ok(Some(field)),
        (true, Guid::NONE) => Ok(None),
        (true, _) => Err(EncodeError::NotInLayout(field)),
    }
}

/// The first `N` bytes of a message. The size is in the type, so reading at a constant offset needs no check.
struct Fields<'a, const N: usize> {
    bytes: &'a [u8; N],
    order: ByteOrder,
}

impl<'a, const N: usize> Fields<'a, N> {
    #[inline(always)]
    fn new(order: ByteOrder, bytes: &'a [u8]) -> Result<Self, DecodeError> {
        match bytes.first_chunk() {
            Some(bytes) => Ok(Self { bytes, order }),
            None => Err(DecodeError::new(0, DecodeErrorKind::TruncatedMessage)),
        }
    }

    #[inline(always)]
    fn number<const WIDTH: usize>(&self, at: usize) -> [u8; WIDTH] {
        let mut number = [0; WIDTH];
        number.copy_from_slice(&self.bytes[at..at + WIDTH]);
        self.order.arrange(number)
    }

    #[inline(always)]
    fn u32(&self, at: usize) -> u32 {
        u32::from_le_bytes(self.number(at))
    }

    #[inline(always)]
    fn u64(&self, at: usize) -> u64 {
        u64::from_le_bytes(self.number(at))
    }

    #[inline(always)]
    fn guid(&self, at: usize) -> Guid {
        Guid(self.u64(at))
    }
}

#[inline]
fn decode_label_text(order: ByteOrder, string: &[u8]) -> Result<(&str, usize), DecodeError> {
    let (text, len) = split_string(order, string).map_err(|error| match error {
        StringError::Truncated => DecodeError::new(0, DecodeErrorKind::TruncatedMessage),
        StringError::Unterminated => DecodeError::new(LABEL_STRING_AT, DecodeErrorKind::UnterminatedString),
    })?;
    match str::from_utf8(text) {
        Ok(text) if text.is_ascii() => Ok((text, len)),
        _ => {
            let (position, byte) = first_non_ascii(text);
            Err(DecodeError::new(LABEL_STRING_AT + 4 + position, DecodeErrorKind::InvalidLabel(byte)))
        }
    }
}

#[cold]
fn first_non_ascii(text: &[u8]) -> (usize, u8) {
    text.iter().copied().enumerate().find(|(_, byte)| !byte.is_ascii()).unwrap_or_default()
}

#[cold]
#[inline]
fn thread_id_too_wide(thread: u64) -> EncodeError {
    EncodeError::ThreadIdTooWide(thread)
}
