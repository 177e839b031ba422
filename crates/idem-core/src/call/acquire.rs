//! Claiming a key: the loop between the store and the state machine.

use std::{future::poll_fn, pin::pin, time::Duration};

use tracing::{Span, field::Empty};

use super::{Attempt, Call, Claim, Claimed, Replay, Target, wait::Wait};
use crate::{
    AttemptId, Ending, EndingKind, Error, Fence, Operation, RecordId,
    error::RETRY_AFTER,
    guard::Ticket,
    lease::{Lease, Writer, save_in_background},
    observe::{CallOutcome, Event},
    reconcile::Unresolved,
    state::{self, Holder, Open, Phase, Record, Step, Terms},
    store::{Entry, Lifetime, Replaced, Revision, Stored},
};

/// Each lost race means that someone else made progress. After this many, they are "in progress".
const MAX_RACES: usize = 16;

impl Call<'_> {
    /// Claims the key, or learns why not. This is the half of [`run`](Self::run) that comes before
    /// the work, for adapters that have their own way to run it or to encode its result.
    pub async fn claim(mut self) -> Result<Claimed, Error> {
        let operation = self.operation;
        let span = tracing::info_span!(
            "idem.call",
            idem.operation = operation.name(),
            idem.outcome = Empty,
            idem.ending = Empty,
        );
        let claimed = match self.target {
            Ok(target) => self.settle(&target, &span).await,
            Err(error) => Err(*error),
        };
        let outcome = match &claimed {
            Ok(Claimed::Won(_)) => CallOutcome::Miss,
            Ok(Claimed::Replay(_)) => CallOutcome::Hit,
            Err(error) => error.code().into(),
        };
        span.record("idem.outcome", outcome.as_str());
        operation.guard().notify(|| Event::Called { operation: operation.name(), outcome });
        claimed
    }

    async fn settle(&mut self, target: &Target, span: &Span) -> Result<Claimed, Error> {
        let (operation, id) = (self.operation, target.id);
        let guard = operation.guard();
        if !guard.is_secret_bound() {
            Box::pin(guard.bind_secret()).await?;
        }

        let mut wait = Wait::new(operation, self.cancellation);
        let mut free = Free::ABSENT;
        let mut races = 0;
        while races < MAX_RACES {
            races += 1;
            if self.cancellation.is_some_and(tokio_util::sync::CancellationToken::is_cancelled) {
                return Err(Error::Cancelled);
            }
            let stored = match self.bid(target, free, span).await? {
                Answer::Won(claim) => return Ok(Claimed::Won(claim)),
                Answer::Found(stored) => stored,
                Answer::Gone => {
                    free = Free::ABSENT;
                    continue;
                }
            };
            let record = Record::decode(&stored.bytes).map_err(|e| Error::unreadable(&id, e))?;
            free = Free::ABSENT;
            match state::on_call(record, stored.age.unwrap_or_default(), &target.fingerprint) {
                Step::TakeOver(fence) => free = Free { revision: Some(stored.revision), fence },
                Step::Mismatch(stored) => {
                    return Err(Error::Mismatch { id, stored, given: target.fingerprint });
                }
                Step::Replay(finished) => {
                    let replay = Replay::cut(id, &finished)(stored.bytes);
                    return self.admit(replay).await.map(Claimed::Replay);
                }
                Step::InProgress { lease_left } => {
                    if !Box::pin(wait.next(&id)).await {
                        return Err(Error::InProgress {
                            id,
                            retry_after: lease_left.min(RETRY_AFTER),
                        });
                    }
                    races = 0;
                }
                Step::Unknown(open) => {
                    let record = Unresolved::new(id, &stored, &open);
                    Box::pin(reconcile(operation, record, span)).await?;
                }
            }
        }
        Err(Error::InProgress { id, retry_after: RETRY_AFTER })
    }

    /// Tries to write a claim where the key is thought to be `free`.
    async fn bid(&self, target: &Target, free: Free, span: &Span) -> Result<Answer, Error> {
        let (operation, id) = (self.operation, &target.id);
        if let Some(refusal) = refusal(operation, target, free) {
            return Box::pin(look(operation, target, free, refusal)).await;
        }

        let settings = operation.settings();
        let token = operation.guard().runtime().random();
        let terms = Terms {
            fingerprint: target.fingerprint,
            attempt: AttemptId(token),
            fence: free.fence,
            lease: settings.lease(),
            retention: settings.retention(),
            elapsed: Duration::ZERO,
            reconciles: 0,
        };
        let open =
            Open { phase: Phase::Running, terms, operation: operation.name(), note: &self.note };
        let bytes = Record::Open(open).encode();
        let revision = Revision::from_random(token);
        let entry = Entry { revision, bytes: &bytes, lifetime: Lifetime::Unresolved };

        let mut bid = Bid {
            operation,
            note: &self.note,
            id,
            terms: &terms,
            free,
            span,
            ticket: None,
            is_open: true,
        };
        let mut write = pin!(operation.store().write(id, free.revision, entry));
        let written = poll_fn(|cx| {
            let poll = write.as_mut().poll(cx);
            // Counted only if it takes time, which spares replays from memory a contended counter.
            if poll.is_pending() && bid.ticket.is_none() {
                bid.ticket = Some(Ticket::new(operation));
            }
            poll
        })
        .await;

        bid.is_open = written.as_ref().is_err_and(crate::store::StoreError::may_have_applied);
        Ok(match written? {
            Replaced::Applied => {
                let attempt = Attempt::new(*id, &terms, self.cancellation);
                Answer::Won(Claim::new(Lease::new(bid.writer(Some(revision))), attempt))
            }
            Replaced::Changed(stored) => Answer::Found(stored),
            Replaced::Absent => Answer::Gone,
        })
    }

    async fn admit(&mut self, replay: Replay) -> Result<Replay, Error> {
        let id = replay.id;
        if let Some(allow) = self.authorize.take()
            && !allow(replay.clone()).await
        {
            return Err(Error::ReplayDenied { id });
        }
        if !replay.payload.is_kept() {
            let Replay { succeeded, payload: summary, .. } = replay;
            return Err(Error::ResultNotKept { id, succeeded, summary });
        }
        Ok(replay)
    }
}

