//! Captures in memory.

use tracing_timeline::capture::{Format, Reader, Writer};
use tracing_timeline::record::Sink;

pub fn convert(bytes: &[u8], format: Format) -> Vec<u8> {
    let (mut reader, mut converted) = (Reader::new(bytes), Vec::new());
    let mut writer = Writer::new(&mut converted, format);
    reader.read_with(|record| writer.write(record)).unwrap().into_result().unwrap();
    writer.flush().unwrap();
    converted
}

/// Every part of every record, as text.
pub fn records(bytes: &[u8]) -> Vec<String> {
    let mut reader = Reader::new(bytes);
    std::iter::from_fn(|| reader.read().unwrap().map(|record| format!("{record:?}"))).collect()
}

/// Takes a capture through both formats, each way.
pub fn assert_no_record_is_lost(bytes: &[u8]) {
    let (expected, mut bytes) = (records(bytes), bytes.to_vec());
    for format in [Format::Packets, Format::Compact, Format::Packets] {
        bytes = convert(&bytes, format);
        let found = records(&bytes);
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert_eq!((difference, found.len()), (None, expected.len()), "as {format:?}");
    }
}
