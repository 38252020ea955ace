//! Serves the metrics over HTTP, on one thread with a runtime of its own. Each connection gets one response.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::oneshot;

use super::CONTENT_TYPE;
use super::clients::Clients;
use crate::host::Notifier;
use crate::os::{self, ClosedAtFork, lock};

/// How long a client may take to send its request.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection may last. Prometheus itself gives up after 10 s by default.
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REQUEST_BYTES: usize = 16 << 10;
/// How long to wait after an error such as "too many open files".
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// A running server. It also stops when it is dropped.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    /// `None` once the server has been stopped.
    thread: Mutex<Option<ServerThread>>,
}

struct ServerThread {
    /// Nothing is sent. The thread stops when this is dropped.
    stop: oneshot::Sender<()>,
    /// The thread sends whether it could start. The channel closes when the port is free again.
    status: mpsc::Receiver<io::Result<()>>,
}

/// The state that all connections share.
struct Shared {
    render: Box<dyn Fn() -> String + Send + Sync>,
    /// It is held while a response is rendered, so each is counted before the next one is begun.
    clients: tokio::sync::Mutex<Clients>,
    /// The earliest time for the next render. Each is followed by a pause of its own length, so that scrapes can take
    /// half of a core at most.
    next_render: Mutex<Instant>,
}

impl Server {
    /// Starts answering on `listener`, with the text that `render` returns. It calls `render` on a muted thread.
    pub(crate) fn start(
        listener: std::net::TcpListener,
        notifier: &Notifier,
        render: impl Fn() -> String + Send + Sync + 'static,
    ) -> io::Result<Server> {
        let address = listener.local_addr()?;
        let shared = Arc::new(Shared {
            render: Box::new(render),
            clients: Default::default(),
            next_render: Mutex::new(Instant::now()),
        });
        let (stop, stop_requested) = oneshot::channel();
        let (status_sender, status) = mpsc::channel();
        // The runtime is made on its own thread, since dropping it would panic in the program's async code.
        notifier.spawn("timeline-scrape", move || match start_runtime(listener, shared) {
            Ok(runtime) => {
                let _ = status_sender.send(Ok(()));
                let _ = runtime.block_on(stop_requested);
            }
            Err(error) => {
                let _ = status_sender.send(Err(error));
            }
        })?;
        status.recv().map_err(io::Error::other)??;
        Ok(Server { address, thread: Mutex::new(Some(ServerThread { stop, status })) })
    }

    /// Closes the port and all connections. Waits for that until `deadline` at most.
    pub(crate) fn stop(&self, deadline: Instant) {
        let Some(thread) = lock(&self.thread).take() else { return };
        drop(thread.stop);
        let _ = thread.status.recv_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}

/// Returns a runtime whose one task accepts connections.
fn start_runtime(listener: std::net::TcpListener, shared: Arc<Shared>) -> io::Result<Runtime> {
    let build = || tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
    let runtime = os::with_stdio_occupied(build)?;
    listener.set_nonblocking(true)?;
    let listener = {
        let _context = runtime.enter();
        TcpListener::from_std(listener)?
    };
    // A forked child that kept the socket would hold the port without ever answering on it.
    let listening = Listening { _closed_at_fork: ClosedAtFork::new(&listener), listener };
    runtime.spawn(accept_connections(listening, shared));
    Ok(runtime)
}

struct Listening {
    /// Declared first, so that the descriptor is unregistered before it is closed.
    _closed_at_fork: ClosedAtFork,
    listener: TcpListener,
}

async fn accept_connections(listening: Listening, shared: Arc<Shared>) {
    loop {
        let Ok(stream) = accept(&listening.listener).await else {
            tokio::time::sleep(RETRY_DELAY).await;
            continue;
        };
        // The task cannot answer before it is listed, since it needs this lock for that.
        let mut clients = shared.clients.lock().await;
        clients.add(tokio::spawn(serve(stream, shared.clone()))).await;
        drop(clients);
        // In a burst of connections, each gets its turn before later ones can displace it.
        tokio::task::yield_now().await;
    }
}

async fn accept(listener: &TcpListener) -> io::Result<TcpStream> {
    let (stream, _) = listener.accept().await?;
    TcpStream::from_std(os::above_stdio(stream.into_std()?)?)
}

async fn serve(stream: TcpStream, shared: Arc<Shared>) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(respond(request, &shared).await) });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIMEOUT)
        .max_buf_size(MAX_REQUEST_BYTES)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails or is too slow concerns only itself.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

async fn respond(request: Request<Incoming>, shared: &Shared) -> Response<Full<Bytes>> {
    if request.uri().path() != "/metrics" {
        return response(StatusCode::NOT_FOUND, "text/plain", "The metrics are at /metrics.\n".into());
    }
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let mut refusal = response(StatusCode::METHOD_NOT_ALLOWED, "text/plain", "Use GET.\n".into());
        refusal.headers_mut().insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        return refusal;
    }
    let mut clients = shared.clients.lock().await;
    // The lock is held through the pause, so that new connections cannot displace this one meanwhile.
    let pause = lock(&shared.next_render).saturating_duration_since(Instant::now());
    if !pause.is_zero() {
        tokio::time::sleep(pause).await;
    }
    clients.make_room_for_response().await;
    let start = Instant::now();
    let metrics = (shared.render)();
    *lock(&shared.next_render) = Instant::now() + start.elapsed();
    clients.note_response(metrics.capacity());
    response(StatusCode::OK, CONTENT_TYPE, metrics.into())
}

fn response(status: StatusCode, content_type: &'static str, body: Bytes) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[test]
    fn each_render_is_followed_by_a_pause_of_its_own_length() {
        let (sender, renders) = mpsc::channel();
        let render = move || {
            let start = Instant::now();
            std::thread::sleep(Duration::from_millis(30));
            sender.send(start..Instant::now()).unwrap();
            "metrics".to_owned()
        };
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Server::start(listener, &Notifier::default(), render).unwrap();

        let send_request = |()| {
            let mut stream = std::net::TcpStream::connect(server.address).unwrap();
            stream.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
            stream
        };
        for mut stream in [(); 3].map(send_request) {
            let mut response = String::new();
            stream.read_to_string(&mut response).unwrap();
            assert!(response.ends_with("\r\n\r\nmetrics"), "{response}");
        }

        let renders: Vec<_> = renders.try_iter().collect();
        assert_eq!(renders.len(), 3);
        for pair in renders.windows(2) {
            // Load can only make a pause longer.
            assert!(pair[1].start - pair[0].end >= pair[0].end - pair[0].start, "{renders:?}");
        }
    }
}
