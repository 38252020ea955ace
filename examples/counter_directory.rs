//! Writes a small stream of counters with the packet encoder: metadata, a directory, a selection and a capture.
//!
//! ```text
//! cargo run --example counter_directory -- counters.bin
//! tracing-timeline report counters.bin
//! ```

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;

use tracing_timeline::packet::{
    ByteOrder, Category, Counter, CounterClass, CounterDirectory, CounterSet, CounterValue, Device, Interpolation,
    Packet, PeriodicCapture, PeriodicSelection, StreamMetadata,
};

fn directory() -> CounterDirectory {
    let cpu = Device { uid: 1, cores: 4, name: "cpu".into() };
    let pmu = CounterSet { uid: 2, count: 1, name: "pmu".into() };
    let memory = Counter {
        class: CounterClass::Absolute,
        interpolation: Interpolation::Step,
        multiplier: 4096.0,
        units: Some("B".into()),
        ..Counter::new(0, "resident memory", "Memory in use, counted in pages")
    };
    // One record for all cores, which report under uids 10 to 13.
    let cycles = Counter {
        max_uid: 10 + cpu.cores - 1,
        device: cpu.uid,
        counter_set: pmu.uid,
        units: Some("cycles".into()),
        ..Counter::new(10, "cycles", "Cycles, per core")
    };
    CounterDirectory {
        devices: vec![cpu],
        counter_sets: vec![pmu],
        categories: vec![
            Category { name: "Process".into(), counters: vec![memory] },
            Category { name: "Hardware".into(), counters: vec![cycles] },
        ],
    }
}

fn write(path: &Path) -> Result<(), Box<dyn Error>> {
    let metadata = StreamMetadata {
        process_id: std::process::id(),
        // A reader takes `tracing-timeline` here for a capture of the recorder's, and looks for its records.
        info: "example".into(),
        process_name: "counter_directory".into(),
        ..Default::default()
    };
    let samples = [(0, 1_200), (10, 9_000_000), (11, 250_000), (12, 0), (13, 40_000)];
    let selection = PeriodicSelection { period_us: 10_000, uids: samples.map(|(uid, _)| uid).into() };
    let values = samples.map(|(uid, value)| CounterValue { uid, value }).into();

    let mut stream = Vec::new();
    for packet in [
        Packet::StreamMetadata(metadata),
        Packet::CounterDirectory(directory()),
        Packet::PeriodicSelection(Some(selection)),
        Packet::PeriodicCapture(PeriodicCapture { timestamp: 1_000_000_000, values }),
    ] {
        stream.extend(packet.to_vec(ByteOrder::Little)?);
    }
    Ok(std::fs::write(path, stream)?)
}

fn main() -> ExitCode {
    let Some(path) = std::env::args_os().nth(1) else {
        eprintln!("usage: counter_directory PATH");
        return ExitCode::from(2);
    };
    match write(path.as_ref()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot write {}: {error}", path.display());
            ExitCode::FAILURE
        }
    }
}
