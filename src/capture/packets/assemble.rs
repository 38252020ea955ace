//! Messages to records: collects what each message says, until one says which record it all belongs to.

use std::mem::take;
use std::str::FromStr;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashMap;

use super::names::{PROCESS, class, key, parts, tag};
use super::{VERSION, labels, statistics};
use crate::capture::{Budget, Declaration, MOST_DECLARATIONS, ReadErrorKind, Share, counters, key_size};
use crate::packet::well_known::{self, END_OF_LIFE, NAME, START_OF_LIFE};
use crate::packet::{Guid, Message, RelationshipKind};
use crate::record::{
    CallId, CallMap, Callsite, EventId, EventSite, Fields, Group, Parent, Part, Process, Record, RunId, Section,
    SectionId, Statistics, ThreadId, Timestamp, TraceContext, long_duration,
};

/// The most memory that a byte of a label becomes while its record is put together.
const GROWTH: usize = 8;

type Checked<T> = Result<T, Box<ReadErrorKind>>;

#[cold]
fn damaged(problem: &str) -> Box<ReadErrorKind> {
    Box::new(ReadErrorKind::Damaged(problem.to_owned()))
}

/// A record that is complete, without what it borrows from the assembler.
#[derive(Clone, Copy)]
pub(super) enum Whole {
    Plain(Record<'static>),
    Declaration,
    /// A live link has been activated again, and declares everything anew.
    Restart,
    /// A declaration that an earlier activation has made.
    Repeat,
}

/// What has been collected for the next record.
#[derive(Default)]
struct Pending {
    parent: Option<Parent>,
    section: Option<SectionId>,
    /// Events that have no execution link yet. The first is the record's own.
    events: Vec<(Guid, Timestamp, ThreadId)>,
    /// Whether an `exit` came along with the record's own event.
    exits: bool,
    fields: Vec<u8>,
    /// Our own labels, by key.
    properties: Vec<(Guid, String)>,
    /// The bytes of the properties, and of a label's pieces.
    size: usize,
    pieces: String,
    /// The label that came before the first piece.
    early_key: (Guid, String),
}

#[derive(Default)]
pub(super) struct Assembler {
    /// The latest label, and the one before. A value is declared right before its link, and a new key before that.
    labels: [(Guid, String); 2],
    /// Whether the latest has yet to be linked. If it could be again, few bytes would make a long record.
    has_label: bool,
    keys: Vec<Arc<str>>,
    keys_size: usize,
    key_indexes: HashMap<Guid, u32>,
    classes: HashMap<Guid, EventId>,
    sections: u32,
    counters: u32,
    /// Calls that are one stretch so far, so that an end of life is their exit too.
    plain: CallMap<()>,
    pending: Pending,
    /// What the last record borrows.
    fields: Vec<u8>,
    declaration: Option<Declaration>,
    run: Option<RunId>,
    /// Whether the stream is a live link's.
    pub(super) is_live: bool,
    has_restarted: bool,
    has_finished: bool,
    /// For the largest record.
    share: Share,
}

impl Assembler {
    pub(super) fn new(budget: &Budget) -> Assembler {
        Assembler { share: budget.share(), ..Assembler::default() }
    }

    /// The memory that has grown with the stream. A writer keeps more for each call.
    pub(super) fn bytes(&self) -> usize {
        self.keys_size + 4 * self.plain.bytes()
    }

    fn hold_record(&mut self, growth: usize) -> Checked<()> {
        let fits = self.share.hold(self.pending.size.saturating_mul(growth));
        if fits { Ok(()) } else { Err(Box::new(self.share.refusal())) }
    }

    pub(super) fn has_finished(&self) -> bool {
        self.has_finished
    }

    #[inline(always)]
    pub(super) fn record(&self, whole: Whole) -> Option<Record<'_>> {
        let Whole::Plain(record) = whole else { return self.declaration.as_ref().map(Declaration::record) };
        Some(record.with_fields(Fields { keys: &self.keys, bytes: &self.fields }))
    }

