//! One call with its descendants, cut down to what fits a screen.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;
use tracing_core::Level;

use super::follow::{Episode, OPEN};
use super::path::Walker;
use crate::analysis::{Name, Stream, heaviest};
use crate::record::ThreadId;

const MOST_STEPS: usize = 24;
const MOST_EVENTS: usize = 12;
/// Stretches of self time that are closer than one part in this many of the call become one.
const RESOLUTION: u64 = 1000;

/// One call, with the longest of its descendants.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Waterfall {
    /// When the call began, from the start of the run.
    pub start: Duration,
    /// Its wall time.
    pub wall: Duration,
    /// The call, and after each call its children in the order in which they began.
    pub steps: Vec<Step>,
    /// Events that no step lists. The most severe are listed first, and then the earliest.
    pub events_left_out: u64,
}

/// A call in a [`Waterfall`]. Its times count from the start of the first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Step {
    /// Its section.
    pub section: Name,
    /// How many steps it is within.
    pub depth: usize,
    /// The thread that it began on.
    pub thread: ThreadId,
    /// When it began, or zero if that was before the first call.
    pub start: Duration,
    /// When it ended, or when the first call did if that was sooner.
    pub end: Duration,
    /// Its wall time, unless it was still open when the first call was closed.
    pub wall: Option<Duration>,
    /// Its self time.
    pub self_time: Duration,
    /// When that was. Stretches that are very close are joined.
    pub work: Vec<Range<Duration>>,
    /// How much of the critical path is its own: zero if it held nothing up.
    pub critical: Duration,
    /// The name and latest value of each field, as text.
    pub fields: Vec<(String, String)>,
    /// Its events, and those of its descendants that are left out.
    pub events: Vec<StepEvent>,
    /// How many of its descendants are left out, and are below no other step.
    pub calls_left_out: u64,
    /// How much of the critical path is theirs.
    pub critical_left_out: Duration,
}

/// An event in a [`Step`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StepEvent {
    /// When it happened.
    pub time: Duration,
    /// Its level.
    pub level: Level,
    /// Its message, or else its name.
    pub text: String,
    /// Its other fields.
    pub fields: Vec<(String, String)>,
}

impl Waterfall {
    pub(super) fn new(mut episode: Episode, walker: &mut Walker, stream: &Stream, names: &[Name]) -> Waterfall {
        // The walk leaves a task one thread at a time, but a call's self time is on all of them.
        let mut stretches = episode.work.clone();
        stretches.sort_unstable_by_key(|work| work.start);
        let mut critical = vec![0; episode.parts.len()];
        walker.walk(&mut episode, |index, _, _, time| critical[index as usize] += time);
        let (parts, begin, end) = (&episode.parts, episode.parts[0].begin, episode.parts[0].end);
        let at = |time: u64| Duration::from_nanos(time.saturating_sub(begin));

        let weights = parts.iter().enumerate().map(|(index, part)| {
            ((index > 0).then_some(part.parent as usize), u128::from(part.end.min(end).saturating_sub(part.begin)))
        });
        let mut shown = heaviest(weights, MOST_STEPS);
        shown.sort_by_key(|&index| walker.families[index].first);
        let rows: HashMap<usize, usize> = shown.iter().copied().zip(0..).collect();
        let mut steps = Vec::<Step>::new();
        for (index, part) in shown.into_iter().map(|index| (index, &parts[index])) {
            steps.push(Step {
                section: names[part.section.0 as usize].clone(),
                depth: if index == 0 { 0 } else { steps[rows[&(part.parent as usize)]].depth + 1 },
                thread: part.thread,
                start: at(part.begin),
                end: at(part.end.min(end)),
                wall: (part.end != OPEN).then(|| Duration::from_nanos(part.end - part.begin)),
                self_time: Duration::ZERO,
                work: Vec::new(),
                critical: Duration::from_nanos(critical[index]),
                fields: Vec::new(),
                events: Vec::new(),
                calls_left_out: 0,
                critical_left_out: Duration::ZERO,
            });
        }

        // By part: its step, or that of the nearest ancestor which has one.
        let mut nearest = Vec::<usize>::with_capacity(parts.len());
        for (index, part) in parts.iter().enumerate() {
            nearest.push(rows.get(&index).copied().unwrap_or_else(|| {
                let row = nearest[part.parent as usize];
                steps[row].calls_left_out += 1;
                steps[row].critical_left_out += Duration::from_nanos(critical[index]);
                row
            }));
        }
        let close = Duration::from_nanos(episode.wall() / RESOLUTION);
        for work in &stretches {
            let Some(step) = rows.get(&(work.part as usize)).map(|&row| &mut steps[row]) else { continue };
            step.self_time += Duration::from_nanos(work.end - work.start);
            match step.work.last_mut() {
                Some(last) if at(work.start) <= last.end + close => last.end = last.end.max(at(work.end)),
                _ if work.start < end => step.work.push(at(work.start)..at(work.end)),
                _ => {}
            }
        }
        for (part, range) in &episode.fields {
            if let Some(&row) = rows.get(&(*part as usize)) {
                stream.list_fields(&episode.bytes[range.clone()], &mut steps[row].fields);
            }
        }

        let events =
            episode.events.iter().filter_map(|event| Some((event, &stream.catalog.event(event.site)?.callsite)));
        let mut events: Vec<_> = events.collect();
        events.sort_by_key(|(event, site)| (site.level, event.time));
        let events_left_out = episode.events_left_out + events.len().saturating_sub(MOST_EVENTS) as u64;
        events.truncate(MOST_EVENTS);
        events.sort_by_key(|(event, _)| event.time);
        for (event, site) in events {
            let mut fields = Vec::new();
            stream.list_fields(&episode.bytes[event.fields.clone()], &mut fields);
            let message = fields.iter().position(|(name, _)| name == "message").map(|index| fields.remove(index).1);
            let text = message.unwrap_or_else(|| site.name.clone());
            steps[nearest[event.part as usize]].events.push(StepEvent {
                time: at(event.time),
                level: site.level,
                text,
                fields,
            });
        }
        Waterfall {
            start: Duration::from_nanos(begin.saturating_sub(stream.start())),
            wall: at(end),
            steps,
            events_left_out,
        }
    }
}
