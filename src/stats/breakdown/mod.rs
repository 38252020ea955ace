//! Sums up calls by event type, or by tag and node, as TensorFlow Lite's profiler does.

mod open;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;
use std::{fmt, io};

use open::Open;

use super::reported::{Metadata, ReportCounts, Reported, ReportedCount};
use super::spread::Spread;
use crate::record::{CallId, Callsite, EventType, Group, Outcome, Record, SectionId, Sink, Timestamp, sorting};
use crate::stream::{Budget, CallMap, Catalog, ChargedMap, Share, estimates};

/// Beyond this many rows, the further nodes of a tag share one row.
const MAX_ROWS: usize = 1 << 17;

/// How a [`Breakdown`] groups calls into rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BreakdownKey {
    /// One row for each event type.
    Type,
    /// One row for each tag, type, node and subgraph. The last two are the call's metadata when it ends.
    Tag,
}

/// One row of a [`Breakdown`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BreakdownRow {
    /// The event type of its calls.
    pub event_type: EventType,
    /// Their tag, or their span's label. `None` with [`BreakdownKey::Type`].
    pub tag: Option<String>,
    /// Their node. `None` with [`BreakdownKey::Type`], and for calls that came after there were 131,072 rows.
    pub node: Option<i64>,
    /// Their subgraph, if they have a node.
    pub subgraph: Option<i64>,
    /// Their wall times.
    pub wall: Spread,
    /// Their wall time while no child was under way, so that nested calls do not count twice. A child that was never
    /// entered, such as an elapsed time, subtracts nothing.
    pub own: Duration,
    /// Its part of the own time of all rows, from 0 to 1.
    pub share: f64,
    /// The sum of the shares of this row and of those before it.
    pub cumulative_share: f64,
    /// The number of calls that failed.
    pub errors: u64,
    /// The number of calls that were cancelled, or `None` if a capture is too old to tell.
    pub cancelled: Option<u64>,
    /// The number of calls that closed long after their last exit, or `None` if a capture is too old to tell.
    pub late_closes: Option<u64>,
}

/// Identifies a row within one run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct SectionKey {
    section: SectionId,
    metadata: Option<Metadata>,
}

/// Identifies a row across runs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RowKey {
    event_type: EventType,
    tag: Option<String>,
    metadata: Option<Metadata>,
}

#[derive(Clone, Default)]
struct Sum {
    /// The begin of the first call that was counted.
    first_begin: Timestamp,
    wall: Spread,
    own: Duration,
    errors: u64,
    cancelled: u64,
    late_closes: u64,
}

impl Sum {
    fn add(&mut self, wall: Duration, own: Duration, outcome: Outcome) {
        self.wall.add(wall);
        self.own = self.own.saturating_add(own);
        self.errors += u64::from(outcome.failed);
        self.cancelled += u64::from(outcome.cancelled);
        self.late_closes += u64::from(outcome.closed_late);
    }

    fn merge(&mut self, later: &Sum) {
        self.wall.merge(&later.wall);
        self.own = self.own.saturating_add(later.own);
        self.errors += later.errors;
        self.cancelled += later.cancelled;
        self.late_closes += later.late_closes;
    }
}

/// The summary that TensorFlow Lite's users know, computed from the timeline of one run.
///
/// ```
/// # use tracing_timeline::profiler::{EventType, Profiler};
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # let (_layer, guard) = tracing_timeline::builder().with_file("app.timeline").build()?;
/// # let time = std::time::Duration::from_micros(1);
/// # guard.profiler().add_elapsed_event("CONV_2D", EventType::OperatorInvoke, time, 3, 0);
/// # guard.finish()?;
/// use tracing_timeline::capture::Reader;
/// use tracing_timeline::profiler::EventMask;
/// use tracing_timeline::stats::{Breakdown, BreakdownKey};
///
/// let mut reader = Reader::open("app.timeline")?;
/// let mut breakdown = Breakdown::new(Some(BreakdownKey::Tag));
/// while let Some(record) = reader.read()? {
///     breakdown.add(&record);
/// }
/// let rows = breakdown.rows(|event_type, _| EventMask::OPERATORS.contains(event_type));
/// assert_eq!((rows[0].tag.as_deref(), rows[0].node, rows[0].share), (Some("CONV_2D"), Some(3), 1.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Breakdown {
    key: Option<BreakdownKey>,
    /// Whether calls and events must be followed. Without a key, most captures have nothing to collect.
    is_active: bool,
    /// Whether the recorder judged outcomes in this run, and in all runs that were merged into it.
    has_outcomes: bool,
    catalog: Catalog,
    calls: CallMap<Open>,
    sums: ChargedMap<SectionKey, Sum>,
    /// The rows of the runs that have been merged into this one.
    merged: Vec<(RowKey, Sum)>,
    reports: ReportCounts,
    /// Reserves the memory for showing the rows.
    rows_share: Share,
}