    #[inline(always)]
    pub(super) fn take(&mut self, message: Message<'_>) -> Checked<Option<Whole>> {
        let whole = match message {
            Message::Entity { .. } | Message::EventClass { .. } => None,
            Message::Label { guid, text } => {
                if guid != Guid::of_text(text) {
                    return Err(damaged("a label's GUID is not the hash of its text"));
                }
                self.labels.swap(0, 1);
                (self.labels[0].0, self.has_label) = (guid, true);
                text.clone_into(&mut self.labels[0].1);
                None
            }
            Message::Event { timestamp, thread, guid } => {
                if self.pending.events.len() >= 2 {
                    return Err(damaged("an event has no execution link"));
                }
                self.pending.events.push((guid, Timestamp(timestamp), ThreadId(thread as u32)));
                None
            }
            Message::Relationship { kind, head, tail, attribute, .. } => match kind {
                RelationshipKind::Label if attribute == well_known::TYPE => None,
                RelationshipKind::Label => self.label_link(head, tail, attribute)?,
                RelationshipKind::Retention => self.retention_link(head, tail)?,
                RelationshipKind::Execution => self.execution_link(head, tail, attribute)?,
                RelationshipKind::Data => match (parts(head), parts(tail)) {
                    (Some((tag::CALL, cause)), Some((tag::CALL, call))) => {
                        Some(Whole::Plain(Record::FollowsFrom { call: CallId(call), cause: CallId(cause) }))
                    }
                    _ => return Err(damaged("a data link is not between two calls")),
                },
            },
        };
        if whole.is_some() {
            if self.run.is_none() {
                return Err(damaged("a record comes before the process is declared"));
            }
            let pending = &mut self.pending;
            std::mem::swap(&mut self.fields, &mut pending.fields);
            pending.fields.clear();
            pending.properties.clear();
            (pending.parent, pending.section, pending.exits, pending.size) = (None, None, false, 0);
        }
        Ok(whole)
    }

    #[inline(always)]
    fn retention_link(&mut self, head: Guid, tail: Guid) -> Checked<Option<Whole>> {
        match (parts(head), parts(tail)) {
            (Some((tag::CALL, parent)), Some((tag::CALL, _))) => {
                self.pending.parent = Some(Parent::Call(CallId(parent)))
            }
            (Some((tag::THREAD, _)), Some((tag::CALL, _))) => self.pending.parent = Some(Parent::Root),
            (Some((tag::LOST_PARENT, _)), Some((tag::CALL, _))) => self.pending.parent = Some(Parent::Lost),
            (Some((tag::WORKLOAD, section)), Some((tag::CALL, _))) => {
                self.pending.section = Some(self.known_section(section)?)
            }
            (Some((tag::LAYER, id)), Some((tag::WORKLOAD, _))) => return self.section(id).map(Some),
            (Some((tag::PROCESS, _)), _) => {}
            _ => return Err(damaged("a retention link joins the wrong kinds of entity")),
        }
        Ok(None)
    }

    #[inline(always)]
    fn known_section(&self, id: u64) -> Checked<SectionId> {
        if id < self.sections.into() {
            Ok(SectionId(id as u32))
        } else {
            Err(damaged("a section is used before it is declared"))
        }
    }

