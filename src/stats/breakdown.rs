//! Calls by event type or by tag and metadata.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use foldhash::HashMap;

use super::Spread;
use super::reported::{Notes, Reported, ReportedCount, metadata};
use crate::record::{CallId, Callsite, EventType, Group, Parent, Record, SectionId, Sink, Timestamp, field};
use crate::stream::{Budget, CallMap, Catalog, Share, weight};

/// Beyond these, the calls of a tag share one row.
const MOST_ROWS: usize = 1 << 17;
/// What a row or a note takes in all copies, and how often its text is there.
pub(super) const ROW: usize = 3 << 10;
pub(super) const COPIES: usize = 10;

/// What the rows of a [`Breakdown`] are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BreakdownKey {
    /// One for each event type.
    Type,
    /// One for each tag and type with its node and subgraph, which are its two numbers of metadata at the End.
    Tag,
}

/// One row of a [`Breakdown`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct BreakdownRow {
    /// The type of its calls.
    pub event_type: EventType,
    /// Their tag or their span's label. `None` by [`BreakdownKey::Type`].
    pub tag: Option<String>,
    /// Their node. `None` by [`BreakdownKey::Type`], and for those beyond 131,072 rows.
    pub node: Option<i64>,
    /// Their subgraph, if they have a node.
    pub subgraph: Option<i64>,
    /// Their wall times.
    pub wall: Spread,
    /// Their wall time while no child was going on, so that nested calls do not count twice. A child that was never
    /// entered, such as an elapsed time, takes nothing.
    pub own: Duration,
    /// Its part of the own time of all rows, from 0 to 1.
    pub share: f64,
    /// The shares of this row and those before it.
    pub cumulative_share: f64,
}

/// It is kept small, since a million calls can be open.
struct Open {
    section: SectionId,
    /// The call itself, if it has none.
    parent: CallId,
    begin: Timestamp,
    meta: [i64; 2],
    /// Whether it has been entered, and whether its metadata has been set since its Begin.
    was_entered: bool,
    has_new_meta: bool,
    /// The time that it has had a child going on: in nanoseconds so far, and for how many now since when.
    covered: u64,
    children: u32,
    since: Timestamp,
}

impl Open {
    fn cover_until(&mut self, time: Timestamp) {
        if self.children > 0 {
            self.covered = self.covered.saturating_add(time.0.saturating_sub(self.since.0));
            self.since = time.max(self.since);
        }
    }
}

/// The summary that TensorFlow Lite's users know, worked out from the timeline of one run.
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
/// let (mut reader, mut breakdown) = (Reader::open("app.timeline")?, Breakdown::new(Some(BreakdownKey::Tag)));
/// while let Some(record) = reader.read()? {
///     breakdown.add(&record);
/// }
/// let rows = breakdown.rows(|event_type, _| EventMask::OPERATORS.contains(event_type));
/// assert_eq!((rows[0].tag.as_deref(), rows[0].node, rows[0].share), (Some("CONV_2D"), Some(3), 1.0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct Breakdown {
    key: Option<BreakdownKey>,
    /// Whether there is anything to follow, which in most captures there is not.
    is_needed: bool,
    catalog: Catalog,
    calls: CallMap<Open>,
    sums: HashMap<(SectionId, Option<[i64; 2]>), Sum>,
    /// The rows of the runs that have been merged into this one.
    merged: Vec<(Key, Sum)>,
    notes: Notes,
    /// For the open calls, and for the rows.
    shares: [Share; 2],
}

type Key = (EventType, Option<String>, Option<(i64, i64)>);

#[derive(Clone, Default)]
struct Sum {
    /// When its first call began.
    begin: Timestamp,
    wall: Spread,
    own: Duration,
}

impl Breakdown {
    /// With no key, it only collects what events have [reported](Breakdown::reported).
    pub fn new(key: Option<BreakdownKey>) -> Breakdown {
        Breakdown { key, is_needed: key.is_some(), ..Breakdown::default() }
    }

    /// Charges its memory to the budget of the reader that feeds it, which then stops in time. By default it has no limit.
    #[must_use]
    pub fn with_budget(self, budget: &Budget) -> Breakdown {
        Breakdown { shares: [budget.share(), budget.share()], notes: Notes::within(budget.share()), ..self }
    }

    /// Takes the next record.
    #[inline(always)]
    pub fn add(&mut self, record: &Record<'_>) {
        if self.is_needed || matches!(record, Record::Section(_) | Record::EventSite(_)) {
            self.follow(record);
        }
    }

    #[inline(never)]
    fn follow(&mut self, record: &Record<'_>) {
        match *record {
            Record::Begin { call, section, parent, time: begin, entered, fields, .. } => {
                let (meta, (was_entered, has_new_meta, covered, children, since)) =
                    (metadata(fields, [0; 2]), Default::default());
                let parent = if let Parent::Call(parent) = parent { parent } else { call };
                let open = Open { section, parent, begin, meta, was_entered, has_new_meta, covered, children, since };
                self.calls.insert(call, open);
                self.shares[0].hold(self.calls.bytes());
                entered.then(|| self.enter(call, begin));
            }
            Record::Enter { call, time, .. } => _ = self.enter(call, time),
            Record::Add { event: None, call: Some(call), fields, .. } => {
                if let Some(open) = self.calls.get_mut(call) {
                    open.meta = metadata(fields, open.meta);
                    open.has_new_meta |= [field::META1, field::META2].iter().any(|name| fields.get(name).is_some());
                }
            }
            Record::Add { event: Some(event), fields, .. } => {
                self.catalog.event(event).cloned().inspect(|site| self.notes.event(&site.callsite, fields));
            }
            Record::End { call, time, section, .. } => _ = self.end(call, time, section),
            Record::Section(section) => self.declare(record, &section.callsite),
            Record::EventSite(site) => self.declare(record, &site.callsite),
            _ => {}
        }
    }

