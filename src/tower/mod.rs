//! Tower layers that give each HTTP or gRPC request a span, and carry traces from one service to the next.
//!
//! [`ServerLayer`] is for axum, tonic and other servers, and [`ClientLayer`] is for their clients. The spans have the
//! fields of OpenTelemetry's conventions, and last until the response's body has ended. `docs/services.md` lists the
//! fields, and says when a request has failed or was cancelled.
//!
//! ```
//! use axum::{Router, routing::get};
//! use tracing_timeline::tower::ServerLayer;
//!
//! tracing_timeline::init();
//! let app: Router = Router::new().route("/user/{id}", get(async || "hello")).layer(ServerLayer::new());
//! ```

mod body;
#[cfg(any(test, fuzzing))]
mod checks;
mod client;
mod exchange;
mod future;
mod grpc;
mod headers;
mod options;
mod server;

pub use body::ResponseBody;
#[cfg(any(test, fuzzing))]
pub(crate) use checks::check_headers;
pub use client::{ClientLayer, ClientService, trace_headers};
pub use future::ResponseFuture;
pub use server::{ServerLayer, ServerService};
