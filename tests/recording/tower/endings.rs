//! How long a request lasts, and whether it has failed or was cancelled.

use std::io::{self, Read};
use std::net::TcpStream;
use std::pin::Pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Waker};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::http::{HeaderMap, Request, Response, StatusCode};
use axum::routing::{any, get};
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tower::{Layer, Service, ServiceExt, service_fn};
use tracing::{Instrument, info_span};
use tracing_timeline::stats::Figures;
use tracing_timeline::tower::{ClientLayer, ServerLayer};

use super::{Server, ended, fetch, start};
use crate::each_way;
use crate::support::ms;
use crate::support::process::wait_until;

const GRPC: (&str, &str) = ("content-type", "application/grpc");

type Chunk = io::Result<Frame<Bytes>>;

/// A body whose frames come from the test.
struct Streamed(UnboundedReceiver<Chunk>);

impl hyper::body::Body for Streamed {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Chunk>> {
        self.0.poll_recv(cx)
    }
}

/// Returns a router that answers one request for `path` with these headers, and a body that starts with `first`.
fn streaming(path: &str, headers: &[(&str, &str)]) -> (UnboundedSender<Chunk>, Router) {
    let (sender, receiver) = unbounded_channel();
    sender.send(Ok(Frame::data("first".into()))).unwrap();
    let mut response = Response::builder();
    for (name, value) in headers {
        response = response.header(*name, *value);
    }
    let response = Arc::new(Mutex::new(response.body(Body::new(Streamed(receiver))).ok()));
    (sender, Router::new().route(path, any(async move || response.lock().unwrap().take().unwrap())))
}

/// Sends a request to a [`streaming`] route, and reads the start of the body.
fn begin_reading(server: &Server, line: &str) -> TcpStream {
    let mut stream = server.send(line, &[]);
    let mut received = Vec::new();
    while !received.ends_with(b"first") {
        let mut byte = [0];
        stream.read_exact(&mut byte).unwrap();
        received.extend(byte);
    }
    stream
}

/// Returns the wall time in milliseconds, the errors and the cancellations.
fn outcome(figures: Figures) -> (u128, u64, u64) {
    (figures.wall.sum().as_millis(), figures.errors, figures.cancelled)
}

fn grpc_status(code: &str) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert("grpc-status", code.parse().unwrap());
    headers
}

async fn hang(started: mpsc::Sender<()>) {
    started.send(()).unwrap();
    std::future::pending().await
}

async fn hang_in_query(started: mpsc::Sender<()>) {
    tokio::spawn(std::future::pending::<()>().instrument(info_span!("spawned")));
    hang(started).instrument(info_span!("query")).await;
}

async fn panics() {
    panic!("on purpose");
}

