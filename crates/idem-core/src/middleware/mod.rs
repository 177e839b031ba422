//! The guard as middleware, for any type of request.
//!
//! Tell a [`Middleware`] where a request keeps its key, scope, operation and meaning. It passes a
//! request with no key through, replays a duplicate, and otherwise runs `next` under a claim. It
//! makes the same [call](crate::Call) as the HTTP layer does, so the same promise holds.
//!
//! Checks inside `next` do not run for a replay. Authenticate before the middleware, and put any
//! finer check in [`authorize_replay`](Middleware::authorize_replay).
//!
//! ```
//! use idem_core::{Fingerprint, Guard, memory::MemoryStore};
//! use idem_core::middleware::{Extractors, Handled, Middleware};
//!
//! struct Charge { key: Option<String>, account: String, amount: u64 }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::Error> {
//! let middleware = Middleware::new(&Guard::new(MemoryStore::new()), Extractors {
//!     key: |charge: &Charge| charge.key.as_deref().map(str::as_bytes),
//!     scope: |charge| charge.account.as_str().into(),
//!     operation: |_| "charge",
//!     fingerprint: |charge| Fingerprint::of(&charge.amount),
//! });
//! let request = || Charge { key: Some("order-7".into()), account: "acct_1".into(), amount: 1200 };
//! let next = async |charge: Charge, _attempt| Ok(charge.amount);
//!
//! assert!(matches!(middleware.handle(request(), next).await?, Handled::Miss(_)));
//! assert!(matches!(middleware.handle(request(), next).await?, Handled::Hit(_)));
//! # Ok(()) }
//! ```
//!
//! Wait for work in progress, keep one operation longer, and store no secret:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{Guard, middleware::{Extract, Middleware, OnConflict}};
//! # struct Command { may_read: bool }
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Card { id: u64, number: Option<String> }
//!
//! fn cards(guard: &Guard, extract: impl Extract<Command>) -> Middleware<Command, Card> {
//!     Middleware::new(guard, extract)
//!         .require_key()
//!         .on_conflict(OnConflict::Wait(Duration::from_secs(5)))
//!         .operation(&guard.operation("issue").with_retention(Duration::from_hours(30 * 24)))
//!         .transform(|card: &Card| Card { id: card.id, number: None })
//!         .authorize_replay(|command, _replay| async move { command.may_read })
//! }
//! ```

mod extract;
mod handle;
mod outcome;

use std::{fmt, time::Duration};

use hashbrown::HashMap;
use parking_lot::RwLock;

pub use self::{
    extract::{Extract, Extractors},
    outcome::{Conflict, Handled},
};
use crate::{Guard, Operation, Replay, runtime::BoxFuture, store::Lifetime};

/// Guards requests of type `R` whose responses are of type `T`. Share it by reference or in an `Arc`.
#[must_use]
pub struct Middleware<R, T> {
    guard: Guard,
    extract: Box<dyn Extract<R>>,
    given: HashMap<Box<str>, Operation>,
    /// The operations that requests have named, ready for use.
    named: RwLock<HashMap<&'static str, Operation>>,
    on_conflict: OnConflict,
    requires_key: bool,
    transform: Option<Transform<T>>,
    authorize: Option<Authorize<R>>,
}

type Transform<T> = Box<dyn Fn(&T) -> T + Send + Sync>;
type Authorize<R> = Box<dyn Fn(R, Replay) -> BoxFuture<'static, bool> + Send + Sync>;

/// What a duplicate gets while the first call is in progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// [`Handled::Conflict`], after the operation's own wait, which is zero by default.
    #[default]
    Return,
    /// [`Error::InProgress`](crate::Error::InProgress), after that same wait.
    Raise,
    /// The result, if it comes within this time, and otherwise that error.
    Wait(Duration),
}

impl<R: 'static, T> Middleware<R, T> {
    /// Middleware on `guard` that reads requests with `extract`.
    pub fn new(guard: &Guard, extract: impl Extract<R>) -> Self {
        Self {
            guard: guard.clone(),
            extract: Box::new(extract),
            given: HashMap::new(),
            named: RwLock::default(),
            on_conflict: OnConflict::default(),
            requires_key: false,
            transform: None,
            authorize: None,
        }
    }

    /// Refuses a request that has no key with [`Error::KeyMissing`](crate::Error::KeyMissing).
    pub fn require_key(self) -> Self {
        Self { requires_key: true, ..self }
    }

    /// Sets what a duplicate gets while the first call is in progress.
    pub fn on_conflict(self, on_conflict: OnConflict) -> Self {
        Self { on_conflict, named: RwLock::default(), ..self }
    }

    /// Uses `operation`, with its retention and other settings, for the requests that name it.
    /// The others get the guard's settings.
    pub fn operation(mut self, operation: &Operation) -> Self {
        self.given.insert(operation.name().into(), operation.clone());
        Self { named: RwLock::default(), ..self }
    }

    /// Stores and replays what `transform` makes of a response. The first caller still gets the
    /// original, so this can keep a one-time secret out of the store.
    pub fn transform(self, transform: impl Fn(&T) -> T + Send + Sync + 'static) -> Self {
        Self { transform: Some(Box::new(transform)), ..self }
    }

    /// Asks `allow` before each replay. A refusal is [`Error::ReplayDenied`](crate::Error::ReplayDenied).
    pub fn authorize_replay<F>(self, allow: impl Fn(R, Replay) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        let allow: Authorize<R> = Box::new(move |request, replay| Box::pin(allow(request, replay)));
        Self { authorize: Some(allow), ..self }
    }

    /// The guard that it runs on.
    pub fn guard(&self) -> &Guard {
        &self.guard
    }

    /// Whether `request` would pass through, with no claim and no record.
    pub fn passes_through(&self, request: &R) -> bool {
        !self.requires_key && self.extract.key(request).is_none()
    }

    fn operation_named(&self, name: &'static str) -> Operation {
        if let Some(operation) = self.named.read().get(name) {
            return operation.clone();
        }
        let mut operation =
            self.given.get(name).cloned().unwrap_or_else(|| self.guard.operation(name));
        if let OnConflict::Wait(wait) = self.on_conflict {
            operation = operation.with_wait(wait.min(Lifetime::MAX));
        }
        self.named.write().insert(name, operation.clone());
        operation
    }
}

impl<R, T> fmt::Debug for Middleware<R, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Middleware")
            .field("on_conflict", &self.on_conflict)
            .field("requires_key", &self.requires_key)
            .finish_non_exhaustive()
    }
}
