//! The protocol's character sets.

use super::{EncodeError, TextField};

/// What a string outside a timeline message may hold.
#[derive(Clone, Copy)]
pub(super) enum CharacterSet {
    /// ASCII without NUL, which would end the string early.
    Ascii,
    /// Arm's directory decoder stops a string at the first byte outside this set.
    Printable,
    /// Letters, digits and the underscore.
    Identifier,
}

impl CharacterSet {
    pub(super) fn of(field: TextField) -> Self {
        use TextField::*;
        match field {
            Info | HardwareVersion | SoftwareVersion | ProcessName => Self::Ascii,
            DeviceName { .. } | CounterName { .. } | CounterDescription { .. } => Self::Printable,
            CounterSetName { .. } | CategoryName { .. } | CounterUnits { .. } => Self::Identifier,
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Ascii => "ASCII without NUL",
            Self::Printable => "printable ASCII",
            Self::Identifier => "ASCII letters, digits and `_`",
        }
    }

    fn contains(self, byte: u8) -> bool {
        match self {
            Self::Ascii => matches!(byte, 0x01..=0x7f),
            Self::Printable => matches!(byte, 0x20..=0x7e),
            Self::Identifier => byte.is_ascii_alphanumeric() || byte == b'_',
        }
    }
}

/// Checks that `text` holds only the characters that `field` allows.
pub(super) fn check_characters(field: TextField, text: &str) -> Result<(), EncodeError> {
    let set = CharacterSet::of(field);
    match text.bytes().enumerate().find(|&(_, byte)| !set.contains(byte)) {
        Some((position, byte)) => Err(EncodeError::InvalidName { field, position, byte }),
        None => Ok(()),
    }
}
