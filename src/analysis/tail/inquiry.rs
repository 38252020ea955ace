//! Sorts the calls of a section into slow and typical ones, and compares them.

use std::io;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::follow::{Episode, Follower};
use super::markers::Markers;
use super::path::Walker;
use super::{Cause, CauseKind, Cohort, FEWEST_CALLS, Tail, TailOptions, Target, Verdict, Waterfall};
use crate::analysis::{Load, Name, Pass, Stream, Tree};
use crate::record::{Distribution, Record, long_duration};

/// How many of the slow calls, and of the others, have their fields counted.
const SAMPLES: [u64; 2] = [2_000, 10_000];
/// A cause with less than one part in this many of the extra time is not named.
const SMALLEST_CAUSE: u32 = 50;
const MOST_CAUSES: usize = 10;

/// The second pass of a [`Tail`].
pub(crate) struct Inquiry {
    target: Target,
    follower: Follower,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    wall: Distribution,
    /// `None` with too few calls.
    bounds: Option<Bounds>,
    walker: Walker,
    slow: Sums,
    typical: Sums,
    markers: Markers,
    worst: Option<Episode>,
}

struct Bounds {
    typical: RangeInclusive<u64>,
    /// Calls above this bucket of the histogram are slow, and some of those in it.
    edge: RangeInclusive<u64>,
    at_edge: Draw,
    /// Of the slow calls, and of the others.
    sampled: [Draw; 2],
}

/// Picks some of a known number of things at random as they come, and the same ones every time.
struct Draw {
    wanted: u64,
    left: u64,
    state: u64,
}

#[derive(Default)]
struct Sums {
    calls: u64,
    wall: u128,
    sections: Vec<SectionSums>,
}

#[derive(Clone, Copy, Default)]
struct SectionSums {
    calls: u64,
    /// On the critical path, by kind.
    time: [u128; 2],
}

impl Pass for Inquiry {
    #[inline]
    fn add(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.follower.add(record, &self.target, |episode, stream| self.tally.add(episode, stream, &self.target));
        Ok(())
    }

    fn load(&mut self) -> Load {
        self.follower.load() + self.tally.markers.bytes
    }
}

impl Inquiry {
    pub(crate) fn new(tree: &Tree, target: Target, options: &TailOptions) -> Inquiry {
        let wall = target.wall(tree);
        let tally = Tally { bounds: Bounds::new(&wall, options.slowest), wall, ..Tally::default() };
        Inquiry { target, follower: Follower::default(), tally }
    }

    pub(crate) fn finish(self) -> Tail {
        let (Follower { stream, calls_not_followed, .. }, mut tally) = (self.follower, self.tally);
        let (names, verdict) = (stream.names(), tally.verdict());
        let is_explained = verdict == Verdict::Explained;
        let causes = if is_explained { tally.causes(&names) } else { Vec::new() };
        let [fields, events] = if is_explained { tally.markers.finish(&stream, &names) } else { Default::default() };
        Tail {
            overview: stream.overview(),
            section: self.target.name,
            verdict,
            slow: tally.slow.cohort(),
            typical: tally.typical.cohort(),
            causes,
            fields,
            events,
            worst: tally.worst.map(|episode| Waterfall::new(episode, &mut tally.walker, &stream, &names)),
            wall: tally.wall,
            calls_not_followed,
        }
    }
}

impl Tally {
    fn add(&mut self, episode: &mut Episode, stream: &Stream, target: &Target) {
        let (wall, section) = (episode.wall(), episode.parts[0].section);
        if !target.is_meant(section) {
            return;
        }
        if wall >= self.wall.max && self.worst.is_none() {
            self.worst = Some(episode.clone());
        }
        let Some(bounds) = &mut self.bounds else { return };
        let is_slow = wall > *bounds.edge.end() || (bounds.edge.contains(&wall) && bounds.at_edge.next());
        if bounds.sampled[usize::from(!is_slow)].next() {
            self.markers.add(episode, stream, is_slow);
        }
        let sums = match is_slow {
            true => &mut self.slow,
            false if bounds.typical.contains(&wall) => &mut self.typical,
            false => return,
        };
        episode.parts[0].section = target.section.filter(|&own| stream.has(own)).unwrap_or(section);
        (sums.calls, sums.wall) = (sums.calls + 1, sums.wall + u128::from(wall));
        sums.sections.resize(stream.catalog.sections.len(), SectionSums::default());
        episode.parts.iter().for_each(|part| sums.sections[part.section.0 as usize].calls += 1);
        self.walker.walk(episode, |_, part, kind, time| {
            sums.sections[part.section.0 as usize].time[kind as usize] += u128::from(time);
        });
    }

