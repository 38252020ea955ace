//! This crate as a contender, with its default options.

use tracing_timeline::capture::Reader;
use tracing_timeline::record::Record;

use crate::contenders::{Output, Run, install};

/// Statistics, and no output.
pub fn statistics() -> Run {
    let (layer, guard) = tracing_timeline::builder().build().unwrap();
    install(layer);
    Run::in_memory(move || guard.snapshot().sections.iter().map(|section| section.figures.calls()).sum())
}

/// Statistics, and a capture with fields. Spans are counted from the capture's timeline.
pub fn file(extension: &str) -> Run {
    let path = std::env::temp_dir().join(format!("peers-{}.{extension}", std::process::id()));
    let (layer, guard) = tracing_timeline::builder().with_file(&path).build().unwrap();
    install(layer);
    Run::new(move || {
        guard.finish().unwrap();
        move || {
            let (mut reader, mut spans) = (Reader::open(&path).unwrap(), 0);
            while let Some(record) = reader.read().unwrap() {
                spans += u64::from(matches!(record, Record::End { .. }));
            }
            std::fs::remove_file(path).unwrap();
            Output { bytes: Some(reader.offset()), spans: Some(spans) }
        }
    })
}
