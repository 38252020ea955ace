//! What is known of each callsite: its section or event, its groups, and what to do with its fields.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tracing_core::span::Attributes;
use tracing_core::{Event, Level, Metadata};

use super::fields::{Plan, Scratch};
use super::limited::{Limited, adding};
use super::special::{ByType, Feeds, Marks};
use super::trie::Trie;
use super::{FieldRules, Filter};
use crate::record::{Callsite, EventId, EventMask, EventType, Fields, Group, SectionId, Value, field};
use crate::recorder::Recorder;

/// The field that `tracing-opentelemetry` users already name their spans with.
const NAME_FIELD: &str = "otel.name";
/// The fields in which the `log` bridge tells where a record really comes from.
const LOG_PLACE: [&str; 3] = ["log.target", "log.file", "log.line"];
/// A `log` target can be any string, so the places of one level are limited. Later ones count as one.
const MOST_LOG_SITES: usize = 4096;

pub(super) struct SpanSite {
    pub(super) section: SectionId,
    pub(super) plan: Plan,
    callsite: Callsite,
    groups: Limited<SectionId>,
    overflow: OnceLock<SectionId>,
    pub(super) by_type: Option<Box<ByType<SpanSite>>>,
}

pub(super) struct EventSite {
    pub(super) plan: Plan,
    pub(super) is_error: bool,
    id: OnceLock<EventId>,
    /// With the name that it has if no message names it.
    callsite: Callsite,
}

enum EventSource {
    Hidden,
    Tracing(EventSite),
    /// One with a type or with counters.
    Special(Box<SpecialEvent>),
    /// One level of the `log` bridge, which has one callsite for all of the program's.
    Log(Box<LogSites>),
}

struct SpecialEvent {
    /// For the default type.
    site: EventSite,
    by_type: Option<Box<ByType<EventSite>>>,
    feeds: Option<Feeds>,
}

struct LogSites {
    /// Encodes the fields that tell one place from another.
    place: Plan,
    /// For the other fields of each place.
    plan: Plan,
    sites: Limited<Option<EventSite>>,
    overflow: EventSite,
}

pub(crate) struct Sites {
    pub(crate) filter: Filter,
    pub(super) mask: EventMask,
    pub(super) rules: FieldRules,
    group_by: Vec<String>,
    /// Whether there has been a span, and one with a field to group by. Relaxed: they guard no data.
    has_spans: AtomicBool,
    has_groups: AtomicBool,
    group_limit: usize,
    spans: Trie<Option<SpanSite>, 512>,
    events: Trie<EventSource, 512>,
    /// Of each span's callsite, by its section.
    metadata: Trie<&'static Metadata<'static>, 64>,
}

