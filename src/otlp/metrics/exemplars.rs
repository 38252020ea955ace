//! The exported spans that metrics point at.

use crate::otlp::wire::Put;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::otlp) struct Exemplar {
    pub(in crate::otlp) section: usize,
    pub(in crate::otlp) trace_id: u128,
    pub(in crate::otlp) span_id: u64,
    /// Its end, in Unix time.
    pub(in crate::otlp) time: u64,
    pub(in crate::otlp) wall: u64,
    pub(in crate::otlp) has_failed: bool,
}

impl Exemplar {
    pub(super) fn put(&self, field: u64, value: f64, point: &mut Vec<u8>) {
        point.message(field, |exemplar| {
            exemplar.fixed64(2, self.time);
            exemplar.double(3, value);
            exemplar.bytes(4, &self.span_id.to_be_bytes());
            exemplar.bytes(5, &self.trace_id.to_be_bytes());
        });
    }
}

/// The spans that stand for one section.
#[derive(Clone, Copy)]
pub(super) struct Picks {
    pub(super) slowest: Exemplar,
    pub(super) latest: Exemplar,
    pub(super) failed: Option<Exemplar>,
}

impl Picks {
    pub(super) fn merge(self, other: Picks) -> Picks {
        let later = |a: Exemplar, b: Exemplar| if a.time > b.time { a } else { b };
        Picks {
            slowest: if other.slowest.wall > self.slowest.wall { other.slowest } else { self.slowest },
            latest: later(self.latest, other.latest),
            failed: self.failed.into_iter().chain(other.failed).reduce(later),
        }
    }
}

/// By section.
#[derive(Default)]
pub(in crate::otlp) struct Exemplars(pub(super) Vec<Option<Picks>>);

impl Exemplars {
    #[inline]
    pub(in crate::otlp) fn offer(&mut self, span: &Exemplar) {
        if self.0.len() <= span.section {
            self.0.resize(span.section + 1, None);
        }
        let picks = self.0[span.section].get_or_insert(Picks { slowest: *span, latest: *span, failed: None });
        picks.latest = *span;
        if span.wall > picks.slowest.wall {
            picks.slowest = *span;
        }
        if span.has_failed {
            picks.failed = Some(*span);
        }
    }
}
