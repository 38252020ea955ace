//! For a pipeline that is built on `opentelemetry_sdk` 0.33. Needs the feature `opentelemetry-0_33`.
//!
//! Those crates break with every release, so their types appear in this module alone.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{Event, Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState};
use opentelemetry::{Array, InstrumentationScope, KeyValue, Value};
use opentelemetry_proto::tonic::common::v1::{self as common, any_value};
use opentelemetry_proto::tonic::trace::v1::{self as proto, span, status::StatusCode};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks, SpanProcessor};
use prost::Message;

use super::queue::{Consumer, Outcome, Queue};
use super::{Config, Signal};
use crate::record::trace::TraceContextError;
use crate::record::{self, TraceContext};

/// What a `BatchSpanProcessor` exports at once by default, and a quarter of what its queue holds.
const MOST_SPANS: u64 = 512;

/// Hands the finished spans to `processor`, in place of a collector. Metrics still go to one, unless they are off.
///
/// A thread of the exporter's own calls `on_end` for each span, `force_flush` after each batch, and `shutdown` at the
/// end. `on_start` is never called. Spans count as accepted once a flush has succeeded. Clones of the
/// configuration share the processor, which is not shut down while another still has it.
///
/// ```
/// use opentelemetry_sdk::Resource;
/// use opentelemetry_sdk::trace::{BatchSpanProcessor, SpanExporter};
/// use tracing_timeline::otlp::{Config, sdk_0_33};
///
/// fn start(exporter: impl SpanExporter + 'static) -> tracing_timeline::Builder {
///     let processor = BatchSpanProcessor::builder(exporter).build();
///     let config = Config::from_env().with_metrics(false);
///     let config = sdk_0_33::with_span_processor(config, processor, &Resource::builder().build());
///     // The processor's own threads are recorded like any other, and must not feed it.
///     tracing_timeline::builder().with_otlp(config).with_filter("info,opentelemetry=off")
/// }
/// ```
pub fn with_span_processor(config: Config, mut processor: impl SpanProcessor + 'static, resource: &Resource) -> Config {
    processor.set_resource(resource);
    Config { span_consumer: Some(Arc::new(Bridge(processor))), ..config }
}

/// For a propagator to inject, or to be the parent of a span of the SDK's.
pub fn to_span_context(context: &TraceContext) -> SpanContext {
    let flags = TraceFlags::new(TraceContext::flags_of(context.is_sampled(), context.is_random()));
    SpanContext::new(context.trace_id().into(), context.span_id().into(), flags, false, state(context.tracestate()))
}

/// What a propagator has extracted, for [`Handle::set_parent`](crate::Handle::set_parent).
///
/// # Errors
///
/// [`ZeroId`](TraceContextError::ZeroId) if the propagator has found nothing.
pub fn from_span_context(context: &SpanContext) -> Result<TraceContext, TraceContextError> {
    let trace_id = u128::from_be_bytes(context.trace_id().to_bytes());
    let ours = TraceContext::new(trace_id, u64::from_be_bytes(context.span_id().to_bytes()), false)?;
    Ok(ours.with_flags(context.trace_flags().to_u8()).with_tracestate(&context.trace_state().header()))
}

struct Bridge<P>(P);

impl<P: SpanProcessor> Consumer for Bridge<P> {
    fn most_spans(&self) -> u64 {
        MOST_SPANS
    }

    /// The spans are decoded from the bytes that a collector would get, so that both get the same.
    fn run(self: Arc<Self>, queue: &Queue) {
        let scope =
            InstrumentationScope::builder(env!("CARGO_PKG_NAME")).with_version(env!("CARGO_PKG_VERSION")).build();
        while let Some(batch) = queue.wait_for_next(Signal::Traces) {
            let hand_over = || {
                let traces = proto::TracesData::decode(batch.body).map_err(|error| error.to_string())?;
                let scopes = traces.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
                scopes.flat_map(|scope| scope.spans).for_each(|span| self.0.on_end(span_data(span, &scope)));
                self.0.force_flush().map_err(|error| error.to_string())
            };
            let result = catch_unwind(AssertUnwindSafe(hand_over)).unwrap_or_else(|_| Err("it panicked".into()));
            let problem = result.err().map(|error| format!("the span processor failed: {error}"));
            let rejected = if problem.is_some() { batch.items } else { 0 };
            queue.settle(Signal::Traces, Outcome { rejected, dropped: 0, problem });
        }
        if let Some(Bridge(processor)) = Arc::into_inner(self) {
            // Every span has been flushed, and counted by how that went.
            let _ = processor.shutdown();
        }
    }
}

