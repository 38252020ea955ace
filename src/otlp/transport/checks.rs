//! Checks how any response of a collector or a proxy is read. The unit tests and the fuzzer both run this.

use hyper::header::{HeaderName, HeaderValue};
use hyper::{Response, StatusCode};

use super::reply::{self, Reply};
use crate::otlp::Signal;

const SECRET: &str = "hunter2";

/// Reads `bytes` as a response: a line with the status, lines with headers, an empty line, and the body.
///
/// # Panics
///
/// Panics if a message repeats a secret, if a loss has no reason, or if a request that was accepted is sent again.
pub(crate) fn check_reply(bytes: &[u8]) {
    let head_len = bytes.windows(2).position(|pair| pair == b"\n\n").unwrap_or(bytes.len());
    let body = bytes.get(head_len + 2..).unwrap_or_default();
    let mut lines = bytes[..head_len].split(|&byte| byte == b'\n');
    let Some(Ok(status)) = lines.next().map(StatusCode::from_bytes) else { return };
    let (mut head, ()) = Response::new(()).into_parts();
    head.status = status;
    for line in lines {
        let Some(colon) = line.iter().position(|&byte| byte == b':') else { continue };
        if let Ok(name) = HeaderName::from_bytes(&line[..colon])
            && let Ok(value) = HeaderValue::from_bytes(line[colon + 1..].trim_ascii())
        {
            head.headers.append(name, value);
        }
    }

    let redact = |text: &str| text.replace(SECRET, "…");
    let http = reply::from_http(&head, body, Signal::Traces, redact);
    assert!(!status.is_success() || matches!(http, Reply::Final(_)));
    for mut reply in [http, reply::from_grpc(&head, body, Signal::Traces, redact)] {
        if let Reply::Final(result) = &reply {
            assert_eq!(result.rejected > 0, result.problem.is_some());
        }
        assert!(reply.message_mut().is_none_or(|message| !message.contains(SECRET)));
    }
}