    fn declare(&mut self, record: &Record<'_>, callsite: &Callsite) {
        self.catalog.declare(record);
        self.is_needed |= callsite.event_type >= EventType::RuntimeInstrumentation;
    }

    fn enter(&mut self, call: CallId, time: Timestamp) -> Option<()> {
        let open = self.calls.get_mut(call).filter(|open| !open.was_entered)?;
        open.was_entered = true;
        let parent = Some(open.parent).filter(|&parent| parent != call)?;
        let Open { children, since, .. } = self.calls.get_mut(parent)?;
        (*children, *since) = (children.saturating_add(1), if *children == 0 { time } else { *since });
        Some(())
    }

    fn end(&mut self, call: CallId, time: Timestamp, moved: Option<SectionId>) -> Option<()> {
        let mut open = self.calls.remove(call)?;
        open.cover_until(time);
        let Open { section, parent, begin, meta, was_entered, has_new_meta, covered, .. } = open;
        let (section, wall) = (moved.unwrap_or(section), time.duration_since(begin));
        if let Some(parent) = self.calls.get_mut(parent).filter(|_| was_entered) {
            parent.cover_until(time);
            parent.children = parent.children.saturating_sub(1);
        }
        let callsite = &self.catalog.section(section)?.callsite;
        if callsite.event_type == EventType::RuntimeInstrumentation && has_new_meta {
            let status = Reported::RunStatus { delegate: meta[0], interpreter: meta[1] };
            self.notes.report((callsite.name.clone(), callsite.event_type, status), 1);
        }
        let has_room = self.sums.len() < MOST_ROWS || self.sums.contains_key(&(section, Some(meta)));
        let place = (self.key? == BreakdownKey::Tag && has_room).then_some(meta);
        let sum = self.sums.entry((section, place)).or_insert_with(|| {
            let label = self.catalog.section(section).map(|it| it.callsite.label(it.group.as_ref()));
            self.shares[1].grow(ROW + COPIES * label.map_or(0, weight));
            Sum { begin, ..Sum::default() }
        });
        sum.wall.add(wall);
        sum.own = sum.own.saturating_add(wall.saturating_sub(Duration::from_nanos(covered)));
        Some(())
    }

    /// Its own rows in the order of their first calls, and then those of other runs.
    fn sums(&self) -> impl Iterator<Item = (Key, Sum)> {
        let mut own: Vec<_> = self.sums.iter().collect();
        own.sort_by_key(|&(key, sum)| (sum.begin, key));
        let named = own.into_iter().filter_map(|(&(section, place), sum)| {
            let section = self.catalog.section(section)?;
            let label = section.callsite.label(section.group.as_ref());
            let tag = if place.is_none() { format!("{label} {}", Group::Overflow) } else { label };
            let tag = (self.key == Some(BreakdownKey::Tag)).then_some(tag);
            Some(((section.callsite.event_type, tag, place.map(Into::into)), sum.clone()))
        });
        named.chain(self.merged.iter().cloned())
    }

    /// Adds another run, which has the same key.
    pub fn merge(&mut self, other: &Breakdown) {
        self.merged.extend(other.sums());
        self.notes.merge(&other.notes);
    }

    /// The rows that `is_wanted` by their type and tag, from the largest share down. Their shares add up to 1.
    pub fn rows(&self, is_wanted: impl Fn(EventType, Option<&str>) -> bool) -> Vec<BreakdownRow> {
        let mut sums = BTreeMap::<Key, Sum>::new();
        for (key, more) in self.sums().filter(|((event_type, tag, _), _)| is_wanted(*event_type, tag.as_deref())) {
            let sum = sums.entry(key).or_default();
            sum.wall.merge(&more.wall);
            sum.own = sum.own.saturating_add(more.own);
        }
        let mut sums: Vec<(Key, Sum)> = sums.into_iter().collect();
        sums.sort_by_key(|(_, sum)| std::cmp::Reverse(sum.own));
        let total = sums.iter().map(|(_, sum)| sum.own.as_nanos()).sum::<u128>().max(1) as f64;
        let mut so_far = 0;
        let row = |((event_type, tag, place), Sum { wall, own, .. }): (Key, Sum)| {
            so_far += own.as_nanos();
            let (share, cumulative_share) = (own.as_nanos() as f64 / total, so_far as f64 / total);
            let (node, subgraph) = place.unzip();
            BreakdownRow { event_type, tag, node, subgraph, wall, own, share, cumulative_share }
        };
        sums.into_iter().map(row).collect()
    }

    /// Each different status and each different set of settings, in the order of their tags.
    pub fn reported(&self) -> impl Iterator<Item = ReportedCount> {
        self.notes.all()
    }

    /// How many statuses and settings came after there were 4,096 different ones.
    pub fn unlisted(&self) -> u64 {
        self.notes.unlisted
    }
}

impl Sink for Breakdown {
    fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.add(record);
        Ok(())
    }
}

impl std::fmt::Debug for Breakdown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Breakdown").field("key", &self.key).finish_non_exhaustive()
    }
}
