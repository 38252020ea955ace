//! Encoding records as messages.
//!
//! A record's last message tells a reader what it has been collecting. Unless the table says otherwise, that is the
//! execution link of the record's event. A *property* is a label link whose attribute is a [`key`].
//!
//! | Record | Event class, and entity | Properties |
//! |---|---|---|
//! | Begin | start of life, of the call | its fields; `ENTERED` if it does not enter |
//! | Enter, Exit | `ENTER`, `EXIT`, of the call | `STRAY` |
//! | End | end of life, of the call | `SECTION` |
//! | Add | its site's class or `RECORD`, of the call or the process | its fields |
//! | FollowsFrom | none: a data link from the cause to the call | |
//! | RemoteParent | none: one property of the call | `CONTEXT` |
//! | Extension | none: one property of the process | `EXTENSION` |
//! | the others | see [`rare`] | |
//!
//! A *plain* call is one that is entered at its Begin and left at its End, and at no other time. Its start and end of
//! life stand for its entry and exit. Any other call has events for all its entries and exits. Where one of those
//! belongs to the Begin or the End, it is nested: it stands between another event and that event's link.

mod rare;

use std::fmt::Display;
use std::io::{self, Write};

use foldhash::HashMap;
pub(crate) use rare::metadata;

use super::names::{LOST_PARENT, MAX_CALL_ID, PROCESS, call_guid, class, guid, key, tag};
use super::stream::{MAX_LABEL_LEN, MessageStream};
use super::{Directory, labels};
use crate::packet::Guid;
use crate::packet::well_known::{self, END_OF_LIFE, START_OF_LIFE};
use crate::record::{Attachment, CallId, FieldWriter, Fields, Parent, Record, SectionId, ThreadId, Timestamp};
use crate::stream::{Budget, CallMap};

pub(crate) struct Writer<W> {
    stream: MessageStream<W>,
    /// A reused buffer for the text of one label.
    text: String,
    declared: Declared,
    /// The thread of the events that belong to the whole process.
    main_thread: ThreadId,
    /// The time of the process's start, for records that have no time of their own.
    start: Timestamp,
    /// The counters as Arm's tools see them. `None` on a live link, whose own thread sends them and the metadata.
    directory: Option<Directory>,
    /// The extensions that came before the process, and wait for its entity. `None` once that is declared.
    early_extensions: Option<Vec<String>>,
}

/// The declarations that have been written so far. A live link clears them at each activation.
struct Declared {
    /// The label of each field's name, by its index. `None` until it is first used.
    keys: Vec<Option<Guid>>,
    /// The class of each event site, by its id.
    classes: Vec<Guid>,
    threads: HashMap<ThreadId, Guid>,
    /// The open calls that are plain so far, with the entry that their start of life stands for.
    plain_calls: CallMap<Entry>,
    has_lost_parent: bool,
    has_extension_key: bool,
}

#[derive(Clone, Copy)]
struct Entry {
    time: Timestamp,
    thread: ThreadId,
}

impl Declared {
    fn new() -> Declared {
        Declared {
            keys: Vec::new(),
            classes: Vec::new(),
            threads: HashMap::default(),
            plain_calls: CallMap::new(&Budget::unlimited()),
            has_lost_parent: false,
            has_extension_key: false,
        }
    }
}

impl<W: Write> Writer<W> {
    pub(crate) fn new(output: W) -> Self {
        Writer {
            stream: MessageStream::new(output),
            text: String::new(),
            declared: Declared::new(),
            main_thread: ThreadId(0),
            start: Timestamp(0),
            directory: Some(Directory::default()),
            early_extensions: Some(Vec::new()),
        }
    }

    pub(crate) fn for_live_link(output: W) -> Self {
        Writer { directory: None, ..Writer::new(output) }
    }

    /// Returns the number of bytes that have not been written yet.
    pub(crate) fn buffered(&self) -> usize {
        self.stream.buffered()
    }

    pub(crate) fn output(&mut self) -> &mut W {
        &mut self.stream.output
    }

    pub(crate) fn into_output(self) -> W {
        self.stream.output
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }

