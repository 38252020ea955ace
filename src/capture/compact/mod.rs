//! Records as deltas and varints, in checksummed zstd blocks. `docs/formats.md` describes the bytes.

mod block;
mod declarations;
mod decode;
mod read;
mod write;

pub(super) use read::Reader;
pub(super) use write::Writer;

/// As in PNG, these bytes show whether a transfer has changed line ends or dropped the top bit.
pub(super) const MAGIC: [u8; 8] = *b"\x89TLZ\r\n\x1a\n";
const VERSION: u32 = 1;

/// The low four bits of an operation's first byte.
mod op {
    pub(super) const BEGIN: u8 = 0;
    pub(super) const ENTER: u8 = 1;
    pub(super) const EXIT: u8 = 2;
    pub(super) const END: u8 = 3;
    pub(super) const ADD: u8 = 4;
    pub(super) const FOLLOWS: u8 = 5;
    /// Later operations are those of a thread that the block has had before, or of another.
    pub(super) const SWITCH: u8 = 6;
    pub(super) const NEW_THREAD: u8 = 7;
    pub(super) const REMOTE_PARENT: u8 = 8;
    /// The high four bits say which.
    pub(super) const RARE: u8 = 15;

    pub(super) const PROCESS: u8 = RARE;
    pub(super) const SECTION: u8 = RARE | 1 << 4;
    pub(super) const EVENT_SITE: u8 = RARE | 2 << 4;
    pub(super) const KEY: u8 = RARE | 3 << 4;
    pub(super) const THREAD_START: u8 = RARE | 4 << 4;
    pub(super) const THREAD_END: u8 = RARE | 5 << 4;
    pub(super) const LOST: u8 = RARE | 6 << 4;
    pub(super) const WATERMARK: u8 = RARE | 7 << 4;
    pub(super) const FIGURES: u8 = RARE | 8 << 4;
    pub(super) const STATISTICS: u8 = RARE | 9 << 4;
    pub(super) const FINISH: u8 = RARE | 10 << 4;
    pub(super) const COUNTER: u8 = RARE | 11 << 4;
    pub(super) const SAMPLES: u8 = RARE | 12 << 4;
    pub(super) const READING: u8 = RARE | 13 << 4;
    /// For what a later release adds and this one may pass over.
    pub(super) const EXTENSION: u8 = RARE | 14 << 4;
}

/// The high four bits of the first byte of the other operations.
mod flag {
    /// A Begin that enters, an End that exits, a stray exit, an Add that is an event.
    pub(super) const FIRST: u8 = 1 << 4;
    /// A Begin or an Add with fields, an End that has moved to another section.
    pub(super) const SECOND: u8 = 1 << 5;
    /// A Begin with a parent, an Add that belongs to a call.
    pub(super) const CALL: u8 = 1 << 6;
    pub(super) const LOST_PARENT: u8 = 1 << 7;
}

/// What a block's deltas of call ids are from. Each thread has its own, since threads take ids from different ranges.
#[derive(Clone, Copy, Default)]
struct Context {
    thread: u32,
    /// The call of the thread's last Begin.
    begun: u64,
    /// The call that the thread last named.
    named: u64,
}
