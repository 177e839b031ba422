//! Counts what a shutdown must wait for.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tokio::sync::Notify;

use super::{Guard, Operation};

/// Work was still in flight when a [drain](super::Guard::drain) ran out of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{in_flight} guarded calls are still in flight; stopping now leaves their outcomes unknown"
)]
#[non_exhaustive]
pub struct DrainTimeout {
    /// How many.
    pub in_flight: usize,
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct InFlight {
    count: AtomicUsize,
    /// Futures that outlived their callers. They may not have claimed anything yet.
    orphans: AtomicUsize,
    /// Spares every last call the cost of `Notify`, until a drain listens.
    is_watched: AtomicBool,
    idle: Notify,
}

impl InFlight {
    pub(crate) fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    /// What a drain waits for. An orphan that has claimed is in both counts.
    pub(super) fn unfinished(&self) -> usize {
        // An orphan leaves only after its claims are counted, so it is read first.
        self.orphans.load(SeqCst).max(self.count())
    }

    fn leave(&self, counter: &AtomicUsize) {
        if counter.fetch_sub(1, SeqCst) == 1 && self.is_watched.load(SeqCst) {
            self.idle.notify_waiters();
        }
    }

    pub(super) async fn idle(&self) {
        self.is_watched.store(true, SeqCst);
        loop {
            let idle = self.idle.notified();
            if self.unfinished() == 0 {
                return;
            }
            idle.await;
        }
    }
}

/// Counts as one thing in flight for as long as it lives.
pub(crate) struct Ticket(Operation);

impl Ticket {
    pub(crate) fn new(operation: &Operation) -> Self {
        operation.guard().0.in_flight.count.fetch_add(1, SeqCst);
        Self(operation.clone())
    }

    pub(crate) fn operation(&self) -> &Operation {
        &self.0
    }
}

impl Clone for Ticket {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let in_flight = &self.0.guard().0.in_flight;
        in_flight.leave(&in_flight.count);
    }
}

/// Counts as one orphan for as long as it lives.
pub(super) struct Orphan(Guard);

impl Orphan {
    pub(super) fn new(guard: &Guard) -> Self {
        guard.0.in_flight.orphans.fetch_add(1, SeqCst);
        Self(guard.clone())
    }
}

impl Drop for Orphan {
    fn drop(&mut self) {
        let in_flight = &self.0.0.in_flight;
        in_flight.leave(&in_flight.orphans);
    }
}
