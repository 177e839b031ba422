//! A duplicate's bounded wait for work in progress.

use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

use crate::{
    Operation, RecordId,
    guard::Seat,
    runtime::{Backoff, timeout},
};

/// How often to ask the store about work in another process.
const POLLS: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_millis(500));

pub(super) struct Wait<'a> {
    operation: &'a Operation,
    cancellation: Option<&'a CancellationToken>,
    /// Taken at the first sleep, with the time at which the wait is over.
    seat: Option<(Seat<'a>, Instant)>,
    polls: u32,
}

impl<'a> Wait<'a> {
    pub(super) fn new(
        operation: &'a Operation,
        cancellation: Option<&'a CancellationToken>,
    ) -> Self {
        Self { operation, cancellation, seat: None, polls: 0 }
    }

    /// Sleeps until the record is worth another look, or returns `false` if the wait is over.
    pub(super) async fn next(&mut self, id: &RecordId) -> bool {
        let (guard, settings) = (self.operation.guard(), self.operation.settings());
        let (runtime, waiters) = (guard.runtime(), &guard.0.waiters);
        if settings.wait().is_zero() {
            return false;
        }
        let now = runtime.now();
        if self.seat.is_none() {
            self.seat = waiters.seat(settings.max_waiters()).zip(Some(now + settings.wait()));
        }
        let Some(left) = self.seat.as_ref().map(|(_, end)| end.saturating_duration_since(now))
        else {
            return false;
        };
        if left.is_zero() {
            return false;
        }

        let sleep = async {
            if let Some(done) = waiters.holder_of(id) {
                timeout(runtime, left, done.wait()).await;
            } else {
                runtime.sleep(POLLS.delay(self.polls, runtime).min(left)).await;
                self.polls = self.polls.saturating_add(1);
            }
        };
        match self.cancellation {
            Some(token) => _ = token.run_until_cancelled(sleep).await,
            None => sleep.await,
        }
        true
    }
}
