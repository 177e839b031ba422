//! Who is calling. Each scope has its own keys, so nobody gets another's response.
//!
//! The scope is worked out for every guarded request, replays too, so a caller whose access was
//! revoked gets no replay. It must stay the same across retries: use the account's id, not its
//! token. A retry under a refreshed token would be a new caller, and would run again.
//!
//! ```
//! use idem_tower::scope;
//!
//! #[derive(Clone)]
//! struct AccountId(String);
//!
//! // An authentication layer further out put the account there.
//! let by_account = scope::from_fn(|parts| Some(parts.extensions.get::<AccountId>()?.0.clone()));
//! ```
//!
//! Look the caller up, and turn strangers away with a response of your own:
//!
//! ```
//! use http::{Response, StatusCode, header::AUTHORIZATION};
//! use idem_tower::scope;
//! # async fn account_of(_: Option<http::HeaderValue>) -> Option<String> { None }
//!
//! let by_account = scope::from_async(|parts| {
//!     let token = parts.headers.get(AUTHORIZATION).cloned();
//!     async move {
//!         account_of(token).await.ok_or_else(|| {
//!             let mut response = Response::new("Who are you?".into());
//!             *response.status_mut() = StatusCode::UNAUTHORIZED;
//!             response
//!         })
//!     }
//! });
//! ```

use std::{fmt, sync::Arc};

use bytes::Bytes;
use http::{Response, request::Parts};
use idem_core::{Scope, runtime::BoxFuture};

/// A way to work out a request's scope. The functions of this module make one.
#[derive(Clone)]
pub struct ScopeResolver(Kind);

type Resolved = Result<String, Response<Bytes>>;
type Now = Arc<dyn Fn(&Parts) -> Option<String> + Send + Sync>;
type Later = Arc<dyn Fn(&mut Parts) -> BoxFuture<'_, Resolved> + Send + Sync>;

#[derive(Clone)]
enum Kind {
    Shared,
    Now(Now),
    Later(Later),
}

/// The scope is what `scope_of` returns. `None` or an empty string refuses the request with 403.
pub fn from_fn(
    scope_of: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static,
) -> ScopeResolver {
    ScopeResolver(Kind::Now(Arc::new(scope_of)))
}

/// The scope is what `scope_of` resolves to. An error is the response, and is not recorded.
pub fn from_async<F>(scope_of: impl Fn(&Parts) -> F + Send + Sync + 'static) -> ScopeResolver
where
    F: Future<Output = Result<String, Response<Bytes>>> + Send + 'static,
{
    ScopeResolver(Kind::Later(Arc::new(move |parts| Box::pin(scope_of(parts)))))
}

/// The scope comes from an axum extractor. Its rejection is the response, and is not recorded.
#[cfg(feature = "axum")]
pub fn extractor<E, N>(scope_of: impl Fn(E) -> N + Send + Sync + 'static) -> ScopeResolver
where
    E: axum::extract::FromRequestParts<()>,
    N: ToString,
{
    extractor_with_state((), scope_of)
}

/// Like [`extractor`], for one that needs the router's state.
#[cfg(feature = "axum")]
pub fn extractor_with_state<S, E, N>(
    state: S,
    scope_of: impl Fn(E) -> N + Send + Sync + 'static,
) -> ScopeResolver
where
    S: Send + Sync + 'static,
    E: axum::extract::FromRequestParts<S>,
    N: ToString,
{
    use axum::response::IntoResponse;

    let shared = Arc::new((state, scope_of));
    ScopeResolver(Kind::Later(Arc::new(move |parts| {
        let shared = shared.clone();
        Box::pin(async move {
            let (state, scope_of) = &*shared;
            let (head, body) = match E::from_request_parts(parts, state).await {
                Ok(extracted) => return Ok(scope_of(extracted).to_string()),
                Err(rejection) => rejection.into_response().into_parts(),
            };
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            Err(Response::from_parts(head, body))
        })
    })))
}

/// No scope: anyone who sends a key gets the response that was saved under it.
pub fn shared_by_all_callers() -> ScopeResolver {
    ScopeResolver(Kind::Shared)
}

impl ScopeResolver {
    /// The scope, `None` if it is missing or empty, or the response that rejects the caller.
    pub(crate) async fn resolve(
        &self,
        parts: &mut Parts,
    ) -> Result<Option<Scope<'static>>, Box<Response<Bytes>>> {
        let name = match &self.0 {
            Kind::Shared => return Ok(Some(Scope::shared_by_all_callers())),
            Kind::Now(scope_of) => scope_of(parts),
            Kind::Later(scope_of) => Some(scope_of(parts).await?),
        };
        Ok(name.filter(|name| !name.is_empty()).map(Scope::from))
    }
}

impl fmt::Debug for ScopeResolver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScopeResolver").finish_non_exhaustive()
    }
}
