//! Field values and events that slow calls have far more often than others.

use foldhash::HashMap;
use statrs::distribution::{DiscreteCDF, Hypergeometric};

use super::Marker;
use super::follow::Episode;
use crate::analysis::{Name, Stream};
use crate::record::{EventId, FieldWriter, SectionId};

/// Of one call with its descendants: the spans whose fields are looked at, and the different values that are kept.
const MOST_SPANS: usize = 256;
const MOST_MARKS: usize = 64;
/// Longer values are told apart by their start.
const LONGEST_VALUE: usize = 200;
/// The chance of naming anything where values have nothing to do with speed.
const FALSE_ALARMS: f64 = 0.005;
const MOST_NAMED: usize = 10;
/// What a mark takes besides its text, in a table that doubles.
const MARK: usize = 192;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Mark {
    Field(String, String),
    Event(EventId),
}

/// How many calls have each mark. Each pair of counts is of the slow calls, then of the others.
#[derive(Default)]
pub(super) struct Markers {
    calls: [u64; 2],
    counts: HashMap<(SectionId, Mark), [u64; 2]>,
    /// The memory of `counts`.
    pub(super) bytes: usize,
}

impl Markers {
    pub(super) fn add(&mut self, episode: &Episode, stream: &Stream, is_slow: bool) {
        let mut given: Vec<_> = episode.fields.iter().collect();
        given.sort_by_key(|(part, _)| part);
        let section = |part: u32| stream.base_of(episode.parts[part as usize].section);
        let events = episode.events.iter().map(|event| (section(event.part), Mark::Event(event.site)));
        let fields = given.chunk_by(|a, b| a.0 == b.0).take(MOST_SPANS).flat_map(|given| {
            let (mut list, section) = (Vec::new(), section(given[0].0));
            given.iter().for_each(|(_, range)| stream.list_fields(&episode.bytes[range.clone()], &mut list));
            list.into_iter().map(move |(name, value)| (section, Mark::Field(name, shorten(value))))
        });
        let mut marks = Vec::new();
        for mark in events.chain(fields) {
            if !marks.contains(&mark) {
                marks.push(mark);
            }
            if marks.len() == MOST_MARKS {
                break;
            }
        }
        let side = usize::from(!is_slow);
        self.calls[side] += 1;
        for mark in marks {
            let counts = self.counts.entry(mark).or_insert_with_key(|(_, mark)| {
                self.bytes += MARK + if let Mark::Field(name, value) = mark { name.len() + value.len() } else { 0 };
                [0; 2]
            });
            counts[side] += 1;
        }
    }

    /// The fields, and the events.
    pub(super) fn finish(self, stream: &Stream, names: &[Name]) -> [Vec<Marker>; 2] {
        let [slow, others] = self.calls;
        let mut totals: Vec<u64> = self.counts.values().map(|[slow, others]| slow + others).collect();
        totals.sort_unstable();
        let telling = self.counts.into_iter().filter_map(|((section, mark), [hits, misses])| {
            let (slow_share, other_share) = (hits as f64 / slow as f64, misses as f64 / others as f64);
            let is_far = slow_share >= 0.3 && slow_share >= (3.0 * other_share).min(other_share + 0.45);
            // Fisher's exact test, with an allowance for every mark that is common enough to have done as well.
            let chance = || Hypergeometric::new(slow + others, hits + misses, slow).map_or(1.0, |law| law.sf(hits - 1));
            let rivals = totals.len() - totals.partition_point(|&total| total < hits);
            (hits >= 2 && is_far && chance() * rivals as f64 <= FALSE_ALARMS).then_some((
                section,
                mark,
                slow_share,
                other_share,
            ))
        });
        let mut telling: Vec<_> = telling.collect();
        telling.sort_by(|a, b| (b.2 - b.3).total_cmp(&(a.2 - a.3)).then_with(|| (a.0, &a.1).cmp(&(b.0, &b.1))));

        let mut found = [Vec::<Marker>::new(), Vec::new()];
        for (section, mark, slow_share, other_share) in telling {
            let (list, (name, value)) = match mark {
                Mark::Field(name, value) => (&mut found[0], (name, Some(value))),
                Mark::Event(site) => {
                    let Some(site) = stream.catalog.event(site) else { continue };
                    (&mut found[1], (site.callsite.name.clone(), None))
                }
            };
            // A value that is handed down to children is one finding.
            if list.len() < MOST_NAMED && !list.iter().any(|known| known.name == name && known.value == value) {
                list.push(Marker { section: names[section.0 as usize].clone(), name, value, slow_share, other_share });
            }
        }
        found
    }
}

fn shorten(value: String) -> String {
    if value.len() <= LONGEST_VALUE { value } else { format!("{}…", FieldWriter::shorten(&value, LONGEST_VALUE)) }
}
