//! The critical path of one call: who held it up, at each moment of its life.
//!
//! It is found from the end backwards. The child that ended last held its parent up since it began; before that, the
//! child that had ended last by then; and between children, the parent itself.
//!
//! ```text
//! time      0    10   20   30   40   50   60
//! request   [==                      =====]     request: self 14
//!   auth      [=               ====]            auth: self 12, idle 34
//!   cache       [=====]                         cache: nothing, since `auth` had yet to end
//! ```

use std::cmp::Reverse;

use super::CauseKind;
use super::follow::{Episode, Part, Work};

/// A wait is put down to other work of its task if that filled all but one part in this many of the time before it ended.
const CROWDED: i128 = 8;

/// Room to work in, kept from one call to the next.
#[derive(Default)]
pub(super) struct Walker {
    /// The parts, by parent and then by end.
    children: Vec<u32>,
    /// By part.
    pub(super) families: Vec<Family>,
    todo: Vec<(u32, u64, u64)>,
}

/// Where a part and its descendants are, if each part is listed before its children.
#[derive(Clone, Copy, Default)]
pub(super) struct Family {
    pub(super) first: u32,
    len: u32,
    /// Where the next child goes, while they are being listed.
    next: u32,
}

impl Family {
    fn has(self, other: Family) -> bool {
        (self.first..self.first + self.len).contains(&other.first)
    }
}

impl Walker {
    /// Gives `take` each stretch of the path with its part and length. They add up to the call's wall time.
    pub(super) fn walk(&mut self, episode: &mut Episode, mut take: impl FnMut(u32, &Part, CauseKind, u64)) {
        self.prepare(episode);
        let parts = &episode.parts;
        self.todo.push((0, parts[0].begin, parts[0].end));
        while let Some((part, from, mut until)) = self.todo.pop() {
            let [first, end] = [part, part + 1]
                .map(|part| self.children.partition_point(|&child| parts[child as usize].parent < part));
            let mut children = &self.children[first..end];
            while let Some(index) = blocker(&mut children, parts, from, until) {
                let child = &parts[index as usize];
                let end = child.end.clamp(from, until);
                own_time(episode, &self.families, part, end, until, &mut take);
                until = child.begin.clamp(from, end);
                self.todo.push((index, until, end));
            }
            own_time(episode, &self.families, part, from, until, &mut take);
        }
    }

    fn prepare(&mut self, episode: &mut Episode) {
        let parts = &episode.parts;
        self.children.clear();
        self.children
            .extend((1..parts.len() as u32).filter(|&part| parts[part as usize].begin < parts[part as usize].end));
        self.children.sort_unstable_by_key(|&part| {
            let Part { parent, begin, end, .. } = parts[part as usize];
            (parent, end, Reverse(begin), part)
        });

        self.families.clear();
        self.families.resize(parts.len(), Family { first: 0, len: 1, next: 1 });
        for (index, part) in parts.iter().enumerate().skip(1).rev() {
            self.families[part.parent as usize].len += self.families[index].len;
        }
        for (index, part) in parts.iter().enumerate().skip(1) {
            let (first, len) = (self.families[part.parent as usize].next, self.families[index].len);
            self.families[part.parent as usize].next += len;
            self.families[index] = Family { first, len, next: first + 1 };
        }

        // A task that two threads are in at once still has only so much wall time.
        episode.work.sort_unstable_by_key(|work| (work.task, work.start, work.part));
        episode.work.dedup_by(|next, kept| {
            if next.task == kept.task {
                next.start = next.start.max(kept.end);
            }
            next.start >= next.end
        });
    }
}

/// The child that its parent last waited for between `from` and `until`. Takes it and later ones off `children`.
fn blocker(children: &mut &[u32], parts: &[Part], from: u64, until: u64) -> Option<u32> {
    let part = |index: &u32| &parts[*index as usize];
    let (ended, later) = children.split_at(children.partition_point(|child| part(child).end <= until));
    let gap = until - ended.last().map_or(from, |last| part(last).end.max(from));
    *children = ended;
    // A task that hands its result over can end just after its parent has gone on.
    let has_answered = |child: &&u32| {
        let Part { parent, task, begin, end, .. } = *part(child);
        task != part(&parent).task && end - until < gap.min(until.saturating_sub(begin) / 50)
    };
    if let Some(&child) = later.first().filter(has_answered) {
        return Some(child);
    }
    let mut last = children.split_off_last().filter(|last| part(last).end > from)?;
    while let Some((winner, others)) = children.split_last().filter(|(other, _)| has_won(part(other), part(last))) {
        (last, *children) = (winner, others);
    }
    Some(*last)
}

/// Whether `last` only ended because `other` had, as the loser of a `select!` does: it ran beside it in the same task,
/// and ended within a hair after it.
fn has_won(other: &Part, last: &Part) -> bool {
    let wall = last.end - last.begin;
    other.task == last.task
        && (1..=wall / 200).contains(&(last.end - other.end))
        && other.begin <= last.begin + wall / 10
}

/// Shares out a time during which no child held `part` up.
fn own_time(
    episode: &Episode,
    families: &[Family],
    part: u32,
    from: u64,
    until: u64,
    take: &mut impl FnMut(u32, &Part, CauseKind, u64),
) {
    if from >= until {
        return;
    }
    let (task, family) = (episode.parts[part as usize].task, families[part as usize]);
    let work = &episode.work[episode.work.partition_point(|work| (work.task, work.end) <= (task, from))..];
    let work = &work[..work.iter().take_while(|work| work.task == task && work.start < until).count()];
    let len = |work: &Work| work.end.min(until) - work.start.max(from);
    let is_own = |work: &Work| family.has(families[work.part as usize]);
    // An ancestor's self time is not in the way: it is the executor, or whatever else waits for `part`.
    let is_rival = |work: &Work| !families[work.part as usize].has(family);

    // A branch of a `join!` cannot go on while another computes. That is the cause only where it ends the wait.
    let (mut wake, mut score, mut best) = (until, 0, (0, work.len()));
    for (index, work) in work.iter().enumerate().rev().filter(|(_, work)| is_own(work) || is_rival(work)) {
        score +=
            i128::from(if is_own(work) { 0 } else { len(work) }) - CROWDED * i128::from(wake.saturating_sub(work.end));
        (wake, best) = (work.start, if score > best.0 { (score, index) } else { best });
    }
    let mut idle = until - from;
    for (_, work) in
        work.iter().enumerate().filter(|&(index, work)| is_own(work) || (index >= best.1 && is_rival(work)))
    {
        idle -= len(work);
        take(work.part, &episode.parts[work.part as usize], CauseKind::SelfTime, len(work));
    }
    take(part, &episode.parts[part as usize], CauseKind::Idle, idle);
}
