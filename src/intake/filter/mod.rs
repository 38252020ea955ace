//! The builder's own filter: levels and targets in `RUST_LOG` syntax.
//!
//! In that syntax any unknown word is the name of a target, so a mistyped filter is valid and records nothing. The
//! filter therefore watches whether any span passes, and has two notices for the user: one at the start for an obvious
//! slip, and one at the end if no span has passed.

#[cfg(any(test, fuzzing))]
mod checks;
mod filtered;
#[cfg(all(feature = "control", unix))]
mod replace;
mod spelling;

use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

pub(super) use filtered::Filtered;
use tracing_core::{Level, LevelFilter, Metadata};
use tracing_subscriber::filter::Targets;

/// The most targets of rejected spans that are remembered, to suggest a spelling from.
const MAX_REJECTED_TARGETS: usize = 256;
/// The most targets that a notice lists.
const MAX_LISTED_TARGETS: usize = 5;
/// The position among the replacements that stands for none of them.
const ORIGINAL: usize = usize::MAX;

/// Decides which callsites are recorded. The default lets everything through.
#[derive(Debug)]
pub(crate) struct Filter {
    /// The filter as the user wrote it.
    text: String,
    /// `None` if the text has no directive.
    targets: Option<Targets>,
    /// Whether a span callsite has passed. Relaxed, since it guards no data.
    has_passed_span: AtomicBool,
    /// Whether `tracing` has been told to skip some levels, whose callsites we then never see. Also relaxed.
    skips_levels: AtomicBool,
    /// The spans that were rejected before any passed. It is only ever locked with `try_lock`, so that a signal
    /// handler, an allocator that logs or a forked child cannot wait for it.
    rejected: Mutex<Vec<RejectedSpans>>,
    /// The filters that have taken this one's place while the program ran, and the position of the one in force.
    replacements: Box<boxcar::Vec<Filter>>,
    replacement: AtomicUsize,
    /// Grows with each change, so that every callsite is judged again.
    version: AtomicU64,
}

impl Default for Filter {
    fn default() -> Filter {
        Filter {
            text: String::new(),
            targets: None,
            has_passed_span: AtomicBool::new(false),
            skips_levels: AtomicBool::new(false),
            rejected: Mutex::default(),
            replacements: Box::default(),
            replacement: AtomicUsize::new(ORIGINAL),
            version: AtomicU64::new(0),
        }
    }
}

/// The rejected spans of one target.
#[derive(Debug)]
struct RejectedSpans {
    target: String,
    /// The level of the first of them.
    level: Level,
}

/// One part of a filter, between commas.
struct Directive<'a> {
    /// Empty for the default level.
    target: &'a str,
    level: LevelFilter,
}

impl<'a> Directive<'a> {
    fn parse(text: &'a str) -> Result<Self, String> {
        if text.contains(['[', ']', '{', '}', '/']) {
            return Err(format!(
                "`{text}` matches spans, fields or text, and this filter knows only targets and levels. \
                 For those, put an `EnvFilter` on the layer: `layer.with_filter(…)`"
            ));
        }
        let directive = match text.split_once('=') {
            Some((target, level)) => Directive { target: target.trim(), level: parse_level(text, level.trim())? },
            None => match text.parse() {
                Ok(level) => Directive { target: "", level },
                Err(_) => Directive { target: text, level: LevelFilter::TRACE },
            },
        };
        let is_stray = |character: char| character.is_whitespace() || matches!(character, '"' | '\'' | ';' | '*');
        if directive.target.contains(is_stray) {
            return Err(format!("`{}` is no target. Write, for example, `info,my_crate::db=trace`", directive.target));
        }
        Ok(directive)
    }
}

/// Parses the part of `directive` after its `=`.
fn parse_level(directive: &str, level: &str) -> Result<LevelFilter, String> {
    if level.is_empty() {
        return Ok(LevelFilter::TRACE);
    }
    level.parse().map_err(|_| {
        let problem = format!("`{directive}` has no level: off, error, warn, info, debug or trace");
        match spelling::similar_level(level) {
            Some(level) => format!("{problem}. Did you mean `{level}`?"),
            None => problem,
        }
    })
}

fn directives(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|directive| !directive.is_empty())
}

impl Filter {
    /// Parses a filter. `Targets` has a parser of its own, but that one accepts almost any mistake as a target.
    pub(crate) fn parse(text: &str) -> Result<Filter, String> {
        let mut targets: Option<Targets> = None;
        for directive in directives(text) {
            let Directive { target, level } = Directive::parse(directive)?;
            let earlier = targets.unwrap_or_default();
            targets =
                Some(if target.is_empty() { earlier.with_default(level) } else { earlier.with_target(target, level) });
        }
        Ok(Filter { text: text.trim().to_owned(), targets, ..Filter::default() })
    }

    /// Returns the filter that is in force.
    fn current(&self) -> &Filter {
        match self.replacement.load(Acquire) {
            ORIGINAL => self,
            position => self.replacements.get(position).unwrap_or(self),
        }
    }

