//! A layer for Tower services that are not HTTP: core's [`Middleware`], around any service.
//!
//! The inner service finishes and is recorded even if its caller leaves. An inner error is an
//! unknown outcome, unless you [say otherwise](MiddlewareLayer::not_executed_if), so return a
//! final failure, such as a declined card, as a response.
//!
//! Errors are boxed, as in Tower's own layers. The guard's downcast to [`idem_core::Error`].
//!
//! ```
//! use idem_core::{BoxError, Fingerprint, Guard, memory::MemoryStore};
//! use idem_core::middleware::{Extractors, Handled, Middleware};
//! use idem_tower::generic::MiddlewareLayer;
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! struct Charge { key: String, account: String, amount: u64 }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
//! let middleware = Middleware::new(&Guard::new(MemoryStore::new()), Extractors {
//!     key: |charge: &Charge| Some(charge.key.as_bytes()),
//!     scope: |charge| charge.account.as_str().into(),
//!     operation: |_| "charge",
//!     fingerprint: |charge| Fingerprint::of(&charge.amount),
//! });
//! let service = ServiceBuilder::new()
//!     .layer(MiddlewareLayer::new(middleware))
//!     .service_fn(async |charge: Charge| Ok::<_, BoxError>(charge.amount));
//!
//! let request = || Charge { key: "order-7".into(), account: "acct_1".into(), amount: 1200 };
//! assert!(matches!(service.clone().oneshot(request()).await?, Handled::Miss(_)));
//! assert!(matches!(service.oneshot(request()).await?, Handled::Hit(_)));
//! # Ok(()) }
//! ```
//!
//! Hand the attempt to the inner service, and free the key after an error that did nothing:
//!
//! ```
//! use idem_core::{Attempt, middleware::Middleware};
//! use idem_tower::generic::MiddlewareLayer;
//! # #[derive(Debug, thiserror::Error)] #[error("")] struct RateLimited;
//!
//! struct Charge { attempt: Option<Attempt> }
//!
//! fn layer(middleware: Middleware<Charge, u64>) -> MiddlewareLayer<Charge, u64> {
//!     MiddlewareLayer::new(middleware)
//!         .on_attempt(|charge, attempt| charge.attempt = Some(attempt))
//!         .not_executed_if(|error| error.is::<RateLimited>())
//! }
//! ```

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::TryFutureExt;
use idem_core::{
    Attempt, BoxError, Failure,
    middleware::{Handled, Middleware},
    runtime::BoxFuture,
};
use serde::{Serialize, de::DeserializeOwned};
use tower::{Layer, Service};

/// Puts a [`Middleware`] around services from `R` to `T`.
#[must_use]
pub struct MiddlewareLayer<R, T> {
    middleware: Arc<Middleware<R, T>>,
    on_attempt: fn(&mut R, Attempt),
    is_not_executed: fn(&BoxError) -> bool,
}

/// The service that a [`MiddlewareLayer`] makes. It answers with a [`Handled`].
pub struct MiddlewareService<S, R, T> {
    inner: S,
    layer: MiddlewareLayer<R, T>,
}

impl<R, T> MiddlewareLayer<R, T> {
    /// A layer that sends each request through `middleware`.
    pub fn new(middleware: Middleware<R, T>) -> Self {
        Self { middleware: Arc::new(middleware), on_attempt: |_, _| (), is_not_executed: |_| false }
    }

    /// Lets `attach` put the attempt into each request that runs under a claim.
    pub fn on_attempt(self, attach: fn(&mut R, Attempt)) -> Self {
        Self { on_attempt: attach, ..self }
    }

    /// Frees the key after the inner errors that `is_not_executed` picks. Pick only those after
    /// which the work did not take effect and no longer can.
    pub fn not_executed_if(self, is_not_executed: fn(&BoxError) -> bool) -> Self {
        Self { is_not_executed, ..self }
    }
}

impl<S, R, T> Layer<S> for MiddlewareLayer<R, T> {
    type Service = MiddlewareService<S, R, T>;

    fn layer(&self, inner: S) -> Self::Service {
        MiddlewareService { inner, layer: self.clone() }
    }
}

impl<S, R, T> Service<R> for MiddlewareService<S, R, T>
where
    S: Service<R, Response = T, Error: Into<BoxError>, Future: Send> + Clone + Send + 'static,
    R: Send + 'static,
    T: Serialize + DeserializeOwned + Send + 'static,
{
    type Response = Handled<T>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Handled<T>, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    fn call(&mut self, request: R) -> Self::Future {
        if self.layer.middleware.passes_through(&request) {
            return Box::pin(self.inner.call(request).map_ok(Handled::Passthrough).err_into());
        }
        // The one that was polled is the one that is ready.
        let fresh = self.inner.clone();
        let mut inner = std::mem::replace(&mut self.inner, fresh);
        let MiddlewareLayer { middleware, on_attempt, is_not_executed } = self.layer.clone();

        let next = move |mut request, attempt| {
            if let Some(attempt) = attempt {
                on_attempt(&mut request, attempt);
            }
            inner.call(request).map_err(move |error| match error.into() {
                error if is_not_executed(&error) => Failure::NotExecuted(error),
                error => Failure::Unknown(error),
            })
        };
        let guard = middleware.guard().clone();
        let handle = async move { middleware.handle(request, next).await };
        Box::pin(async move { Ok(guard.detach(handle).await?) })
    }
}

impl<R, T> Clone for MiddlewareLayer<R, T> {
    fn clone(&self) -> Self {
        Self { middleware: self.middleware.clone(), ..*self }
    }
}

impl<S: Clone, R, T> Clone for MiddlewareService<S, R, T> {
    fn clone(&self) -> Self {
        self.layer.layer(self.inner.clone())
    }
}

impl<R, T> fmt::Debug for MiddlewareLayer<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MiddlewareLayer").field(&self.middleware).finish()
    }
}

impl<S, R, T> fmt::Debug for MiddlewareService<S, R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MiddlewareService").field("layer", &self.layer).finish_non_exhaustive()
    }
}
