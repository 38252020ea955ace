//! What a reader keeps for the record that it has just given out.

use crate::record::{EventSite, Process, Record, Section, Statistics, ThreadId, Timestamp};

pub(super) enum Declaration {
    Process(Process),
    Section(Section),
    EventSite(EventSite),
    Thread(ThreadId, Timestamp, Option<String>),
    Statistics(Statistics),
}

impl Declaration {
    pub(super) fn record(&self) -> Record<'_> {
        match self {
            Declaration::Process(process) => Record::Process(process),
            Declaration::Section(section) => Record::Section(section),
            Declaration::EventSite(site) => Record::EventSite(site),
            Declaration::Statistics(statistics) => Record::Statistics(statistics),
            &Declaration::Thread(thread, time, ref name) => Record::ThreadStart { thread, time, name: name.as_deref() },
        }
    }
}
