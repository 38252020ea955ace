//! The builder's own filter: levels and targets in `RUST_LOG` syntax.

use tracing_core::{Level, LevelFilter};
use tracing_subscriber::filter::Targets;

/// By default, everything passes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Filter(Option<Targets>);

impl Filter {
    /// `Targets` has a parser of its own, but takes any slip for the name of a target, and then records nothing.
    pub(crate) fn parse(text: &str) -> Result<Filter, String> {
        let mut targets = None::<Targets>;
        for directive in text.split(',').map(str::trim).filter(|directive| !directive.is_empty()) {
            if directive.contains(['[', ']', '{', '}', '/']) {
                return Err(format!(
                    "`{directive}` matches spans, fields or text, and this filter knows only targets and levels. \
                     For those, put an `EnvFilter` on the layer: `layer.with_filter(…)`"
                ));
            }
            let level = |text: &str| text.parse::<LevelFilter>().ok();
            let (target, level) = match directive.split_once('=').map(|(target, level)| (target.trim(), level.trim())) {
                None => level(directive).map_or((directive, Some(LevelFilter::TRACE)), |level| ("", Some(level))),
                Some((target, "")) => (target, Some(LevelFilter::TRACE)),
                Some((target, text)) => (target, level(text)),
            };
            let level =
                level.ok_or_else(|| format!("`{directive}` has no level: off, error, warn, info, debug or trace"))?;
            if target.contains(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | ';' | '*')) {
                return Err(format!("`{target}` is no target. Write, for example, `info,my_crate::db=trace`"));
            }
            let so_far = targets.unwrap_or_default();
            targets =
                Some(if target.is_empty() { so_far.with_default(level) } else { so_far.with_target(target, level) });
        }
        Ok(Filter(targets))
    }

    pub(crate) fn max_level(&self) -> LevelFilter {
        let of = |targets: &Targets| targets.iter().map(|(_, level)| level).chain(targets.default_level()).max();
        self.0.as_ref().and_then(of).unwrap_or(LevelFilter::TRACE)
    }

    pub(crate) fn passes(&self, target: &str, level: Level) -> bool {
        self.0.as_ref().is_none_or(|targets| targets.would_enable(target, &level))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_directive_decides() {
        let filter = Filter::parse(" WARN, app = debug,app::db=off,,hyper ").unwrap();
        let cases = [
            ("x", Level::WARN),
            ("x", Level::INFO),
            ("app::web", Level::DEBUG),
            ("app::db", Level::ERROR),
            ("hyper", Level::TRACE),
        ];
        assert_eq!(cases.map(|(target, level)| filter.passes(target, level)), [true, false, true, false, true]);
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
    }
}
