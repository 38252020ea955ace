//! How much memory and searching a replay has taken, for its budget.
//!
//! The usual case of each step neither allocates nor searches, so only the other cases are looked at.

use crate::record::{CallId, SectionId};
use crate::stats::sheet::Sheet;
use crate::stats::{Call, Frame, ThreadTimes};
use crate::stream::{Budget, Share};

/// A thread with its place in a table, and what it keeps for each section that it has run.
const THREAD: usize = 384;
const LOCAL: usize = 112;
/// A histogram has this many counts, of four bytes, for each doubling from its least sample to its largest.
const STEPS: usize = 128;
/// Each count that is not zero, in the totals and in the copies of a snapshot.
const BUCKET: usize = 64;
/// No search of a stack this low is worth counting.
const SHALLOW: usize = 32;
/// Calls take little each, so they are charged after so many.
const CALLS_PER_CHARGE: usize = 256;

pub(super) type Times = ThreadTimes<()>;

#[derive(Debug)]
pub(super) struct Thread {
    pub(super) times: Times,
    /// A bit for each section that it has run.
    sections: Vec<u64>,
    deepest: usize,
    bytes: usize,
}

#[derive(Debug, Default)]
pub(super) struct Load {
    /// For what is needed only until the records end, and for the figures.
    pub(super) open: Share,
    figures: Share,
    threads: usize,
    /// By section, for wall and interval: the doublings from the least sample to the largest, a bit each.
    ranges: Vec<[u64; 2]>,
    doublings: usize,
    begun: usize,
}

impl Load {
    pub(super) fn within(budget: &Budget) -> Load {
        Load { open: budget.share(), figures: budget.share(), ..Load::default() }
    }

    /// Counts a Begin, and says whether it is time to `charge`.
    #[inline(always)]
    pub(super) fn begin(&mut self) -> bool {
        self.begun = self.begun.wrapping_add(1);
        self.begun.is_multiple_of(CALLS_PER_CHARGE)
    }

    /// `calls` is what the open calls take.
    #[inline(never)]
    pub(super) fn charge(&mut self, calls: usize) {
        self.open.hold(calls);
        self.charge_figures();
    }

    fn charge_figures(&mut self) {
        let counts = self.doublings * STEPS;
        // A call fills two buckets at most.
        let buckets = counts.min(self.begun.saturating_mul(2));
        self.figures.hold(self.threads + counts * size_of::<u32>() + buckets * BUCKET);
    }

    pub(super) fn new_thread(&mut self, gamma: f64) -> Thread {
        let mut thread = Thread { times: Times::new(gamma), sections: Vec::new(), deepest: 0, bytes: 0 };
        self.add_to(&mut thread, THREAD);
        thread
    }

    fn add_to(&mut self, thread: &mut Thread, bytes: usize) {
        (thread.bytes, self.threads) = (thread.bytes + bytes, self.threads + bytes);
        self.charge_figures();
    }

    /// The end of a thread looks at each section that it may have run.
    pub(super) fn retire(&mut self, thread: &Thread, is_gone: bool) {
        self.figures.search(thread.sections.len() * 16);
        self.threads -= if is_gone { thread.bytes } else { 0 };
    }

    /// A thread has added a sample to a section in the general way.
    #[inline(never)]
    pub(super) fn sampled(&mut self, thread: &mut Thread, sheet: &mut Sheet, section: SectionId, which: usize) {
        let (index, words) = (section.0 as usize, thread.sections.len());
        let (word, bit) = (index / 64, 1 << (index % 64));
        thread.sections.resize(words.max(word + 1), 0);
        if thread.sections[word] & bit == 0 {
            thread.sections[word] |= bit;
            // A pointer for each lower section, in a vector that doubles.
            let pointers = 64 * (thread.sections.len() - words);
            self.add_to(thread, LOCAL + 2 * pointers * size_of::<usize>());
        }
        let extent = sheet.rows.get(section).series[which].extent;
        if !extent.is_empty() {
            self.ranges.resize(self.ranges.len().max(index + 1), [0; 2]);
            let range = &mut self.ranges[index][which];
            let ends = *range | 1 << extent.min.max(1).ilog2() | 1 << extent.max.max(1).ilog2();
            let whole = u64::MAX >> ends.leading_zeros() & u64::MAX << ends.trailing_zeros();
            if whole != *range {
                self.doublings += (whole ^ std::mem::replace(range, whole)).count_ones() as usize;
                self.charge_figures();
            }
        }
    }

    /// A thread is about to enter a call in the general way.
    #[inline(never)]
    pub(super) fn enter(&mut self, thread: &mut Thread, id: CallId, call: &Call) {
        let frames = thread.times.frames();
        let depth = frames.len();
        if depth > SHALLOW {
            let again = if call.inside > 0 { distance(frames, |frame| frame.call == id) } else { 0 };
            self.figures.search(again + distance(frames, |frame| frame.section == call.section));
        }
        if depth >= thread.deepest {
            let more = depth.max(4);
            thread.deepest += more;
            self.add_to(thread, more * size_of::<Frame<()>>());
        }
    }

    /// Likewise for an exit.
    #[inline(never)]
    pub(super) fn exit(&mut self, thread: &Thread, id: CallId) {
        let frames = thread.times.frames();
        if frames.len() > SHALLOW {
            let above = distance(frames, |frame| frame.call == id);
            let (below, left) = frames.split_at(frames.len().saturating_sub(above + 1));
            self.figures.search(2 * above + distance(below, |frame| frame.section == left[0].section));
        }
    }
}

/// How many frames a search from the top passes.
fn distance(frames: &[Frame<()>], is_found: impl Fn(&Frame<()>) -> bool) -> usize {
    frames.iter().rev().position(is_found).unwrap_or(frames.len())
}