impl Default for Breakdown {
    fn default() -> Breakdown {
        Breakdown::new(None)
    }
}

impl Breakdown {
    /// Returns an empty breakdown. With no key, it only collects what events have [reported](Breakdown::reported).
    pub fn new(key: Option<BreakdownKey>) -> Breakdown {
        let budget = Budget::unlimited();
        Breakdown {
            key,
            is_active: key.is_some(),
            has_outcomes: true,
            catalog: Catalog::default(),
            calls: CallMap::new(&budget),
            sums: ChargedMap::new(&budget),
            merged: Vec::new(),
            reports: ReportCounts::default(),
            rows_share: budget.share(),
        }
    }

    /// Charges the breakdown's memory to `budget`. By default it has no limit.
    ///
    /// Give the same budget to the reader that feeds it, which then stops when the budget is spent.
    #[must_use]
    pub fn with_budget(mut self, budget: &Budget) -> Breakdown {
        self.calls.move_to(budget);
        self.sums.move_to(budget);
        self.reports.move_to(budget);
        self.rows_share.move_to(budget);
        self
    }

    /// Takes the next record.
    #[inline]
    pub fn add(&mut self, record: &Record<'_>) {
        if self.is_active || matches!(record, Record::Process(_) | Record::Section(_) | Record::EventSite(_)) {
            self.follow(record);
        }
    }

    #[inline(never)]
    fn follow(&mut self, record: &Record<'_>) {
        match *record {
            Record::Begin { call, section, parent, time, entered, fields, .. } => {
                self.calls.insert(call, Open::new(section, parent, time, fields));
                if entered {
                    self.enter(call, time);
                }
            }
            Record::Enter { call, time, .. } => self.enter(call, time),
            Record::Add { event: None, call: Some(call), fields, .. } => {
                if let Some(open) = self.calls.get_mut(call) {
                    open.has_new_metadata |= open.metadata.update(fields);
                }
            }
            Record::Add { event: Some(event), fields, .. } => {
                if let Some(site) = self.catalog.event(event) {
                    self.reports.add_event(&site.callsite, fields);
                }
            }
            Record::End { call, time, section, outcome, .. } => self.end(call, time, section, outcome),
            Record::Process(process) => self.has_outcomes &= process.has_outcomes,
            Record::Section(section) => self.declare(record, &section.callsite),
            Record::EventSite(site) => self.declare(record, &site.callsite),
            _ => {}
        }
    }

    fn declare(&mut self, record: &Record<'_>, callsite: &Callsite) {
        self.catalog.declare(record);
        // Only the event types from this one on can report a status or settings.
        self.is_active |= callsite.event_type >= EventType::RuntimeInstrumentation;
    }

    fn enter(&mut self, call: CallId, time: Timestamp) {
        let Some(open) = self.calls.get_mut(call) else { return };
        if open.was_entered {
            return;
        }
        open.was_entered = true;
        if let Some(parent) = open.parent()
            && let Some(parent) = self.calls.get_mut(parent)
        {
            parent.start_child(time);
        }
    }