    /// Returns the most verbose level that can pass, as a hint that lets `tracing` skip the others.
    pub(crate) fn max_level(&self) -> LevelFilter {
        let level = self.most_verbose_level();
        self.skips_levels.store(level < LevelFilter::TRACE, Relaxed);
        level
    }

    fn most_verbose_level(&self) -> LevelFilter {
        let Some(targets) = &self.current().targets else { return LevelFilter::TRACE };
        let levels = targets.iter().map(|(_, level)| level).chain(targets.default_level());
        levels.max().unwrap_or(LevelFilter::TRACE)
    }

    /// Returns `true` if this target and level are recorded.
    pub(crate) fn passes(&self, target: &str, level: Level) -> bool {
        self.current().targets.as_ref().is_none_or(|targets| targets.would_enable(target, &level))
    }

    /// Returns `true` if a callsite is recorded. For a span, the answer is remembered for [`Filter::final_notice`].
    pub(crate) fn admits(&self, callsite: &Metadata<'_>) -> bool {
        let passes = self.passes(callsite.target(), *callsite.level());
        if callsite.is_span() && !self.has_passed_span.load(Relaxed) {
            if passes {
                self.has_passed_span.store(true, Relaxed);
            } else {
                self.remember_rejected(callsite);
            }
        }
        passes
    }

    #[cold]
    fn remember_rejected(&self, callsite: &Metadata<'_>) {
        let Ok(mut rejected) = self.rejected.try_lock() else { return };
        let is_new = rejected.iter().all(|spans| spans.target != callsite.target());
        if is_new && rejected.len() < MAX_REJECTED_TARGETS {
            rejected.push(RejectedSpans { target: callsite.target().to_owned(), level: *callsite.level() });
        }
    }

    /// Returns a notice if a directive is almost certainly a slip, such as `warning` or `app:info`.
    ///
    /// It is given at the start, because a service may not end for weeks.
    pub(crate) fn early_notice(&self) -> Option<String> {
        directives(&self.text).find_map(|directive| {
            let meant = spelling::obvious_correction(directive)?;
            Some(format!(
                "the filter takes `{}` for the name of a target, so it probably lets no span through. \
                 Did you mean `{}`?",
                directive.escape_debug(),
                meant.escape_debug()
            ))
        })
    }

    /// Returns the notice for the end of a run in which the filter let no span through, with the likely spelling.
    ///
    /// Returns `None` if the filter is `off`, if the early notice has said it, or if the program made no span.
    pub(crate) fn final_notice(&self) -> Option<String> {
        let is_off = self.most_verbose_level() == LevelFilter::OFF;
        if is_off || self.has_passed_span.load(Relaxed) || self.early_notice().is_some() {
            return None;
        }
        let rejected = self.rejected.try_lock().ok()?;
        if rejected.is_empty() && !self.skips_levels.load(Relaxed) {
            return None;
        }
        Some(format!("the filter `{}` let no span through. {}", self.text.escape_debug(), self.advice(&rejected)))
    }

    /// Returns a sentence that helps to correct a filter which rejected every span.
    fn advice(&self, rejected: &[RejectedSpans]) -> String {
        let targets: Vec<&str> = rejected.iter().map(|spans| spans.target.as_str()).collect();
        if let Some(meant) = directives(&self.text).find_map(|text| spelling::likely_correction(text, &targets)) {
            return format!("Did you mean `{}`?", meant.escape_debug());
        }
        if rejected.is_empty() {
            return "If the program has spans, they need a more verbose level, such as `info` or `trace`.".to_owned();
        }
        let examples: Vec<String> = rejected
            .iter()
            .take(MAX_LISTED_TARGETS)
            .map(|spans| format!("`{}={}`", spans.target.escape_debug(), spans.level.as_str().to_lowercase()))
            .collect();
        format!("The program's spans include those of {}.", examples.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_directive_decides() {
        let filter = Filter::parse(" WARN, app = debug,app::db=off,,hyper ").unwrap();
        assert!(filter.passes("x", Level::WARN));
        assert!(!filter.passes("x", Level::INFO));
        assert!(filter.passes("app::web", Level::DEBUG));
        assert!(!filter.passes("app::db", Level::ERROR));
        assert!(filter.passes("hyper", Level::TRACE));

        assert!(Filter::parse(" ").unwrap().passes("x", Level::TRACE));
        assert!(!Filter::parse("app").unwrap().passes("x", Level::ERROR));
    }

    #[test]
    fn slips_are_errors() {
        for text in
            ["app=loud", "app=info=debug", "app[request]=info", "info app=debug", "\"info\"", "app::*=info", "info/x"]
        {
            assert!(Filter::parse(text).is_err(), "{text}");
        }
        assert!(Filter::parse("app=warning").unwrap_err().ends_with("Did you mean `warn`?"));
    }
}
