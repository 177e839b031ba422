//! What a layer and its services share.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, Method, Response, request, response};
use idem_core::{Fingerprint, Operation, runtime::BoxFuture};

use crate::{
    IDEMPOTENCY_KEY, Mark, Problem, StoredResponse, request::Budget, scope::ScopeResolver,
    transaction::Source,
};

type OfRequest<T> = Arc<dyn Fn(&request::Parts, &Bytes) -> T + Send + Sync>;
type Authorize =
    Arc<dyn Fn(&request::Parts, &StoredResponse) -> BoxFuture<'static, bool> + Send + Sync>;
type Classify = Arc<dyn Fn(&response::Parts) -> Option<Mark> + Send + Sync>;
type Transform = Arc<dyn Fn(&mut StoredResponse) + Send + Sync>;
type Restyle = Arc<dyn Fn(&Problem) -> Response<Bytes> + Send + Sync>;

/// Each field is set by the method of [`IdempotencyLayer`](crate::IdempotencyLayer) that documents it.
#[derive(Clone)]
pub(crate) struct Config {
    pub(crate) operation: Operation,
    pub(crate) scope: ScopeResolver,
    pub(crate) methods: Vec<Method>,
    pub(crate) header: HeaderName,
    pub(crate) requires_key: bool,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_buffered_bytes: usize,
    pub(crate) budget: Budget,
    pub(crate) body_timeout: Duration,
    pub(crate) ignored_fields: Vec<String>,
    /// Sorted, so that the order in which they were given does not count.
    pub(crate) fingerprinted_headers: Vec<HeaderName>,
    pub(crate) fingerprint: Option<OfRequest<Fingerprint>>,
    pub(crate) note: Option<OfRequest<String>>,
    pub(crate) authorize: Option<Authorize>,
    pub(crate) classify: Option<Classify>,
    pub(crate) omitted_headers: Vec<HeaderName>,
    pub(crate) transform: Option<Transform>,
    pub(crate) restyle: Option<Restyle>,
    pub(crate) transactional: Option<Arc<dyn Source>>,
}

impl Config {
    pub(crate) fn new(operation: Operation, scope: ScopeResolver) -> Self {
        Self {
            operation,
            scope,
            methods: vec![Method::POST, Method::PATCH],
            header: IDEMPOTENCY_KEY,
            requires_key: false,
            max_request_bytes: 2 << 20,
            max_buffered_bytes: 256 << 20,
            budget: Budget::default(),
            body_timeout: Duration::from_secs(30),
            ignored_fields: Vec::new(),
            fingerprinted_headers: Vec::new(),
            fingerprint: None,
            note: None,
            authorize: None,
            classify: None,
            omitted_headers: Vec::new(),
            transform: None,
            restyle: None,
            transactional: None,
        }
    }
}
