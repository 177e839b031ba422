//! A claim on its way to the store.

use std::{
    future::poll_fn,
    pin::Pin,
    task::Poll,
    time::{Duration, Instant},
};

use tokio_util::sync::CancellationToken;
use tracing::Span;

use super::{Attempt, Claim, Target};
use crate::{
    AttemptId, Ending, Fence, Operation,
    guard::{Ticket, TimedStore},
    lease::{Lease, Writer, save_in_background},
    state::{Holder, Open, Phase, Record, Terms},
    store::{Entry, Lifetime, Replaced, Revision, StoreError},
};

/// A state in which the key can be claimed, and the fence that a claim would get.
#[derive(Clone, Copy)]
pub(crate) struct Free {
    pub(crate) revision: Option<Revision>,
    pub(crate) fence: Fence,
}

impl Free {
    pub(crate) const ABSENT: Self = Self { revision: None, fence: Fence::FIRST };

    /// The terms of `attempt`, if it claims the key in this state.
    #[inline]
    pub(crate) fn terms(self, operation: &Operation, target: &Target, attempt: AttemptId) -> Terms {
        let settings = operation.settings();
        Terms {
            fingerprint: target.fingerprint,
            attempt,
            fence: self.fence,
            lease: settings.lease(),
            retention: settings.retention(),
            elapsed: Duration::ZERO,
            reconciles: 0,
        }
    }
}

/// A claim that is withdrawn in the background if it is dropped while its fate is open.
pub(super) struct Bid<'a> {
    operation: &'a Operation,
    target: &'a Target,
    note: &'a str,
    span: &'a Span,
    free: Free,
    attempt: AttemptId,
    /// Taken, with the time, if the store does not answer at once. Replays from memory need neither.
    sent: Option<(Ticket, Instant)>,
    is_open: bool,
}

impl<'a> Bid<'a> {
    #[inline]
    pub(super) fn new(
        operation: &'a Operation,
        target: &'a Target,
        note: &'a str,
        span: &'a Span,
        free: Free,
    ) -> Self {
        let attempt = AttemptId(operation.guard().runtime().random());
        Self { operation, target, note, span, free, attempt, sent: None, is_open: false }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let (operation, note) = (self.operation.name(), self.note);
        Record::Open(Open { phase: Phase::Running, terms: self.terms(), operation, note }).encode()
    }

    /// Writes `record`, which is what [`encode`](Self::encode) gave.
    #[inline]
    pub(super) fn send<'s>(
        &'s mut self,
        record: &'s [u8],
    ) -> impl Future<Output = Result<Replaced, StoreError>> {
        let entry =
            Entry { revision: self.revision(), bytes: record, lifetime: Lifetime::Unresolved };
        let store: TimedStore<'s> = self.operation.store();
        let mut write = store.write(&self.target.id, self.free.revision, entry);
        poll_fn(move |cx| {
            let poll = Pin::new(&mut write).poll(cx);
            self.is_open = match &poll {
                Poll::Ready(written) => written.as_ref().is_err_and(StoreError::may_have_applied),
                Poll::Pending => {
                    self.sent.get_or_insert_with(|| depart(self.operation));
                    true
                }
            };
            poll
        })
    }

    /// The claim, once its write has applied.
    pub(super) fn won(&mut self, cancellation: Option<&CancellationToken>) -> Claim {
        let writer = self.writer(Some(self.revision()));
        let attempt = Attempt::new(writer.id, &writer.terms, cancellation);
        Claim::new(Lease::new(writer), attempt)
    }

    fn revision(&self) -> Revision {
        Revision::from_random(self.attempt.0)
    }

    #[inline]
    fn terms(&self) -> Terms {
        self.free.terms(self.operation, self.target, self.attempt)
    }

    #[inline]
    fn writer(&mut self, revision: Option<Revision>) -> Writer {
        // The store counts the lease from its write, which comes before its reply.
        let (ticket, sent) = self.sent.take().unwrap_or_else(|| depart(self.operation));
        Writer {
            ticket,
            id: self.target.id,
            holder: Holder::Owner(self.attempt),
            terms: self.terms(),
            note: self.note.into(),
            revision,
            since: sent,
            renewed: sent,
            span: self.span.clone(),
        }
    }

    /// With the claim's own precondition, a release either undoes the claim or forestalls it.
    #[cold]
    pub(super) fn withdraw(&mut self) {
        let writer = self.writer(self.free.revision);
        let release = writer.ending(&Ending::NotExecuted);
        save_in_background(writer, release, false);
    }
}

fn depart(operation: &Operation) -> (Ticket, Instant) {
    (Ticket::new(operation), operation.guard().runtime().now())
}

impl Drop for Bid<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.is_open {
            self.withdraw();
        }
    }
}