    /// Some calls are always the slowest. They stand out if they take half as long again as typical ones, or a tenth
    /// longer and far more than the spread of the middle half accounts for.
    fn verdict(&self) -> Verdict {
        let [slow, typical] = [&self.slow, &self.typical].map(|sums| sums.cohort().mean.as_secs_f64());
        let [low, high] = [25.0, 75.0].map(|percent| self.wall.percentile(percent).as_secs_f64());
        let stands_out = slow > 1.5 * typical || (slow >= 1.1 * typical && slow > high + 2.0 * (high - low));
        match self.bounds {
            None => Verdict::TooFewCalls,
            Some(_) if stands_out && self.typical.calls > 0 => Verdict::Explained,
            Some(_) => Verdict::NothingStandsOut,
        }
    }

    fn causes(&self, names: &[Name]) -> Vec<Cause> {
        let mut causes = Vec::new();
        for (index, (slow, name)) in self.slow.sections.iter().zip(names).enumerate() {
            let typical = self.typical.sections.get(index).copied().unwrap_or_default();
            for kind in [CauseKind::SelfTime, CauseKind::Idle] {
                let times = (self.slow.mean(slow.time[kind as usize]), self.typical.mean(typical.time[kind as usize]));
                causes.extend((times.0 > times.1).then(|| Cause {
                    section: name.clone(),
                    kind,
                    extra: times.0 - times.1,
                    slow: times.0,
                    typical: times.1,
                    slow_calls: slow.calls as f64 / self.slow.calls as f64,
                    typical_calls: typical.calls as f64 / self.typical.calls as f64,
                }));
            }
        }
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.extra));
        let whole = self.slow.cohort().mean.saturating_sub(self.typical.cohort().mean);
        causes.truncate(causes.partition_point(|cause| cause.extra >= whole / SMALLEST_CAUSE).clamp(1, MOST_CAUSES));
        causes.iter_mut().for_each(|cause| cause.extra = cause.extra.min(whole));
        causes
    }
}

impl Bounds {
    fn new(wall: &Distribution, percent: f64) -> Option<Bounds> {
        let calls = Some(wall.count()).filter(|&calls| calls >= FEWEST_CALLS)?;
        // The bucket of the call with this rank, with how many calls are in it and above it.
        let bucket = |rank: u64| {
            let mut seen = 0;
            let bucket = wall.buckets().find(|bucket| (seen += bucket.count, seen >= rank).1)?;
            Some((bucket.low.as_nanos() as u64..=bucket.high.as_nanos() as u64, bucket.count, calls - seen))
        };
        // The product can land a hair above a whole number that it should equal.
        let wanted = ((percent.min(25.0) / 100.0 * calls as f64 - 1e-9).ceil() as u64).max(1);
        let ((median, ..), (edge, in_edge, above)) = (bucket(calls.div_ceil(2))?, bucket(calls + 1 - wanted)?);
        let at_edge = if edge == median { 0 } else { wanted - above };
        let (low, high) = (*bucket(calls / 4 + 1)?.0.start(), *bucket(calls - calls / 4)?.0.end());
        let slow = above + at_edge;
        Some(Bounds {
            typical: low..=if edge == median { high } else { high.min(edge.start() - 1) },
            edge,
            at_edge: Draw::new(at_edge, in_edge),
            sampled: [Draw::new(SAMPLES[0], slow), Draw::new(SAMPLES[1], calls - slow)],
        })
    }
}

impl Draw {
    fn new(wanted: u64, of: u64) -> Draw {
        Draw { wanted, left: of, state: of }
    }

    fn next(&mut self) -> bool {
        // A linear congruential generator, of which only the high bits are used.
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let is_picked = (u128::from(self.state) * u128::from(self.left)) >> 64 < u128::from(self.wanted);
        (self.wanted, self.left) = (self.wanted - u64::from(is_picked), self.left.saturating_sub(1));
        is_picked
    }
}

impl Sums {
    fn mean(&self, nanos: u128) -> Duration {
        let calls = u128::from(self.calls.max(1));
        long_duration((nanos + calls / 2) / calls)
    }

    fn cohort(&self) -> Cohort {
        Cohort { calls: self.calls, mean: self.mean(self.wall) }
    }
}