each_way! {
    fn a_5xx_or_a_panic_fails_a_request_and_a_4xx_only_fails_the_client(way) {
        let rig = start(way);
        let status = async |Path(code): Path<u16>| StatusCode::from_u16(code).unwrap();
        let server = Server::start(Router::new().route("/{code}", get(status)).route("/panic", get(panics)));
        for path in ["/200", "/304", "/404", "/500", "/503", "/panic"] {
            let response = server.runtime.block_on(fetch(ClientLayer::new(), server.request(path)));
            assert_eq!(response.is_err(), path == "/panic");
        }
        assert_eq!(outcome(ended(&rig, "request[GET /panic]")), (0, 1, 0));
        assert_eq!(outcome(ended(&rig, "request[GET /{code}]")), (0, 2, 0));
        assert_eq!(outcome(ended(&rig, "client_request[GET]")), (0, 4, 0));
        rig.finish();
    }

    fn a_client_that_hangs_up_cancels_the_request_and_what_it_awaits(way) {
        let rig = start(way);
        let (started, has_started) = mpsc::channel();
        let query_started = started.clone();
        let app = Router::new()
            .route("/plain", get(move || hang(started)))
            .route("/nested", get(move || hang_in_query(query_started)));
        let server = Server::start(app);
        let hang_up = |line| {
            let _stream = server.send(line, &[]);
            has_started.recv().unwrap();
            rig.work(ms(700));
        };

        hang_up("GET /plain");
        assert_eq!(outcome(ended(&rig, "request[GET /plain]")), (700, 0, 1));
        hang_up("GET /nested");
        assert_eq!(outcome(ended(&rig, "query")), (700, 0, 1));
        drop(server);
        assert_eq!(outcome(ended(&rig, "request[GET /nested]")), (700, 0, 1));
        assert_eq!(rig.finish().figures("spawned").cancelled, 0);
    }

    fn a_streamed_body_is_covered_to_its_end(way) {
        let rig = start(way);
        let (chunked, chunked_app) = streaming("/chunked", &[]);
        let (sized, sized_app) = streaming("/sized", &[("content-length", "9")]);
        let (left, left_app) = streaming("/left", &[]);
        let (broken, broken_app) = streaming("/broken", &[]);
        let server = Server::start(chunked_app.merge(sized_app).merge(left_app).merge(broken_app));
        let _staying = ["GET /chunked", "GET /sized", "GET /broken"].map(|line| begin_reading(&server, line));
        let leaving = begin_reading(&server, "GET /left");

        rig.work(ms(40));
        drop(chunked);
        sized.send(Ok(Frame::data("last".into()))).unwrap();
        drop(leaving);
        broken.send(Err(io::Error::other("the disk is gone"))).unwrap();
        assert_eq!(outcome(ended(&rig, "request[GET /chunked]")), (40, 0, 0));
        assert_eq!(outcome(ended(&rig, "request[GET /sized]")), (40, 0, 0));
        assert_eq!(outcome(ended(&rig, "request[GET /left]")), (40, 0, 1));
        assert_eq!(outcome(ended(&rig, "request[GET /broken]")), (40, 1, 0));
        wait_until(|| left.is_closed());
        assert!(rig.finish().lines.join("\n").contains("the disk is gone"));
    }

    fn a_body_that_http_does_not_send_is_no_cancellation(way) {
        let rig = start(way);
        let (_sender, app) = streaming("/head", &[]);
        let app = app.route("/same", get(async || (StatusCode::NOT_MODIFIED, "not sent")));
        let server = Server::start(app.route("/text", get(async || "hello")));
        for line in ["HEAD /head", "GET /same", "GET /text"] {
            let response = server.ask(line, &[]);
            assert_eq!(response.contains("content-length: 5"), line == "GET /text", "{response}");
            assert_eq!(outcome(ended(&rig, &format!("request[{line}]"))), (0, 0, 0));
        }
    }

    fn a_client_is_cancelled_only_if_it_stops_waiting(way) {
        let rig = start(way);
        let (read, read_app) = streaming("/read", &[]);
        let (_unread, unread_app) = streaming("/unread", &[]);
        let (_left, left_app) = streaming("/left", &[]);
        let server = Server::without_layer(read_app.merge(unread_app).merge(left_app));
        let layer = ClientLayer::new().with_route(|request| Some(request.uri.path().to_owned()));
        server.runtime.block_on(async {
            let get = |path| fetch(layer.clone(), server.request(path)).instrument(info_span!("get"));
            let whole = get("/read").await.unwrap();
            let unread = get("/unread").await.unwrap();
            let mut partial = get("/left").await.unwrap();
            partial.frame().await.unwrap().unwrap();
            rig.work(ms(40));
            drop((read, unread, partial));
            assert_eq!(whole.collect().await.unwrap().to_bytes(), "first");
        });
        drop(server);
        assert_eq!(outcome(ended(&rig, "client_request[GET /read]")), (40, 0, 0));
        assert_eq!(outcome(ended(&rig, "client_request[GET /unread]")), (0, 0, 0));
        assert_eq!(outcome(ended(&rig, "client_request[GET /left]")), (40, 0, 1));
        assert_eq!(outcome(ended(&rig, "get")), (0, 0, 0));
    }

    fn a_dropped_request_cancels_a_wrapper_that_awaits_it_and_no_other_parent(way) {
        let rig = start(way);
        let never = service_fn(|_: Request<()>| std::future::pending::<io::Result<Response<Body>>>());
        let mut service = ClientLayer::new().layer(never);
        for is_awaited in [true, false] {
            let parent = if is_awaited { info_span!("wrapper") } else { info_span!("spawner") };
            let mut future = Box::pin(parent.in_scope(|| service.call(Request::new(()))));
            let entered = is_awaited.then(|| parent.enter());
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            drop(entered);
            rig.work(ms(30));
            drop(future);
        }
        assert_eq!(outcome(rig.figures("client_request[GET]")), (60, 0, 2));
        assert_eq!(outcome(rig.figures("wrapper")), (30, 0, 1));
        assert_eq!(outcome(rig.figures("spawner")), (0, 0, 0));
        rig.finish();
    }

    fn a_grpc_call_has_its_method_and_the_status_of_its_trailers(way) {
        let rig = start(way);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let layer = ServerLayer::new();
        let call = |app: Router, path: &str| {
            let service = ClientLayer::new().layer(app.layer(layer.clone()));
            let request = Request::post(path).header(GRPC.0, GRPC.1).body(Body::empty()).unwrap();
            runtime.block_on(async { service.oneshot(request).await.unwrap().collect().await.unwrap() });
        };
        for (method, code, on_server, on_client) in [("Add", "0", 0, 0), ("Find", "5", 0, 1), ("Pay", "13", 1, 1)] {
            // The first call shows that the method exists.
            for code in ["0", code] {
                let (sender, app) = streaming("/shop.Cart/{*rest}", &[GRPC]);
                sender.send(Ok(Frame::trailers(grpc_status(code)))).unwrap();
                drop(sender);
                call(app, &format!("/shop.Cart/{method}"));
            }
            assert_eq!(outcome(rig.figures(&format!("request[shop.Cart/{method}]"))), (0, on_server, 0));
            assert_eq!(outcome(rig.figures(&format!("client_request[shop.Cart/{method}]"))), (0, on_client, 0));
        }

        for code in ["12", "16"] {
            call(Router::new().fallback(async move || ([GRPC], grpc_status(code))), "/no.Such/A");
        }
        for path in ["/no.Such/A", "/shop.Cart/Add"] {
            let request = || Request::post(path).header(GRPC.0, GRPC.1).body(()).unwrap();
            let mut failing = layer.layer(service_fn(async |_: Request<()>| Err::<Response<Body>, _>("refused")));
            assert!(runtime.block_on(failing.call(request())).is_err());
            drop(failing.call(request()));
        }
        assert_eq!(outcome(rig.figures("request[grpc]")), (0, 2, 1));
        assert_eq!(outcome(rig.figures("request[shop.Cart/Add]")), (0, 1, 1));
        assert!(rig.guard.snapshot().section("request[no.Such/A]").is_none());
        rig.finish();
    }

    fn a_server_that_accepts_any_grpc_method_names_only_the_first_1024_short_ones(way) {
        let rig = way.start_with(|builder| builder.with_group_limit(2000));
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let accept = async |_: Request<()>| Response::builder().header("grpc-status", "0").body(Body::empty());
        let mut service = ServerLayer::new().layer(service_fn(accept));
        let mut call = |method: &str| {
            let request = Request::post(format!("/{method}")).header(GRPC.0, GRPC.1).body(()).unwrap();
            runtime.block_on(service.call(request)).unwrap();
        };

        call(&"m".repeat(513));
        assert_eq!(rig.figures("request[grpc]").calls(), 1);
        call(&"m".repeat(512));
        for number in 2..=1024 {
            call(&format!("any.Service/M{number}"));
        }
        assert_eq!(rig.figures("request[grpc]").calls(), 1);

        call("any.Service/M1025");
        call("any.Service/M1024");
        assert_eq!(rig.figures("request[grpc]").calls(), 2);
        assert_eq!(rig.figures("request[any.Service/M1024]").calls(), 2);
    }
}
