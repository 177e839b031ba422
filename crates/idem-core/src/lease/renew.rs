//! Keeps a lease alive while its work runs.

use std::pin::pin;

use futures_util::future::{Either, poll_immediate, select};

use super::{Lease, Schedule, State};
use crate::observe::Event;

impl Lease {
    /// Runs `work`, and renews the lease meanwhile. `on_lost` runs if the lease is lost first.
    ///
    /// Work that is ready at once costs no timer.
    pub(crate) async fn keep_alive<F: Future>(
        &mut self,
        work: F,
        on_lost: impl FnOnce(),
    ) -> F::Output {
        let mut work = pin!(work);
        if let Some(output) = poll_immediate(&mut work).await {
            return output;
        }
        if let State::Held = self.state {
            // The renewal goes first: busy work would use up the task's budget and starve its timer.
            if let Either::Right((output, _)) = select(Box::pin(self.renew()), &mut work).await {
                return output;
            }
            self.lose();
            on_lost();
        }
        work.await
    }

    /// Returns once the lease is lost.
    async fn renew(&mut self) {
        let writer = &mut self.writer;
        let guard = writer.operation().guard().clone();
        self.local.get_or_insert_with(|| guard.0.waiters.hold(&writer.id));

        let last_renewal = writer.since + writer.operation().settings().renew_for();
        let mut schedule = Schedule::new(writer.terms.lease, writer.renewed, last_renewal);
        while schedule
            .step(guard.runtime(), async { writer.apply(&mut writer.renewal()).await })
            .await
        {
            writer.renewed = schedule.renewed;
        }
    }

    fn lose(&mut self) {
        self.state = State::Lost;
        self.wake_waiters();
        let (operation, id) = (self.writer.operation(), self.writer.id);
        tracing::warn!(parent: &self.writer.span, %id, "running work lost its lease");
        operation.guard().notify(|| Event::LeaseLost { operation: operation.name(), id });
    }
}
