//! Identifiers on the timeline.

use std::fmt;

/// Identifies a label, entity, event class, relationship or event.
///
/// Labels and event classes have *static* GUIDs, made by [`Guid::of_text`], with bit 63 set. The others have
/// *dynamic* GUIDs, taken from a counter, with bit 63 clear.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Guid(pub u64);

impl Guid {
    /// The attribute of a relationship that has none. Anywhere else, 0 is an ordinary GUID.
    pub const NONE: Guid = Guid(0);

    /// The static GUID that Arm NN gives to `text` when it is built with 64-bit libstdc++.
    ///
    /// Other builds hash differently, so a reader must recognise a label by its text, never by its GUID.
    ///
    /// ```
    /// use tracing_timeline::packet::Guid;
    ///
    /// const LAYER: Guid = Guid::of_text("layer");
    /// assert_eq!(LAYER.to_string(), "0xccdad13e4a72da0d");
    /// ```
    #[inline]
    pub const fn of_text(text: &str) -> Guid {
        // MurmurHash64A with the seed of libstdc++'s `std::hash<std::string>`.
        const SEED: u64 = 0xc70f_6907;
        const M: u64 = 0xc6a4_a793_5bd1_e995;
        const fn mix(value: u64) -> u64 {
            value ^ (value >> 47)
        }

        let mut rest = text.as_bytes();
        let mut hash = SEED ^ (rest.len() as u64).wrapping_mul(M);
        while let Some((word, after)) = rest.split_first_chunk() {
            hash ^= mix(u64::from_le_bytes(*word).wrapping_mul(M)).wrapping_mul(M);
            hash = hash.wrapping_mul(M);
            rest = after;
        }
        if !rest.is_empty() {
            hash = (hash ^ short_word(rest)).wrapping_mul(M);
        }
        Guid(mix(mix(hash).wrapping_mul(M)) | 1 << 63)
    }
}

/// One to seven bytes as a little-endian number. The loads overlap so that no loop is needed.
#[inline]
const fn short_word(bytes: &[u8]) -> u64 {
    let len = bytes.len();
    if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u32::from_le_bytes(*low) as u64 | (u32::from_le_bytes(*high) as u64) << (8 * (len - 4))
    } else {
        bytes[0] as u64 | (bytes[len / 2] as u64) << (8 * (len / 2)) | (bytes[len - 1] as u64) << (8 * (len - 1))
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

impl fmt::Debug for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Guid({self})")
    }
}
