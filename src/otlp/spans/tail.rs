//! Sampling after the fact: the parts of traces that wait to see whether they are slow or fail.

use std::cmp::Reverse;

use super::outlet::Outlet;
use crate::otlp::Config;
use crate::otlp::metrics::Exemplar;

/// A local root and all that is below it.
#[derive(Default)]
struct Part {
    /// Its calls that have not ended. With none, the place is free.
    open: usize,
    /// The root's Begin, until it ends.
    root_since: Option<u64>,
    is_kept: bool,
    /// Its ended spans, encoded.
    bytes: Vec<u8>,
    /// Where each of them ends.
    spans: Vec<(usize, Exemplar)>,
    /// Spans that were given up at the budget. They are a loss only if the part is kept after all.
    evicted: u64,
}

impl Part {
    fn size(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<(usize, Exemplar)>()
    }
}

pub(super) struct Tail {
    slow: Option<u64>,
    errors: bool,
    budget: usize,
    held: usize,
    parts: Vec<Part>,
    free: Vec<usize>,
}

impl Tail {
    pub(super) fn new(config: &Config) -> Tail {
        let slow = config.keep_slow.map(|threshold| threshold.as_nanos().try_into().unwrap_or(u64::MAX));
        let (errors, budget) = (config.keep_errors, config.keep_budget);
        Tail { slow, errors, budget, held: 0, parts: Vec::new(), free: Vec::new() }
    }

    /// A part for a root that began at `time`. `None` if nothing is kept after the fact.
    pub(super) fn start(&mut self, time: u64) -> Option<usize> {
        (self.slow.is_some() || self.errors).then(|| {
            let index = self.free.pop().unwrap_or_else(|| {
                self.parts.push(Part::default());
                self.parts.len() - 1
            });
            self.parts[index] = Part { open: 1, root_since: Some(time), ..Part::default() };
            index
        })
    }

    pub(super) fn join(&mut self, index: usize) {
        self.parts[index].open += 1;
    }

    pub(super) fn leave(&mut self, index: usize) {
        self.parts[index].open -= 1;
        if self.parts[index].open == 0 {
            self.held -= std::mem::take(&mut self.parts[index]).size();
            self.free.push(index);
        }
    }

    /// One of the part's calls has ended, and `write` puts its span.
    pub(super) fn end(
        &mut self,
        index: usize,
        (span, is_root): (&Exemplar, bool),
        outlet: &mut Outlet,
        write: impl FnOnce(&mut Vec<u8>),
    ) {
        self.parts[index].root_since.take_if(|_| is_root);
        if (self.errors && span.has_failed) || (is_root && self.is_slow(span.wall)) {
            self.keep(index, outlet);
        }
        let part = &mut self.parts[index];
        if part.is_kept {
            outlet.add(span, write);
        } else if part.open > 1 {
            let before = part.size();
            write(&mut part.bytes);
            part.spans.push((part.bytes.len(), *span));
            self.held += part.size() - before;
        }
        self.leave(index);
    }

    fn is_slow(&self, wall: u64) -> bool {
        self.slow.is_some_and(|threshold| wall > threshold)
    }

    fn take_spans(&mut self, index: usize) -> (Vec<u8>, Vec<(usize, Exemplar)>) {
        let part = &mut self.parts[index];
        self.held -= part.size();
        (std::mem::take(&mut part.bytes), std::mem::take(&mut part.spans))
    }

    fn keep(&mut self, index: usize, outlet: &mut Outlet) {
        let ((bytes, spans), mut start) = (self.take_spans(index), 0);
        for (end, span) in spans {
            outlet.add(&span, |out| out.extend_from_slice(&bytes[start..end]));
            start = end;
        }
        self.parts[index].is_kept = true;
        outlet.count_dropped(std::mem::take(&mut self.parts[index].evicted), "waiting traces were at the keep budget");
    }

    /// Over the budget, the largest parts give up their spans, so that one long trace does not starve the others. One
    /// whose root has been open for longer than the threshold is kept instead.
    #[inline]
    pub(super) fn make_room(&mut self, now: u64, outlet: &mut Outlet) {
        if self.held <= self.budget {
            return;
        }
        let mut largest: Vec<usize> = (0..self.parts.len()).filter(|&index| self.parts[index].size() > 0).collect();
        largest.sort_by_key(|&index| Reverse(self.parts[index].size()));
        for index in largest {
            if self.parts[index].root_since.is_some_and(|since| self.is_slow(now.saturating_sub(since))) {
                self.keep(index, outlet);
            } else {
                self.parts[index].evicted += self.take_spans(index).1.len() as u64;
            }
            // Well below the budget, so that this search is rare.
            if self.held <= self.budget / 4 * 3 {
                break;
            }
        }
    }
}
