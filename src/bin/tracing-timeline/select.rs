//! The flags that choose one part of a run.

use std::time::Duration;

use tracing_timeline::analysis::Selection;
use tracing_timeline::record::Record;

use crate::input::Input;
use crate::{Failure, tell};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct Select {
    /// Cut off what came before this time from the start of the run, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Duration>,
    /// Cut off what came after this time from the start of the run
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Duration>,
    /// Keep the calls that began on the thread with this id, or with this text in its name. It can be repeated
    #[arg(long, value_name = "THREAD")]
    thread: Vec<String>,
    /// Keep the calls with this text in `target::name[group]`, in any case, and all below them
    #[arg(long, value_name = "TEXT")]
    pub filter: Option<String>,
    #[command(flatten)]
    pub group_by: GroupBy,
}

#[derive(Clone, clap::Args)]
pub struct GroupBy {
    /// Split each section whose spans have this field by its value, as `with_group_by` would have. Of several, the first that a span has decides
    #[arg(long = "group-by", value_name = "FIELD", value_delimiter = ',')]
    fields: Vec<String>,
    /// Whether any span has had one.
    #[arg(skip)]
    is_seen: bool,
}

impl GroupBy {
    pub fn add_to(&self, selection: Selection) -> Selection {
        self.fields.iter().fold(selection, Selection::with_group_by)
    }

    #[inline]
    fn is_unseen(&self) -> bool {
        !self.fields.is_empty() && !self.is_seen
    }

    #[inline]
    pub fn note(&mut self, record: &Record<'_>) {
        if self.is_unseen()
            && let Record::Begin { fields, .. } | Record::Add { event: None, fields, .. } = record
        {
            self.is_seen = self.fields.iter().any(|name| fields.get(name).is_some());
        }
    }

    /// A misspelt field would otherwise only give the usual rows.
    pub fn tell_if_unseen(&self, input: Input<'_>) {
        if self.is_unseen() {
            let names = self.fields.join("` or `");
            tell(&input.error(format_args!("--group-by changes nothing, since no span in it has the field `{names}`")));
        }
    }
}

pub fn time(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "write a time with its unit, such as 100ms or 1.5s")
}

/// A number from 0 to `most`, with or without `%`.
pub fn percent(text: &str, most: f64) -> Result<f64, String> {
    let number = text.trim_end_matches('%').parse().ok().filter(|number| (0.0..=most).contains(number));
    number.ok_or_else(|| format!("write a number of percent from 0 to {most}"))
}

impl Select {
    /// Why a selection may have no calls.
    pub fn hints(&self) -> String {
        let times = self.since.or(self.until).map(|_| "; times count from the start of the run".to_owned());
        let filter =
            self.filter.as_ref().map(|text| format!("; --filter looks for {text:?} in sections' names, not in fields"));
        times.into_iter().chain(filter).collect()
    }

    pub fn selection(&self) -> Result<Selection, Failure> {
        if self.since.zip(self.until).is_some_and(|(since, until)| since >= until) {
            return Err(Failure::input("--since must come before --until; both count from the start of the run"));
        }
        let selection = self.thread.iter().fold(Selection::default(), Selection::with_thread);
        let selection = self.since.into_iter().fold(selection, Selection::with_since);
        let selection = self.until.into_iter().fold(selection, Selection::with_until);
        Ok(self.group_by.add_to(self.filter.iter().fold(selection, Selection::with_filter)))
    }
}
