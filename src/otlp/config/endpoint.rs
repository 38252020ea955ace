//! Where one signal goes. No message here repeats a URL or a header as it was given, since either can hold a secret.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::uri::{Authority, Uri};
use percent_encoding::percent_decode_str;

use super::{Protocol, Refusal};
use crate::otlp::Signal;

const SCHEME_HINT: &str = "the URL must start with http:// or https://";
const URL_HINT: &str = "write a URL such as http://localhost:4318, with special characters percent-encoded";

/// A collector's URL, taken apart.
#[derive(Clone)]
pub(in crate::otlp) struct Endpoint {
    /// The method or variable that gave it.
    option: String,
    /// `None` if it has no scheme, as gRPC allows.
    has_tls: Option<bool>,
    /// Without credentials.
    pub(in crate::otlp) authority: Authority,
    path: String,
    /// Whether `path` is the signal's own, with nothing to add.
    pub(super) is_whole: bool,
    pub(in crate::otlp) query: Option<String>,
    /// `user:password`, decoded.
    pub(in crate::otlp) credentials: Option<Vec<u8>>,
}

impl Endpoint {
    pub(super) fn parse(url: &str, option: &str) -> Result<Endpoint, &'static str> {
        let (has_tls, rest) = match url.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (Some(false), rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (Some(true), rest),
            Some(_) => return Err(SCHEME_HINT),
            None => (None, url.trim()),
        };
        // A `/`, `?` or `#` in a password would make a host and a path of it, which are shown and looked up.
        if rest.find(['/', '?', '#']).is_some_and(|end| rest[end..].contains('@')) {
            return Err(URL_HINT);
        }
        let (credentials, rest) = rest.rsplit_once('@').map_or((None, rest), |(user, rest)| (Some(user), rest));
        let uri: Uri = format!("http://{rest}").parse().map_err(|_| URL_HINT)?;
        let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or(URL_HINT)?.clone();
        if authority.as_str() != authority.host() && authority.port_u16().is_none_or(|port| port == 0) {
            return Err("the port must be a number from 1 to 65535");
        }
        let credentials = credentials
            .map(|text| percent_decode_str(text).chain((!text.contains(':')).then_some(b':')).collect::<Vec<u8>>());
        let (option, path, query) = (option.to_owned(), uri.path().to_owned(), uri.query().map(str::to_owned));
        Ok(Endpoint { option, has_tls, authority, path, is_whole: false, query, credentials })
    }
}

pub(super) fn header(name: &str, value: &[u8]) -> Result<(HeaderName, HeaderValue), String> {
    let name = HeaderName::try_from(name.trim()).map_err(|_| "a header's name has a character that HTTP forbids")?;
    let own = [header::CONTENT_TYPE, header::CONTENT_LENGTH, header::CONTENT_ENCODING, header::TRANSFER_ENCODING];
    if own.contains(&name) {
        return Err(format!("the exporter sets the header {name} itself"));
    }
    let mut value = HeaderValue::from_bytes(value.trim_ascii())
        .map_err(|_| format!("the value of the header {name} has a character that HTTP forbids"))?;
    value.set_sensitive(true);
    Ok((name, value))
}

/// The options of one signal's transport.
#[derive(Clone)]
pub(in crate::otlp) struct Channel {
    pub(super) is_enabled: bool,
    pub(super) endpoint: Option<Endpoint>,
    /// Whether a gRPC endpoint with no scheme goes without TLS.
    pub(super) is_insecure: bool,
    pub(in crate::otlp) protocol: Protocol,
    pub(super) headers: HeaderMap,
    pub(in crate::otlp) gzip: bool,
    pub(in crate::otlp) timeout: Duration,
    pub(in crate::otlp) certificate: Option<PathBuf>,
    pub(in crate::otlp) client_certificate: Option<PathBuf>,
    pub(in crate::otlp) client_key: Option<PathBuf>,
}

impl Default for Channel {
    fn default() -> Channel {
        Channel {
            is_enabled: true,
            endpoint: None,
            is_insecure: false,
            protocol: Protocol::default(),
            headers: HeaderMap::new(),
            gzip: false,
            timeout: Duration::from_secs(10),
            certificate: None,
            client_certificate: None,
            client_key: None,
        }
    }
}

impl Channel {
    /// The signal's whole URL, with its scheme.
    pub(in crate::otlp) fn endpoint(&self, signal: Signal) -> Result<Endpoint, Refusal> {
        let is_grpc = self.protocol == Protocol::Grpc;
        let mut endpoint = match &self.endpoint {
            Some(endpoint) => endpoint.clone(),
            None => Endpoint::parse(if is_grpc { "http://localhost:4317" } else { "http://localhost:4318" }, "")
                .map_err(|problem| Refusal::new("with_endpoint", problem))?,
        };
        let base = endpoint.path.trim_end_matches('/');
        if is_grpc {
            endpoint.has_tls.get_or_insert(!self.is_insecure);
            (endpoint.path, endpoint.query) = (signal.grpc_method().to_owned(), None);
        } else if endpoint.has_tls.is_none() {
            return Err(Refusal::new(&endpoint.option, SCHEME_HINT));
        } else if !endpoint.is_whole {
            // Other exporters want the URL of the traces in code, so that is what gets pasted.
            endpoint.path = format!("{}/v1/{signal}", base.strip_suffix("/v1/traces").unwrap_or(base));
        }
        Ok(endpoint)
    }

    /// The user's headers, with the credentials of `endpoint` unless they have their own.
    pub(in crate::otlp) fn headers(&self, endpoint: &Endpoint) -> HeaderMap {
        let mut headers = self.headers.clone();
        let basic = endpoint.credentials.as_ref().map(|user| format!("Basic {}", BASE64_STANDARD.encode(user)));
        if let Some(Ok((name, value))) = basic.map(|value| header("authorization", value.as_bytes())) {
            headers.entry(name).or_insert(value);
        }
        headers
    }

    pub(super) fn describe(&self, signal: Signal) -> String {
        let url = self.endpoint(signal).map_or_else(|no| no.into_error().to_string(), |endpoint| endpoint.to_string());
        let headers: String = self.headers.keys().map(|name| format!(", {name}")).collect();
        format!("{:?} to {url}{}{headers}", self.protocol, if self.gzip { ", gzip" } else { "" })
    }
}

impl Endpoint {
    pub(in crate::otlp) fn has_tls(&self) -> bool {
        self.has_tls == Some(true)
    }

    /// The host without the brackets of an IPv6 address, and the port.
    pub(in crate::otlp) fn address(&self) -> (String, u16) {
        let port = self.authority.port_u16().unwrap_or(if self.has_tls() { 443 } else { 80 });
        (self.authority.host().trim_matches(['[', ']']).to_owned(), port)
    }

    pub(in crate::otlp) fn path_and_query(&self) -> String {
        self.query.as_ref().map_or_else(|| self.path.clone(), |query| format!("{}?{query}", self.path))
    }
}

/// The URL without credentials and query.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.has_tls() { "https" } else { "http" }, self.authority, self.path)
    }
}