/// The SDK's rules for an entry are stricter than ours, and it refuses a whole header for one that breaks them.
fn state(header: &str) -> TraceState {
    header.parse().unwrap_or_else(|_| {
        let taken: Vec<&str> = header.split(',').filter(|entry| entry.parse::<TraceState>().is_ok()).collect();
        taken.join(",").parse().unwrap_or_default()
    })
}

fn time(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}

fn span_id(bytes: &[u8]) -> SpanId {
    SpanId::from_bytes(bytes.try_into().unwrap_or_default())
}

fn context(trace: &[u8], span: &[u8], flags: u32, header: &str) -> SpanContext {
    let trace = TraceId::from_bytes(trace.try_into().unwrap_or_default());
    SpanContext::new(trace, span_id(span), TraceFlags::new(flags as u8), false, state(header))
}

fn value(any: common::AnyValue) -> Option<Value> {
    Some(match any.value? {
        any_value::Value::StringValue(text) => text.into(),
        any_value::Value::BoolValue(value) => value.into(),
        any_value::Value::IntValue(value) => value.into(),
        any_value::Value::DoubleValue(value) => value.into(),
        // The SDK has no such type.
        any_value::Value::BytesValue(bytes) => record::Value::Bytes(&bytes).to_string().into(),
        any_value::Value::ArrayValue(array) => {
            Value::Array(Array::String(array.values.into_iter().filter_map(value).map(Into::into).collect()))
        }
        _ => return None,
    })
}

fn attributes(all: Vec<common::KeyValue>) -> Vec<KeyValue> {
    all.into_iter().filter_map(|pair| Some(KeyValue::new(pair.key, value(pair.value?)?))).collect()
}

fn span_data(span: proto::Span, scope: &InstrumentationScope) -> SpanData {
    let span_kind = match span.kind() {
        span::SpanKind::Server => SpanKind::Server,
        span::SpanKind::Client => SpanKind::Client,
        span::SpanKind::Producer => SpanKind::Producer,
        span::SpanKind::Consumer => SpanKind::Consumer,
        span::SpanKind::Internal | span::SpanKind::Unspecified => SpanKind::Internal,
    };
    let status = span.status.map_or(Status::Unset, |status| match status.code() {
        StatusCode::Unset => Status::Unset,
        StatusCode::Ok => Status::Ok,
        StatusCode::Error => Status::error(status.message),
    });
    let (mut events, mut links) = (SpanEvents::default(), SpanLinks::default());
    (events.dropped_count, links.dropped_count) = (span.dropped_events_count, span.dropped_links_count);
    events.events.extend(span.events.into_iter().map(|event| {
        Event::new(event.name, time(event.time_unix_nano), attributes(event.attributes), event.dropped_attributes_count)
    }));
    let link =
        |link: &span::Link| Link::with_context(context(&link.trace_id, &link.span_id, link.flags, &link.trace_state));
    links.links.extend(span.links.iter().map(link));
    SpanData {
        span_context: context(&span.trace_id, &span.span_id, span.flags, &span.trace_state),
        parent_span_id: span_id(&span.parent_span_id),
        parent_span_is_remote: span.flags & proto::SpanFlags::ContextIsRemoteMask as u32 != 0,
        span_kind,
        name: span.name.into(),
        start_time: time(span.start_time_unix_nano),
        end_time: time(span.end_time_unix_nano),
        attributes: attributes(span.attributes),
        dropped_attributes_count: span.dropped_attributes_count,
        events,
        links,
        status,
        instrumentation_scope: scope.clone(),
    }
}
