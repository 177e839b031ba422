//! What work knows about its lock.

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Instant,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{FencingToken, Owner};
use crate::Guard;

/// The lock that work runs under. Clone it freely: a clone does not keep the lock.
#[derive(Clone)]
pub struct Lock(Arc<Inner>);

struct Inner {
    guard: Guard,
    owner: Owner,
    token: FencingToken,
    /// `None` once it is lost or released.
    lapse: Mutex<Option<Instant>>,
    /// Made on first use, since most work never asks.
    lost: OnceLock<CancellationToken>,
}

/// How a lock was held, once it is released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tenure {
    /// The holder's token.
    pub token: FencingToken,
    /// Whether the lock may have ended before the work did, and so let another holder in.
    pub was_lost: bool,
}

impl Lock {
    pub(super) fn new(guard: Guard, owner: Owner, token: FencingToken, lapse: Instant) -> Self {
        let lapse = Mutex::new(Some(lapse));
        Self(Arc::new(Inner { guard, owner, token, lapse, lost: OnceLock::new() }))
    }

    /// The token by which the provider knows this holder.
    pub fn owner(&self) -> Owner {
        self.0.owner
    }

    /// The fencing token, to send along with each write that the lock protects.
    pub fn token(&self) -> FencingToken {
        self.0.token
    }

    /// Whether the lock is held, as far as this process can tell. It reads the clock, so it is
    /// right also just after a pause.
    pub fn is_held(&self) -> bool {
        self.0.lapse.lock().is_some_and(|lapse| self.0.guard.runtime().now() < lapse)
    }

    /// Cancelled when the lock is lost or released. The work is not stopped: it should start
    /// nothing new.
    pub fn lost(&self) -> &CancellationToken {
        let lost = self.0.lost.get_or_init(CancellationToken::new);
        if !self.is_held() {
            lost.cancel();
        }
        lost
    }

    /// Moves the lapse, unless it has passed: work that was told so must not hear otherwise.
    pub(super) fn extend(&self, to: Instant) -> bool {
        let mut lapse = self.0.lapse.lock();
        *lapse = lapse.filter(|&lapse| self.0.guard.runtime().now() < lapse).map(|_| to);
        lapse.is_some()
    }

    pub(super) fn end(&self) {
        *self.0.lapse.lock() = None;
        if let Some(lost) = self.0.lost.get() {
            lost.cancel();
        }
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lock").field("token", &self.token()).finish_non_exhaustive()
    }
}
