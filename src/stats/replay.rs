//! Statistics from a stream of records.

use std::io;
use std::sync::Arc;

use foldhash::HashMap;
use tracing_core::Level;

use super::{Call, Catalog, OpenCall, Run, Sheet, Snapshot, Source, Starts, ThreadTimes, Totals};
use crate::record::{
    CallId, CallMap, CounterId, Fields, Number, Process, Reading, Record, SectionId, Sink, Statistics, ThreadId,
    Timestamp,
};

/// Works out the statistics of one run from its records, in memory that follows the number of open calls.
///
/// ```no_run
/// use tracing_timeline::{capture::Reader, stats::Replay};
///
/// let (mut reader, mut replay) = (Reader::open("app.timeline")?, Replay::new());
/// while let Some(record) = reader.read()? {
///     replay.add(&record);
/// }
/// println!("{}", replay.finish().snapshot());
/// # Ok::<(), tracing_timeline::capture::ReadError>(())
/// ```
#[derive(Debug, Default)]
pub struct Replay {
    process: Option<Process>,
    catalog: Catalog,
    keys: Vec<Arc<str>>,
    calls: CallMap<Open>,
    threads: Threads,
    sheet: Sheet,
    /// By section.
    starts: Vec<Arc<Starts>>,
    /// Field buffers of ended calls, for the next ones.
    spare: Vec<Vec<u8>>,
    /// What has been taken off the sheet.
    totals: Totals,
    /// By counter.
    values: Vec<Number>,
    stored: Option<Statistics>,
    lost: u64,
    finished: bool,
}

#[derive(Debug)]
struct Open {
    call: Call,
    thread: ThreadId,
    fields: Vec<u8>,
}

/// The threads that have not ended. Records come in runs from one thread, so the latest is kept at hand.
#[derive(Debug, Default)]
struct Threads {
    gamma: f64,
    current: Option<(ThreadId, Box<ThreadTimes<()>>)>,
    others: HashMap<ThreadId, Box<ThreadTimes<()>>>,
}

impl Threads {
    #[inline(always)]
    fn get(&mut self, thread: ThreadId) -> &mut ThreadTimes<()> {
        if !matches!(self.current, Some((id, _)) if id == thread) {
            self.switch(thread);
        }
        &mut self.current.get_or_insert_with(|| unreachable!("`switch` has set it")).1
    }

    #[inline(never)]
    fn switch(&mut self, thread: ThreadId) {
        let times = self.others.remove(&thread).unwrap_or_else(|| Box::new(ThreadTimes::new(self.gamma)));
        self.others.extend(self.current.replace((thread, times)));
    }
}

impl Replay {
    /// A replay that has seen nothing.
    pub fn new() -> Replay {
        Replay::default()
    }

    /// Takes the next record. One that refers to something that it has not seen is ignored.
    #[inline(always)]
    pub fn add(&mut self, record: &Record<'_>) {
        // A call that is reported after the fact ends in the future, if it took longer than the clock has run.
        // And a sample can be ahead of the timeline.
        if !matches!(record, Record::End { exits: false, .. } | Record::Samples { .. }) {
            self.sheet.latest = self.sheet.latest.max(record.time().unwrap_or_default().0);
        }
        match *record {
            Record::Begin { call, section, thread, time, entered, fields, .. } => {
                self.begin(call, section, thread, time, entered, fields);
            }
            Record::Enter { call: id, thread, time } => {
                if let Some(open) = self.calls.get_mut(id) {
                    let times = self.threads.get(thread);
                    start(times, &mut self.sheet, &self.catalog, &self.starts, &open.call, time);
                    times.enter(&mut self.sheet, id, &mut open.call, time.0, ());
                }
            }
            Record::Exit { call: id, thread, time, stray } => {
                if let Some(open) = self.calls.get_mut(id) {
                    self.threads.get(thread).exit(&mut self.sheet, id, &mut open.call, time.0);
                    if stray {
                        self.sheet.count_stray_exit(open.call.section);
                    }
                }
            }
            Record::End { call: id, thread, time, exits, section } => {
                let Some(Open { call, fields, .. }) = self.calls.get_mut(id) else { return };
                let times = self.threads.get(thread);
                if exits {
                    times.exit(&mut self.sheet, id, call, time.0);
                }
                let section = section.filter(|&id| self.catalog.section(id).is_some()).unwrap_or(call.section);
                times.end(&mut self.sheet, call, section, time.0);
                if fields.capacity() > 0 {
                    self.spare.push(std::mem::take(fields));
                }
                self.calls.discard(id);
            }
            Record::Add { event: Some(event), call, .. } => {
                let Some(site) = self.catalog.event(event) else { return };
                self.sheet.count_event(event);
                if site.callsite.level == Level::ERROR
                    && let Some(open) = call.and_then(|id| self.calls.get_mut(id))
                {
                    open.call.failed = true;
                }
            }
            Record::Add { event: None, call: Some(id), fields, .. } => self.replace_fields(id, fields),
            _ => self.add_rare(record),
        }
    }