    fn label_link(&mut self, head: Guid, tail: Guid, attribute: Guid) -> Checked<Option<Whole>> {
        if tail != self.labels[0].0 || !take(&mut self.has_label) {
            return Err(damaged("a label link does not follow its label"));
        }
        self.pending.size += self.labels[0].1.len() + 64;
        self.hold_record(GROWTH)?;
        let is_field = matches!(parts(head), Some((tag::CALL | tag::ADD, _)))
            && !matches!(attribute, key::ENTERED | key::SECTION | key::CONTEXT);
        if attribute == key::MORE {
            // The pieces would push a new key out of sight before the link that uses it comes.
            if is_field && self.pending.pieces.is_empty() {
                self.pending.early_key.clone_from(&self.labels[1]);
            }
            self.pending.pieces.push_str(&self.labels[0].1);
            return Ok(None);
        }
        let mut joined = take(&mut self.pending.pieces);
        let (text, before) = if joined.is_empty() {
            (&self.labels[0].1, &self.labels[1])
        } else {
            joined.push_str(&self.labels[0].1);
            (&joined, &self.pending.early_key)
        };

        if is_field {
            let index = match self.key_indexes.get(&attribute) {
                Some(&index) => index,
                None => {
                    let name = labels::read_key(&before.1)
                        .filter(|_| before.0 == attribute && self.keys.len() < MOST_DECLARATIONS);
                    let name = name.ok_or_else(|| damaged("a field's key is not declared"))?;
                    self.keys_size += key_size(&name);
                    self.keys.push(name.into());
                    *self.key_indexes.entry(attribute).or_insert(self.keys.len() as u32 - 1)
                }
            };
            labels::read_value(&mut self.pending.fields, index, text)
                .ok_or_else(|| damaged("a field's value is malformed"))?;
            return Ok(None);
        }
        self.pending
            .properties
            .push((attribute, labels::unescape(text).ok_or_else(|| damaged("a label is malformed"))?));
        match attribute {
            key::FORMAT => match self.pending.properties.last().and_then(|(_, version)| version.parse().ok()) {
                Some(VERSION) => Ok(None),
                Some(version @ VERSION..) => Err(Box::new(ReadErrorKind::NewerVersion(version))),
                _ => Err(damaged("its format version is malformed")),
            },
            key::EVENT => self.event_site(head).map(Some),
            key::CONTEXT => {
                let context = self.texts(key::CONTEXT).find_map(TraceContext::from_text);
                let (Some((tag::CALL, call)), Some(context)) = (parts(head), context) else {
                    return Err(damaged("a remote parent is malformed"));
                };
                Ok(Some(self.declare(Declaration::RemoteParent(CallId(call), context))))
            }
            _ => Ok(None),
        }
    }

    #[inline(always)]
    fn execution_link(&mut self, head: Guid, tail: Guid, class: Guid) -> Checked<Option<Whole>> {
        let Some((_, time, thread)) = self.pending.events.pop().filter(|&(event, ..)| event == tail) else {
            return Err(damaged("an execution link does not follow its event"));
        };
        if !self.pending.events.is_empty() {
            // An event within another's: an entry that the Begin stood for, or the exit that goes with an End.
            self.pending.exits |= class == class::EXIT;
            parts(head).map(|(_, call)| self.plain.remove(CallId(call)));
            return Ok(None);
        }
        let Some((tag::CALL, call)) = parts(head) else {
            return self.outside_calls(head, class, time, thread).map(Some);
        };
        let (call, has_properties) = (CallId(call), !self.pending.properties.is_empty());
        Ok(Some(Whole::Plain(match class {
            START_OF_LIFE => {
                let (Some(parent), Some(section)) = (self.pending.parent, self.pending.section) else {
                    return Err(damaged("a call starts without a parent or a section"));
                };
                let entered = !has_properties || self.optional(key::ENTERED)?.unwrap_or(true);
                if entered {
                    self.plain.insert(call, ());
                }
                Record::Begin { call, section, parent, thread, time, entered, fields: Fields::default() }
            }
            END_OF_LIFE => {
                let moved = if has_properties { self.optional(key::SECTION)? } else { None };
                let section = moved.map(|id| self.known_section(id)).transpose()?;
                Record::End {
                    call,
                    thread,
                    time,
                    exits: self.plain.remove(call).is_some() || self.pending.exits,
                    section,
                }
            }
            class::ENTER => Record::Enter { call, thread, time },
            class::EXIT => Record::Exit { call, thread, time, stray: self.optional(key::STRAY)?.unwrap_or(false) },
            _ => self.add(Some(call), class, time, thread)?,
        })))
    }

