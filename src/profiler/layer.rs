//! `tracing`'s spans and events, for the user's own profiler.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::{EventHandle, EventMask, Profiler};
use crate::intake::Marks;
use crate::record::{Value, field};

/// A layer that gives spans to a [`Profiler`] as Begin and End, and events as Add. It needs no recorder.
///
/// A span begins when it is made and ends when it closes, with its name as the tag. An event's tag is its explicit name,
/// or else its message. The [fields](crate::profiler::field) `timeline.type`, `timeline.meta1`, `timeline.meta2` and
/// `timeline.metric` give the rest. Metadata that is recorded later comes with the End, and an event of a settings type
/// has its other fields as data.
///
/// ```
/// use tracing_subscriber::prelude::*;
/// use tracing_timeline::profiler::{EventHandle, EventType, Profiler, ProfilerLayer};
///
/// struct Print;
///
/// impl Profiler for Print {
///     fn begin_event(&self, tag: &str, event_type: EventType, node: i64, _: i64) -> EventHandle {
///         println!("{tag} ({event_type}), node {node}");
///         EventHandle(1)
///     }
///
///     fn end_event(&self, _: EventHandle) {}
/// }
///
/// let _default = tracing_subscriber::registry().with(ProfilerLayer::new(Print)).set_default();
/// tracing::info_span!("CONV_2D", timeline.type = "operator_invoke", timeline.meta1 = 7).in_scope(|| {});
/// ```
#[derive(Debug)]
pub struct ProfilerLayer<P> {
    profiler: P,
    /// Tells its handles from those of other such layers on one Registry.
    id: u64,
}

#[derive(Clone, Copy)]
struct Begun {
    layer: u64,
    handle: EventHandle,
    meta: [i64; 2],
    has_changed: bool,
}

/// A span's extension.
#[derive(Default)]
struct AllBegun(Vec<Begun>);

impl<P> ProfilerLayer<P> {
    /// Gives everything that the layer sees to `profiler`.
    pub fn new(profiler: P) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        // Relaxed: the ids only have to differ.
        ProfilerLayer { profiler, id: NEXT.fetch_add(1, Relaxed) }
    }

    /// The profiler is never called in here, since it might come back to the span's lock.
    fn change<S, R>(&self, id: &Id, ctx: &Context<'_, S>, change: impl FnOnce(&mut Vec<Begun>) -> R) -> Option<R>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let span = ctx.span(id)?;
        let mut extensions = span.extensions_mut();
        if extensions.get_mut::<AllBegun>().is_none() {
            extensions.insert(AllBegun::default());
        }
        extensions.get_mut::<AllBegun>().map(|all| change(&mut all.0))
    }
}

impl<S, P> tracing_subscriber::Layer<S> for ProfilerLayer<P>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    P: Profiler + 'static,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, ctx: Context<'_, S>) {
        let marks = Marks::of(|visitor| attributes.record(visitor));
        let meta = marks.meta.map(Option::unwrap_or_default);
        let handle = self.profiler.begin_event(attributes.metadata().name(), marks.event_type, meta[0], meta[1]);
        self.change(id, &ctx, |all| all.push(Begun { layer: self.id, handle, meta, has_changed: false }));
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, ctx: Context<'_, S>) {
        let new = Marks::of(|visitor| values.record(visitor)).meta;
        self.change(id, &ctx, |all| {
            for begun in all.iter_mut().filter(|begun| begun.layer == self.id && new != [None; 2]) {
                (begun.meta, begun.has_changed) = ([0, 1].map(|at| new[at].unwrap_or(begun.meta[at])), true);
            }
        });
    }

    fn on_close(&self, id: Id, ctx: Context<'_, S>) {
        if let Some(Some(begun)) = self.change(&id, &ctx, |all| all.iter().find(|it| it.layer == self.id).copied()) {
            super::end(&self.profiler, begun.handle, begun.has_changed.then_some(begun.meta.into()));
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (marks, metadata) = (Marks::of(|visitor| event.record(visitor)), event.metadata());
        let mut texts = Texts { wants_all: EventMask::SETTINGS.contains(marks.event_type), ..Texts::default() };
        event.record(&mut texts);
        let is_unnamed = metadata.name() == "log event" || metadata.name().starts_with("event ");
        let tag = texts.message.as_deref().filter(|_| is_unnamed).unwrap_or(metadata.name());
        if texts.wants_all {
            let data = texts.data.iter().map(|(name, value, text)| (*name, value.unwrap_or(Value::Str(text))));
            return self.profiler.add_event_with_data(tag, marks.event_type, &data.collect::<Vec<_>>());
        }
        let [meta1, meta2] = marks.meta.map(Option::unwrap_or_default);
        self.profiler.add_event(tag, marks.event_type, marks.metric, meta1, meta2);
    }
}

/// An event's message and, if they are wanted, its other fields: each as a number, or else as text.
#[derive(Default)]
struct Texts {
    wants_all: bool,
    message: Option<String>,
    data: Vec<(&'static str, Option<Value<'static>>, String)>,
}

impl Texts {
    fn take(&mut self, field: &Field, value: Option<Value<'static>>, text: impl FnOnce() -> String) {
        match field.name() {
            "message" => self.message = Some(text()),
            name if self.wants_all && name != field::TYPE => self.data.push((name, value, text())),
            _ => {}
        }
    }
}

impl Visit for Texts {
    fn record_bool(&mut self, field: &Field, value: bool) {
        self.take(field, Some(Value::Bool(value)), String::new);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.take(field, Some(Value::U64(value)), String::new);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.take(field, Some(Value::I64(value)), String::new);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.take(field, Some(Value::F64(value)), String::new);
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.take(field, None, || value.to_owned());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.take(field, None, || format!("{value:?}"));
    }
}
