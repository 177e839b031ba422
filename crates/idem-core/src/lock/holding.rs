//! One owner's time with a lock: take it, keep it, give it back.

use std::{pin::pin, time::Instant};

use futures_util::future::{Either, select};
use tracing::Instrument;

use super::{Lock, Locks, Owner, Tenure};
use crate::{
    RecordId,
    guard::Ticket,
    lease::{RETRIES, Schedule},
    observe::Event,
    store::{StoreError, within},
};

/// A lock lapses by itself, so its release is worth only a few tries.
const BACKGROUND_RELEASES: u32 = 4;

/// A lock that is held. If it is dropped, the lock is released in the background.
pub(crate) struct Holding<'a> {
    bid: Bid<'a>,
    lock: Lock,
    since: Instant,
}

/// An owner that the provider may know. Each try has its own, so that a delayed call from one try
/// can neither free nor pass for a later one.
struct Bid<'a> {
    locks: &'a Locks,
    id: RecordId,
    owner: Owner,
    is_open: bool,
}

impl<'a> Holding<'a> {
    /// Tries once, and returns `None` if another owner has the lock.
    pub(super) async fn take(locks: &'a Locks, id: RecordId) -> Result<Option<Self>, StoreError> {
        let (runtime, ttl) = (locks.guard().runtime(), locks.settings().lease());
        let (owner, since) = (Owner(runtime.random()), runtime.now());
        let mut bid = Bid { locks, id, owner, is_open: true };
        let deadline = locks.settings().store_timeout().min(ttl);
        let token = within(runtime, deadline, locks.provider().acquire(&id, owner, ttl)).await;
        bid.is_open = token.as_ref().map_or_else(StoreError::may_have_applied, Option::is_some);
        let lock = |token| Lock::new(locks.guard().clone(), owner, token, since + ttl);
        Ok(token?.map(|token| Self { bid, lock: lock(token), since }))
    }

    pub(crate) fn lock(&self) -> Lock {
        self.lock.clone()
    }

    /// Runs `work`, renews the lock meanwhile, and releases it. `on_lost` runs if it is lost first.
    pub(crate) async fn run<F: Future>(
        mut self,
        work: F,
        on_lost: impl FnOnce(),
    ) -> (F::Output, Tenure) {
        let mut work = pin!(work);
        // Boxed on first poll, which work that is ready at once never gets to.
        let renew = async { Box::pin(self.renew()).await };
        let finished = match select(&mut work, pin!(renew)).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        };
        let (output, was_lost) = if let Some(output) = finished {
            let has_lapsed = !self.lock.is_held();
            let was_lost = !self.release().await || has_lapsed;
            if was_lost {
                self.report_loss();
            }
            (output, was_lost)
        } else {
            self.lock.end();
            self.report_loss();
            on_lost();
            let output = work.await;
            // A renewal whose reply was lost may have kept it ours.
            self.release().await;
            (output, true)
        };
        (output, Tenure { token: self.lock.token(), was_lost })
    }

    /// Returns once the lock is lost.
    async fn renew(&self) {
        let Bid { locks, id, owner, .. } = &self.bid;
        let (runtime, ttl) = (locks.guard().runtime(), locks.settings().lease());
        let renewal = || async { locks.provider().renew(id, *owner, ttl).await };
        let mut schedule =
            Schedule::new(ttl, self.since, self.since + locks.settings().renew_for());
        while schedule.step(runtime, renewal()).await && self.lock.extend(schedule.lapse()) {}
    }

    /// Returns `false` if the provider says that the lock was no longer ours.
    async fn release(&mut self) -> bool {
        self.lock.end();
        let released = self.bid.locks.release(&self.bid.id, self.bid.owner).await;
        self.bid.is_open = released.is_err();
        released.unwrap_or(true)
    }

    fn report_loss(&self) {
        let id = self.bid.id;
        tracing::warn!(%id, "running work lost its lock");
        self.bid.locks.guard().notify(|| Event::LockLost { id });
    }
}

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.lock.end();
    }
}

impl Drop for Bid<'_> {
    fn drop(&mut self) {
        if !self.is_open {
            return;
        }
        let (locks, id, owner) = (self.locks.clone(), self.id, self.owner);
        let ticket = Ticket::new(locks.operation());
        let release = async move {
            let runtime = ticket.operation().guard().runtime();
            for tries in 0..BACKGROUND_RELEASES {
                if locks.release(&id, owner).await.is_ok() {
                    return;
                }
                runtime.sleep(RETRIES.delay(tries, runtime)).await;
            }
            tracing::warn!(%id, "a lock could not be released, and is left to lapse");
        };
        self.locks.guard().runtime().spawn(Box::pin(release.in_current_span()));
    }
}
