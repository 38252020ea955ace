//! What a span costs the application thread, beside a bare Registry in the same run. `benches/peers` has the others.
#![allow(missing_docs)]

use std::hint::black_box;

use criterion::{Criterion, criterion_group, criterion_main};
use tracing::{Dispatch, info, info_span};
use tracing_subscriber::prelude::*;
use tracing_timeline::capture::{Format, Writer};
use tracing_timeline::{Builder, Guard, builder};

type SetUp = fn() -> (Dispatch, Option<Guard>);

struct Empty;

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Empty {}

fn layer(builder: Builder) -> (Dispatch, Option<Guard>) {
    let (layer, guard) = builder.build().expect("the options are valid");
    (tracing_subscriber::registry().with(layer).into(), Some(guard))
}

fn subscriber(builder: Builder) -> (Dispatch, Option<Guard>) {
    let (subscriber, guard) = builder.build_subscriber().expect("the options are valid");
    (subscriber.into(), Some(guard))
}

/// Lossless, since a dropped record is cheaper than a written one.
fn writing(format: Format) -> Builder {
    builder().with_sink(Writer::new(std::io::sink(), format)).with_lossless(true)
}

fn flat() {
    info_span!("flat").in_scope(|| {});
}

fn nested() {
    let (n, user) = black_box((7u64, "alice"));
    info_span!("request", n, user).in_scope(|| info_span!("query", n, user).in_scope(|| {}));
}

fn polled() {
    let span = info_span!("task");
    (0..4).for_each(|_| span.in_scope(|| {}));
}

fn event() {
    info!(n = black_box(7u64), user = black_box("alice"), "cache miss");
}

fn hot_path(criterion: &mut Criterion) {
    for (name, workload) in [("flat", flat as fn()), ("nested", nested), ("async", polled), ("event", event)] {
        let mut group = criterion.benchmark_group(name);
        let contenders: [(&str, SetUp); 5] = [
            ("registry", || (tracing_subscriber::registry().with(Empty).into(), None)),
            ("statistics", || layer(builder())),
            ("packets", || layer(writing(Format::Packets))),
            ("compact", || layer(writing(Format::Compact))),
            ("subscriber", || subscriber(writing(Format::Compact))),
        ];
        for (contender, set_up) in contenders {
            let (dispatch, _guard) = set_up();
            tracing::dispatcher::with_default(&dispatch, || group.bench_function(contender, |b| b.iter(workload)));
        }
    }
}

criterion_group!(benches, hot_path);
criterion_main!(benches);
