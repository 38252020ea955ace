//! Sets up the outputs that both benchmarks compare, and counts the spans in them.

use std::path::Path;

use opentelemetry_otlp::WithExportConfig;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use tracing_timeline::capture::Reader;
use tracing_timeline::record::Record;

/// The size of a contender's output. `None` means there is no such output, or no way to count it.
#[derive(Default)]
pub struct Output {
    pub bytes: Option<u64>,
    pub spans: Option<u64>,
}

/// Counts the spans that end in the timeline of one of our captures.
pub fn count_capture(path: &Path) -> Output {
    let mut reader = Reader::open(path).unwrap();
    let mut spans = 0;
    while let Some(record) = reader.read().unwrap() {
        spans += u64::from(matches!(record, Record::End { .. }));
    }
    Output { bytes: Some(reader.offset()), spans: Some(spans) }
}

/// Starts a dial9 recorder that writes into `folder`. Its budget is so large that it deletes no file.
///
/// Without a profiler or an upload, dial9 does not compress its files.
pub fn dial9_recorder(folder: &Path) -> dial9::Recorder {
    let buffer = dial9::DiskBuffer::builder().base_path(folder).max_total_size(4 << 30).build().unwrap();
    dial9::recorder(buffer).build()
}

/// Counts the spans that close in the files of a dial9 recorder, with dial9's own decoder.
pub fn count_dial9(folder: &Path) -> Output {
    let mut bytes = 0;
    let mut spans = 0;
    for file in std::fs::read_dir(folder).unwrap() {
        let trace = std::fs::read(file.unwrap().path()).unwrap();
        let mut decoder = dial9::format::Decoder::new(&trace).expect("not a trace of dial9");
        decoder.for_each_event(|event| spans += u64::from(event.name == "SpanCloseEvent")).unwrap();
        bytes += trace.len() as u64;
    }
    Output { bytes: Some(bytes), spans: Some(spans) }
}

/// Starts OpenTelemetry's SDK with its batch processor, which sends uncompressed OTLP/HTTP to a port of 127.0.0.1.
///
/// All options have their defaults, except for a queue that is long enough to drop nothing.
pub fn opentelemetry_provider(port: u16) -> SdkTracerProvider {
    let endpoint = format!("http://127.0.0.1:{port}/v1/traces");
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().with_endpoint(endpoint).build().unwrap();
    let batch = BatchConfigBuilder::default().with_max_queue_size(1 << 18).build();
    let processor = BatchSpanProcessor::builder(exporter).with_batch_config(batch).build();
    SdkTracerProvider::builder().with_span_processor(processor).build()
}
