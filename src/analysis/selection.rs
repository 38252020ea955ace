//! One part of a run, as a stream of its own.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;

use crate::record::{CallId, CallMap, CounterId, Fields, Number, Parent, Record, SectionId, Sink, ThreadId, Timestamp};
use crate::stats::Catalog;

/// Which part of a run to keep. By default, all of it.
///
/// ```no_run
/// use std::{path::Path, time::Duration};
/// use tracing_timeline::analysis::{Selection, Tree};
///
/// let after_warm_up = Selection::default().with_since(Duration::from_secs(10));
/// let tree = Tree::read(&mut after_warm_up.apply(Path::new("app.timelinez")))?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    since: Option<Duration>,
    until: Option<Duration>,
    threads: Vec<String>,
    filter: String,
}

impl Selection {
    /// Cuts off what came before this time from the start of the run. A call that is open then begins then.
    pub fn with_since(self, time: Duration) -> Self {
        Selection { since: Some(time), ..self }
    }

    /// Cuts off what came after this time from the start of the run. A call that is open then stays open.
    pub fn with_until(self, time: Duration) -> Self {
        Selection { until: Some(time), ..self }
    }

    /// Keeps the calls that began on a thread with this id, or with this text in its name. It adds to earlier ones.
    pub fn with_thread(mut self, thread: impl Into<String>) -> Self {
        self.threads.push(thread.into());
        self
    }

    /// Keeps the calls that begin with this text in `target::name[group]`, in any case, and all below them.
    pub fn with_filter(self, text: impl Into<String>) -> Self {
        Selection { filter: text.into(), ..self }
    }

    /// Whether it keeps everything.
    pub fn is_all(&self) -> bool {
        *self == Selection::default()
    }

    /// Puts it before a [`Sink`], or behind [`Records`](super::Records).
    ///
    /// The stream stays well formed: a call whose parent is left out gets the nearest ancestor that is not. Stored
    /// statistics are left out, since they cover the whole run.
    pub fn apply<T>(&self, inner: T) -> Selected<T> {
        Selected { inner, is_all: self.is_all(), sieve: Sieve { selection: self.clone(), ..Sieve::default() } }
    }
}

/// A sink, or records, behind a [`Selection`].
#[derive(Debug)]
pub struct Selected<T> {
    inner: T,
    is_all: bool,
    sieve: Sieve,
}

impl<S: Sink> Sink for Selected<S> {
    #[inline]
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if self.is_all { self.inner.write(record) } else { self.sieve.write(*record, &mut self.inner) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: super::Records> super::Records for Selected<R> {
    fn replay(&mut self, sink: &mut dyn Sink) -> io::Result<()> {
        struct Borrowed<'a>(&'a mut dyn Sink);
        impl Sink for Borrowed<'_> {
            fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
                self.0.write(record)
            }
        }
        self.inner.replay(&mut self.sieve.selection.apply(Borrowed(sink)))
    }
}

#[derive(Debug, Default)]
struct Sieve {
    selection: Selection,
    since: Timestamp,
    until: Timestamp,
    has_passed_until: bool,
    catalog: Catalog,
    /// By section.
    matches: Vec<bool>,
    threads: HashSet<ThreadId>,
    calls: CallMap<Call>,
    /// Until the stream has reached `since`.
    early: Option<Early>,
}

#[derive(Clone, Copy, Debug)]
struct Call {
    is_kept: bool,
    /// Whether it or an ancestor passes the filter.
    matches: bool,
    /// The parent of its children: itself, or else its nearest ancestor that is kept.
    stand_in: Parent,
}

/// What is needed to take up the stream in the middle.
#[derive(Debug, Default)]
struct Early {
    calls: CallMap<EarlyCall>,
    keys: Vec<Arc<str>>,
    values: BTreeMap<CounterId, Number>,
    /// Numbers the Begins and entries.
    count: u64,
}

#[derive(Debug)]
struct EarlyCall {
    number: u64,
    section: SectionId,
    parent: Parent,
    thread: ThreadId,
    fields: Vec<u8>,
    entries: Vec<(u64, ThreadId)>,
}

impl Sieve {
    fn write(&mut self, mut record: Record<'_>, out: &mut dyn Sink) -> io::Result<()> {
        if let Record::Process(process) = record {
            let after = |time: Duration| {
                Timestamp(process.start.0.saturating_add(time.as_nanos().try_into().unwrap_or(u64::MAX)))
            };
            self.since = self.selection.since.map(after).unwrap_or_default();
            self.until = self.selection.until.map_or(Timestamp(u64::MAX), after).max(self.since);
            self.early = self.selection.since.map(|_| Early::default());
            return out.write(&record);
        }
        if let Some(time) = record.time() {
            if let Some(early) = self.early.take_if(|_| time >= self.since) {
                early.release(self.since, out)?;
            }
            if time > self.until && !std::mem::replace(&mut self.has_passed_until, true) {
                out.write(&Record::Watermark { time: self.until })?;
            }
            if time > self.until && !matches!(record, Record::Lost { .. } | Record::Finish { .. }) {
                return Ok(());
            }
        }
        if !self.admits(&mut record) || self.early.as_mut().is_some_and(|early| early.holds(&record)) {
            return Ok(());
        }
        match &mut record {
            Record::Add { time, .. } | Record::Watermark { time } if *time < self.since => return Ok(()),
            Record::Begin { time, .. }
            | Record::Enter { time, .. }
            | Record::Exit { time, .. }
            | Record::End { time, .. } => {
                *time = self.since.max(*time);
            }
            Record::Lost { time, .. } | Record::Finish { time } => *time = self.until.min(*time),
            _ => {}
        }
        out.write(&record)
    }

