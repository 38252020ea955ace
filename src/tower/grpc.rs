//! Recognises gRPC calls, and reads their status.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use http::request::Parts;
use http::{HeaderMap, Method, header};

use crate::os::lock;
use crate::record::grpc_status_name;

/// The value of `rpc.system.name`, and the name of a span whose method is not known.
pub(super) const SYSTEM: &str = "grpc";

/// These limit the memory for a server that answers `OK` to any path.
const MAX_METHODS: usize = 1024;
const MAX_METHOD_BYTES: usize = 512;

/// The status of a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Status(pub(super) &'static str);

impl Status {
    pub(super) const OK: Status = Status("OK");
    const UNKNOWN: Status = Status("UNKNOWN");

    /// Reads the status from trailers, or from the headers of a response that has no body.
    pub(super) fn read(headers: &HeaderMap) -> Option<Status> {
        let code = headers.get("grpc-status")?.to_str().ok().and_then(|code| code.parse::<usize>().ok());
        Some(code.map(grpc_status_name).map_or(Status::UNKNOWN, Status))
    }

    /// Returns `true` for the statuses that OpenTelemetry counts against a server. The others are the caller's fault.
    pub(super) fn is_server_error(self) -> bool {
        matches!(self.0, "UNKNOWN" | "DEADLINE_EXCEEDED" | "UNIMPLEMENTED" | "INTERNAL" | "UNAVAILABLE" | "DATA_LOSS")
    }
}

/// The methods that a server has answered with `OK`, which shows that they exist. Clones share the set.
///
/// No other ending shows it: a layer may refuse a call, and a client may cancel it, before the method is looked up.
#[derive(Clone, Debug, Default)]
pub(super) struct ConfirmedMethods(Arc<Mutex<HashSet<String>>>);

impl ConfirmedMethods {
    pub(super) fn contains(&self, method: &str) -> bool {
        lock(&self.0).contains(method)
    }

    /// Adds a method, if there is room for it.
    pub(super) fn add(&self, method: &str) {
        let mut methods = lock(&self.0);
        if methods.len() < MAX_METHODS && method.len() <= MAX_METHOD_BYTES {
            methods.insert(method.to_owned());
        }
    }
}

fn has_content_type(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(b"application/grpc"))
}

/// Returns the full name of the method, as in `shop.Cart/Add`, if the request is a gRPC call.
pub(super) fn method(request: &Parts) -> Option<&str> {
    let is_call = request.method == Method::POST && has_content_type(&request.headers);
    is_call.then(|| request.uri.path().trim_start_matches('/'))
}