    #[inline(never)]
    pub(crate) fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        if highest_call(record) > Some(MAX_CALL_ID) {
            let problem = "cannot write the record: in packets, a call's id must be below 2^60";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, problem));
        }
        // The process places its attachments itself, after the entity that they are properties of.
        if Attachment::any_in(record) && !matches!(record, Record::Process(_)) {
            self.attachments(record);
        }
        match *record {
            Record::Begin { call, section, parent, thread, time, entered, fields, .. } => {
                let entity = call_guid(call);
                let parent = self.parent_entity(parent, thread, time);
                self.stream.entity(entity, well_known::WORKLOAD_EXECUTION);
                self.stream.link_child(parent, entity);
                self.stream.link_execution_of(guid(tag::WORKLOAD, section.0.into()), entity);
                if !fields.is_empty() {
                    self.fields(entity, fields);
                }
                if entered {
                    self.declared.plain_calls.insert(call, Entry { time, thread });
                } else {
                    self.stream.property(entity, key::ENTERED, "false");
                }
                self.stream.event(entity, START_OF_LIFE, time, thread);
            }
            Record::End { call, thread, time, exits, section, .. } => self.end(call, thread, time, exits, section),
            Record::Enter { call, thread, time, .. } => self.enter_or_exit(call, class::ENTER, thread, time, false),
            Record::Exit { call, thread, time, stray, .. } => {
                self.enter_or_exit(call, class::EXIT, thread, time, stray);
            }
            Record::Add { event, call, thread, time, fields, .. } => {
                let class = match event {
                    Some(event) => self.declared.classes.get(event.0 as usize).copied(),
                    None => Some(class::RECORD),
                };
                let class = class.ok_or_else(|| io::Error::other("an event's callsite has not been declared"))?;
                let event = self.stream.open_event(tag::ADD, time, thread);
                self.fields(event, fields);
                self.stream.close_event(call.map_or(PROCESS, call_guid), event, class);
            }
            _ => self.write_rare(record),
        }
        self.stream.take_error()
    }

    /// Returns the entity that a call is the child of, and declares it if need be. A root call's is its thread.
    #[inline]
    fn parent_entity(&mut self, parent: Parent, thread: ThreadId, time: Timestamp) -> Guid {
        match parent {
            Parent::Call(call) => call_guid(call),
            Parent::Root => match self.declared.threads.get(&thread) {
                Some(&entity) => entity,
                None => self.thread_start(thread, time, None),
            },
            Parent::Lost => {
                if !self.declared.has_lost_parent {
                    self.declared.has_lost_parent = true;
                    let entity_type = self.stream.label("lost");
                    self.stream.entity(LOST_PARENT, entity_type);
                    self.stream.link_child(PROCESS, LOST_PARENT);
                }
                LOST_PARENT
            }
        }
    }

    #[inline]
    fn end(&mut self, call: CallId, thread: ThreadId, time: Timestamp, exits: bool, section: Option<SectionId>) {
        let entity = call_guid(call);
        if let Some(section) = section {
            self.property(entity, key::SECTION, section);
        }
        let event = self.stream.open_event(tag::OTHER, time, thread);
        match self.declared.plain_calls.remove(call) {
            Some(first) if !exits => self.stream.event(entity, class::ENTER, first.time, first.thread),
            None if exits => self.stream.event(entity, class::EXIT, time, thread),
            _ => {}
        }
        self.stream.close_event(entity, event, END_OF_LIFE);
    }

    /// Writes an entry or an exit. The call is then not plain, so the entry at its Begin now gets an event too.
    fn enter_or_exit(&mut self, call: CallId, class: Guid, thread: ThreadId, time: Timestamp, is_stray: bool) {
        let entity = call_guid(call);
        let event = self.stream.open_event(tag::OTHER, time, thread);
        if let Some(first) = self.declared.plain_calls.remove(call) {
            self.stream.event(entity, class::ENTER, first.time, first.thread);
        }
        if is_stray {
            self.stream.property(event, key::STRAY, "true");
        }
        self.stream.close_event(entity, event, class);
    }

    fn fields(&mut self, head: Guid, fields: Fields<'_>) {
        for (index, field) in fields.indexed() {
            let key = match self.declared.keys.get(index) {
                Some(&Some(key)) => key,
                _ => self.declare_key(index, field.name),
            };
            self.text.clear();
            labels::write_value(&mut self.text, field.value, field.is_cut);
            self.stream.property(head, key, &self.text);
        }
    }

    #[cold]
    fn declare_key(&mut self, index: usize, name: &str) -> Guid {
        self.text.clear();
        labels::write_key(&mut self.text, fit_one_label(name));
        let key = self.stream.label(&self.text);
        let keys = &mut self.declared.keys;
        keys.resize(keys.len().max(index + 1), None);
        keys[index] = Some(key);
        key
    }

    /// Gives `head` a property with any text.
    fn property(&mut self, head: Guid, key: Guid, value: impl Display) {
        self.text_property(head, key, &value.to_string());
    }

    /// The part of [`property`](Self::property) that is not compiled again for each type of value.
    #[inline(never)]
    fn text_property(&mut self, head: Guid, key: Guid, text: &str) {
        self.text.clear();
        labels::escape(&mut self.text, text);
        self.stream.property(head, key, &self.text);
    }

    #[inline(never)]
    fn attachments(&mut self, record: &Record<'_>) {
        for attachment in Attachment::all_in(record) {
            self.extension(attachment);
        }
    }

    fn extension(&mut self, text: impl Display) {
        if let Some(early) = &mut self.early_extensions {
            early.push(text.to_string());
            return;
        }
        if !self.declared.has_extension_key {
            self.declared.has_extension_key = true;
            self.stream.label(key::EXTENSION_TEXT);
        }
        self.property(PROCESS, key::EXTENSION, text);
    }
}

/// Returns the highest id among the calls that `record` refers to.
#[inline]
fn highest_call(record: &Record<'_>) -> Option<CallId> {
    match *record {
        Record::Begin { call, parent: Parent::Call(other), .. } | Record::FollowsFrom { call, cause: other } => {
            Some(call.max(other))
        }
        Record::Begin { call, .. }
        | Record::Enter { call, .. }
        | Record::Exit { call, .. }
        | Record::End { call, .. }
        | Record::RemoteParent { call, .. } => Some(call),
        Record::Add { call, .. } => call,
        _ => None,
    }
}

/// Returns as much of `text` as is sure to fit in one label after escaping.
fn fit_one_label(text: &str) -> &str {
    const MAX_ESCAPED_LEN_PER_BYTE: usize = 8;
    FieldWriter::shorten(text, MAX_LABEL_LEN / MAX_ESCAPED_LEN_PER_BYTE)
}
