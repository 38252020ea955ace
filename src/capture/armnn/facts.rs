//! Messages to facts, which are the same in every layout.
//!
//! | Fact | 20.08 | 20.02 |
//! |---|---|---|
//! | a property | label(entity, value, key) | link = label(entity, value); label(link, key) |
//! | an event | event; execution(entity, event, class) | event; execution(entity, event); data(event, class) |
//!
//! Builds between the two mix them, so each link decides for itself, by whether it has an attribute.

use std::sync::Arc;

use foldhash::HashMap;

use super::tables::{Tables, short};
use super::{Checked, damaged};
use crate::capture::ReadErrorKind;
use crate::packet::well_known::{END_OF_LIFE, START_OF_LIFE};
use crate::packet::{Guid, Message, RelationshipKind};
use crate::record::Timestamp;

pub(super) enum Fact {
    Declared(Guid),
    Property { entity: Guid, key: Arc<str>, value: Arc<str> },
    Owns { head: Guid, tail: Guid },
    Starts(Guid, Moment),
    Ends(Guid, Moment),
}

#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub(super) time: Timestamp,
    /// As the stream gives it.
    pub(super) thread: u64,
}

#[derive(Clone, Copy)]
enum Class {
    Start,
    End,
    Other,
    /// It has no name, and its GUID is none that we know.
    Unknown,
}

#[derive(Default)]
pub(super) struct Facts {
    labels: HashMap<Guid, Arc<str>>,
    classes: HashMap<Guid, Class>,
    /// Label links whose key is still to come, with their entity and value.
    keyless: HashMap<Guid, (Guid, Arc<str>)>,
    /// Events whose class is still to come, with their entity once that is known.
    events: HashMap<Guid, (Moment, Option<Guid>)>,
}

impl Facts {
    pub(super) fn take(&mut self, message: Message<'_>, tables: &mut Tables) -> Checked<Option<Fact>> {
        match message {
            Message::Entity { guid } => return Ok(Some(Fact::Declared(guid))),
            Message::Label { guid, text } => match self.labels.get(&guid) {
                Some(known) if **known == *short(text) => {}
                Some(_) => return Err(damaged("a label is declared again with another text")),
                None => {
                    tables.spend(short(text).len())?;
                    self.labels.insert(guid, short(text).into());
                }
            },
            Message::EventClass { guid, name } => {
                let class = self.class(guid, name)?;
                if self.classes.insert(guid, class).is_none() {
                    tables.spend(0)?;
                }
            }
            Message::Event { timestamp, thread, guid } => {
                if self.events.insert(guid, (Moment { time: Timestamp(timestamp), thread }, None)).is_none() {
                    tables.spend(0)?;
                }
            }
            Message::Relationship { kind, guid, head, tail, attribute } => {
                let attribute = (attribute != Guid::NONE).then_some(attribute);
                return match kind {
                    RelationshipKind::Retention => Ok(Some(Fact::Owns { head, tail })),
                    RelationshipKind::Label => self.label_link(guid, head, tail, attribute, tables),
                    RelationshipKind::Execution => {
                        let event = self.events.get_mut(&tail);
                        event.ok_or_else(|| damaged("an execution link has no event"))?.1 = Some(head);
                        attribute.map_or(Ok(None), |class| self.happen(tail, class, tables))
                    }
                    RelationshipKind::Data => self.happen(head, tail, tables),
                };
            }
        }
        Ok(None)
    }

    fn label(&self, guid: Guid) -> Checked<Arc<str>> {
        self.labels.get(&guid).cloned().ok_or_else(|| damaged("a label is used before it is declared"))
    }

    fn class(&self, guid: Guid, name: Guid) -> Checked<Class> {
        Ok(match (guid, name) {
            (START_OF_LIFE, Guid::NONE) => Class::Start,
            (END_OF_LIFE, Guid::NONE) => Class::End,
            (_, Guid::NONE) => Class::Unknown,
            _ => match &*self.label(name)? {
                "start_of_life" => Class::Start,
                "end_of_life" => Class::End,
                _ => Class::Other,
            },
        })
    }

    fn label_link(
        &mut self,
        link: Guid,
        head: Guid,
        tail: Guid,
        key: Option<Guid>,
        tables: &mut Tables,
    ) -> Checked<Option<Fact>> {
        let label = self.label(tail)?;
        if let Some(key) = key {
            return Ok(Some(Fact::Property { entity: head, key: self.label(key)?, value: label }));
        }
        if let Some((entity, value)) = self.keyless.remove(&head) {
            tables.refund();
            return Ok(Some(Fact::Property { entity, key: label, value }));
        }
        if self.keyless.insert(link, (head, label)).is_none() {
            tables.spend(0)?;
        }
        Ok(None)
    }

    /// Gives an event its class. Nothing happens if `event` is not one that waits for that.
    fn happen(&mut self, event: Guid, class: Guid, tables: &mut Tables) -> Checked<Option<Fact>> {
        let Some(&(moment, Some(entity))) = self.events.get(&event) else { return Ok(None) };
        self.events.remove(&event);
        tables.refund();
        match self.classes.get(&class) {
            Some(Class::Start) => Ok(Some(Fact::Starts(entity, moment))),
            Some(Class::End) => Ok(Some(Fact::Ends(entity, moment))),
            Some(Class::Other) => Ok(None),
            Some(Class::Unknown) if self.classes.contains_key(&START_OF_LIFE) => Ok(None),
            Some(Class::Unknown) => Err(ReadErrorKind::Foreign(
                "its event classes have no names, as in Arm NN 20.02, and only those of a build with 64-bit libstdc++ \
                 can be told by their GUIDs"
                    .to_owned(),
            )),
            None => Err(damaged("an event's class is not declared")),
        }
    }
}
