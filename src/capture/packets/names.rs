//! The GUIDs, label keys and event classes that writer and reader agree on.

use crate::packet::Guid;

/// What a dynamic GUID stands for is in its low three bits, and its id or serial number above them.
pub(super) mod tag {
    pub(crate) const CALL: u64 = 0;
    pub(crate) const LAYER: u64 = 1;
    pub(crate) const WORKLOAD: u64 = 2;
    pub(crate) const THREAD: u64 = 3;
    /// A relationship, or any event but an Add.
    pub(crate) const OTHER: u64 = 4;
    pub(crate) const ADD: u64 = 5;
    pub(crate) const PROCESS: u64 = 6;
    pub(crate) const LOST_PARENT: u64 = 7;
}

#[inline(always)]
pub(super) const fn guid(tag: u64, number: u64) -> Guid {
    Guid(number << 3 | tag)
}

/// The tag and the number of a dynamic GUID.
#[inline(always)]
pub(super) fn parts(guid: Guid) -> Option<(u64, u64)> {
    (guid.0 >> 63 == 0).then_some((guid.0 & 7, guid.0 >> 3))
}

pub(super) const PROCESS: Guid = guid(tag::PROCESS, 0);
pub(super) const LOST_PARENT: Guid = guid(tag::LOST_PARENT, 0);

macro_rules! labels {
    ($($name:ident = $text:literal,)*) => {
        $(pub(crate) const $name: Guid = Guid::of_text($text);)*
        pub(crate) const ALL: &[&str] = &[$($text),*];
    };
}

/// Attributes of our own links.
pub(super) mod key {
    use super::Guid;

    labels! {
        TARGET = "target",
        FILE = "file",
        LINE = "line",
        LEVEL = "level",
        FOLLOWS_FROM = "follows_from",
        FORMAT = "timeline.format",
        RUN = "timeline.run",
        BUILD = "timeline.build",
        START_TIME = "timeline.start_time",
        GAMMA = "timeline.gamma",
        PART = "timeline.part",
        BASE = "timeline.base",
        GROUP = "timeline.group",
        OVERFLOW = "timeline.overflow",
        EVENT = "timeline.event",
        ENTERED = "timeline.entered",
        SECTION = "timeline.section",
        STRAY = "timeline.stray",
        LOST = "timeline.lost",
        SEQUENCE = "timeline.sequence",
        FINAL = "timeline.final",
        FIGURES = "timeline.figures",
        COUNT = "timeline.count",
        MORE = "timeline.more",
        EVENT_TYPE = "timeline.event_type",
        COUNTER = "timeline.counter",
        VALUES = "timeline.values",
        READING = "timeline.reading",
        CONTEXT = "timeline.context",
    }

    /// For what a later release adds and this one may pass over. Only a writer that uses it declares it.
    pub(crate) const EXTENSION: Guid = Guid::of_text("timeline.extension");
}

/// Our event classes. A class's GUID is the hash of a text that is not ASCII, so no label can have the same.
pub(super) mod class {
    use super::Guid;

    pub(crate) const ENTER: Guid = Guid::of_text("§enter");
    pub(crate) const EXIT: Guid = Guid::of_text("§exit");
    pub(crate) const RECORD: Guid = Guid::of_text("§record");
    pub(crate) const LOST: Guid = Guid::of_text("§lost");
    pub(crate) const WATERMARK: Guid = Guid::of_text("§watermark");
    pub(crate) const STATISTICS: Guid = Guid::of_text("§statistics");
    pub(crate) const COUNTER: Guid = Guid::of_text("§counter");
    pub(crate) const SAMPLES: Guid = Guid::of_text("§samples");

    pub(crate) const ALL: [(Guid, &str); 8] = [
        (ENTER, "enter"),
        (EXIT, "exit"),
        (RECORD, "record"),
        (LOST, "lost"),
        (WATERMARK, "watermark"),
        (STATISTICS, "statistics"),
        (COUNTER, "counter"),
        (SAMPLES, "samples"),
    ];

    pub(crate) fn of_event(id: u32) -> Guid {
        Guid::of_text(&format!("§event {id}"))
    }
}
