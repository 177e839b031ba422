//! One call: from an identity and a fingerprint to a claim, a replay or a refusal.

mod acquire;
mod attempt;
mod bid;
mod claim;
mod hold;
pub(crate) mod locked;
mod outcome;
mod run;
mod wait;

use std::{fmt, time::SystemTime};

use tokio_util::sync::CancellationToken;

pub use self::{
    attempt::Attempt,
    claim::{Claim, Claimed, Replay},
    outcome::{Failure, Never, Origin, Outcome},
};
pub(crate) use self::{
    bid::Free,
    claim::report_ending,
    hold::{Bidder, Found, Hold},
    run::keep,
};
use crate::{Error, Fingerprint, Operation, RecordId, Scope, keys, runtime::BoxFuture};

/// A call that has not begun. [`run`](Self::run) it, or [`claim`](Self::claim) it from an adapter.
#[must_use = "a call does nothing until it is run or claimed"]
pub struct Call<'a> {
    pub(crate) operation: &'a Operation,
    target: Result<Target, Box<Error>>,
    note: Box<str>,
    pub(crate) cancellation: Option<&'a CancellationToken>,
    authorize: Option<Authorize<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub(crate) id: RecordId,
    /// As it is stored.
    pub(crate) fingerprint: Fingerprint,
    /// When the key is so old that its record could have come and gone, if that is refused.
    pub(crate) expires: Option<SystemTime>,
}

type Authorize<'a> = Box<dyn FnOnce(Replay) -> BoxFuture<'a, bool> + Send + Sync + 'a>;

impl<'a> Call<'a> {
    /// The longest [note](Self::note), in bytes.
    pub const MAX_NOTE_LEN: usize = 256;

    pub(crate) fn new(
        operation: &'a Operation,
        scope: &Scope<'_>,
        key: &[u8],
        fingerprint: Result<Fingerprint, Error>,
    ) -> Self {
        let target = operation.identify(scope, key).and_then(|id| {
            let fingerprint = operation.conceal(&id, fingerprint?);
            Ok(Target { id, fingerprint, expires: expiry(operation, key) })
        });
        Self::with_target(operation, target)
    }

    pub(crate) fn with_target(operation: &'a Operation, target: Result<Target, Error>) -> Self {
        Self {
            operation,
            target: target.map_err(Box::new),
            note: Box::default(),
            cancellation: None,
            authorize: None,
        }
    }

    /// Saves a short note with the claim, such as an order number, for whoever must settle an
    /// unknown outcome. It is stored as it is, until the record is resolved.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        let note = note.into();
        if note.len() > Self::MAX_NOTE_LEN {
            self.target = Err(Box::new(Error::NoteTooLong { len: note.len() }));
        }
        self.note = note.into();
        self
    }

    /// Lets `token` end a wait, and reach the work through [`Attempt::cancellation`].
    pub fn cancel_on(mut self, token: &'a CancellationToken) -> Self {
        self.cancellation = Some(token);
        self
    }

    /// Asks `allow` before a replay. Checks inside the work do not run for one.
    pub fn authorize_replay<F>(mut self, allow: impl FnOnce(Replay) -> F + Send + Sync + 'a) -> Self
    where
        F: Future<Output = bool> + Send + 'a,
    {
        self.authorize = Some(Box::new(|replay| Box::pin(allow(replay))));
        self
    }
}

fn expiry(operation: &Operation, key: &[u8]) -> Option<SystemTime> {
    let settings = operation.settings();
    settings.refuse_expired_keys().then(|| keys::made_at(key))??.checked_add(settings.retention())
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call")
            .field("operation", &self.operation.name())
            .field("id", &self.target.as_ref().ok().map(|target| target.id))
            .finish_non_exhaustive()
    }
}
