//! Lends a transaction to a handler, and takes it back. The layer does not know the store's type.

use std::{
    fmt,
    ops::{Deref, DerefMut},
    sync::{Arc, Weak},
};

use http::Extensions;
use idem_core::{
    Attempt, Call, Claimed, Ending, Error, RecordId, async_trait,
    transaction::{TimeLimit, TransactionClaim, Transactional},
};
use tokio::sync::{Mutex, OwnedMappedMutexGuard, OwnedMutexGuard};

/// Empty once the transaction has ended.
type Slot<S> = Mutex<Option<TransactionClaim<S>>>;

/// The open transaction of a request, under a [transactional](crate::IdempotencyLayer::transactional)
/// layer on a store of type `S`. It derefs to the store's connection, and is an axum extractor.
///
/// Drop it by the time that the response is complete. The layer cannot commit while a task or an
/// unfinished body still holds it, and rolls back.
///
/// ```
/// use axum::http::StatusCode;
/// use idem_core::transaction::Transactional;
/// use idem_tower::Tx;
/// # async fn insert_order<C>(_: &mut C, _: String) -> Result<(), StatusCode> { Ok(()) }
///
/// async fn order<S: Transactional>(mut tx: Tx<S>) -> Result<StatusCode, StatusCode> {
///     let id = tx.attempt().derived_key("order").to_string();
///     insert_order(&mut *tx, id).await?;
///     Ok(StatusCode::CREATED)
/// }
/// ```
pub struct Tx<S: Transactional>(
    OwnedMappedMutexGuard<Option<TransactionClaim<S>>, TransactionClaim<S>>,
);

/// A request has no transaction to give. With axum it is a 500.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NoTransaction {
    /// No layer began one on a store of this type.
    #[error(
        "the request has no transaction: its route and method need a layer that is \
         `transactional` on this type of store"
    )]
    NotBegun,
    /// It is taken, or has ended.
    #[error("the request's transaction is in use, or has ended")]
    Taken,
}

impl<S: Transactional> Tx<S> {
    /// Takes the transaction from a request's extensions, until the result is dropped.
    pub fn take(extensions: &Extensions) -> Result<Self, NoTransaction> {
        let slot = extensions.get::<Weak<Slot<S>>>().ok_or(NoTransaction::NotBegun)?;
        let slot = slot.upgrade().and_then(|slot| slot.try_lock_owned().ok());
        let claim = slot.and_then(|slot| OwnedMutexGuard::try_map(slot, Option::as_mut).ok());
        claim.map(Self).ok_or(NoTransaction::Taken)
    }

    /// The attempt, whose derived keys suit rows and outbox events.
    pub fn attempt(&self) -> &Attempt {
        self.0.attempt()
    }
}

impl<S: Transactional> Deref for Tx<S> {
    type Target = S::Connection;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<S: Transactional> DerefMut for Tx<S> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<S: Transactional> fmt::Debug for Tx<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tx").field(self.attempt()).finish()
    }
}

#[cfg(feature = "axum")]
impl<S: Transactional, State: Sync> axum::extract::FromRequestParts<State> for Tx<S> {
    type Rejection = NoTransaction;

    fn from_request_parts(
        parts: &mut http::request::Parts,
        _: &State,
    ) -> impl Future<Output = Result<Self, NoTransaction>> {
        std::future::ready(Self::take(&parts.extensions))
    }
}

#[cfg(feature = "axum")]
impl axum::response::IntoResponse for NoTransaction {
    fn into_response(self) -> axum::response::Response {
        (http::StatusCode::INTERNAL_SERVER_ERROR, self.to_string()).into_response()
    }
}

/// A transactional store of any type.
#[async_trait]
pub(crate) trait Source: Send + Sync {
    async fn claim(&self, call: Call<'_>) -> Result<Claimed<Open>, Error>;
}

#[async_trait]
impl<S: Transactional> Source for S {
    async fn claim(&self, call: Call<'_>) -> Result<Claimed<Open>, Error> {
        Ok(match call.claim_in(self).await? {
            Claimed::Won(claim) => Claimed::Won(Open {
                attempt: claim.attempt().clone(),
                time_limit: claim.time_limit(),
                loan: Box::new(Arc::new(Mutex::new(Some(claim)))),
            }),
            Claimed::Replay(replay) => Claimed::Replay(replay),
        })
    }
}

/// A claim that was won. Dropping it rolls back, as soon as the handler lets go too.
pub(crate) struct Open {
    pub(super) attempt: Attempt,
    pub(super) time_limit: TimeLimit,
    pub(super) loan: Box<dyn Loan>,
}

#[async_trait]
pub(super) trait Loan: Send + Sync {
    fn lend(&self, extensions: &mut Extensions);

    async fn finish(&self, id: RecordId, ending: Ending) -> Result<(), Error>;
}

#[async_trait]
impl<S: Transactional> Loan for Arc<Slot<S>> {
    // Weak, so that a stray copy of the extensions does not keep a transaction open.
    fn lend(&self, extensions: &mut Extensions) {
        extensions.insert(Arc::downgrade(self));
    }

    async fn finish(&self, id: RecordId, ending: Ending) -> Result<(), Error> {
        match self.try_lock().ok().and_then(|mut slot| slot.take()) {
            Some(claim) => claim.finish(ending).await,
            None if ending == Ending::NotExecuted => Ok(()),
            None => {
                let source = "the handler answered while it still held its `Tx`".into();
                Err(Error::NotExecuted { id, source })
            }
        }
    }
}
