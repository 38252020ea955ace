//! A rayon job whose spans keep their parents across threads. One of its 400 items is slow to decode. It writes
//! `batch.timelinez`.

use std::hint::black_box;

use rayon::prelude::*;
use tracing::{Span, instrument};
use tracing_subscriber::prelude::*;

fn main() -> Result<(), tracing_timeline::Error> {
    let (layer, guard) = tracing_timeline::builder().with_file("batch.timelinez").with_default_env().build()?;
    tracing_subscriber::registry().with(layer).init();
    println!("the sum is {}\n{}", job(), guard.snapshot());
    guard.finish().map(drop)
}

#[instrument]
fn job() -> u64 {
    let job = Span::current();
    (0..400).into_par_iter().map(|id| item(&job, id) % 1000).sum()
}

// A closure that rayon runs is in whatever span its worker happens to be in: none, or another item that waits in `join`.
#[instrument(parent = job, skip(job))]
fn item(job: &Span, id: u64) -> u64 {
    let item = Span::current();
    let (decoded, checksum) = rayon::join(|| decode(&item, id), || checksum(&item, id));
    decoded ^ checksum
}

#[instrument(parent = item, skip_all)]
fn decode(item: &Span, id: u64) -> u64 {
    work(id, if id == 137 { 30_000_000 } else { 200_000 })
}

#[instrument(parent = item, skip_all)]
fn checksum(item: &Span, id: u64) -> u64 {
    work(id, 100_000)
}

fn work(seed: u64, rounds: u64) -> u64 {
    (0..rounds).fold(seed, |hash, round| black_box(hash.rotate_left(5) ^ round))
}