    fn add(&self, call: Option<CallId>, class: Guid, time: Timestamp, thread: ThreadId) -> Checked<Record<'static>> {
        let event = match class {
            class::RECORD => None,
            _ => Some(*self.classes.get(&class).ok_or_else(|| damaged("an event's class is not declared"))?),
        };
        Ok(Record::Add { event, call, thread, time, fields: Fields::default() })
    }

    #[inline(never)]
    fn outside_calls(&mut self, head: Guid, class: Guid, time: Timestamp, thread: ThreadId) -> Checked<Whole> {
        let is_thread = matches!(parts(head), Some((tag::THREAD, _)));
        Ok(Whole::Plain(match class {
            START_OF_LIFE if is_thread => {
                return Ok(self.declare(Declaration::Thread(thread, time, self.optional(NAME)?)));
            }
            END_OF_LIFE if is_thread => Record::ThreadEnd { thread, time },
            _ if head != PROCESS => return Err(damaged("an event belongs to no call, thread or process")),
            START_OF_LIFE => return self.process(time),
            END_OF_LIFE if std::mem::replace(&mut self.has_finished, true) => {
                return Err(damaged("it has two end marks"));
            }
            END_OF_LIFE => Record::Finish { time },
            class::LOST => Record::Lost { time, total: self.required(key::LOST)? },
            class::WATERMARK => Record::Watermark { time },
            class::STATISTICS => return self.statistics(time),
            class::COUNTER => return self.counter(),
            class::SAMPLES => {
                self.hold_record(counters::SAMPLES_GROWTH)?;
                let values = self.texts(key::VALUES).find_map(counters::read_samples);
                let values = values.filter(|values| values.iter().all(|(id, _)| id.0 < self.counters));
                let values = values.ok_or_else(|| damaged("a counter's sample is malformed"))?;
                return Ok(self.declare(Declaration::Samples(time, values)));
            }
            _ => self.add(None, class, time, thread)?,
        }))
    }

    fn texts(&self, key: Guid) -> impl Iterator<Item = &str> {
        self.pending.properties.iter().filter(move |(known, _)| *known == key).map(|(_, text)| text.as_str())
    }

    fn optional<T: FromStr>(&self, key: Guid) -> Checked<Option<T>> {
        self.texts(key).next().map(|text| text.parse().map_err(|_| damaged("a label's value is malformed"))).transpose()
    }

    fn required<T: FromStr>(&self, key: Guid) -> Checked<T> {
        self.optional(key)?.ok_or_else(|| damaged("a label is missing"))
    }

    fn declare(&mut self, declaration: Declaration) -> Whole {
        self.declaration = Some(declaration);
        Whole::Declaration
    }

    fn process(&mut self, start: Timestamp) -> Checked<Whole> {
        self.required::<u64>(key::FORMAT)?;
        let run = u128::from_str_radix(&self.required::<String>(key::RUN)?, 16)
            .map_err(|_| damaged("the run id is malformed"))?;
        match self.run.replace(RunId(run)) {
            None => {}
            Some(known) if known.0 == run && self.is_live => {
                (self.has_restarted, self.plain) = (true, CallMap::default());
                return Ok(Whole::Restart);
            }
            Some(_) => return Err(damaged("a second run starts; were two files joined?")),
        }
        let start_time = SystemTime::UNIX_EPOCH + long_duration(self.required::<u64>(key::START_TIME)?.into());
        let (pid, name, gamma) =
            (self.required(well_known::PROCESS_ID)?, self.required(NAME)?, self.required(key::GAMMA)?);
        let build = self.required(key::BUILD)?;
        let part = self
            .texts(key::PART)
            .next()
            .map(|text| Part::from_text(text).ok_or_else(|| damaged("its part is malformed")));
        let part = part.transpose()?;
        Ok(self.declare(Declaration::Process(Process {
            run: RunId(run),
            pid,
            name,
            build,
            start,
            start_time,
            gamma,
            part,
        })))
    }

    fn callsite(&self) -> Checked<Callsite> {
        let (name, target, level) = (self.required(NAME)?, self.required(key::TARGET)?, self.required(key::LEVEL)?);
        let (file, line) = (self.optional(key::FILE)?, self.optional(key::LINE)?);
        Ok(Callsite {
            name,
            target,
            file,
            line,
            level,
            event_type: self.optional(key::EVENT_TYPE)?.unwrap_or_default(),
        })
    }

    fn section(&mut self, id: u64) -> Checked<Whole> {
        if self.has_restarted && id < self.sections.into() {
            return Ok(Whole::Repeat);
        }
        if id != u64::from(self.sections) || id >= MOST_DECLARATIONS as u64 {
            return Err(damaged("a section is out of order, or beyond the limit of 1,048,576"));
        }
        let overflow = self.optional(key::OVERFLOW)?.unwrap_or(false).then_some(Group::Overflow);
        let group = self.optional(key::GROUP)?.map(Group::Value).or(overflow);
        let id = SectionId(self.sections);
        let base = if group.is_some() { self.known_section(self.required(key::BASE)?)? } else { id };
        self.sections += 1;
        Ok(self.declare(Declaration::Section(Section { id, base, callsite: self.callsite()?, group })))
    }

    fn event_site(&mut self, class: Guid) -> Checked<Whole> {
        let id = EventId(self.required(key::EVENT)?);
        if self.has_restarted && self.classes.get(&class) == Some(&id) {
            return Ok(Whole::Repeat);
        }
        if id.0 as usize != self.classes.len()
            || id.0 as usize >= MOST_DECLARATIONS
            || self.classes.insert(class, id).is_some()
        {
            return Err(damaged("an event's callsite is out of order, or beyond the limit of 1,048,576"));
        }
        Ok(self.declare(Declaration::EventSite(EventSite { id, callsite: self.callsite()? })))
    }

    fn counter(&mut self) -> Checked<Whole> {
        let counter = self.texts(key::COUNTER).find_map(counters::read_counter);
        if self.has_restarted && counter.as_ref().is_some_and(|counter| counter.id.0 < self.counters) {
            return Ok(Whole::Repeat);
        }
        let counter =
            counter.filter(|counter| counter.id.0 == self.counters && (self.counters as usize) < MOST_DECLARATIONS);
        let counter = counter.ok_or_else(|| damaged("a counter is malformed or out of order"))?;
        self.counters += 1;
        Ok(self.declare(Declaration::Counter(counter)))
    }

    fn statistics(&mut self, time: Timestamp) -> Checked<Whole> {
        let count = |text: &str| {
            let (id, count) = text.split_once(' ')?;
            Some((EventId(id.parse().ok().filter(|&id| (id as usize) < self.classes.len())?), count.parse().ok()?))
        };
        let figures = |text| statistics::read(text).filter(|(section, _)| section.0 < self.sections);
        let sections = self.texts(key::FIGURES).map(figures).collect::<Option<_>>();
        let events = self.texts(key::COUNT).map(count).collect::<Option<_>>();
        let reading = |text| counters::read_reading(text).filter(|(counter, _)| counter.0 < self.counters);
        let counters = self.texts(key::READING).map(reading).collect::<Option<_>>();
        let ((sections, events), counters) =
            sections.zip(events).zip(counters).ok_or_else(|| damaged("the stored statistics are malformed"))?;
        let (sequence, is_final, lost_records) =
            (self.required(key::SEQUENCE)?, self.required(key::FINAL)?, self.required(key::LOST)?);
        Ok(self.declare(Declaration::Statistics(Statistics {
            sequence,
            time,
            is_final,
            lost_records,
            sections,
            events,
            counters,
        })))
    }
}
