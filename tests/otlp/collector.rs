//! A collector on a free loopback port, which decodes with the official protos and answers by a script.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tracing_timeline::otlp::{Config, Protocol};

pub const PROTOCOLS: [Protocol; 2] = [Protocol::HttpProtobuf, Protocol::Grpc];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Accept,
    /// Rejects this many spans.
    Partial(i64),
    /// An HTTP status, with the value of `Retry-After`. Its message repeats the request's credentials.
    Http(u16, Option<&'static str>),
    /// A gRPC status, with the seconds of a `RetryInfo`. Its message repeats them too.
    Grpc(u8, Option<u8>),
    /// What a web server gives for any path.
    Page,
    Close,
    Stall,
}

pub struct Arrival {
    pub time: Instant,
    pub target: String,
    pub headers: HeaderMap,
    /// Before compression.
    pub size: usize,
    pub is_traces: bool,
}

#[derive(Default)]
pub struct Inbox {
    /// For the next requests of traces.
    pub script: VecDeque<Answer>,
    /// For all requests, while it is set.
    pub always: Option<Answer>,
    pub arrivals: Vec<Arrival>,
    pub resource: Resource,
    pub spans: Vec<Span>,
    /// Of each request.
    pub metrics: Vec<Vec<Metric>>,
}

pub struct Collector {
    pub port: u16,
    protocol: Protocol,
    inbox: Arc<Mutex<Inbox>>,
}

impl Collector {
    pub fn http() -> Collector {
        Collector::start(Protocol::HttpProtobuf, None)
    }

    pub fn start(protocol: Protocol, tls: Option<TlsAcceptor>) -> Collector {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let collector = Collector { port: listener.local_addr().unwrap().port(), protocol, inbox: Arc::default() };
        let inbox = collector.inbox.clone();
        let accept = async move {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            while let Ok((stream, _)) = listener.accept().await {
                stream.set_nodelay(true).unwrap();
                let (inbox, tls) = (inbox.clone(), tls.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, protocol, inbox).await,
                        None => serve(stream, protocol, inbox).await,
                    }
                });
            }
        };
        // Its own spans are none of the program's.
        let nobody = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        std::thread::spawn(move || {
            let _default = tracing::dispatcher::set_default(&nobody);
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(accept);
        });
        collector
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Patient enough for a loaded machine.
    pub fn config(&self) -> Config {
        let config = Config::default().with_endpoint(self.url()).with_protocol(self.protocol);
        config.with_timeout(crate::PATIENCE)
    }

    pub fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap()
    }

    pub fn spans(&self) -> Vec<Span> {
        self.inbox().spans.clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.inbox().spans.iter().map(|span| span.name.clone()).collect()
    }

    /// The one span with this name.
    pub fn span(&self, name: &str) -> Span {
        let mut found: Vec<Span> = self.inbox().spans.iter().filter(|span| span.name == name).cloned().collect();
        assert_eq!(found.len(), 1, "{name} among {:?}", self.names());
        found.remove(0)
    }

    pub fn wait_until(&self, condition: impl Fn(&Inbox) -> bool) {
        let start = Instant::now();
        while !condition(&self.inbox()) {
            assert!(start.elapsed() < crate::PATIENCE, "it never arrived");
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    protocol: Protocol,
    inbox: Arc<Mutex<Inbox>>,
) -> Option<()> {
    let (closed, mut is_closed) = tokio::sync::mpsc::channel(1);
    let service = hyper::service::service_fn(move |request| {
        let (inbox, closed) = (inbox.clone(), closed.clone());
        async move {
            let (answer, secret) = take(request, protocol, &inbox).await?;
            if answer == Answer::Close {
                closed.send(()).await.unwrap();
            }
            if matches!(answer, Answer::Close | Answer::Stall) {
                std::future::pending::<()>().await;
            }
            Ok::<_, hyper::Error>(response(answer, protocol, &secret))
        }
    });
    let connection = async {
        match protocol {
            Protocol::Grpc => {
                http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
            }
            _ => http1::Builder::new().serve_connection(TokioIo::new(stream), service).await,
        }
    };
    tokio::select! { result = connection => result.ok(), closed = is_closed.recv() => closed }
}

async fn take(request: Request<Incoming>, protocol: Protocol, inbox: &Mutex<Inbox>) -> hyper::Result<(Answer, String)> {
    let (head, body) = request.into_parts();
    let (mut body, headers) = (body.collect().await?.to_bytes().to_vec(), head.headers);
    let is_zipped = if protocol == Protocol::Grpc {
        let frame: Vec<u8> = body.drain(..5).collect();
        assert_eq!(
            (&frame[1..], &headers["te"]),
            (&(body.len() as u32).to_be_bytes()[..], &"trailers".parse().unwrap())
        );
        frame[0] == 1 && headers["grpc-encoding"] == "gzip"
    } else {
        assert!(headers["content-type"] == "application/x-protobuf" && headers.contains_key("host"));
        headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip")
    };
    if is_zipped {
        flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body).unwrap();
    }

    let target = head.uri.path_and_query().unwrap().to_string();
    let (is_traces, inbox) = (target.contains("trace"), &mut *inbox.lock().unwrap());
    let answer = inbox.always.or_else(|| is_traces.then(|| inbox.script.pop_front())?).unwrap_or(Answer::Accept);
    if matches!(answer, Answer::Accept | Answer::Partial(_)) && is_traces {
        let [all] = ExportTraceServiceRequest::decode(&body[..]).unwrap().resource_spans.try_into().unwrap();
        assert!(all.scope_spans.iter().all(|scope| !scope.spans.is_empty()));
        inbox.spans.extend(all.scope_spans.into_iter().flat_map(|scope| scope.spans));
        inbox.resource = all.resource.unwrap();
    } else if answer == Answer::Accept {
        let [all] = ExportMetricsServiceRequest::decode(&body[..]).unwrap().resource_metrics.try_into().unwrap();
        inbox.metrics.push(all.scope_metrics.into_iter().flat_map(|scope| scope.metrics).collect());
    }
    let secret = headers.get("authorization").map_or("nothing", |value| value.to_str().unwrap()).to_owned();
    inbox.arrivals.push(Arrival { time: Instant::now(), target, headers, size: body.len(), is_traces });
    Ok((answer, secret))
}

