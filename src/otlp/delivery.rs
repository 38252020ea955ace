//! What became of what was to be exported.

use std::fmt;

/// What became of the spans and the metrics' data points of an export. It prints as one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The spans that sampling chose.
    pub spans: Counts,
    /// The data points.
    pub points: Counts,
}

/// The items of one signal. Each is accepted, rejected, dropped or pending.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Taken by the collector.
    pub accepted: u64,
    /// Refused by the collector: in a partial success, or with an error that the specification forbids to retry.
    pub rejected: u64,
    /// Given up: there was no room for them, or no answer within the retry limit or by the end of the run.
    pub dropped: u64,
    /// Still waiting or under way. None are, once the run has ended.
    pub pending: u64,
    /// How often a request was sent again.
    pub retries: u64,
    /// What went wrong last, if anything did. It holds no header's value.
    pub problem: Option<String>,
}

impl Counts {
    /// The items that were rejected or dropped, or are pending.
    pub fn missing(&self) -> u64 {
        self.rejected + self.dropped + self.pending
    }
}

impl Delivery {
    /// Whether the collector has accepted everything.
    pub fn is_complete(&self) -> bool {
        self.spans.missing() == 0 && self.points.missing() == 0
    }
}

/// `7 accepted, 2 dropped (the cause)`.
impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} accepted", self.accepted)?;
        let others = [(self.rejected, "rejected"), (self.dropped, "dropped"), (self.pending, "pending")];
        others.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, fate)| write!(f, ", {count} {fate}"))?;
        self.problem.iter().filter(|_| self.missing() > 0).try_for_each(|problem| write!(f, " ({problem})"))
    }
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "spans: {}; metric points: {}", self.spans, self.points)
    }
}
