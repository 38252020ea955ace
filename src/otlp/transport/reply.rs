//! Interprets a collector's response according to the OTLP specification.

use std::io::Read;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use hyper::StatusCode;
use hyper::http::response::Parts;
use percent_encoding::percent_decode_str;
use prost::Message;

use super::advice::{self, with_advice};
use crate::otlp::Signal;
use crate::otlp::queue::BatchResult;
use crate::record::grpc_status_name;

/// The most bytes of a response that are read, before and after decompression.
pub(super) const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// A gRPC message starts with a byte that is 1 if it is compressed, and four bytes of length.
pub(super) const GRPC_PREFIX_BYTES: usize = 5;

/// The HTTP statuses after which a request may be sent again.
const RETRYABLE_STATUSES: [StatusCode; 4] = [
    StatusCode::TOO_MANY_REQUESTS,
    StatusCode::BAD_GATEWAY,
    StatusCode::SERVICE_UNAVAILABLE,
    StatusCode::GATEWAY_TIMEOUT,
];

/// The result of one attempt.
pub(super) enum Reply {
    /// The request must not be sent again.
    Final(BatchResult),
    /// The request may be sent again, once the delay that the collector asked for in `after` has passed.
    Retry { problem: String, after: Option<Duration> },
    /// No connection could be opened, so the request may be sent again.
    Unreachable { problem: String },
}

impl Reply {
    pub(super) fn retry(problem: String) -> Reply {
        Reply::Retry { problem, after: None }
    }

    fn all_rejected(problem: String) -> Reply {
        Reply::Final(BatchResult { rejected: u64::MAX, problem: Some(problem), ..BatchResult::default() })
    }

    /// Returns the error or the warning, if there is one.
    pub(super) fn message_mut(&mut self) -> Option<&mut String> {
        match self {
            Reply::Final(result) => result.problem.as_mut().or(result.warning.as_mut()),
            Reply::Retry { problem, .. } | Reply::Unreachable { problem } => Some(problem),
        }
    }
}

/// `ExportTraceServiceResponse`, and its twins for metrics and logs.
#[derive(Message)]
struct Response {
    #[prost(message, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected: i64,
    #[prost(string, tag = "2")]
    message: String,
}

/// `google.rpc.Status`.
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<Detail>,
}

/// `google.protobuf.Any`.
#[derive(Message)]
struct Detail {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

/// `google.rpc.RetryInfo`.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, tag = "1")]
    delay: Option<Delay>,
}

/// `google.protobuf.Duration`.
#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

/// Returns a header's value, or an empty text if it is missing or not ASCII.
fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Joins a status and the collector's message, which may be blank.
fn describe(status: &str, message: &str) -> String {
    match message.trim() {
        "" => status.to_owned(),
        message => format!("{status}: {message}"),
    }
}

/// Returns as much of `body` as can be decompressed.
fn decompress(body: &[u8], is_compressed: bool) -> Vec<u8> {
    if !is_compressed {
        return body.to_vec();
    }
    let mut bytes = Vec::new();
    let _ = flate2::read::GzDecoder::new(body).take(MAX_RESPONSE_BYTES as u64).read_to_end(&mut bytes);
    bytes
}

/// Interprets the body of a successful response.
///
/// Some collectors send an empty `partial_success` every time, and some send no protobuf at all. Both mean success.
fn from_success(body: &[u8], redact: impl Fn(&str) -> String) -> Reply {
    let partial = Response::decode(body).ok().and_then(|response| response.partial_success).unwrap_or_default();
    let rejected = partial.rejected.try_into().unwrap_or(0);
    let message = redact(partial.message.trim());
    let mut result = BatchResult { rejected, ..BatchResult::default() };
    if rejected > 0 {
        result.problem = Some(describe("a partial success", &message));
    } else if !message.is_empty() {
        result.warning = Some(message);
    }
    Reply::Final(result)
}

/// Interprets an HTTP response. `redact` removes secrets from the collector's message.
pub(super) fn from_http(head: &Parts, body: &[u8], signal: Signal, redact: impl Fn(&str) -> String) -> Reply {
    let content_type = header(head, "content-type");
    let is_html = content_type.starts_with("text/html");
    let body = decompress(body, header(head, "content-encoding") == "gzip");
    if head.status.is_success() {
        if is_html && body.trim_ascii().starts_with(b"<") {
            return Reply::all_rejected("the answer is a web page, so this is no OTLP endpoint".into());
        }
        return from_success(&body, redact);
    }

    let message = if content_type == "application/x-protobuf" {
        Status::decode(&body[..]).unwrap_or_default().message
    } else if is_html {
        String::new()
    } else {
        String::from_utf8_lossy(&body).into_owned()
    };
    let problem = describe(&format!("HTTP {}", head.status), &redact(&message));
    if RETRYABLE_STATUSES.contains(&head.status) {
        Reply::Retry { problem, after: http_retry_delay(head) }
    } else {
        Reply::all_rejected(with_advice(problem, advice::for_http_status(head.status, &message, signal)))
    }
}

/// Reads `Retry-After`, which is a number of seconds or a date.
fn http_retry_delay(head: &Parts) -> Option<Duration> {
    let text = header(head, "retry-after");
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = httpdate::parse_http_date(text).ok()?;
    date.duration_since(SystemTime::now()).ok()
}

/// Interprets a gRPC response. The headers in `head` must include the trailers.
pub(super) fn from_grpc(head: &Parts, body: &[u8], signal: Signal, redact: impl Fn(&str) -> String) -> Reply {
    let Ok(code) = header(head, "grpc-status").parse::<usize>() else {
        return match head.status {
            StatusCode::OK => Reply::all_rejected("the answer has no gRPC status; is this the port for HTTP?".into()),
            status if status.is_success() => Reply::all_rejected(format!("HTTP {status}")),
            _ => from_http(head, body, signal, redact),
        };
    };
    let status = grpc_status_name(code);
    if status == "OK" {
        let is_compressed = body.first() == Some(&1);
        let message = body.get(GRPC_PREFIX_BYTES..).unwrap_or_default();
        return from_success(&decompress(message, is_compressed), redact);
    }

    let message = percent_decode_str(header(head, "grpc-message")).decode_utf8_lossy();
    let problem = describe(&format!("gRPC {status}"), &redact(&message));
    let after = grpc_retry_delay(head);
    let is_retryable = match status {
        "CANCELLED" | "DEADLINE_EXCEEDED" | "ABORTED" | "OUT_OF_RANGE" | "UNAVAILABLE" | "DATA_LOSS" => true,
        "RESOURCE_EXHAUSTED" => after.is_some(),
        _ => false,
    };
    if is_retryable {
        Reply::Retry { problem, after }
    } else {
        Reply::all_rejected(with_advice(problem, advice::for_grpc_status(status, signal)))
    }
}

/// Reads the delay of the `RetryInfo` among the status details, if there is one.
fn grpc_retry_delay(head: &Parts) -> Option<Duration> {
    let encoded = header(head, "grpc-status-details-bin").trim_end_matches('=');
    let status = BASE64_STANDARD_NO_PAD.decode(encoded).ok()?;
    let details = Status::decode(&status[..]).ok()?.details;
    let detail = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let delay = RetryInfo::decode(&detail.value[..]).ok()?.delay.unwrap_or_default();
    let seconds = Duration::from_secs(delay.seconds.max(0) as u64);
    let nanos = Duration::from_nanos(delay.nanos.max(0) as u64);
    Some(seconds.saturating_add(nanos))
}
