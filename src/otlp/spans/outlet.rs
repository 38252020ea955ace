//! Where the spans that are to be exported go.

use std::time::{Duration, Instant};

use crate::otlp::metrics::{Exemplar, Exemplars};
use crate::otlp::request::Request;
use crate::otlp::{Config, Signal};

pub(super) struct Outlet {
    request: Request,
    /// When the request got its first span.
    since: Instant,
    delay: Duration,
    most_spans: u64,
    /// Since the queue was last told.
    dropped: u64,
    pub(super) exemplars: Exemplars,
}

impl Outlet {
    pub(super) fn new(request: Request, config: &Config) -> Outlet {
        let (delay, most_spans) = (config.batch_delay, config.batch_spans);
        Outlet { request, since: Instant::now(), delay, most_spans, dropped: 0, exemplars: Exemplars::default() }
    }

    /// `write` puts one span. Room in the queue is made sure of here, so that no exemplar names a span that had none.
    #[inline]
    pub(super) fn add(&mut self, exemplar: &Exemplar, write: impl FnOnce(&mut Vec<u8>)) {
        let (start, request) = (self.request.body.len(), &mut self.request);
        write(&mut request.body);
        if !request.queue.has_room(Signal::Traces, request.body.len()) {
            request.body.truncate(start);
            self.dropped += 1;
            return;
        }
        self.exemplars.offer(exemplar);
        request.items += 1;
        if request.is_full() || request.items >= self.most_spans {
            request.send();
        } else if request.items == 1 {
            self.since = Instant::now();
        }
    }

    pub(super) fn count_dropped(&self, spans: u64, cause: &str) {
        if spans > 0 {
            self.request.queue.count_dropped(Signal::Traces, spans, cause);
        }
    }

    /// Sends a request that is not full, if it has waited long enough or `at_once`.
    pub(super) fn flush(&mut self, at_once: bool) {
        if at_once || self.since.elapsed() >= self.delay {
            self.request.send();
        }
        let dropped = std::mem::take(&mut self.dropped);
        self.count_dropped(dropped, "the queue is at its budget");
    }
}
