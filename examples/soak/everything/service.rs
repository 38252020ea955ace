//! The service and its clients, which call its router directly.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::body::{Body, to_bytes};
use axum::extract::Path;
use axum::http::{Request, StatusCode};
use axum::{Router, routing::get};
use tokio::task::JoinSet;
use tower::ServiceExt;
use tracing::instrument;
use tracing_timeline::tower::ServerLayer;

/// These are `request`, `query` and `render`.
pub const CALLS_IN_REQUEST: u64 = 3;
pub const ALLOCATIONS_IN_RENDER: u64 = 4;
pub const FAILING_ONE_IN: u64 = 100;
/// A slow request blocks its thread for this long.
pub const SLOW: Duration = Duration::from_millis(50);
const SLOW_ONE_IN: u64 = 20_000;
/// Each client waits for a timer in each request, so that the load is steady and leaves the outputs some CPU time.
const CLIENTS: usize = 32;

static REQUESTS: AtomicU64 = AtomicU64::new(0);

/// Serves requests for `length`. Returns the number of requests since the process started, all of which have ended.
pub async fn serve(length: Duration) -> u64 {
    let router = Router::new().route("/page/{number}", get(page)).layer(ServerLayer::new());
    let end = Instant::now() + length;
    let clients: JoinSet<()> = (0..CLIENTS).map(|_| client(router.clone(), end)).collect();
    clients.join_all().await;
    REQUESTS.load(Relaxed)
}

async fn client(router: Router, end: Instant) {
    while Instant::now() < end {
        let number = REQUESTS.fetch_add(1, Relaxed);
        let request = Request::get(format!("/page/{number}"))
            .header("traceparent", format!("00-{:032x}-00f067aa0ba902b7-01", number + 1))
            .body(Body::empty())
            .expect("the request is valid");
        let Ok(response) = router.clone().oneshot(request).await;
        to_bytes(response.into_body(), usize::MAX).await.expect("the body is in memory");
    }
}

async fn page(Path(number): Path<u64>) -> (StatusCode, &'static str) {
    query(number).await;
    render(number);
    tracing::info!(monotonic_counter.pages = 1, tenant = number % 8, "served");
    let fails = number.is_multiple_of(FAILING_ONE_IN);
    (if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK }, "a page")
}

#[instrument]
async fn query(number: u64) {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

#[instrument]
fn render(number: u64) {
    for _ in 0..ALLOCATIONS_IN_RENDER {
        black_box(vec![number; 256]);
    }
    if number.is_multiple_of(SLOW_ONE_IN) {
        std::thread::sleep(SLOW);
    }
}
