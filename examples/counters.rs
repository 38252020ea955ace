//! A pretend download with counters of every kind: from event fields, and from handles.
//!
//! ```text
//! cargo run --example counters
//! tracing-timeline report download.timelinez
//! ```

use std::error::Error;
use std::time::Duration;

use tracing::{info, info_span};
use tracing_subscriber::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let builder = tracing_timeline::builder().with_file("download.timelinez");
    let (layer, guard) = builder.with_sample_period(Duration::from_millis(10)).with_default_env().build()?;
    tracing_subscriber::registry().with(layer).init();

    let received = guard.counter("received").with_category("network").with_unit("B").with_device("Ethernet adapter", 2);
    let queues = received.with_description("Bytes received, by queue").monotonic_per_core()?;
    let progress = guard.counter("progress").with_unit("percent").with_step_interpolation(true).gauge::<f64>()?;

    for part in 1..=200u32 {
        let _part = info_span!("fetch", part).entered();
        info!(counter.in_flight = 1);
        let size = 1000 + u64::from(part * 7919 % 64_000);
        std::thread::sleep(Duration::from_nanos(size * 20));
        queues[part as usize % 2].add(size);
        progress.set(f64::from(part) / 2.0);
        info!(counter.in_flight = -1, monotonic_counter.parts = 1, histogram.part_bytes = size, "fetched");
    }

    println!("{}", guard.snapshot());
    guard.finish()?;
    Ok(())
}
