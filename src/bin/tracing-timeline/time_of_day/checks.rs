//! Checks the parser of times of day. The unit tests and the fuzzer both run this.

use std::time::{Duration, SystemTime};

/// Parses `text`, and looks for its moments around a day on which summer time ends in Europe.
///
/// # Panics
///
/// Panics if the moments are out of order, or if one of them cannot be given back to `--since` as it is printed.
pub fn check_text(text: &str) {
    let Ok(time) = super::parse(text) else { return };
    let first = SystemTime::UNIX_EPOCH + Duration::from_secs(1_792_886_400);
    let last = first + Duration::from_secs(86_400);
    let moments = time.occurrences_around(first, last);
    assert!(moments.is_sorted());
    for moment in moments.into_iter().filter(|moment| (first..=last).contains(moment)) {
        let printed = super::parse(&super::format(moment)).expect("it is our own format");
        let [again] = printed.occurrences_around(first, last)[..] else { panic!("{printed} is not one moment") };
        assert!(moment.duration_since(again).is_ok_and(|cut| cut < Duration::from_millis(1)));
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_start_of_a_seed_passes_the_checks() {
        let seeds = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/seeds/text.txt")).unwrap();
        for seed in seeds.lines() {
            for (start, last) in seed.char_indices() {
                super::check_text(&seed[..start + last.len_utf8()]);
            }
        }
    }
}
