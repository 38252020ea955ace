//! Checks how any headers of a request are read and passed on. The unit tests and the fuzzer both run this.

use http::{HeaderMap, HeaderValue};

use super::headers::{extract, inject};

/// Takes the lines of `bytes` as `traceparent`, `tracestate` and any number of `baggage` headers.
///
/// # Panics
///
/// Panics if the next service would read something else from our headers than we have read.
pub(crate) fn check_headers(bytes: &[u8]) {
    let names = ["traceparent", "tracestate"].into_iter().chain(std::iter::repeat("baggage"));
    let mut received = HeaderMap::new();
    for (name, line) in names.zip(bytes.split(|&byte| byte == b'\n')) {
        if let Ok(value) = HeaderValue::from_bytes(line) {
            received.append(name, value);
        }
    }
    let Some(trace) = extract(&received) else { return };
    let mut sent = HeaderMap::new();
    inject(&mut sent, &trace);
    let next = extract(&sent).expect("the headers are passed on");
    assert_eq!(next.context, trace.context);
    assert_eq!(next.baggage, trace.baggage);
}
