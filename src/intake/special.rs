//! Fields whose names mean something to us: an event type, metadata, or a counter.

use std::fmt::{self, Write};
use std::sync::{Arc, OnceLock};

use tracing_core::Metadata;
use tracing_core::field::{Field, Visit};

use super::FieldRules;
use super::limited::adding;
use crate::counters::{Fed, UNRECORDED};
use crate::record::{CounterKind, EventType, FieldWriter, Number, TextKind, field};
use crate::recorder::Recorder;

/// What the fields of a span or an event say that TensorFlow Lite's events have.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) event_type: EventType,
    pub(crate) meta: [Option<i64>; 2],
    pub(crate) metric: u64,
}

impl Marks {
    pub(crate) fn of(values: impl FnOnce(&mut dyn Visit)) -> Marks {
        let mut marks = Marks::default();
        values(&mut marks);
        marks
    }
}

/// A type that there is none of counts as the default.
impl Visit for Marks {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            field::TYPE => self.event_type = value.try_into().ok().and_then(EventType::from_bit).unwrap_or_default(),
            field::META1 => self.meta[0] = Some(value as i64),
            field::META2 => self.meta[1] = Some(value as i64),
            field::METRIC => self.metric = value,
            _ => {}
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_u64(field, value as u64);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == field::TYPE {
            self.event_type = value.parse().unwrap_or_default();
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == field::TYPE {
            let mut bytes = Vec::new();
            let mut writer = FieldWriter::new(&mut bytes, 0, TextKind::Debug, 64);
            let _too_long = write!(writer, "{value:?}");
            writer.finish(false);
            if let Some((_, value, _)) = crate::record::Fields::take(&mut &bytes[..]) {
                self.record_str(field, &value.to_string());
            }
        }
    }
}

/// A callsite that has the field for the type is one site for each type that it is used with.
pub(super) struct ByType<S>([OnceLock<S>; EventType::ALL.len()]);

impl<S> ByType<S> {
    pub(super) fn of(metadata: &Metadata<'_>) -> Option<Box<Self>> {
        metadata.fields().field(field::TYPE).map(|_| Box::new(ByType(Default::default())))
    }

    pub(super) fn get(&self, event_type: EventType, make: impl FnOnce() -> S) -> Option<&S> {
        let site = &self.0[event_type.index()];
        site.get().or_else(|| adding(|| site.get_or_init(make)))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &S> {
        self.0.iter().filter_map(OnceLock::get)
    }
}

/// The kind and the name of the counter that a field feeds.
fn counter_of(field: &str) -> Option<(CounterKind, &str)> {
    let (prefix, name) = field.split_once('.')?;
    CounterKind::ALL.into_iter().find(|kind| kind.as_str() == prefix).map(|kind| (kind, name))
}

/// By field index: the counters that an event's fields feed. A counter that could not be made is `Some(None)`.
pub(super) struct Feeds(Box<[Option<Option<Arc<Fed>>>]>);

impl Feeds {
    pub(super) fn has_any(metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.fields().iter().any(|field| counter_of(field.name()).is_some())
    }

    pub(super) fn of(metadata: &Metadata<'_>, rules: &FieldRules, recorder: &Recorder) -> Option<Feeds> {
        let feed = |field: Field| {
            let (kind, name) = counter_of(field.name()).filter(|_| !rules.hides(field.name()))?;
            Some(recorder.counters.fed(name, kind))
        };
        Feeds::has_any(metadata).then(|| Feeds(metadata.fields().iter().map(feed).collect()))
    }

    pub(super) fn feed(&self, recorder: &Recorder, values: impl FnOnce(&mut dyn Visit)) {
        values(&mut Feeder(self, recorder));
    }
}

struct Feeder<'a>(&'a Feeds, &'a Recorder);

impl Feeder<'_> {
    fn take(&self, field: &Field, value: Option<Number>) {
        if let Some(Some(fed)) = self.0.0.get(field.index())
            && !fed.as_ref().zip(value).is_some_and(|(fed, value)| fed.feed(value))
        {
            self.1.counters.count(UNRECORDED);
        }
    }
}

impl Visit for Feeder<'_> {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.take(field, Some(value.into()));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.take(field, Some(value.into()));
    }

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.take(field, value.try_into().ok().map(Number::Int));
    }

    fn record_i128(&mut self, field: &Field, value: i128) {
        self.take(field, Some(Number::Int(value)));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.take(field, Some(value.into()));
    }

    fn record_debug(&mut self, field: &Field, _: &dyn fmt::Debug) {
        self.take(field, None);
    }
}
