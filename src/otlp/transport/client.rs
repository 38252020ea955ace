//! One attempt at a request, over HTTP or gRPC.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Bytes;
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Uri};
use percent_encoding::percent_decode_str;

use super::connection::{Connection, Dialer, Failure};
use super::reply::{self, LONGEST_ANSWER, Reply};
use crate::otlp::config::{Channel, Endpoint, Refusal};
use crate::otlp::{Protocol, Signal};
use crate::record::FieldWriter;
use crate::stats::Escaped;

const USER_AGENT: &str = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
const LONGEST_PROBLEM: usize = 400;

pub(super) struct Client {
    dialer: Dialer,
    connection: Option<Connection>,
    /// Until there has been one, the likeliest cause of a broken exchange is the port of the other protocol.
    has_had_answer: bool,
    is_grpc: bool,
    gzip: bool,
    timeout: Duration,
    uri: Uri,
    headers: HeaderMap,
    /// The URL as messages show it.
    shown: String,
    /// What a collector's message may repeat and ours must not, longest first.
    secrets: Vec<String>,
}

impl Client {
    pub(super) fn new(channel: &Channel, signal: Signal) -> Result<Client, Refusal> {
        let (endpoint, is_grpc) = (channel.endpoint(signal)?, channel.protocol == Protocol::Grpc);
        let (shown, mut headers) = (endpoint.to_string(), channel.headers(&endpoint));
        let secrets = secrets(&endpoint, &headers);

        let unusable =
            |error: &dyn std::error::Error| Refusal::new("the OTLP endpoint", format!("cannot use {shown}: {error}"));
        let value = |text: &str| HeaderValue::from_str(text).map_err(|error| unusable(&error));
        headers.entry(header::USER_AGENT).or_insert(value(USER_AGENT)?);
        if is_grpc {
            headers.insert(header::CONTENT_TYPE, value("application/grpc")?);
            headers.insert(header::TE, value("trailers")?);
            // It may have eight digits.
            headers.insert("grpc-timeout", value(&format!("{}m", channel.timeout.as_millis().min(99_999_999)))?);
        } else {
            headers.insert(header::CONTENT_TYPE, value("application/x-protobuf")?);
            headers.entry(header::HOST).or_insert(value(endpoint.authority.as_str())?);
        }
        if channel.gzip {
            headers.insert(if is_grpc { "grpc-encoding" } else { "content-encoding" }, value("gzip")?);
        }
        let uri = if is_grpc { shown.clone() } else { endpoint.path_and_query() };
        let (uri, dialer) = (uri.parse().map_err(|error| unusable(&error))?, Dialer::new(channel, &endpoint)?);
        let Channel { gzip, timeout, .. } = *channel;
        Ok(Client {
            dialer,
            connection: None,
            has_had_answer: false,
            is_grpc,
            gzip,
            timeout,
            uri,
            headers,
            shown,
            secrets,
        })
    }

    /// The body that carries `message`.
    pub(super) fn pack(&self, mut message: Bytes) -> Bytes {
        if self.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            // Writing to a `Vec` cannot fail.
            message = encoder.write_all(&message).and_then(|()| encoder.finish()).unwrap_or_default().into();
        }
        if self.is_grpc {
            message = [&[self.gzip.into()][..], &(message.len() as u32).to_be_bytes(), &message].concat().into();
        }
        message
    }

    pub(super) async fn send(&mut self, body: Bytes) -> Reply {
        let mut reply = match tokio::time::timeout(self.timeout, self.exchange(body)).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) if self.has_had_answer => Reply::later(with_sources(&error)),
            Ok(Err(error)) => {
                let (protocol, other) = if self.is_grpc { ("gRPC", "http/protobuf") } else { ("HTTP", "grpc") };
                let tls = if self.shown.starts_with("https") { "with" } else { "without" };
                Reply::later(format!(
                    "{}; does this port take {protocol} {tls} TLS? The other protocol is `{other}`",
                    with_sources(&error)
                ))
            }
            Err(_) => Reply::later(format!("no answer within {}", humantime::format_duration(self.timeout))),
        };
        if let Reply::Later { problem, .. }
        | Reply::Unreachable { problem }
        | Reply::Final { problem: Some(problem), .. } = &mut reply
        {
            *problem = format!("{}: {}", self.shown, Escaped(FieldWriter::shorten(problem, LONGEST_PROBLEM)));
        }
        reply
    }

    /// The connection is kept only after a whole answer that does not ask for another try: a new one may reach another
    /// collector behind the same name.
    async fn exchange(&mut self, body: Bytes) -> Result<Reply, Failure> {
        let mut connection = match self.connection.take() {
            Some(mut connection) => connection.is_usable().await.then_some(connection),
            None => None,
        };
        let sender = match &mut connection {
            Some(connection) => connection,
            none => match self.dialer.connect().await {
                Ok(connection) => none.insert(connection),
                Err(error) => return Ok(Reply::Unreachable { problem: with_sources(&error) }),
            },
        };
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, self.uri.clone());
        *request.headers_mut() = self.headers.clone();

        let (mut head, body) = sender.send(request).await?.into_parts();
        self.has_had_answer = true;
        let body = Limited::new(body, LONGEST_ANSWER).collect().await;
        let hide = |text: &str| hide(text, &self.secrets);
        let reply = match body {
            Ok(body) if self.is_grpc => {
                head.headers.extend(body.trailers().cloned().unwrap_or_default());
                reply::of_grpc(&head, &body.to_bytes(), hide)
            }
            Ok(body) => reply::of_http(&head, &body.to_bytes(), hide),
            // The status says all that matters, and a request that it accepts must not be sent again.
            Err(_) if !self.is_grpc => return Ok(reply::of_http(&head, &[], hide)),
            Err(error) => return Err(error),
        };
        self.connection = connection.filter(|_| matches!(reply, Reply::Final { .. }));
        Ok(reply)
    }
}

fn with_sources(error: &Failure) -> String {
    let sources = std::iter::successors(error.source(), |&error| error.source());
    sources.fold(error.to_string(), |text, source| format!("{text}: {source}"))
}

fn secrets(endpoint: &Endpoint, headers: &HeaderMap) -> Vec<String> {
    let query = endpoint.query.iter().flat_map(|query| query.split('&').filter_map(|pair| pair.split_once('=')));
    let query = query.flat_map(|(_, value)| [value.into(), percent_decode_str(value).decode_utf8_lossy()]);
    let values = headers.values().map(HeaderValue::as_bytes).chain(endpoint.credentials.as_deref());
    let mut secrets = Vec::new();
    for value in values.map(String::from_utf8_lossy).chain(query) {
        secrets.extend([&*value].into_iter().chain(value.split([' ', ':'])).map(str::to_owned));
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    secrets
}

fn hide(text: &str, secrets: &[String]) -> String {
    secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "…"))
}
