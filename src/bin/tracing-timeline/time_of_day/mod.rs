//! Times of day, as people and logs write them.
//!
//! A text may lack its date or its year, so it stands for many moments. The captures then decide which is meant.

#[cfg(any(test, fuzzing))]
pub mod checks;
mod parse;

use std::fmt;
use std::time::SystemTime;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
pub use parse::parse;

/// A time without a date is looked for on at most this many days, which is ten years.
const MAX_DAYS: usize = 3660;

/// The day, as far as a text gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Day {
    Any,
    /// As in syslog, which has no year.
    OfAnyYear {
        month: i8,
        day: i8,
    },
    Exact(Date),
}

/// A reading of the wall clock.
#[derive(Clone, Debug)]
pub struct TimeOfDay {
    /// The text as the user wrote it.
    text: String,
    day: Day,
    time: Time,
    zone: TimeZone,
}

impl TimeOfDay {
    pub fn has_date(&self) -> bool {
        self.day != Day::Any
    }

    /// Returns the moments that it can mean, in order: those from `first` to `last`, and the nearest on each side.
    pub fn occurrences_around(&self, first: SystemTime, last: SystemTime) -> Vec<SystemTime> {
        let date_of = |time| timestamp(time).to_zoned_datetime(self.zone.clone()).date();
        let first = date_of(first);
        let last = date_of(last);
        let dates: Vec<Date> = match self.day {
            Day::Exact(date) => vec![date],
            Day::OfAnyYear { month, day } => {
                let years = first.year() - 1..=last.year() + 1;
                years.filter_map(|year| Date::new(year, month, day).ok()).collect()
            }
            Day::Any => {
                let end = last.tomorrow().unwrap_or(last);
                let days = std::iter::successors(first.yesterday().ok(), |date| date.tomorrow().ok());
                days.take_while(|&date| date <= end).take(MAX_DAYS).collect()
            }
        };

        let mut moments = Vec::new();
        for date in dates {
            // When summer time ends, the clock shows an hour twice. When it begins, an hour does not exist.
            let written = date.to_datetime(self.time);
            let readings = self.zone.to_ambiguous_timestamp(written);
            for moment in [readings.earlier(), readings.later()].into_iter().flatten() {
                if self.zone.to_datetime(moment) == written {
                    moments.extend(SystemTime::try_from(moment));
                }
            }
        }
        moments.dedup();
        moments
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}

/// Returns `time` in this machine's zone.
pub fn local(time: SystemTime) -> ZonedDateTime {
    timestamp(time).to_zoned_datetime(TimeZone::system())
}

/// Returns the start of the day that has `time`, in this machine's zone.
pub fn midnight_before(time: SystemTime) -> SystemTime {
    let midnight = local(time).start_of_day().ok().and_then(|day| SystemTime::try_from(day.timestamp()).ok());
    midnight.unwrap_or(time).max(SystemTime::UNIX_EPOCH)
}

/// Returns `time` in this machine's zone, in a form that `--since` takes: `2026-03-01 14:05:09.250 +01:00`.
pub fn format(time: SystemTime) -> String {
    local(time).strftime("%Y-%m-%d %H:%M:%S%.3f %:z").to_string()
}
