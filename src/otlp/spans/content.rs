//! What fields and events make of a span, by the conventions of `tracing-opentelemetry`.

use tracing_core::Level;

use crate::otlp::attributes::{MOST_BYTES, Row, Rules, label, text_of};
use crate::otlp::config::Limits;
use crate::otlp::wire::{Any, Put};
use crate::record::{Callsite, Fields, Value};

/// From OTLP's number 1 on.
const KINDS: [&str; 5] = ["internal", "server", "client", "producer", "consumer"];

impl Limits {
    pub(super) fn of_span(&self) -> Rules {
        Rules { field: 9, count: self.attributes, text: self.text }
    }

    fn of_event(&self) -> Rules {
        Rules { field: 3, count: self.event_attributes, text: self.text }
    }
}

/// What all spans or events of one callsite share.
pub(super) struct Site {
    name: String,
    pub(super) attributes: Row,
    is_error: bool,
}

impl Site {
    pub(super) fn of_span(callsite: &Callsite, limits: &Limits) -> Site {
        let attributes = Row::of_callsite(callsite, limits.of_span());
        Site { name: label(&callsite.name).to_owned(), attributes, is_error: false }
    }

    pub(super) fn of_event(callsite: &Callsite, limits: &Limits) -> Site {
        let mut attributes = Row::of_callsite(callsite, limits.of_event());
        attributes.set("level", Any::Text(callsite.level.as_str()), limits.of_event().unlimited());
        let place = callsite.file.as_ref().zip(callsite.line).map(|(file, line)| format!("{file}:{line}"));
        // As `tracing` names an event that has no name of its own.
        let prefix = if place.as_ref() == Some(&callsite.name) { "event " } else { "" };
        Site {
            name: format!("{prefix}{}", label(&callsite.name)),
            attributes,
            is_error: callsite.level == Level::ERROR,
        }
    }
}

/// OTLP's status codes.
#[derive(Clone, Copy, Default, PartialEq)]
enum Status {
    #[default]
    Unset = 0,
    Ok = 1,
    Error = 2,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    kept: u32,
    dropped: u32,
}

#[derive(Default)]
pub(super) struct Content {
    /// From `otel.name`, or empty.
    name: String,
    /// An index into `KINDS`.
    kind: usize,
    status: Status,
    description: String,
    pub(super) attributes: Row,
    /// The encoded events and links.
    pub(super) extras: Vec<u8>,
    events: Tally,
    links: Tally,
}

impl Content {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.name.clear();
        self.description.clear();
        self.attributes.clear();
        self.extras.clear();
        (self.kind, self.status, self.events, self.links) = Default::default();
    }

    pub(super) fn capacity(&self) -> usize {
        self.name.capacity() + self.description.capacity() + self.attributes.bytes.capacity() + self.extras.capacity()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.status == Status::Error
    }

    /// "Ok" is final, as the specification has it. An error with no description leaves an earlier one's.
    fn fail(&mut self, description: &str) {
        if self.status != Status::Ok {
            self.status = Status::Error;
            if !description.is_empty() {
                label(description).clone_into(&mut self.description);
            }
        }
    }

    pub(super) fn add_fields(&mut self, fields: Fields<'_>, limits: &Limits) {
        for field in fields.iter() {
            match field.name {
                "otel.name" => label(&text_of(&field)).clone_into(&mut self.name),
                "otel.kind" => {
                    let text = text_of(&field);
                    self.kind = KINDS.iter().position(|kind| kind.eq_ignore_ascii_case(&text)).unwrap_or(self.kind);
                }
                "otel.status_code" => match text_of(&field) {
                    text if text.eq_ignore_ascii_case("ok") => self.status = Status::Ok,
                    text if text.eq_ignore_ascii_case("error") => self.fail(""),
                    _ => {}
                },
                "otel.status_description" => self.fail(&text_of(&field)),
                _ => self.attributes.set_field(&field, limits.of_span()),
            }
        }
    }

    /// An event that is not kept still sets the status.
    pub(super) fn add_event(&mut self, site: &Site, time: u64, fields: Fields<'_>, room: Room<'_>) {
        let Room { limits, bytes, scratch } = room;
        let (rules, is_kept) = (limits.of_event(), self.events.kept < limits.events);
        let mut name = None;
        scratch.clear();
        if site.is_error {
            self.fail("");
        }
        for field in fields.iter() {
            match (field.name, field.value) {
                ("message", _) => name = Some(text_of(&field)).filter(|text| !text.is_empty()),
                ("error", Value::Str(_) | Value::Debug(_)) if name.is_none() => {
                    let message = text_of(&field);
                    self.fail(&message);
                    scratch.set("exception.message", Any::Text(&message), rules);
                    name = Some("exception".into());
                }
                (_, value) => {
                    if matches!(value, Value::Error(_)) {
                        self.attributes.set_exception(&field, limits.of_span());
                    }
                    if is_kept {
                        scratch.set_field(&field, rules);
                    }
                }
            }
        }
        add(&mut self.extras, &mut self.events, limits.events, bytes, 11, |event| {
            scratch.offer_all(&site.attributes, rules);
            event.fixed64(1, time);
            event.text(2, name.as_deref().unwrap_or(&site.name));
            event.extend_from_slice(&scratch.bytes);
            put_dropped(event, 4, scratch.dropped);
        });
    }

    /// `write` puts the fields of a `Link`.
    pub(super) fn add_link(&mut self, room: Room<'_>, write: impl FnOnce(&mut Vec<u8>)) {
        add(&mut self.extras, &mut self.links, room.limits.links, room.bytes, 13, write);
    }

    /// For a link whose other end is not known.
    pub(super) fn drop_link(&mut self) {
        self.links.dropped = self.links.dropped.saturating_add(1);
    }

    /// Puts its fields of a `Span`.
    #[inline]
    pub(super) fn put(&self, site: &Site, span: &mut Vec<u8>) {
        span.text(5, if self.name.is_empty() { &site.name } else { &self.name });
        span.number(6, self.kind as u64 + 1);
        span.extend_from_slice(&self.attributes.bytes);
        span.extend_from_slice(&self.extras);
        put_dropped(span, 10, self.attributes.dropped);
        put_dropped(span, 12, self.events.dropped);
        put_dropped(span, 14, self.links.dropped);
        if self.status != Status::Unset {
            span.message(15, |status| {
                status.text(2, if self.has_failed() { &self.description } else { "" });
                status.number(3, self.status as u64);
            });
        }
    }
}

/// What an event or a link may take.
pub(super) struct Room<'a> {
    pub(super) limits: &'a Limits,
    pub(super) bytes: usize,
    pub(super) scratch: &'a mut Row,
}

fn add(out: &mut Vec<u8>, tally: &mut Tally, limit: u32, room: usize, field: u64, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    if tally.kept < limit {
        out.message(field, write);
        if out.len() <= MOST_BYTES.min(start + room) {
            tally.kept += 1;
            return;
        }
        out.truncate(start);
        out.shrink_to(2 * start);
    }
    tally.dropped = tally.dropped.saturating_add(1);
}

#[inline(always)]
fn put_dropped(out: &mut Vec<u8>, field: u64, count: u32) {
    if count > 0 {
        out.number(field, count.into());
    }
}
