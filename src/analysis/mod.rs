//! Answers from records.
//!
//! | Question | See |
//! |---|---|
//! | Who calls what, and where does the time go? | [`Tree`] |
//! | Why are the slow calls slow? | [`Tail`] |
//! | Did this change cost time? | [`Diff`] |
//! | What about one part of the run only? | [`Selection`] |
//!
//! ```no_run
//! use std::path::Path;
//! use tracing_timeline::analysis::{Tail, TailOptions};
//!
//! let tail = Tail::read(&mut Path::new("app.timelinez"), &TailOptions::default().with_section("request"))?;
//! println!("{}", tail.summary());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Each reads its [`Records`] as a stream, up to three times, and none recurses.

mod diff;
mod heaviest;
mod names;
mod per_thread;
mod records;
mod regrouping;
mod selection;
mod stream;
mod tail;
mod tree;

pub use diff::{Change, Comparison, Diff, DiffOptions, Measure, Side};
pub(crate) use heaviest::heaviest;
pub use names::Name;
pub(crate) use per_thread::PerThread;
pub use records::Records;
pub(crate) use records::replay;
pub(crate) use regrouping::Regrouping;
pub use selection::{Selected, Selection};
pub use stream::Overview;
pub(crate) use stream::{Stream, text_of};
pub use tail::{Cause, CauseKind, Cohort, Marker, Step, StepEvent, Tail, TailError, TailOptions, Verdict, Waterfall};
pub(crate) use tail::{Inquiry, Target};
pub use tree::{Node, Tree, Weight};
pub(crate) use tree::{TreeBuilder, add_sample};