    fn end(&mut self, call: CallId, time: Timestamp, moved_to: Option<SectionId>, outcome: Outcome) {
        let Some(mut open) = self.calls.remove(call) else { return };
        if open.was_entered
            && let Some(parent) = open.parent()
            && let Some(parent) = self.calls.get_mut(parent)
        {
            parent.end_child(time);
        }

        let Some(section) = self.catalog.section(moved_to.unwrap_or(open.section)) else { return };
        if section.callsite.event_type == EventType::RuntimeInstrumentation && open.has_new_metadata {
            let status = Reported::RunStatus { delegate: open.metadata.first, interpreter: open.metadata.second };
            self.reports.add(&section.callsite, status);
        }

        let Some(grouping) = self.key else { return };
        let mut key = SectionKey { section: section.id, metadata: Some(open.metadata) };
        let has_room = self.sums.len() < MAX_ROWS || self.sums.contains_key(&key);
        if grouping == BreakdownKey::Type || !has_room {
            key.metadata = None;
        }
        let sum = self.sums.get_or_insert_with(key, || {
            // By type, all the sections of a type are shown in one row, which has no text of theirs.
            if grouping == BreakdownKey::Tag {
                let label = estimates::weight(section.callsite.label(section.group.as_ref()));
                let has_node = open.metadata != Metadata::default();
                self.rows_share.grow(if has_node {
                    estimates::report_row(label)
                } else {
                    estimates::section_row(label)
                });
            }
            Sum { first_begin: open.begin, ..Sum::default() }
        });
        sum.add(time.duration_since(open.begin), open.own_time(time), outcome);
    }

    /// Returns this run's sums in the order of their first calls, and then those of the merged runs.
    fn all_sums(&self) -> impl Iterator<Item = (RowKey, Sum)> {
        let mut own: Vec<(&SectionKey, &Sum)> = self.sums.iter().collect();
        sorting::sort_by_key(&mut own, |&(key, sum)| (sum.first_begin, key));
        let named = own.into_iter().filter_map(|(key, sum)| Some((self.row_key(key)?, sum.clone())));
        named.chain(self.merged.iter().cloned())
    }

    fn row_key(&self, key: &SectionKey) -> Option<RowKey> {
        let section = self.catalog.section(key.section)?;
        let mut tag = None;
        if self.key == Some(BreakdownKey::Tag) {
            let label = section.callsite.label(section.group.as_ref());
            tag = Some(if key.metadata.is_some() { label } else { format!("{label} {}", Group::Overflow) });
        }
        Some(RowKey { event_type: section.callsite.event_type, tag, metadata: key.metadata })
    }

    /// Adds the breakdown of another run, which must have the same key.
    pub fn merge(&mut self, other: &Breakdown) {
        self.merged.extend(other.all_sums());
        self.reports.merge(&other.reports);
        self.has_outcomes &= other.has_outcomes;
    }

    /// Returns the rows whose type and tag `is_wanted` accepts, largest share first. Their shares add up to 1.
    pub fn rows(&self, is_wanted: impl Fn(EventType, Option<&str>) -> bool) -> Vec<BreakdownRow> {
        let mut by_key = BTreeMap::<RowKey, Sum>::new();
        for (key, sum) in self.all_sums() {
            if is_wanted(key.event_type, key.tag.as_deref()) {
                by_key.entry(key).or_default().merge(&sum);
            }
        }
        let mut sums: Vec<(RowKey, Sum)> = by_key.into_iter().collect();
        sums.sort_by_key(|(_, sum)| Reverse(sum.own));

        let total = sums.iter().map(|(_, sum)| sum.own.as_nanos()).sum::<u128>().max(1) as f64;
        let mut cumulative = 0;
        let mut rows = Vec::with_capacity(sums.len());
        for (key, sum) in sums {
            cumulative += sum.own.as_nanos();
            rows.push(BreakdownRow {
                event_type: key.event_type,
                tag: key.tag,
                node: key.metadata.map(|metadata| metadata.first),
                subgraph: key.metadata.map(|metadata| metadata.second),
                wall: sum.wall,
                own: sum.own,
                share: sum.own.as_nanos() as f64 / total,
                cumulative_share: cumulative as f64 / total,
                errors: sum.errors,
                cancelled: self.has_outcomes.then_some(sum.cancelled),
                late_closes: self.has_outcomes.then_some(sum.late_closes),
            });
        }
        rows
    }

    /// Returns each different status and each different set of settings, ordered by tag.
    pub fn reported(&self) -> impl Iterator<Item = ReportedCount> {
        self.reports.iter()
    }

    /// Returns the number of reports that [`reported`](Breakdown::reported) leaves out, because there were already 4,096
    /// different ones.
    pub fn unlisted(&self) -> u64 {
        self.reports.unlisted
    }
}

impl Sink for Breakdown {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.add(record);
        Ok(())
    }
}

impl fmt::Debug for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Breakdown").field("key", &self.key).finish_non_exhaustive()
    }
}
