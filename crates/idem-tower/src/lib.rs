//! A Tower layer that makes a retried HTTP request take effect once.
//!
//! It follows the IETF `Idempotency-Key` draft. The first POST or PATCH with a key runs, and its
//! response is recorded, whatever the status. A retry gets that response with
//! `Idempotent-Replayed: true`. The handler finishes even if its client leaves.
//!
//! Whatever is inside the layer is recorded and is skipped on a replay. Put authentication, rate
//! limits, timeouts and compression outside it, and use `route_layer` so that a 404 binds no key.
//!
//! ```
//! use axum::{Extension, Router, routing::post};
//! use idem_core::{Guard, memory::MemoryStore};
//! use idem_tower::{IdempotencyLayer, scope};
//! # #[derive(Clone)] struct Account { id: String }
//! # async fn pay() {}
//!
//! let guard = Guard::new(MemoryStore::new());
//! let by_account = scope::extractor(|Extension(account): Extension<Account>| account.id);
//! let app: Router = Router::new()
//!     .route("/payments", post(pay))
//!     .route_layer(IdempotencyLayer::new(&guard, by_account));
//! ```
//!
//! Give a route its own options. Its handler can reach its attempt, and can say that it did nothing:
//!
//! ```
//! use std::time::Duration;
//! use axum::{Extension, Router, http::StatusCode, response::IntoResponse, routing::post};
//! use idem_core::{Attempt, Guard, memory::MemoryStore};
//! use idem_tower::{IdempotencyLayer, Mark, scope};
//! # async fn provider(_: String) -> Option<String> { None }
//! # let by_account = scope::shared_by_all_callers();
//!
//! async fn pay(Extension(attempt): Extension<Attempt>) -> impl IntoResponse {
//!     let receipt = provider(attempt.derived_key("provider").to_string()).await;
//!     receipt.ok_or((StatusCode::SERVICE_UNAVAILABLE, Mark::NotExecuted, "try again"))
//! }
//!
//! let layer = IdempotencyLayer::new(&Guard::new(MemoryStore::new()), by_account)
//!     .operation("charge")
//!     .require_key()
//!     .retention(Duration::from_hours(72))
//!     .wait(Duration::from_secs(5))
//!     .transform(|stored| _ = stored.headers.remove("x-card-token"));
//! let app: Router = Router::new().route("/payments", post(pay).route_layer(layer));
//! ```
//!
//! On plain hyper, the inner service takes a `Request<idem_tower::Body<Incoming>>`. For a service
//! that is not HTTP, see [`generic`].
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod generic;
pub mod scope;

mod body;
mod buffer;
mod config;
mod exchange;
mod future;
mod layer;
mod problem;
mod request;
mod response;
mod service;
mod transaction;

use http::HeaderName;

pub use self::{
    body::Body,
    future::ResponseFuture,
    layer::IdempotencyLayer,
    problem::Problem,
    response::{Mark, NotAResponse, StoredResponse},
    service::Idempotency,
    transaction::{NoTransaction, Tx},
};

/// The name of the layer's operation, unless it is [given](IdempotencyLayer::operation) another.
pub const DEFAULT_OPERATION: &str = "http";

/// The request header that holds the key, unless the layer is [given](IdempotencyLayer::header)
/// another.
pub const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// The response header that is `true` on a replay.
pub const IDEMPOTENT_REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

/// The response header that is `false` on a first response that the store does not yet hold.
pub const IDEMPOTENT_RECORDED: HeaderName = HeaderName::from_static("idempotent-recorded");
