//! The fuzzers' checks, on sound captures with changes from a fixed seed.

pub mod checks;

use crate::fixtures::fixture;

/// The content of `v1.timelinez`, as `checks::in_blocks` takes it.
pub const LOOSE: &[u8] = include_bytes!("compact.seed");

fn packet_streams() -> [Vec<u8>; 3] {
    ["v1.timeline", "../armnn/gatord.c2s.bin", "../armnn/late_activation.c2s.bin"]
        .map(|name| std::fs::read(fixture(name)).unwrap())
}

/// Copies of `bytes` with a few bytes changed, or a stretch overwritten with another.
fn mutants(bytes: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut state = 1u64;
    let mut below = move |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    };
    (0..count).map(move |_| {
        let mut mutant = bytes.to_vec();
        for _ in 0..=below(3) {
            let [at, from] = [(); 2].map(|()| below(bytes.len() - 16));
            match below(4) {
                0 => mutant[at] ^= 1 << below(8),
                1 => mutant[at] = below(256) as u8,
                2 => mutant[at..=at + below(9)].fill([0, 0xff][below(2)]),
                _ => mutant.copy_within(from..=from + below(16), at),
            }
        }
        mutant
    })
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
        assert_mixed(mutants(&bytes, 200).map(|mutant| checks::capture(&mutant).1));
    }
}

#[test]
fn the_compact_reader_behind_its_checksums() {
    let whole = checks::capture(&std::fs::read(fixture("v1.timelinez")).unwrap());
    assert!(whole.1 && whole == checks::capture(&checks::in_blocks(LOOSE)));
    assert_mixed(mutants(LOOSE, 400).map(|mutant| checks::capture(&checks::in_blocks(&mutant)).1));
}