/// Multiplying by an odd number loses nothing, so equal hashes mean equal keys.
#[inline(always)]
fn spread(key: u64) -> u64 {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

#[inline(always)]
fn hash(metadata: &'static Metadata<'static>) -> u64 {
    spread(std::ptr::from_ref(metadata).addr() as u64)
}

fn callsite(metadata: &Metadata<'_>) -> Callsite {
    let (name, target, file) =
        (metadata.name().to_owned(), metadata.target().to_owned(), metadata.file().map(str::to_owned));
    Callsite { name, target, file, line: metadata.line(), level: *metadata.level(), event_type: EventType::Default }
}

fn index_of(metadata: &Metadata<'_>, name: &str) -> Option<usize> {
    metadata.fields().field(name).map(|field| field.index())
}

impl Sites {
    pub(crate) fn new(
        filter: Filter,
        mask: EventMask,
        rules: FieldRules,
        group_by: Vec<String>,
        group_limit: usize,
    ) -> Sites {
        Sites {
            filter,
            mask,
            rules,
            group_by,
            has_groups: AtomicBool::new(false),
            has_spans: AtomicBool::new(false),
            group_limit,
            spans: Trie::default(),
            events: Trie::default(),
            metadata: Trie::default(),
        }
    }

    /// The fields to group by, if there were spans and none had any of them.
    pub(crate) fn unseen_group_fields(&self) -> &[String] {
        if self.has_spans.load(Relaxed) && !self.has_groups.load(Relaxed) { &self.group_by } else { &[] }
    }

    /// Whether anything of a callsite can be recorded.
    pub(crate) fn is_enabled(&self, metadata: &Metadata<'_>) -> bool {
        let is_special = || index_of(metadata, field::TYPE).is_some() || Feeds::has_any(metadata);
        self.filter.passes(metadata.target(), *metadata.level())
            && (self.mask.contains(EventType::Default) || is_special())
    }

    fn plan(&self, metadata: &Metadata<'_>, label: Option<usize>, is_log: bool, recorder: &Recorder) -> Plan {
        let is_kept =
            |name: &str| recorder.has_timeline() && self.rules.allow(name) && !(is_log && name.starts_with("log."));
        let key = |name: &str| is_kept(name).then(|| recorder.declarations.key(name));
        Plan::new(metadata.fields().iter().map(|field| key(field.name())).collect(), label, self.rules.value_limit)
    }

    /// `None` if the filter hides it.
    #[inline(always)]
    pub(super) fn span(&self, metadata: &'static Metadata<'static>, recorder: &Recorder) -> Option<&SpanSite> {
        self.spans.get(hash(metadata), |_| true).or_else(|| self.add_span(metadata, recorder))?.as_ref()
    }

    #[cold]
    fn add_span(&self, metadata: &'static Metadata<'static>, recorder: &Recorder) -> Option<&Option<SpanSite>> {
        let make =
            || SpanSite { by_type: ByType::of(metadata), ..self.new_span_site(metadata, EventType::Default, recorder) };
        let passes = self.is_enabled(metadata);
        adding(|| self.spans.insert(hash(metadata), |_| true, || passes.then(make)))
    }

    fn new_span_site(
        &self,
        metadata: &'static Metadata<'static>,
        event_type: EventType,
        recorder: &Recorder,
    ) -> SpanSite {
        // A field that the user has asked to group by counts even where fields are off or hidden.
        let named = self.rules.allow(NAME_FIELD).then_some(NAME_FIELD);
        let chosen = self.group_by.iter().find_map(|name| index_of(metadata, name));
        self.has_spans.store(true, Relaxed);
        self.has_groups.fetch_or(chosen.is_some(), Relaxed);
        let label = chosen.or_else(|| index_of(metadata, named?));
        let callsite = Callsite { event_type, ..callsite(metadata) };
        let section = recorder.declarations.add_section(callsite.clone(), None);
        self.metadata.insert(spread(section.0.into()), |_| true, || metadata);
        let plan = self.plan(metadata, label, false, recorder);
        SpanSite { section, plan, callsite, groups: Limited::default(), overflow: OnceLock::new(), by_type: None }
    }

    /// The site of a span whose callsite has a field for the type. `None` if the mask leaves that type out.
    #[inline(never)]
    pub(super) fn typed<'a>(
        &self,
        site: &'a SpanSite,
        span: &Attributes<'_>,
        recorder: &Recorder,
    ) -> Option<&'a SpanSite> {
        match Marks::of(|visitor| span.record(visitor)).event_type {
            event_type if !self.mask.contains(event_type) => None,
            EventType::Default => Some(site),
            event_type => {
                site.by_type.as_ref()?.get(event_type, || self.new_span_site(span.metadata(), event_type, recorder))
            }
        }
    }

    pub(crate) fn metadata(&self, base: SectionId) -> Option<&'static Metadata<'static>> {
        self.metadata.get(spread(base.0.into()), |_| true).copied()
    }

    /// The section of the calls of `site` that have this value.
    pub(super) fn group(&self, site: &SpanSite, value: &str, recorder: &Recorder) -> SectionId {
        let declare = |group| recorder.declarations.add_section(site.callsite.clone(), Some((site.section, group)));
        let group = site.groups.get(value.as_bytes(), self.group_limit, || declare(Group::Value(value.to_owned())));
        let overflow =
            || site.overflow.get().or_else(|| adding(|| site.overflow.get_or_init(|| declare(Group::Overflow))));
        *group.or_else(overflow).unwrap_or(&site.section)
    }

    /// Feeds the event's counters. `None` if the filter or the mask hides it.
    #[inline(always)]
    pub(super) fn event(&self, event: &Event<'_>, recorder: &Recorder) -> Option<&EventSite> {
        let metadata = event.metadata();
        match self.events.get(hash(metadata), |_| true).or_else(|| self.add_event(metadata, recorder))? {
            EventSource::Hidden => None,
            EventSource::Tracing(site) => Some(site),
            EventSource::Special(special) => self.special_site(event, special, recorder),
            EventSource::Log(log) => self.log_site(event, log),
        }
    }

    #[cold]
    fn add_event(&self, metadata: &'static Metadata<'static>, recorder: &Recorder) -> Option<&EventSource> {
        let make = || {
            let message = index_of(metadata, "message").filter(|_| self.rules.allow("message"));
            let mut callsite = callsite(metadata);
            if metadata.name() == "log event"
                && self.mask.contains(EventType::Default)
                && LOG_PLACE.iter().all(|name| index_of(metadata, name).is_some())
            {
                let key = |name: &str| LOG_PLACE.iter().position(|&part| part == name).map(|index| index as u32);
                let place = Plan::new(metadata.fields().iter().map(|field| key(field.name())).collect(), None, 4096);
                callsite.name = Group::Overflow.to_string();
                let overflow = EventSite::new(self.plan(metadata, None, true, recorder), callsite);
                let plan = self.plan(metadata, message, true, recorder);
                return EventSource::Log(Box::new(LogSites { place, plan, sites: Limited::default(), overflow }));
            }
            if !self.is_enabled(metadata) {
                return EventSource::Hidden;
            }
            // `tracing` names an event that has no name of its own "event file:line".
            let place = place_of(&callsite);
            let is_unnamed = callsite.name.strip_prefix("event ") == Some(&place);
            if is_unnamed {
                callsite.name = place;
            }
            let site = EventSite::new(self.plan(metadata, message.filter(|_| is_unnamed), false, recorder), callsite);
            match (ByType::of(metadata), Feeds::of(metadata, &self.rules, recorder)) {
                (None, None) => EventSource::Tracing(site),
                (by_type, feeds) => EventSource::Special(Box::new(SpecialEvent { site, by_type, feeds })),
            }
        };
        adding(|| self.events.insert(hash(metadata), |_| true, make))
    }

    #[inline(never)]
    fn special_site<'a>(
        &self,
        event: &Event<'_>,
        special: &'a SpecialEvent,
        recorder: &Recorder,
    ) -> Option<&'a EventSite> {
        let SpecialEvent { site, by_type, feeds } = special;
        feeds.iter().for_each(|feeds| feeds.feed(recorder, |visitor| event.record(visitor)));
        match by_type.as_ref().map_or(EventType::Default, |_| Marks::of(|visitor| event.record(visitor)).event_type) {
            event_type if !self.mask.contains(event_type) => None,
            EventType::Default => Some(site),
            event_type => by_type.as_ref()?.get(event_type, || {
                EventSite::new(site.plan.clone(), Callsite { event_type, ..site.callsite.clone() })
            }),
        }
    }

    #[inline(never)]
    fn log_site<'a>(&self, event: &Event<'_>, log: &'a LogSites) -> Option<&'a EventSite> {
        let mut scratch = Scratch::take();
        let (place, _) = scratch.encode(&log.place, false, |visitor| event.record(visitor));
        let real_callsite = || {
            let (mut callsite, mut bytes) = (log.overflow.callsite.clone(), place);
            while let Some((part, value, _)) = Fields::take(&mut bytes) {
                match (part, value) {
                    (0, Value::Str(target)) => callsite.target = target.to_owned(),
                    (1, Value::Str(file)) => callsite.file = Some(file.to_owned()),
                    (2, Value::U64(line)) => callsite.line = line.try_into().ok(),
                    _ => {}
                }
            }
            let passes = self.filter.passes(&callsite.target, callsite.level);
            passes.then(|| Callsite { name: place_of(&callsite), ..callsite })
        };
        let make = || real_callsite().map(|callsite| EventSite::new(log.plan.clone(), callsite));
        let site = match log.sites.get(place, MOST_LOG_SITES, make) {
            Some(site) => site.as_ref(),
            None => real_callsite().map(|_| &log.overflow),
        };
        scratch.finish();
        site
    }
}

/// `file:line`, or the target where the file is not known.
fn place_of(callsite: &Callsite) -> String {
    match (&callsite.file, callsite.line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.clone(),
        (None, _) => callsite.target.clone(),
    }
}

impl EventSite {
    fn new(plan: Plan, callsite: Callsite) -> EventSite {
        EventSite { plan, is_error: callsite.level == Level::ERROR, id: OnceLock::new(), callsite }
    }

    /// `None` until its first event.
    #[inline(always)]
    pub(super) fn id(&self) -> Option<EventId> {
        self.id.get().copied()
    }

    #[cold]
    pub(super) fn declare(&self, message: Option<&str>, recorder: &Recorder) -> Option<EventId> {
        let name = message.filter(|message| !message.is_empty()).unwrap_or(&self.callsite.name);
        let declare = || recorder.declarations.add_event(Callsite { name: name.to_owned(), ..self.callsite.clone() });
        adding(|| *self.id.get_or_init(declare))
    }
}
