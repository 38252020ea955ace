//! Why the slow calls of a section are slow.

mod follow;
mod inquiry;
mod markers;
mod path;
mod target;
mod waterfall;
mod words;

use std::io;
use std::time::Duration;

pub(crate) use inquiry::Inquiry;
pub(crate) use target::Target;
pub use waterfall::{Step, StepEvent, Waterfall};

use super::{Name, Overview, Pass, Records, Tree};
use crate::record::Distribution;

/// With fewer calls there are no typical ones to speak of.
const FEWEST_CALLS: u64 = 20;

/// What to look at.
#[derive(Clone, Debug, PartialEq)]
pub struct TailOptions {
    section: Option<String>,
    slowest: f64,
}

impl Default for TailOptions {
    fn default() -> Self {
        TailOptions { section: None, slowest: 1.0 }
    }
}

impl TailOptions {
    /// A span's name or `name[group]`, with as much of `target::` before it or `:line` after it as is needed.
    ///
    /// By default it is the root section with the most wall time, among those with enough calls. A root with few calls
    /// that each hold many others, such as `main`, is looked through.
    #[must_use]
    pub fn with_section(self, name: impl Into<String>) -> Self {
        TailOptions { section: Some(name.into()), ..self }
    }

    /// How many of the calls count as slow, in percent: 1 by default, at most 25, and at least one call.
    #[must_use]
    pub fn with_slowest(self, percent: f64) -> Self {
        TailOptions { slowest: percent, ..self }
    }
}

/// Why there is no [`Tail`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TailError {
    /// The [`Records`] cannot be read.
    #[error(transparent)]
    Read(#[from] io::Error),
    /// No section has this name.
    #[error("no section is named `{name}`; {}", words::suggest(.similar))]
    #[non_exhaustive]
    NoSuchSection {
        /// The name that was asked for.
        name: String,
        /// Some that there are.
        similar: Vec<Name>,
    },
}

/// The slowest calls of a section, compared with its typical ones.
///
/// Each call's wall time is shared out along its critical path: the chain of descendants that it was waiting for. Of
/// children that run at once, only the one that held it up counts. Where a section recurses, the outermost call is
/// the call. The [module](super) has an example.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Tail {
    /// The run.
    pub overview: Overview,
    /// The section, unless the run has no ended call and none was named.
    pub section: Option<Name>,
    /// The wall time of all its calls.
    pub wall: Distribution,
    /// Whether anything was found.
    pub verdict: Verdict,
    /// The slowest calls. Those that are no slower than the median are left out.
    pub slow: Cohort,
    /// The middle half of the calls.
    pub typical: Cohort,
    /// Where the extra time goes, largest first. Empty unless the verdict is [`Verdict::Explained`].
    pub causes: Vec<Cause>,
    /// Field values that are far more common among the slow calls, the most telling first.
    pub fields: Vec<Marker>,
    /// Events that are far more common among them.
    pub events: Vec<Marker>,
    /// The slowest call.
    pub worst: Option<Waterfall>,
    /// Calls within the section's that there was no room to follow. Their time counts for their callers.
    pub calls_not_followed: u64,
}

/// What a [`Tail`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verdict {
    /// The slow calls stand apart, and have [`causes`](Tail::causes).
    Explained,
    /// The slow calls are only the upper end of the usual spread.
    NothingStandsOut,
    /// There are fewer than 20 calls.
    TooFewCalls,
}

/// The slow calls, or the typical ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Cohort {
    /// How many there are.
    pub calls: u64,
    /// Their mean wall time.
    pub mean: Duration,
}

/// One place on the critical path where slow calls spend more time.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cause {
    /// The section: the one that was asked about, or one below it.
    pub section: Name,
    /// Whether it works or waits.
    pub kind: CauseKind,
    /// `slow` less `typical`, but no more than the [whole difference](Tail::extra): part of a delay costs nothing
    /// where typical calls spend that time in another branch.
    pub extra: Duration,
    /// The mean time of a slow call here.
    pub slow: Duration,
    /// That of a typical call.
    pub typical: Duration,
    /// How many calls of the section a slow call has, on average.
    pub slow_calls: f64,
    /// How many a typical call has.
    pub typical_calls: f64,
}

/// What a call does with its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum CauseKind {
    /// A thread is in it and in no child: it computes, or blocks.
    SelfTime,
    /// It awaits something or is queued, or its thread is in an unrelated call, as when a worker steals a job.
    Idle,
}

/// A field value or an event that marks the slow calls.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Marker {
    /// The section whose span has the field, or in which the event happens.
    pub section: Name,
    /// The name of the field or the event.
    pub name: String,
    /// The field's value as text. An event has none.
    pub value: Option<String>,
    /// The part of the slow calls that have it, from 0 to 1.
    pub slow_share: f64,
    /// The part of all other calls that have it.
    pub other_share: f64,
}

impl Tail {
    /// Reads the records once to find what is slow and what is typical, and once more to compare them. It takes a
    /// third pass if a later field has moved a call to another group.
    ///
    /// # Errors
    ///
    /// If the records cannot be read, or have no section of the name that was asked for. Too few calls are a
    /// [`Verdict`].
    pub fn read(mut records: impl Records, options: &TailOptions) -> Result<Tail, TailError> {
        let tree = Tree::read(&mut records)?;
        let target = match &options.section {
            Some(name) => Target::named(&tree, name)?,
            None => Target::main_roots(&tree).into_iter().next().unwrap_or_default(),
        };
        let inquiry = Inquiry::new(&tree, target, options);
        drop(tree);
        Ok(inquiry.read(&mut records)?.finish())
    }

    /// How much longer a slow call takes than a typical one, on average.
    pub fn extra(&self) -> Duration {
        self.slow.mean.saturating_sub(self.typical.mean)
    }
}