/// A state in which the key can be claimed, and the fence that a claim would get.
#[derive(Clone, Copy)]
struct Free {
    revision: Option<Revision>,
    fence: Fence,
}

impl Free {
    const ABSENT: Self = Self { revision: None, fence: Fence::FIRST };
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once")]
enum Answer {
    Won(Claim),
    Found(Stored),
    /// The released record that the claim meant to replace has expired.
    Gone,
}

/// A claim on its way to the store. If its fate stays open, it is withdrawn in the background.
struct Bid<'a> {
    operation: &'a Operation,
    note: &'a str,
    id: &'a RecordId,
    terms: &'a Terms,
    free: Free,
    span: &'a Span,
    ticket: Option<Ticket>,
    is_open: bool,
}

impl Bid<'_> {
    fn writer(&mut self, revision: Option<Revision>) -> Writer {
        let now = self.operation.guard().runtime().now();
        Writer {
            ticket: self.ticket.take().unwrap_or_else(|| Ticket::new(self.operation)),
            id: *self.id,
            holder: Holder::Owner(self.terms.attempt),
            terms: *self.terms,
            note: self.note.into(),
            revision,
            since: now,
            renewed: now,
            span: self.span.clone(),
        }
    }
}

impl Drop for Bid<'_> {
    fn drop(&mut self) {
        if self.is_open {
            // With the claim's own precondition, it either undoes the claim or forestalls it.
            let writer = self.writer(self.free.revision);
            let release = writer.ending(&Ending::NotExecuted);
            save_in_background(writer, release, false);
        }
    }
}

/// Why this call may not start work, though it may still get what is recorded.
fn refusal(operation: &Operation, target: &Target, free: Free) -> Option<Error> {
    let settings = operation.settings();
    if target.is_expired && free.revision.is_none() {
        Some(Error::KeyExpired { id: target.id, retention: settings.retention() })
    } else if operation.guard().in_flight() >= settings.max_in_flight() {
        Some(Error::Overloaded { limit: settings.max_in_flight() })
    } else {
        None
    }
}

/// Reads in place of a claim. A key that is free gets `refusal`.
async fn look(
    operation: &Operation,
    target: &Target,
    free: Free,
    refusal: Error,
) -> Result<Answer, Error> {
    if free.revision.is_some() {
        return Err(refusal);
    }
    operation.store().get(&target.id).await?.map(Answer::Found).ok_or(refusal)
}

/// Returns if the record has moved on, and so is worth another look.
async fn reconcile(operation: &Operation, record: Unresolved, span: &Span) -> Result<(), Error> {
    let (id, fence) = (record.id, record.fence);
    let reconciled = operation.guard().reconcile(record);
    match tracing::Instrument::instrument(reconciled, span.clone()).await {
        Ok(EndingKind::Unknown) => Err(Error::OutcomeUnknown { id, fence, source: None }),
        Ok(_) | Err(Error::RecordChanged { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