/// A field of up to 127 bytes.
fn sized(field: u8, bytes: &[u8]) -> Vec<u8> {
    [&[field << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn response(
    answer: Answer,
    protocol: Protocol,
    secret: &str,
) -> Response<impl Body<Data = Bytes, Error = std::convert::Infallible> + use<>> {
    let (mut head, mut trailers, message) = (Response::builder(), None, format!("I was given\n{secret}"));
    let body = match answer {
        Answer::Http(status, after) => {
            head = head.status(status).header("content-type", "application/x-protobuf");
            head = after.into_iter().fold(head, |head, after| head.header("retry-after", after));
            sized(2, message.as_bytes())
        }
        Answer::Grpc(code, after) => {
            head = head.header("grpc-status", code.to_string()).header("grpc-message", message.replace('\n', "%0A"));
            if let Some(seconds) = after {
                let info = [sized(1, b"type.googleapis.com/google.rpc.RetryInfo"), sized(2, &sized(1, &[8, seconds]))];
                head = head.header("grpc-status-details-bin", BASE64_STANDARD.encode(sized(3, &info.concat())));
            }
            Vec::new()
        }
        Answer::Page => {
            head = head.header("content-type", "text/html");
            b"<html></html>".to_vec()
        }
        _ => {
            // The Collector sends an empty one with every success.
            let mut partial = ExportTracePartialSuccess::default();
            if let Answer::Partial(rejected_spans) = answer {
                partial = ExportTracePartialSuccess { rejected_spans, error_message: "too old".into() };
            }
            let body = ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec();
            trailers = Some(HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]));
            trailers.take_if(|_| protocol != Protocol::Grpc);
            trailers.as_ref().map_or(body.clone(), |_| [&[0, 0, 0, 0, body.len() as u8], &body[..]].concat())
        }
    };
    head.body(Full::new(Bytes::from(body)).with_trailers(std::future::ready(trailers.map(Ok)))).unwrap()
}