    #[inline(always)]
    fn begin(
        &mut self,
        id: CallId,
        section: SectionId,
        thread: ThreadId,
        time: Timestamp,
        entered: bool,
        given: Fields<'_>,
    ) {
        if self.catalog.section(section).is_none() {
            return;
        }
        if !given.is_empty() {
            given.update_keys(&mut self.keys);
        }
        let times = self.threads.get(thread);
        let open = self
            .calls
            .insert(id, Open { call: times.begin(&mut self.sheet, section, time.0), thread, fields: Vec::new() });
        if !given.is_empty() {
            open.fields = self.spare.pop().unwrap_or_default();
            given.bytes.clone_into(&mut open.fields);
        }
        if entered {
            start(times, &mut self.sheet, &self.catalog, &self.starts, &open.call, time);
            times.enter(&mut self.sheet, id, &mut open.call, time.0, ());
        }
    }

    #[inline(never)]
    fn replace_fields(&mut self, id: CallId, new: Fields<'_>) {
        new.update_keys(&mut self.keys);
        self.calls.get_mut(id).into_iter().for_each(|open| new.replace_in(&mut open.fields));
    }

    #[inline(never)]
    fn add_rare(&mut self, record: &Record<'_>) {
        match *record {
            Record::Process(process) => {
                self.threads.gamma = process.gamma;
                self.process = Some(process.clone());
            }
            Record::Section(_) | Record::EventSite(_) | Record::Counter(_) => {
                self.catalog.declare(record);
                self.starts.resize_with(self.catalog.sections.len(), Arc::default);
                self.values.resize(self.catalog.counters.len(), Number::default());
            }
            Record::Samples { values, .. } => {
                for &(id, value) in values {
                    self.values.get_mut(id.0 as usize).into_iter().for_each(|known| *known = value);
                }
            }
            Record::ThreadEnd { thread, .. } => {
                let times = self.threads.get(thread);
                times.retire(&mut self.sheet);
                if times.frames().is_empty() {
                    self.threads.current = None;
                }
            }
            Record::Lost { total, .. } => self.lost = self.lost.max(total),
            Record::Statistics(statistics) => {
                self.lost = self.lost.max(statistics.lost_records);
                self.stored = Some(statistics.clone());
            }
            Record::Finish { .. } => self.finished = true,
            _ => {}
        }
    }

    /// The figures of the timeline so far. More records may follow.
    pub fn snapshot(&mut self) -> Snapshot {
        self.totals.collect(0, &mut self.sheet);
        let mut counters: Vec<(CounterId, Reading)> =
            (0..).map(CounterId).zip(self.values.iter().map(|&value| value.into())).collect();
        // The timeline has no histograms, so the last stored ones stand in.
        for (id, stored) in self.stored.iter().flat_map(|stored| &stored.counters) {
            counters.get_mut(id.0 as usize).into_iter().for_each(|(_, ours)| ours.histogram = stored.histogram.clone());
        }
        let statistics = Statistics { counters, ..self.totals.of_run() };
        self.named(statistics)
    }

    fn named(&self, statistics: Statistics) -> Snapshot {
        let start = self.process.as_ref().map(|process| process.start).unwrap_or_default();
        Snapshot::new(Statistics { lost_records: self.lost, ..statistics }, &self.catalog, start, start)
    }

    /// What the records have told of the run.
    pub fn finish(mut self) -> Run {
        let mut threads: Vec<_> = self.threads.others.drain().chain(self.threads.current.take()).collect();
        threads.sort_by_key(|&(id, _)| id);
        threads.iter_mut().for_each(|(_, times)| times.retire(&mut self.sheet));
        let replayed = self.snapshot();
        let is_final = self.stored.as_ref().is_some_and(|stored| stored.is_final);
        let stored = self.stored.take().map(|stored| self.named(stored));
        let source = match &stored {
            Some(_) if is_final => Source::Final,
            Some(stored) if stored.completeness() > replayed.completeness() => Source::Stored,
            _ => Source::Replay,
        };

        let open_calls = self.calls.into_entries().filter_map(|(call, open)| {
            let section = self.catalog.section(open.call.section)?;
            let fields = Fields { keys: &self.keys, bytes: &open.fields };
            Some(OpenCall {
                call,
                callsite: section.callsite.clone(),
                group: section.group.clone(),
                thread: open.thread,
                age: self.totals.now().since(Timestamp(open.call.begin)),
                fields: fields.iter().map(|field| (field.name.to_owned(), field.text())).collect(),
            })
        });
        let mut open_calls: Vec<OpenCall> = open_calls.collect();
        open_calls.sort_by_key(|open| (std::cmp::Reverse(open.age), open.call));
        Run { process: self.process, complete: self.finished, source, replayed, stored, open_calls }
    }
}

/// Notes the interval, if `time` is the call's first entry.
#[inline(always)]
fn start(
    times: &mut ThreadTimes<()>,
    sheet: &mut Sheet,
    catalog: &Catalog,
    starts: &[Arc<Starts>],
    call: &Call,
    time: Timestamp,
) {
    if !call.was_entered
        && let Some(section) = catalog.section(call.section)
    {
        times.start(sheet, section.base, time.0, || starts.get(section.base.0 as usize).cloned().unwrap_or_default());
    }
}

impl Sink for Replay {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.add(record);
        Ok(())
    }
}
