//! Reading a request.

use std::{borrow::Cow, fmt};

use crate::{Fingerprint, Scope, fingerprint::FingerprintError};

/// Finds what the guard needs in a request of type `R`.
///
/// [`Extractors`] is one. Write your own when it needs state, or must build the key.
pub trait Extract<R>: Send + Sync + 'static {
    /// The idempotency key, or `None` for a request that has none.
    fn key<'a>(&'a self, request: &'a R) -> Option<Cow<'a, [u8]>>;

    /// The authenticated caller. An empty one is refused.
    fn scope<'a>(&'a self, request: &'a R) -> Scope<'a>;

    /// The [operation's name](crate::Guard::operation). It is a constant, so that callers can't
    /// make up names.
    fn operation(&self, request: &R) -> &'static str;

    /// What the request means. Leave out whatever differs between tries.
    fn fingerprint(&self, request: &R) -> Result<Fingerprint, FingerprintError>;
}

/// An [`Extract`] made of four plain functions.
pub struct Extractors<R> {
    /// See [`Extract::key`].
    pub key: fn(&R) -> Option<&[u8]>,
    /// See [`Extract::scope`].
    pub scope: fn(&R) -> Scope<'_>,
    /// See [`Extract::operation`].
    pub operation: fn(&R) -> &'static str,
    /// See [`Extract::fingerprint`].
    pub fingerprint: fn(&R) -> Result<Fingerprint, FingerprintError>,
}

impl<R: 'static> Extract<R> for Extractors<R> {
    fn key<'a>(&self, request: &'a R) -> Option<Cow<'a, [u8]>> {
        (self.key)(request).map(Cow::Borrowed)
    }

    fn scope<'a>(&self, request: &'a R) -> Scope<'a> {
        (self.scope)(request)
    }

    fn operation(&self, request: &R) -> &'static str {
        (self.operation)(request)
    }

    fn fingerprint(&self, request: &R) -> Result<Fingerprint, FingerprintError> {
        (self.fingerprint)(request)
    }
}

impl<R> fmt::Debug for Extractors<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Extractors").finish_non_exhaustive()
    }
}
