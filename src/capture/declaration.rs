//! What a reader keeps for the record that it has just given out.

use crate::record::{
    CallId, Counter, CounterId, EventSite, Number, Process, Record, Section, Statistics, ThreadId, Timestamp,
    TraceContext,
};

pub(super) enum Declaration {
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
    pub(super) fn record(&self) -> Record<'_> {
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
