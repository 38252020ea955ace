//! One limit on the memory and the searching that a capture can cause, in its reader and in what takes its records.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// It leaves room under 256 MiB for the program itself, and for what has grown since it was last charged.
const LEAST_MEMORY: u64 = 208 << 20;
/// A step is a few nanoseconds of work that would otherwise grow faster than the number of records.
const LEAST_STEPS: u64 = 1 << 26;
const STEPS_PER_BYTE_OF_MEMORY: u64 = 16;

/// How much memory and searching a capture may cause. It is 208 MiB, and more only for a capture that is large itself:
/// 208 times the size of a compact one, or 4 times that of packets.
///
/// Each [`Reader`](crate::capture::Reader) has one, and stops with [`OverBudget`](crate::capture::ReadErrorKind::OverBudget) when it is spent. To bound the
/// statistics too, give them a clone of the same:
///
/// ```
/// use tracing_timeline::capture::{Budget, Reader};
/// use tracing_timeline::stats::Replay;
///
/// # let folder = tempfile::tempdir()?;
/// # std::env::set_current_dir(&folder)?;
/// # std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/captures/v1.timelinez"), "upload.timelinez")?;
/// let budget = Budget::new();
/// let mut replay = Replay::new().with_budget(&budget);
/// Reader::open("upload.timelinez")?.with_budget(&budget).read_into(&mut replay)?.into_result()?;
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// A budget that is spent stays so: make a new one for each run.
#[derive(Clone, Debug)]
pub struct Budget(Arc<State>);

/// Relaxed: each is one value on its own.
#[derive(Debug, Default)]
struct State {
    /// The memory that the bytes so far would justify, and the most that they ever can.
    earned: AtomicU64,
    ceiling: u64,
    least: u64,
    held: AtomicU64,
    steps: AtomicU64,
    is_spent: AtomicBool,
}

impl Default for Budget {
    fn default() -> Budget {
        Budget::up_to(u64::MAX)
    }
}

impl Budget {
    /// The usual budget, with nothing spent.
    pub fn new() -> Budget {
        Budget::default()
    }

    /// For captures that you trust.
    pub fn unlimited() -> Budget {
        Budget(Arc::new(State { least: u64::MAX, ..State::default() }))
    }

    /// For a stream that can go on for ever: its memory stops growing at `ceiling`.
    pub(crate) fn up_to(ceiling: u64) -> Budget {
        Budget(Arc::new(State { least: LEAST_MEMORY, ceiling, ..State::default() }))
    }

    /// More of the capture has been read, which justifies this much more memory.
    pub(crate) fn earn(&self, memory: u64) {
        self.0.earned.fetch_add(memory, Relaxed);
    }

    fn memory(&self) -> u64 {
        self.0.earned.load(Relaxed).min(self.0.ceiling).max(self.0.least)
    }

    fn has_steps(&self) -> bool {
        let earned = self.0.earned.load(Relaxed).saturating_mul(STEPS_PER_BYTE_OF_MEMORY);
        self.0.least == u64::MAX || self.0.steps.load(Relaxed) <= earned.saturating_add(LEAST_STEPS)
    }

    #[inline(always)]
    pub(crate) fn is_spent(&self) -> bool {
        self.0.is_spent.load(Relaxed)
    }

    fn require(&self, is_within: bool) -> bool {
        if !is_within {
            self.0.is_spent.store(true, Relaxed);
        }
        is_within
    }

    /// Why it is spent.
    #[cold]
    pub(crate) fn excess(&self) -> String {
        if self.has_steps() {
            format!("more than {} MiB of memory", self.memory() >> 20)
        } else {
            "too many searches through entered spans, fields or damaged blocks".to_owned()
        }
    }

    pub(crate) fn share(&self) -> Share {
        Share { budget: self.clone(), held: 0 }
    }
}

/// What one holder has of a budget. It goes back when this is dropped.
#[derive(Debug)]
pub(crate) struct Share {
    budget: Budget,
    held: usize,
}

impl Default for Share {
    fn default() -> Share {
        Budget::unlimited().share()
    }
}

impl Share {
    /// Makes the share at least this large. If it cannot be, the budget is spent, and its reader stops.
    #[inline(always)]
    pub(crate) fn hold(&mut self, bytes: usize) -> bool {
        bytes <= self.held || self.grow(bytes - self.held)
    }

    /// As `hold`, for this much more.
    #[inline(never)]
    pub(crate) fn grow(&mut self, more: usize) -> bool {
        let held = &self.budget.0.held;
        let fits = held.load(Relaxed).saturating_add(more as u64) <= self.budget.memory();
        if fits {
            held.fetch_add(more as u64, Relaxed);
            self.held = self.held.saturating_add(more);
        }
        self.budget.require(fits)
    }

    pub(crate) fn release(&mut self) {
        self.budget.0.held.fetch_sub(std::mem::take(&mut self.held) as u64, Relaxed);
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Counts steps of searching, and says whether there may be more.
    pub(crate) fn search(&self, steps: usize) -> bool {
        self.budget.0.steps.fetch_add(steps as u64, Relaxed);
        self.budget.require(self.budget.has_steps())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.release();
    }
}

/// The most bytes that any output makes of this text, with its escapes.
pub(crate) fn weight(text: impl AsRef<[u8]>) -> usize {
    let of = |&byte: &u8| match byte {
        b'"' | b'\\' => 2,
        b' '..=b'~' => 1,
        0x80.. => 4,
        _ => 6,
    };
    text.as_ref().iter().map(of).sum()
}

/// What a field's name takes, with its place in the tables of the reader and of those who take its records.
pub(crate) fn key_size(name: &str) -> usize {
    256 + 2 * name.len()
}
