//! What the JSON of the commands shares, so that one thing has the same keys in all. Times are whole nanoseconds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use tracing_timeline::analysis::{Name, Overview};
use tracing_timeline::record::Group;
use tracing_timeline::stats::Distribution;

/// For a command that has no third format.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
}

/// The keys that say which section an object is about.
#[derive(Default, Serialize)]
pub struct Section<'a> {
    section: Option<String>,
    name: Option<&'a str>,
    group: Option<String>,
    target: Option<&'a str>,
    file: Option<&'a str>,
    line: Option<u32>,
}

impl<'a> From<&'a Name> for Section<'a> {
    fn from(name: &'a Name) -> Self {
        let callsite = name.callsite();
        Section {
            section: Some(name.label()),
            name: callsite.map(|callsite| callsite.name.as_str()),
            group: name.group().map(Group::to_string),
            target: callsite.map(|callsite| callsite.target.as_str()),
            file: callsite.and_then(|callsite| callsite.file.as_deref()),
            line: callsite.and_then(|callsite| callsite.line),
        }
    }
}

/// The keys that say how far the answer from a timeline can be trusted.
#[derive(Serialize)]
pub struct Head {
    complete: bool,
    lost_records: u64,
    elapsed_ns: u128,
    warnings: Vec<String>,
}

impl Head {
    pub fn new(overview: &Overview, warnings: Vec<String>) -> Head {
        let Overview { is_complete: complete, lost_records, elapsed, .. } = *overview;
        Head { complete, lost_records, elapsed_ns: elapsed.as_nanos(), warnings }
    }
}

/// A distribution of durations.
#[derive(Serialize)]
pub struct Times {
    count: u64,
    sum_ns: u128,
    min_ns: u128,
    mean_ns: u128,
    p50_ns: u128,
    p90_ns: u128,
    p99_ns: u128,
    p999_ns: u128,
    max_ns: u128,
    ema_ns: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    buckets: Option<Vec<Bucket>>,
}

#[derive(Serialize)]
struct Bucket {
    low_ns: u128,
    high_ns: u128,
    count: u64,
}

pub fn times(all: &Distribution, with_buckets: bool) -> Times {
    let buckets = all.buckets().map(|bucket| Bucket {
        low_ns: bucket.low.as_nanos(),
        high_ns: bucket.high.as_nanos(),
        count: bucket.count,
    });
    let [p50_ns, p90_ns, p99_ns, p999_ns] = [50.0, 90.0, 99.0, 99.9].map(|percent| all.percentile(percent).as_nanos());
    let [sum_ns, min_ns, mean_ns, max_ns, ema_ns] =
        [all.sum(), all.min(), all.mean(), all.max(), all.ema()].map(|time| time.as_nanos());
    let buckets = with_buckets.then(|| buckets.collect());
    Times { count: all.count(), sum_ns, min_ns, mean_ns, p50_ns, p90_ns, p99_ns, p999_ns, max_ns, ema_ns, buckets }
}

pub type Fields<'a> = BTreeMap<&'a str, &'a str>;

pub fn fields(fields: &[(String, String)]) -> Fields<'_> {
    fields.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect()
}

pub fn write(document: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, document)?;
    writeln!(out)
}
