//! This crate as a contender, with its default options.

use peers::outputs::{Output, count_capture};
use peers::sinks::{Collector, ScratchFolder};
use tracing_timeline::otlp::Config;
use tracing_timeline::{Builder, Guard, builder};

use crate::contenders::{Run, install};

pub fn layer(builder: Builder) -> Guard {
    let (layer, guard) = builder.build().unwrap();
    install(layer);
    guard
}

pub fn subscriber(builder: Builder) -> Guard {
    let (subscriber, guard) = builder.build_subscriber().unwrap();
    tracing::subscriber::set_global_default(subscriber).unwrap();
    guard
}

/// Measures the layer after it has recorded for a while and been stopped.
pub fn stopped() -> Run {
    let guard = layer(builder());
    tracing::info_span!("before").in_scope(|| {});
    guard.stop();
    Run::new(move || {
        drop(guard);
        Output::default
    })
}

/// Keeps statistics, with no output.
pub fn statistics() -> Run {
    let guard = layer(builder());
    Run::in_memory(move || guard.snapshot().sections.iter().map(|section| section.figures.calls()).sum())
}

/// Keeps statistics and writes a capture with fields. Spans are counted from the capture's timeline.
pub fn file(install: fn(Builder) -> Guard, extension: &str) -> Run {
    let folder = ScratchFolder::create();
    let name = format!("capture.{extension}");
    let guard = install(builder().with_file(folder.path().join(&name)));
    Run::new(move || {
        guard.finish().unwrap();
        move || count_capture(&folder.path().join(name))
    })
}

/// Sends spans and metrics over uncompressed OTLP/HTTP, to the same child process as the `otlp` contender.
pub fn otlp(install: fn(Builder) -> Guard) -> Run {
    let collector = Collector::spawn();
    let config = Config::default().with_endpoint(format!("http://127.0.0.1:{}", collector.port));
    let guard = install(builder().with_otlp(config));
    Run::new(move || {
        guard.finish().unwrap();
        move || collector.stop()
    })
}
