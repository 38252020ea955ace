//! The values of variables, as people write them.

use std::time::Duration;

use super::flight;
use crate::record::{EventMask, EventType};

/// The error says what to write instead.
pub(super) type Parsed<T> = Result<T, &'static str>;

pub(super) fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Ok(true),
        "0" | "false" | "off" | "no" => Ok(false),
        _ => Err("write 1 or 0, true or false, on or off, yes or no"),
    }
}

/// `None` for a switch that is off.
pub(super) fn or_off<T>(parse: fn(&str) -> Parsed<T>) -> impl Fn(&str) -> Parsed<Option<T>> {
    move |text| if switch(text) == Ok(false) { Ok(None) } else { parse(text).map(Some) }
}

pub(super) fn count(text: &str) -> Parsed<usize> {
    text.parse().map_err(|_| "write a whole number")
}

pub(super) fn flight_size(text: &str) -> Parsed<usize> {
    if switch(text) == Ok(true) { Ok(flight::DEFAULT_BYTES) } else { size(text) }
}

pub(super) fn list(text: &str) -> Parsed<Vec<String>> {
    let names = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
    Ok(names.map(|name| name.trim_matches(['"', '\''])).filter(|name| !name.is_empty()).map(str::to_owned).collect())
}

/// As `list`, for names that can have spaces in them.
pub(super) fn labels(text: &str) -> Parsed<Vec<String>> {
    let labels = text.split([',', ';', '\n']).map(|label| label.trim().trim_matches(['"', '\'']));
    Ok(labels.filter(|label| !label.is_empty()).map(str::to_owned).collect())
}

/// Names of types, or sums of their bits.
pub(super) fn event_types(text: &str) -> Parsed<EventMask> {
    let bits = |word: &str| word.parse().ok().filter(|&bits| bits <= EventMask::ALL.bits()).map(EventMask::from_bits);
    let mask = |word: &String| word.parse::<EventType>().ok().map(EventMask::from).or_else(|| bits(word));
    let all = list(&text.replace('|', ","))?.iter().try_fold(EventMask::NONE, |all, word| Some(all | mask(word)?));
    all.ok_or("write event types, such as default,operator_invoke, or the sum of their bits")
}

pub(super) fn size(text: &str) -> Parsed<usize> {
    isize::try_from(file_size(text)?).map(isize::unsigned_abs).map_err(|_| "it is too large")
}

/// `k`, `m`, `g` and `t` alone are powers of 1024, as in `KiB`; `kB`, `MB`, `GB` and `TB` are powers of 1000.
pub(super) fn file_size(text: &str) -> Parsed<u64> {
    const HINT: &str = "write a size, such as 4096, 64m or 64MiB";
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit: u64 = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "ki" | "kib" => 1 << 10,
        "m" | "mi" | "mib" => 1 << 20,
        "g" | "gi" | "gib" => 1 << 30,
        "t" | "ti" | "tib" => 1 << 40,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        "tb" => 1_000_000_000_000,
        _ => return Err(HINT),
    };
    let bytes = number.parse::<f64>().map_err(|_| HINT)? * unit as f64;
    if bytes < u64::MAX as f64 { Ok(bytes as u64) } else { Err("it is too large") }
}

pub(super) fn time(text: &str) -> Parsed<Duration> {
    humantime::parse_duration(text).map_err(|_| "write a time with its unit, such as 100ms or 1.5 s")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_people_write_them() {
        assert_eq!(["64MiB", "64m", "64 M", "0.0625g", "67108864"].map(size), [Ok(64 << 20); 5]);
        assert_eq!(size("2kB"), Ok(2000));
        assert_eq!(["1500ms", "1.5 s", "1s 500ms"].map(time), [Ok(Duration::from_millis(1500)); 3]);
    }
}
