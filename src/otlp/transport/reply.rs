//! What a collector's answer means, by the OTLP specification.

use std::io::Read;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use hyper::StatusCode;
use hyper::http::response::Parts;
use percent_encoding::percent_decode_str;
use prost::Message;

pub(super) const LONGEST_ANSWER: usize = 1 << 20;

/// By code.
const GRPC_STATUSES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

pub(super) enum Reply {
    /// The request is not to be sent again. `rejected` may be more than it held.
    Final { rejected: u64, problem: Option<String> },
    /// It is to be sent again, and not before `after`.
    Later { problem: String, after: Option<Duration> },
    /// It is to be sent again, since there was no connection to send it on.
    Unreachable { problem: String },
}

impl Reply {
    pub(super) fn later(problem: String) -> Reply {
        Reply::Later { problem, after: None }
    }

    fn refused(problem: String) -> Reply {
        Reply::Final { rejected: u64::MAX, problem: Some(problem) }
    }
}

/// The response of either signal.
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

#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

fn header<'a>(head: &'a Parts, name: &str) -> &'a str {
    head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn explained(status: String, message: String) -> String {
    if message.trim().is_empty() { status } else { format!("{status}: {}", message.trim()) }
}

fn unzipped(body: &[u8], is_zipped: bool) -> Vec<u8> {
    if !is_zipped {
        return body.to_vec();
    }
    let mut bytes = Vec::new();
    let _ = flate2::read::GzDecoder::new(body).take(LONGEST_ANSWER as u64).read_to_end(&mut bytes);
    bytes
}

/// Some collectors send an empty `partial_success` with every answer, and some no protobuf at all.
fn of_success(body: &[u8], hide: impl Fn(&str) -> String) -> Reply {
    let partial = Response::decode(body).ok().and_then(|response| response.partial_success).unwrap_or_default();
    let rejected = partial.rejected.try_into().unwrap_or(0);
    let problem = (rejected > 0).then(|| explained("a partial success".into(), hide(&partial.message)));
    Reply::Final { rejected, problem }
}

/// `hide` takes secrets out of the collector's own words.
pub(super) fn of_http(head: &Parts, body: &[u8], hide: impl Fn(&str) -> String) -> Reply {
    let (kind, body) = (header(head, "content-type"), unzipped(body, header(head, "content-encoding") == "gzip"));
    let is_page = kind.starts_with("text/html");
    if head.status.is_success() && is_page && body.trim_ascii().starts_with(b"<") {
        return Reply::refused("the answer is a web page, so this is no OTLP endpoint".into());
    } else if head.status.is_success() {
        return of_success(&body, hide);
    }
    let message = match kind {
        "application/x-protobuf" => Status::decode(&body[..]).unwrap_or_default().message,
        _ if is_page => String::new(),
        _ => String::from_utf8_lossy(&body).into_owned(),
    };
    let problem = explained(format!("HTTP {}", head.status), hide(&message));
    if !matches!(head.status.as_u16(), 429 | 502 | 503 | 504) {
        return Reply::refused(problem);
    }
    let after = header(head, "retry-after");
    let date = || httpdate::parse_http_date(after).ok()?.duration_since(SystemTime::now()).ok();
    Reply::Later { problem, after: after.parse().map(Duration::from_secs).ok().or_else(date) }
}

/// `head` has the trailers too.
pub(super) fn of_grpc(head: &Parts, body: &[u8], hide: impl Fn(&str) -> String) -> Reply {
    let Ok(code) = header(head, "grpc-status").parse::<usize>() else {
        return match head.status {
            StatusCode::OK => Reply::refused("the answer has no gRPC status; is this the port for HTTP?".into()),
            status if status.is_success() => Reply::refused(format!("HTTP {status}")),
            _ => of_http(head, body, hide),
        };
    };
    let name = *GRPC_STATUSES.get(code).unwrap_or(&"UNKNOWN");
    if name == "OK" {
        return of_success(&unzipped(body.get(5..).unwrap_or_default(), body.first() == Some(&1)), hide);
    }
    let message = percent_decode_str(header(head, "grpc-message")).decode_utf8_lossy();
    let (problem, after) = (explained(format!("gRPC {name}"), hide(&message)), retry_delay(head));
    match name {
        "CANCELLED" | "DEADLINE_EXCEEDED" | "ABORTED" | "OUT_OF_RANGE" | "UNAVAILABLE" | "DATA_LOSS" => {
            Reply::Later { problem, after }
        }
        "RESOURCE_EXHAUSTED" if after.is_some() => Reply::Later { problem, after },
        _ => Reply::refused(problem),
    }
}

fn retry_delay(head: &Parts) -> Option<Duration> {
    let status = BASE64_STANDARD_NO_PAD.decode(header(head, "grpc-status-details-bin").trim_end_matches('=')).ok()?;
    let details = Status::decode(&status[..]).ok()?.details;
    let detail = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let Delay { seconds, nanos } = RetryInfo::decode(&detail.value[..]).ok()?.delay.unwrap_or_default();
    Some(Duration::from_secs(seconds.max(0) as u64).saturating_add(Duration::from_nanos(nanos.max(0) as u64)))
}
