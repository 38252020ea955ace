//! The timeline message directory.
//!
//! | At | Type | Content |
//! |---|---|---|
//! | 0 | `u8` | SWTrace version, 4 |
//! | 1 | `u8` | width of a GUID, 8 |
//! | 2 | `u8` | width of a thread id, 4 or 8 |
//! | 3 | `u32` | number of declarations |
//! | 7 | | per declaration, a `u32` id and four SWTrace strings: name, display name, types, argument names |
//!
//! Arm NN's body is 4 bytes short: its last string lacks the NUL and the padding. That is the only form that
//! Arm's tools are known to be fed, so it is the form written. Both forms are read.
//!
//! Arm NN 20.02 declares event classes and relationships without their last argument.

use super::message::{ENTITY, EVENT, EVENT_CLASS, LABEL, RELATIONSHIP};
use super::reader::Reader;
use super::writer::{Writer, string_len};
use super::{ByteOrder, DecodeError, DecodeErrorKind, MessageLayout, ThreadIdWidth};

const TRACE_VERSION: u8 = 4;
const GUID_WIDTH: u8 = 8;
const FIXED_LEN: usize = 7;

#[derive(Clone, Copy)]
struct Declaration {
    id: u32,
    name: &'static str,
    display_name: &'static str,
    types: &'static str,
    arguments: &'static str,
}

const DECLARATIONS: [Declaration; 5] = [
    Declaration {
        id: LABEL,
        name: "declareLabel",
        display_name: "declare label",
        types: "ps",
        arguments: "guid,value",
    },
    Declaration { id: ENTITY, name: "declareEntity", display_name: "declare entity", types: "p", arguments: "guid" },
    Declaration {
        id: EVENT_CLASS,
        name: "declareEventClass",
        display_name: "declare event class",
        types: "pp",
        arguments: "guid,nameGuid",
    },
    Declaration {
        id: RELATIONSHIP,
        name: "declareRelationship",
        display_name: "declare relationship",
        types: "Ipppp",
        arguments: "relationshipType,relationshipGuid,headGuid,tailGuid,attributeGuid",
    },
    Declaration {
        id: EVENT,
        name: "declareEvent",
        display_name: "declare event",
        types: "@tp",
        arguments: "timestamp,threadId,eventGuid",
    },
];

const NAMELESS_CLASS: Declaration = Declaration { types: "p", arguments: "guid", ..DECLARATIONS[EVENT_CLASS as usize] };
const BARE_RELATIONSHIP: Declaration = Declaration {
    types: "Ippp",
    arguments: "relationshipType,relationshipGuid,headGuid,tailGuid",
    ..DECLARATIONS[RELATIONSHIP as usize]
};

/// Declares the five messages. It must come before the first [`Timeline`](super::Timeline) of a stream.
///
/// The declarations are otherwise fixed, because Arm's readers know no other messages. For any but the
/// usual directory, change the fields of the default one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct MessageDirectory {
    /// The size of the thread id in the events that follow.
    pub thread_id_width: ThreadIdWidth,
    /// Whether the event classes that follow lack their name, as in Arm NN 20.02.
    pub omits_class_names: bool,
    /// Whether the relationships that follow lack their attribute, as in Arm NN 20.02.
    pub omits_attributes: bool,
}

impl MessageDirectory {
    /// The layout of the messages that follow, in a stream of this byte order.
    pub const fn layout(self, byte_order: ByteOrder) -> MessageLayout {
        let Self { thread_id_width, omits_class_names, omits_attributes } = self;
        MessageLayout { byte_order, thread_id_width, omits_class_names, omits_attributes }
    }

    fn declarations(&self) -> [Declaration; 5] {
        DECLARATIONS.map(|declaration| match declaration.id {
            EVENT_CLASS if self.omits_class_names => NAMELESS_CLASS,
            RELATIONSHIP if self.omits_attributes => BARE_RELATIONSHIP,
            _ => declaration,
        })
    }

    /// Only the types decide a message's bytes. A declaration of a sixth message is harmless until one is sent.
    fn learn_types(&mut self, id: u32, types: &[u8]) -> Result<(), DecodeErrorKind> {
        match id {
            EVENT_CLASS => self.omits_class_names = types == NAMELESS_CLASS.types.as_bytes(),
            RELATIONSHIP => self.omits_attributes = types == BARE_RELATIONSHIP.types.as_bytes(),
            _ => {}
        }
        let is_unknown = self.declarations().iter().any(|known| known.id == id && known.types.as_bytes() != types);
        if is_unknown { Err(DecodeErrorKind::UnsupportedDeclaration(id)) } else { Ok(()) }
    }

    pub(super) fn body_len(&self) -> usize {
        let strings = self.declarations().into_iter().flat_map(|d| [d.name, d.display_name, d.types, d.arguments]);
        let whole = FIXED_LEN + 4 * DECLARATIONS.len() + strings.map(string_len).sum::<usize>();
        whole - 4
    }

    pub(super) fn encode(&self, out: &mut Writer<'_>) {
        out.bytes(&[TRACE_VERSION, GUID_WIDTH, self.thread_id_width as u8]);
        out.size(DECLARATIONS.len());
        for declaration in self.declarations() {
            out.u32(declaration.id);
            out.string(declaration.name);
            out.string(declaration.display_name);
            out.string(declaration.types);
            if declaration.id == EVENT {
                out.size(declaration.arguments.len() + 1);
                out.bytes(declaration.arguments.as_bytes());
            } else {
                out.string(declaration.arguments);
            }
        }
    }

    pub(super) fn decode(mut body: Reader<'_>) -> Result<Self, DecodeError> {
        let start = body.position();
        match body.u8()? {
            TRACE_VERSION => {}
            other => return Err(DecodeError::new(start, DecodeErrorKind::UnsupportedTraceVersion(other))),
        }
        match body.u8()? {
            GUID_WIDTH => {}
            other => return Err(DecodeError::new(start + 1, DecodeErrorKind::UnsupportedGuidWidth(other))),
        }
        let thread_id_width = match body.u8()? {
            4 => ThreadIdWidth::Four,
            8 => ThreadIdWidth::Eight,
            other => return Err(DecodeError::new(start + 2, DecodeErrorKind::UnsupportedThreadIdWidth(other))),
        };
        let mut directory = Self { thread_id_width, ..Self::default() };
        for remaining in (0..body.u32()?).rev() {
            let id = body.u32()?;
            let (_name, _display_name) = (body.string()?, body.string()?);
            let types_at = body.position();
            directory.learn_types(id, body.string()?).map_err(|kind| DecodeError::new(types_at, kind))?;
            if remaining == 0 && is_cut_string(body) {
                return Ok(directory);
            }
            let _arguments = body.string()?;
        }
        body.finish().map(|()| directory)
    }
}

/// Whether the rest of the body is one string without its last 4 bytes.
fn is_cut_string(mut body: Reader<'_>) -> bool {
    body.u32().is_ok_and(|count| u64::from(count).next_multiple_of(4) == body.rest().len() as u64 + 4)
}
