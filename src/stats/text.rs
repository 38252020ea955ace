//! Times and users' text, made fit for a terminal.
//!
//! These are shared with the command, and no part of the API.

use std::fmt::{self, Write};
use std::time::Duration;

/// What a reader is told of a capture that has no end mark.
pub const INCOMPLETE: &str = "Incomplete: the program is still running or was killed, or the file is cut or damaged. \
    For Ctrl-C and SIGTERM, set TRACING_TIMELINE_SIGNAL_HANDLERS=1.";

/// Shows a duration with three significant digits, in the unit that suits it: `1.23 ms`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readable(pub Duration);

impl fmt::Display for Readable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Each unit with its nanoseconds, and the number at which the next one takes over.
        const UNITS: [(&str, f64, f64); 5] =
            [("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 999.5), ("min", 6e10, 120.0), ("h", 3.6e12, 48.0)];
        let nanos = self.0.as_nanos();
        if nanos < 1000 {
            return f.pad(&if nanos == 0 { "0".to_owned() } else { format!("{nanos} ns") });
        }
        let fits = UNITS.into_iter().find(|&(_, size, end)| nanos as f64 / size < end);
        let (unit, size) = fits.map_or(("d", 8.64e13), |(unit, size, _)| (unit, size));
        f.pad(&format!("{} {unit}", three_digits(nanos as f64 / size)))
    }
}

fn three_digits(number: f64) -> String {
    let decimals = usize::from(number < 99.95) + usize::from(number < 9.995);
    format!("{number:.decimals$}")
}

/// Shows a number of calls a second with three significant digits: `12.3k/s`, `3.00/min`.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate(pub f64);

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&rate(self.0))
    }
}

fn rate(per_second: f64) -> String {
    match per_second {
        ..0.1 if per_second * 60.0 < 0.1 => format!("{}/h", three_digits(per_second * 3600.0)),
        ..0.1 => format!("{}/min", three_digits(per_second * 60.0)),
        ..999.5 => format!("{}/s", three_digits(per_second)),
        ..999_500.0 => format!("{}k/s", three_digits(per_second / 1e3)),
        _ => format!("{}M/s", three_digits(per_second / 1e6)),
    }
}

/// Shows text with its control characters escaped, so that it cannot break a line, or steer or reorder a terminal.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Escaped<T>(pub T);

impl<T: fmt::Display> fmt::Display for Escaped<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        struct Escaper<'a, 'b>(&'a mut fmt::Formatter<'b>);
        impl Write for Escaper<'_, '_> {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                text.chars().try_for_each(|c| match c {
                    _ if c.is_control() => write!(self.0, "{}", c.escape_default()),
                    '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => write!(self.0, "{}", c.escape_unicode()),
                    _ => self.0.write_char(c),
                })
            }
        }
        write!(Escaper(f), "{}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_escaped_and_letters_are_not() {
        assert_eq!(Escaped("größe\n\x1b[2J").to_string(), r"größe\n\u{1b}[2J");
    }

    #[test]
    fn times_and_rates_have_three_digits_at_every_edge() {
        let times =
            [0, 999, 1000, 9_996, 99_960, 999_499, 999_500, 900_000_000_000, 1_200_000_000_000, 2_592_000_000_000_000];
        assert_eq!(
            times.map(|nanos| Readable(Duration::from_nanos(nanos)).to_string()),
            ["0", "999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "900 s", "20.0 min", "30.0 d"]
        );
        assert_eq!(
            [0.001, 0.05, 12.34, 999.6, 2.5e6].map(rate),
            ["3.60/h", "3.00/min", "12.3/s", "1.00k/s", "2.50M/s"]
        );
    }
}
