//! The fuzzers' checks, on sound captures with changes from a fixed seed.

#[cfg(feature = "analysis")]
mod analyses;
pub mod checks;

use crate::fixtures::fixture;

/// The content of `v1.timelinez`, as `checks::in_blocks` takes it.
pub const LOOSE: &[u8] = include_bytes!("compact.seed");

fn packet_streams() -> [Vec<u8>; 3] {
    ["v1.timeline", "../armnn/gatord.c2s.bin", "../armnn/late_activation.c2s.bin"]
        .map(|name| std::fs::read(fixture(name)).unwrap())
}

/// A linear congruential generator, so that every run makes the same changes.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % limit
    }
}

/// Returns `count` copies of `bytes`, each with up to three changes.
fn mutants(bytes: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Random(1);
    (0..count).map(move |_| {
        let mut mutant = bytes.to_vec();
        for _ in 0..=random.below(3) {
            mutate(&mut mutant, &mut random);
        }
        mutant
    })
}

/// Flips a bit, replaces a byte, fills a stretch, or overwrites one stretch with another.
fn mutate(bytes: &mut [u8], random: &mut Random) {
    const MAX_STRETCH: usize = 16;
    let target = random.below(bytes.len() - MAX_STRETCH);
    let source = random.below(bytes.len() - MAX_STRETCH);
    match random.below(4) {
        0 => bytes[target] ^= 1 << random.below(8),
        1 => bytes[target] = random.below(256) as u8,
        2 => bytes[target..=target + random.below(9)].fill([0, 0xff][random.below(2)]),
        _ => bytes.copy_within(source..=source + random.below(MAX_STRETCH), target),
    }
}

/// Runs the checks on a capture. Returns `true` if it was read without an error.
fn is_sound(bytes: &[u8]) -> bool {
    let (_records, has_no_error) = checks::capture(bytes);
    has_no_error
}

/// Some mutants must be read whole and some not, or the changes test nothing.
fn assert_mixed(is_sound: impl Iterator<Item = bool>) {
    let all: Vec<bool> = is_sound.collect();
    assert!(all.contains(&true) && all.contains(&false));
}

#[test]
fn the_packet_decoder() {
    for bytes in packet_streams() {
        let all = checks::decoder(&bytes);
        assert_mixed(mutants(&bytes, 300).map(|mutant| checks::decoder(&mutant) == all));
    }
}

#[test]
fn the_packet_readers() {
    for bytes in packet_streams() {
        assert_mixed(mutants(&bytes, 200).map(|mutant| is_sound(&mutant)));
    }
}

#[test]
fn the_packet_reader_with_extensions() {
    let bytes = std::fs::read(fixture("extensions.timeline")).unwrap();
    assert_mixed(mutants(&bytes, 100).map(|mutant| is_sound(&mutant)));
}

#[test]
fn the_compact_reader_behind_its_checksums() {
    let whole = checks::capture(&std::fs::read(fixture("v1.timelinez")).unwrap());
    assert!(is_sound(&checks::in_blocks(LOOSE)));
    assert_eq!(whole, checks::capture(&checks::in_blocks(LOOSE)));
    assert_mixed(mutants(LOOSE, 400).map(|mutant| is_sound(&checks::in_blocks(&mutant))));
}

/// The seed has 120 requests with every kind of measurement, of which some work, block, or wait in a stalled runtime.
#[cfg(feature = "analysis")]
#[test]
fn the_analyses_behind_the_checksums() {
    const REQUESTS: &[u8] = include_bytes!("requests.seed");
    assert!(analyses::analyses(&checks::in_blocks(REQUESTS)));
    assert_mixed(mutants(REQUESTS, 20).map(|mutant| analyses::analyses(&checks::in_blocks(&mutant))));
}
