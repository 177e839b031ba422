//! The layer and its options.

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, Method, Response, request, response};
use idem_core::{Fingerprint, Guard, Settings, transaction::Transactional};
use tower::Layer;

use crate::{
    DEFAULT_OPERATION, Idempotency, Mark, Problem, StoredResponse, config::Config,
    scope::ScopeResolver,
};

/// Makes a service's retried requests take effect once. Clone it to give a route its own options.
///
/// Each route takes one layer. A request that meets a second is refused with 500.
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer(Arc<Config>);

impl IdempotencyLayer {
    /// A layer that keeps its records in `guard`, apart for each [scope](crate::scope).
    pub fn new(guard: &Guard, scope: ScopeResolver) -> Self {
        Self(Arc::new(Config::new(guard.operation(DEFAULT_OPERATION), scope)))
    }

    /// Names the operation, which has its own keys, reconciler and metrics. Routes that share a
    /// name share keys: one key on two of them is a mismatch.
    ///
    /// # Panics
    ///
    /// If `name` is empty or longer than 255 bytes.
    #[track_caller]
    pub fn operation(self, name: &str) -> Self {
        let current = &self.0.operation;
        let operation = current.guard().operation(name).with_settings(*current.settings());
        self.set(|config| config.operation = operation)
    }

    /// Replaces the guard's settings for this layer.
    pub fn settings(self, settings: Settings) -> Self {
        self.set(|config| config.operation = config.operation.with_settings(settings))
    }

    /// How long a response is replayed. The default is the guard's.
    ///
    /// # Panics
    ///
    /// If it is under a millisecond or over ten years.
    #[track_caller]
    pub fn retention(self, retention: Duration) -> Self {
        let operation = self.0.operation.with_retention(retention);
        self.set(|config| config.operation = operation)
    }

    /// How long a duplicate waits for the first response before it gets 409. The default is the
    /// guard's. Keep it below your clients' timeouts.
    ///
    /// # Panics
    ///
    /// If it is over ten years.
    #[track_caller]
    pub fn wait(self, wait: Duration) -> Self {
        let operation = self.0.operation.with_wait(wait);
        self.set(|config| config.operation = operation)
    }

    /// Refuses a request that has no key. By default it passes through, unguarded.
    pub fn require_key(self) -> Self {
        self.set(|config| config.requires_key = true)
    }

    /// Runs each handler in a [transaction](idem_core::transaction) of the guard's `store`, which
    /// the handler takes as a [`Tx`](crate::Tx). It also requires a key.
    ///
    /// A status below 400 commits with the handler's writes. A 4xx is recorded with the writes
    /// undone. A 5xx, a [`Mark`], an error or a panic rolls everything back, and a retry runs. No
    /// byte of the response leaves before the commit.
    pub fn transactional(self, store: impl Transactional) -> Self {
        self.require_key().set(|config| config.transactional = Some(Arc::new(store)))
    }

    /// The methods to guard. The default is POST and PATCH.
    pub fn methods(self, methods: impl IntoIterator<Item = Method>) -> Self {
        self.set(|config| config.methods = methods.into_iter().collect())
    }

    /// The header that holds the key. The default is `Idempotency-Key`.
    pub fn header(self, name: HeaderName) -> Self {
        self.set(|config| config.header = name)
    }

    /// The largest body of a guarded request, which is held in memory. The default is 2 MiB.
    pub fn max_request_bytes(self, limit: usize) -> Self {
        self.set(|config| config.max_request_bytes = limit)
    }

    /// The most that the bodies of guarded requests may add up to, in this layer and its clones.
    /// Past it, requests over 16 KiB get 503. The default is 256 MiB.
    pub fn max_buffered_bytes(self, limit: usize) -> Self {
        self.set(|config| config.max_buffered_bytes = limit)
    }

    /// How long the body of a guarded request may take to arrive. The default is 30 seconds.
    pub fn body_timeout(self, limit: Duration) -> Self {
        self.set(|config| config.body_timeout = limit)
    }

    /// Leaves a field that changes between tries out of the fingerprint, wherever it is: in the
    /// query, a form or JSON. A path such as `meta.sent_at` reaches into JSON.
    pub fn ignore_field(self, path: impl Into<String>) -> Self {
        self.set(|config| config.ignored_fields.push(path.into()))
    }

    /// Adds a header that changes what a request means, such as an API version, to the fingerprint.
    pub fn fingerprint_header(self, name: HeaderName) -> Self {
        self.set(|config| {
            config.fingerprinted_headers.push(name);
            config.fingerprinted_headers.sort_by(|a, b| a.as_str().cmp(b.as_str()));
        })
    }

    /// Replaces the fingerprint of the query and the body. The method and the path always count.
    pub fn fingerprint(
        self,
        of: impl Fn(&request::Parts, &Bytes) -> Fingerprint + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.fingerprint = Some(Arc::new(of)))
    }

    /// Saves a [note](idem_core::Call::note) of up to 256 bytes with each claim.
    pub fn note(
        self,
        of: impl Fn(&request::Parts, &Bytes) -> String + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.note = Some(Arc::new(of)))
    }

    /// Asks `allow` before each replay, since checks in the handler do not run. A no gives 403.
    pub fn authorize_replay<F>(
        self,
        allow: impl Fn(&request::Parts, &StoredResponse) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        self.set(|config| {
            config.authorize = Some(Arc::new(move |parts, stored| Box::pin(allow(parts, stored))));
        })
    }

    /// Gives a [`Mark`] to responses that the handler did not mark.
    ///
    /// Do not free a key by status alone if a handler could charge and then pass on a 429 or 503.
    pub fn classify(
        self,
        mark: impl Fn(&response::Parts) -> Option<Mark> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.classify = Some(Arc::new(mark)))
    }

    /// Keeps a response header out of the store, beside cookies, dates and common request ids.
    pub fn omit_header(self, name: HeaderName) -> Self {
        self.set(|config| config.omitted_headers.push(name))
    }

    /// Changes what is stored and replayed, for instance to redact it. The first caller still gets
    /// the original. A response that is too large to keep comes with an empty body.
    pub fn transform(self, change: impl Fn(&mut StoredResponse) + Send + Sync + 'static) -> Self {
        self.set(|config| config.transform = Some(Arc::new(change)))
    }

    /// Makes the responses of refusals, in place of [`Problem::to_response`].
    pub fn restyle(
        self,
        respond: impl Fn(&Problem) -> Response<Bytes> + Send + Sync + 'static,
    ) -> Self {
        self.set(|config| config.restyle = Some(Arc::new(respond)))
    }

    fn set(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Self::Service {
        Idempotency::new(inner, self.0.clone())
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IdempotencyLayer")
            .field("operation", &self.0.operation)
            .finish_non_exhaustive()
    }
}
