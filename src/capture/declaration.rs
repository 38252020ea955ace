//! The owner of what a rare record borrows.

use crate::record::{
    CallId, Counter, CounterId, EventSite, Number, Process, Record, Section, Statistics, ThreadId, Timestamp,
    TraceContext,
};

pub(crate) enum Declaration {
    Process(Process),
    Section(Section),
    EventSite(EventSite),
    Thread(ThreadId, Timestamp, Option<String>),
    Statistics(Statistics),
    Counter(Counter),
    Samples(Timestamp, Vec<(CounterId, Number)>),
    RemoteParent(CallId, TraceContext),
}

impl Declaration {
    /// `None` for a record that borrows nothing but its fields.
    pub(crate) fn of(record: &Record<'_>) -> Option<Declaration> {
        Some(match *record {
            Record::Process(process) => Declaration::Process(process.clone()),
            Record::Section(section) => Declaration::Section(section.clone()),
            Record::EventSite(site) => Declaration::EventSite(site.clone()),
            Record::Counter(counter) => Declaration::Counter(counter.clone()),
            Record::ThreadStart { thread, time, name } => Declaration::Thread(thread, time, name.map(str::to_owned)),
            Record::Statistics(statistics) => Declaration::Statistics(statistics.clone()),
            Record::Samples { time, values } => Declaration::Samples(time, values.into()),
            Record::RemoteParent { call, context } => Declaration::RemoteParent(call, context.clone()),
            _ => return None,
        })
    }

    pub(crate) fn record(&self) -> Record<'_> {
        match self {
            Declaration::Process(process) => Record::Process(process),
            Declaration::Section(section) => Record::Section(section),
            Declaration::EventSite(site) => Record::EventSite(site),
            Declaration::Counter(counter) => Record::Counter(counter),
            &Declaration::Samples(time, ref values) => Record::Samples { time, values },
            &Declaration::RemoteParent(call, ref context) => Record::RemoteParent { call, context },
            Declaration::Statistics(statistics) => Record::Statistics(statistics),
            &Declaration::Thread(thread, time, ref name) => Record::ThreadStart { thread, time, name: name.as_deref() },
        }
    }
}