    /// By thread and filter.
    fn admits(&mut self, record: &mut Record<'_>) -> bool {
        let Selection { threads, filter, .. } = &self.selection;
        let is_on = |thread: &ThreadId| threads.is_empty() || self.threads.contains(thread);
        let mut is_kept = |call: CallId| self.calls.get_mut(call).is_some_and(|call| call.is_kept);
        match record {
            Record::Begin { call, section, parent, thread, .. } => {
                let above = if let Parent::Call(parent) = *parent { self.calls.get_mut(parent).copied() } else { None };
                *parent = match above.map_or(*parent, |above| above.stand_in) {
                    Parent::Call(id) if self.calls.get_mut(id).is_none() => Parent::Root,
                    Parent::Lost if !filter.is_empty() => Parent::Root,
                    stand_in => stand_in,
                };
                let matches =
                    above.is_some_and(|above| above.matches) || self.matches.get(section.0 as usize) == Some(&true);
                let is_kept = matches && is_on(thread);
                let stand_in = if is_kept { Parent::Call(*call) } else { *parent };
                self.calls.insert(*call, Call { is_kept, matches, stand_in }).is_kept
            }
            Record::End { call, .. } => self.calls.remove(*call).is_some_and(|call| call.is_kept),
            Record::Enter { call, .. }
            | Record::Exit { call, .. }
            | Record::Add { call: Some(call), .. }
            | Record::RemoteParent { call, .. } => is_kept(*call),
            Record::FollowsFrom { call, cause } => is_kept(*call) && is_kept(*cause),
            Record::Add { event, thread, .. } => {
                let site = event.and_then(|event| self.catalog.event(event));
                is_on(thread) && (filter.is_empty() || site.is_some_and(|site| site.callsite.matches(None, filter)))
            }
            Record::ThreadStart { thread, name, .. } => {
                let is_meant = |text: &String| match text.parse::<u32>() {
                    Ok(id) => id == thread.0,
                    Err(_) => name.is_some_and(|name| name.to_lowercase().contains(&text.to_lowercase())),
                };
                _ = if threads.iter().any(is_meant) {
                    self.threads.insert(*thread)
                } else {
                    self.threads.remove(thread)
                };
                true
            }
            Record::Statistics(_) => false,
            other => {
                if let (true, Record::Section(section)) = (self.catalog.declare(other), &other) {
                    self.matches.push(section.callsite.matches(section.group.as_ref(), filter));
                }
                true
            }
        }
    }
}

impl Early {
    /// Takes a record from before the selection in, unless it is to be passed on.
    fn holds(&mut self, record: &Record<'_>) -> bool {
        self.count += 1;
        match *record {
            Record::Begin { call, section, parent, thread, entered, fields, .. } => {
                self.keys.extend_from_slice(fields.keys.get(self.keys.len()..).unwrap_or_default());
                let (number, fields) = (self.count, fields.bytes.to_vec());
                let entries = if entered { vec![(number, thread)] } else { Vec::new() };
                self.calls.insert(call, EarlyCall { number, section, parent, thread, fields, entries });
            }
            Record::Enter { call, thread, .. } => {
                self.calls.get_mut(call).into_iter().for_each(|call| call.entries.push((self.count, thread)));
            }
            Record::Exit { call, thread, .. } => {
                if let Some(call) = self.calls.get_mut(call) {
                    call.entries
                        .iter()
                        .rposition(|&(_, on)| on == thread)
                        .map(|position| call.entries.remove(position));
                }
            }
            Record::End { call, .. } => self.calls.discard(call),
            Record::Samples { values, .. } => self.values.extend(values.iter().copied()),
            _ => return record.is_timeline(),
        }
        true
    }

    /// Begins and enters the calls that are open, in the order in which that happened.
    fn release(self, time: Timestamp, out: &mut dyn Sink) -> io::Result<()> {
        let mut calls: Vec<_> = self.calls.into_entries().collect();
        calls.sort_by_key(|(_, call)| call.number);
        let (open, mut records) = (calls.iter().map(|&(call, _)| call).collect::<HashSet<_>>(), Vec::new());
        for &(call, EarlyCall { number, section, parent, thread, ref fields, ref entries }) in &calls {
            let parent = if matches!(parent, Parent::Call(id) if !open.contains(&id)) { Parent::Root } else { parent };
            let (entered, fields) = (entries.contains(&(number, thread)), Fields { keys: &self.keys, bytes: fields });
            records.push((number, Record::Begin { call, section, parent, thread, time, entered, fields }));
            let later = entries.iter().filter(|&&(entry, _)| entry != number);
            records.extend(later.map(|&(entry, thread)| (entry, Record::Enter { call, thread, time })));
        }
        records.sort_by_key(|&(number, _)| number);
        records.iter().try_for_each(|(_, record)| out.write(record))?;
        let values: Vec<_> = self.values.into_iter().collect();
        if values.is_empty() { Ok(()) } else { out.write(&Record::Samples { time, values: &values }) }
    }
}
