//! A run in other tools' formats.
//!
//! | Function | For | Has |
//! |---|---|---|
//! | [`perfetto`], [`chrome`] | <https://ui.perfetto.dev> and other trace viewers | every call, event and sample |
//! | [`pprof`], [`folded`] | `go tool pprof`, and flame graph tools | the sums of each path |
//! | [`html`] | any browser | a summary, in one page |
//!
//! ```no_run
//! use std::{fs::File, path::Path};
//!
//! tracing_timeline::convert::perfetto(&mut Path::new("app.timelinez"), File::create("app.pftrace")?)?;
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! Each has its own buffer. [`capture::Writer`](crate::capture::Writer) writes our own formats.

mod page;
mod profile;
mod stacks;
mod timeline;

pub use page::html;
pub use profile::pprof;
pub use stacks::folded;
pub use timeline::{chrome, perfetto};
