//! A finding as sentences.

use super::{Cause, CauseKind, FEWEST_CALLS, Marker, Tail, Verdict};
use crate::analysis::Name;
use crate::stats::{Escaped, Readable};

impl Tail {
    /// The finding in one sentence, with control characters escaped: "Slow \`request\` calls take 41.0 ms more; 39.0 ms
    /// of that is waiting in \`auth\`."
    pub fn summary(&self) -> String {
        let Some(section) = self.section.as_ref().map(Escaped) else {
            return "There are too few calls to compare: none has ended.".to_owned();
        };
        let (calls, extra) = (self.wall.count(), self.extra());
        let Some((first, others)) = self.causes.split_first() else {
            return match self.verdict {
                Verdict::TooFewCalls => {
                    format!(
                        "There are too few calls to compare: `{section}` has {calls}, and {FEWEST_CALLS} are needed."
                    )
                }
                _ => format!(
                    "Nothing stands out: the slowest `{section}` calls take {}, and typical ones {}.",
                    Readable(if self.slow.calls > 0 { self.slow.mean } else { self.wall.max() }),
                    Readable(self.typical.mean)
                ),
            };
        };
        let amount = match Readable(first.extra).to_string() {
            part if first.extra >= extra || part == Readable(extra).to_string() => "all".to_owned(),
            part => part,
        };
        let rest = match others.first() {
            _ if first.extra < extra / 4 => ", and the rest is spread thinly".to_owned(),
            Some(next) if first.extra < extra && next.extra >= extra / 5 => {
                format!(", and {} is {}", Readable(next.extra), next.with_calls())
            }
            _ => String::new(),
        };
        format!(
            "Slow `{section}` calls take {} more; {amount} of that is {}{rest}.",
            Readable(extra),
            first.with_calls()
        )
    }

    /// What was compared, in one sentence, unless nothing was.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn basis(&self) -> Option<String> {
        (self.verdict == Verdict::Explained).then(|| {
            format!(
                "The slowest {} of {} calls take{} {}, and {} typical ones {}.",
                self.slow.calls,
                self.wall.count(),
                if self.slow.calls == 1 { "s" } else { "" },
                Readable(self.slow.mean),
                self.typical.calls,
                Readable(self.typical.mean)
            )
        })
    }

    /// A line for each field value and event that marks the slow calls: "tenant=acme: 94% against 3%".
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn markers(&self) -> Vec<String> {
        let line = |marker: &Marker| {
            let what = match &marker.value {
                Some(value) => format!("{}={value}", marker.name),
                None => format!("the event \"{}\"", marker.name),
            };
            let is_own = self.section.as_ref().is_some_and(|own| own.callsite() == marker.section.callsite());
            let place = if is_own { String::new() } else { format!(" in `{}`", marker.section) };
            let [slow, others] = [marker.slow_share, marker.other_share].map(|share| {
                if share > 0.0 && share < 0.0095 {
                    format!("{:.1}%", (100.0 * share).max(0.1))
                } else {
                    format!("{:.0}%", 100.0 * share)
                }
            });
            Escaped(format!("{what}{place}: {slow} against {others}")).to_string()
        };
        self.fields.iter().chain(&self.events).map(line).collect()
    }

    /// What a reader must know before trusting the finding, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let large = format!(
            "The calls are too large to follow whole: the time of {} of their descendants counts for their callers.",
            self.calls_not_followed
        );
        self.overview.warnings().into_iter().chain((self.calls_not_followed > 0).then_some(large)).collect()
    }
}

impl Cause {
    /// "work in \`render\`" or "waiting in \`auth\`", with control characters escaped.
    // Shared with the command, and no part of the API.
    #[doc(hidden)]
    pub fn describe(&self) -> String {
        let what = if self.kind == CauseKind::Idle { "waiting" } else { "work" };
        format!("{what} in `{}`", Escaped(&self.section))
    }

    fn with_calls(&self) -> String {
        let count = |calls: f64| if calls < 9.95 { (calls * 10.0).round() / 10.0 } else { calls.round() };
        let (slow, typical) = (count(self.slow_calls), count(self.typical_calls));
        match self.describe() {
            text if slow < 1.5 * typical || slow == 0.0 => text,
            text if typical == 0.0 && slow <= 1.0 => format!("{text}, which typical calls skip"),
            text => format!("{text}, with {slow} calls instead of {typical}"),
        }
    }
}

pub(super) fn suggest(similar: &[Name]) -> String {
    let names: Vec<String> = similar.iter().map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "there are none".to_owned() } else { format!("try {}", names.join(", ")) }
}
