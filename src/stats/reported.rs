//! The statuses and settings of a run.

use std::collections::BTreeMap;

use super::breakdown::{COPIES, ROW};
use crate::record::{Callsite, EventMask, EventType, Fields, Status, Value, field};
use crate::stream::{Share, weight};

/// Further ones are only counted.
const MOST_NOTES: usize = 4096;
/// What each setting takes in all copies, besides its text.
const SETTING: usize = 512;

/// What an event has reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reported {
    /// A status.
    #[non_exhaustive]
    Status {
        /// Its source and code.
        status: Status,
        /// The node, if it is an operator's.
        node: Option<i64>,
        /// The subgraph of that node.
        subgraph: Option<i64>,
    },
    /// How a [run](EventType::RuntimeInstrumentation) has ended.
    #[non_exhaustive]
    RunStatus {
        /// The delegate's status.
        delegate: i64,
        /// The interpreter's status.
        interpreter: i64,
    },
    /// Names and values, as text.
    Settings(Vec<(String, String)>),
}

/// One status or one set of settings, and how often it came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReportedCount {
    /// The tag of its events.
    pub tag: String,
    /// Their type.
    pub event_type: EventType,
    /// What they reported.
    pub reported: Reported,
    /// How many there were.
    pub count: u64,
}

#[derive(Default)]
pub(super) struct Notes {
    counts: BTreeMap<(String, EventType, Reported), u64>,
    pub(super) unlisted: u64,
    share: Share,
}

/// The metadata that these fields give, over what there was.
pub(super) fn metadata(fields: Fields<'_>, [meta1, meta2]: [i64; 2]) -> [i64; 2] {
    [number(fields, field::META1).unwrap_or(meta1), number(fields, field::META2).unwrap_or(meta2)]
}

fn number(fields: Fields<'_>, name: &str) -> Option<i64> {
    match fields.get(name)? {
        Value::I64(value) => Some(value),
        Value::U64(value) => Some(value as i64),
        _ => None,
    }
}

impl Notes {
    pub(super) fn within(share: Share) -> Notes {
        Notes { share, ..Notes::default() }
    }

    pub(super) fn event(&mut self, callsite: &Callsite, fields: Fields<'_>) {
        let reported = if EventMask::STATUSES.contains(callsite.event_type) {
            let [node, subgraph] = metadata(fields, [0; 2]);
            let status = number(fields, field::METRIC).unwrap_or(0) as u64;
            let (node, subgraph) = (node != -1).then_some((node, subgraph)).unzip();
            Reported::Status { status: status.into(), node, subgraph }
        } else if EventMask::SETTINGS.contains(callsite.event_type) {
            let settings = fields.iter().filter(|field| ![field::TYPE, "message"].contains(&field.name));
            Reported::Settings(settings.map(|field| (field.name.to_owned(), field.text())).collect())
        } else {
            return;
        };
        self.report((callsite.name.clone(), callsite.event_type, reported), 1);
    }

    pub(super) fn report(&mut self, key: (String, EventType, Reported), count: u64) {
        let settings = if let Reported::Settings(settings) = &key.2 { &settings[..] } else { &[] };
        let size = || {
            let settings = settings.iter().map(|(name, value)| SETTING + COPIES * (weight(name) + weight(value)));
            ROW + COPIES * weight(&key.0) + settings.sum::<usize>()
        };
        // Names have been copied and are compared, though the record has only their ids.
        self.share.search((key.0.len() + settings.iter().map(|(name, _)| name.len()).sum::<usize>()) / 64);
        let has_room = self.counts.contains_key(&key) || (self.counts.len() < MOST_NOTES && self.share.grow(size()));
        *(if has_room { self.counts.entry(key).or_default() } else { &mut self.unlisted }) += count;
    }

    pub(super) fn merge(&mut self, other: &Notes) {
        self.unlisted += other.unlisted;
        other.counts.iter().for_each(|(key, &count)| self.report(key.clone(), count));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = ReportedCount> {
        self.counts.iter().map(|(key, &count)| {
            let (tag, event_type, reported) = key.clone();
            ReportedCount { tag, event_type, reported, count }
        })
    }
}
