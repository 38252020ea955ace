//! The envelope of a request, which has the same shape for both signals: one resource with one scope.

use std::sync::Arc;

use super::Signal;
use super::queue::Queue;
use super::wire::{Any, Opened, Put};
use crate::record::Process;

/// A request goes once it has this size, which proxies take by default. Its last item can make it larger.
const FULL: usize = 512 << 10;
/// The fields of `ScopeSpans` and `ScopeMetrics` that hold their items.
pub(super) const ITEM: u64 = 2;

/// The encoded `Resource`.
pub(super) fn resource(process: &Process, own: &[(String, String)]) -> Arc<[u8]> {
    let (service, instance) = (format!("unknown_service:{}", process.name), process.run.to_string());
    let built_in = [
        ("service.name", Any::Text(&service)),
        ("service.instance.id", Any::Text(&instance)),
        ("process.pid", Any::Int(process.pid.into())),
        ("process.executable.name", Any::Text(&process.name)),
        ("telemetry.sdk.name", Any::Text(env!("CARGO_PKG_NAME"))),
        ("telemetry.sdk.language", Any::Text("rust")),
        ("telemetry.sdk.version", Any::Text(env!("CARGO_PKG_VERSION"))),
    ];
    let mut out = Vec::new();
    let built_in = built_in.into_iter().filter(|(key, _)| own.iter().all(|(known, _)| known != key));
    let own = own.iter().map(|(key, value)| (key.as_str(), Any::Text(value)));
    own.chain(built_in).for_each(|(key, value)| out.attribute(1, key, value));
    out.into()
}

/// The request that is being filled.
pub(super) struct Request {
    signal: Signal,
    pub(super) queue: Arc<Queue>,
    /// Items go at its end.
    pub(super) body: Vec<u8>,
    pub(super) items: u64,
    envelope: [Opened; 2],
    /// The length of `body` with no items.
    empty: usize,
}

impl Request {
    pub(super) fn new(signal: Signal, resource: &[u8], queue: Arc<Queue>) -> Request {
        let mut body = Vec::new();
        let of_resource = body.open(1);
        body.bytes(1, resource);
        let of_scope = body.open(2);
        body.message(1, |scope| {
            scope.text(1, env!("CARGO_PKG_NAME"));
            scope.text(2, env!("CARGO_PKG_VERSION"));
        });
        Request { signal, queue, empty: body.len(), body, items: 0, envelope: [of_resource, of_scope] }
    }

    /// A small queue still takes several, so that one can be filled while another is under way.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.body.len() >= FULL.min(self.queue.budget / 4)
    }

    /// Gives it to the queue, unless it is empty. The queue gets a copy, which has no spare capacity.
    pub(super) fn send(&mut self) {
        if self.items > 0 {
            self.envelope.into_iter().for_each(|opened| self.body.close(opened));
            self.queue.push(self.signal, self.body.clone(), std::mem::take(&mut self.items));
        }
        self.body.truncate(self.empty);
    }
}
