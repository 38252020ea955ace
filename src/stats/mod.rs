//! Statistics for each section, from a running program or from a capture.
//!
//! A [`Snapshot`] comes from [`Handle::snapshot`](crate::Handle::snapshot) while the program runs, or from a [`Replay`]
//! of its records. Both use the same arithmetic, so they give the same counts and times.

mod average;
mod breakdown;
mod buckets;
mod by_section;
mod calls;
mod counters;
mod delta;
#[cfg(all(feature = "control", unix))]
mod difference;
mod merge;
#[cfg(any(feature = "otlp", feature = "prometheus"))]
pub(crate) mod metric_names;
mod replay;
mod reported;
mod run;
mod series;
mod shared;
mod snapshot;
mod spread;
pub(crate) mod table;
pub(crate) mod text;
mod totals;
pub(crate) mod warnings;

pub use breakdown::{Breakdown, BreakdownKey, BreakdownRow};
pub(crate) use calls::{Call, Frame, LastStart, LoggedStarts, ThreadTimes};
pub use counters::CounterStats;
pub(crate) use delta::StatsDelta;
#[cfg(feature = "analysis")]
pub(crate) use merge::align_callsites;
pub use replay::Replay;
pub use reported::{Reported, ReportedCount};
pub use run::{OpenCall, Report, Run, Source};
pub(crate) use shared::SharedHistograms;
pub use snapshot::{EventStats, SectionStats, Snapshot, SortKey};
pub use spread::Spread;
pub use table::Table;
pub(crate) use text::{Escaped, Readable};
pub(crate) use totals::{CopyBuckets, Totals};

pub use crate::record::distribution::{Bucket, Distribution};
pub use crate::record::histogram::{Histogram, ValueBucket};
pub use crate::record::statistics::Figures;
