//! Claiming a key: the loop between the store and the state machine.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, field::Empty};

use super::{
    Call, Claimed, Replay, Target,
    bid::{Bid, Free},
    hold::{Found, Hold},
    wait::Wait,
};
use crate::{
    EndingKind, Error, Operation, RecordId,
    error::RETRY_AFTER,
    observe::{CallOutcome, Event},
    reconcile::Unresolved,
    state::{self, Record, Step},
    store::{Replaced, Stored},
};

/// Each lost race means that someone else made progress. After this many, they are "in progress".
const MAX_RACES: usize = 16;

/// What is in a call's way.
enum Obstacle {
    /// The key is free, but not in the way that the claim expected.
    Free(Free),
    InProgress {
        lease_left: Duration,
    },
    Unknown(Box<Unresolved>),
}

impl Call<'_> {
    /// Claims the key, or learns why not. This is the half of [`run`](Self::run) that comes before
    /// the work, for adapters that have their own way to run it or to encode its result.
    pub fn claim(self) -> impl Future<Output = Result<Claimed, Error>> + Send {
        self.claim_by(Hold::Lease(|claim| claim))
    }

    // One flat function, with every rare step boxed: each layer of `async` copies its result, and
    // those copies cost as much as the hashing.
    pub(crate) async fn claim_by<C>(self, hold: Hold<'_, C>) -> Result<Claimed<C>, Error> {
        let operation = self.operation;
        let span = span(operation);
        let (mut free, mut races, mut wait) = (Free::ABSENT, 0, None);

        let claimed = loop {
            let target = match self.target {
                Ok(ref target) => target,
                Err(error) => break Err(*error),
            };
            if self.cancellation.is_some_and(CancellationToken::is_cancelled) {
                break Err(Error::Cancelled);
            }
            if !operation.guard().is_secret_bound()
                && let Err(error) = Box::pin(operation.guard().bind_secret()).await
            {
                break Err(error);
            }

            let found = match (refusal(operation, target), &hold) {
                (Some(refusal), _) => {
                    match Box::pin(look(operation, &target.id, free, refusal)).await {
                        Ok(stored) => Found::Record(stored),
                        Err(error) => break Err(error),
                    }
                }
                (None, Hold::Transaction(bidder)) => {
                    match bidder.bid(&self, target, free, &span).await {
                        Ok(Ok(claim)) => {
                            break expired(operation, target).map_or(Ok(Claimed::Won(claim)), Err);
                        }
                        Ok(Err(found)) => found,
                        Err(error) => break Err(error.into()),
                    }
                }
                (None, Hold::Lease(wrap)) => {
                    let mut bid = Bid::new(operation, target, &self.note, &span, free);
                    let record = bid.encode();
                    match bid.send(&record).await {
                        Ok(Replaced::Applied) => {
                            if let Some(error) = expired(operation, target) {
                                bid.withdraw();
                                break Err(error);
                            }
                            break Ok(Claimed::Won(wrap(bid.won(self.cancellation))));
                        }
                        Ok(Replaced::Changed(stored)) => Found::Record(stored),
                        Ok(Replaced::Absent) => Found::Nothing,
                        Err(error) => break Err(error.into()),
                    }
                }
            };

            let obstacle = match judge(target, found) {
                Ok(Ok(replay)) if self.authorize.is_none() && replay.payload.is_kept() => {
                    break Ok(Claimed::Replay(replay));
                }
                Ok(Ok(replay)) => break Box::pin(self.admit(replay)).await.map(Claimed::Replay),
                Ok(Err(obstacle)) => obstacle,
                Err(error) => break Err(error),
            };
            let id = target.id;
            (free, races) = (Free::ABSENT, races + 1);
            match obstacle {
                _ if races > MAX_RACES => {
                    break Err(Error::InProgress { id, retry_after: RETRY_AFTER });
                }
                Obstacle::Free(found) => free = found,
                Obstacle::InProgress { lease_left } => {
                    let wait = wait.get_or_insert_with(|| Wait::new(operation, self.cancellation));
                    if !Box::pin(wait.next(&target.id)).await {
                        break Err(Error::InProgress {
                            id,
                            retry_after: lease_left.min(RETRY_AFTER),
                        });
                    }
                    races = 0;
                }
                Obstacle::Unknown(record) => {
                    if let Err(error) =
                        Box::pin(reconcile(operation, *record, self.cancellation, &span)).await
                    {
                        break Err(error);
                    }
                }
            }
        };

        let outcome = match &claimed {
            Ok(Claimed::Won(_)) => CallOutcome::Miss,
            Ok(Claimed::Replay(_)) => CallOutcome::Hit,
            Err(error) => error.code().into(),
        };
        report(operation, &span, outcome);
        claimed
    }

    async fn admit(self, replay: Replay) -> Result<Replay, Error> {
        let id = replay.id;
        if let Some(allow) = self.authorize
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

fn span(operation: &Operation) -> Span {
    tracing::info_span!(
        "idem.call",
        idem.operation = operation.name(),
        idem.outcome = Empty,
        idem.ending = Empty,
    )
}

fn report(operation: &Operation, span: &Span, outcome: CallOutcome) {
    span.record("idem.outcome", outcome.as_str());
    operation.guard().notify(|| Event::Called { operation: operation.name(), outcome });
}

/// What the record that a claim found means for it.
#[inline]
fn judge(target: &Target, found: Found) -> Result<Result<Replay, Obstacle>, Error> {
    let stored = match found {
        Found::Record(stored) => stored,
        Found::Nothing => return Ok(Err(Obstacle::Free(Free::ABSENT))),
        Found::Busy => return Ok(Err(Obstacle::InProgress { lease_left: RETRY_AFTER })),
    };
    let id = target.id;
    let record = Record::decode(&stored.bytes).map_err(|error| Error::unreadable(&id, error))?;
    Ok(Err(match state::on_call(record, stored.age.unwrap_or_default(), &target.fingerprint) {
        Step::Replay(finished) => return Ok(Ok(Replay::cut(id, &finished)(stored.bytes))),
        Step::Mismatch(stored) => {
            return Err(Error::Mismatch { id, stored, given: target.fingerprint });
        }
        Step::TakeOver(fence) => Obstacle::Free(Free { revision: Some(stored.revision), fence }),
        Step::InProgress { lease_left } => Obstacle::InProgress { lease_left },
        Step::Unknown(open) => Obstacle::Unknown(Box::new(Unresolved::new(id, &stored, &open))),
    }))
}

/// Why this call may not start work, though it may still get what is recorded.
#[inline]
fn refusal(operation: &Operation, target: &Target) -> Option<Error> {
    let limit = operation.settings().max_in_flight();
    let is_full = operation.guard().in_flight() >= limit;
    expired(operation, target).or_else(|| is_full.then_some(Error::Overloaded { limit }))
}

/// Asked again after a claim has won, since a record may have expired while it was on its way.
#[inline]
fn expired(operation: &Operation, target: &Target) -> Option<Error> {
    (target.expires? <= operation.guard().runtime().system_time())
        .then(|| Error::KeyExpired { id: target.id, retention: operation.settings().retention() })
}

/// Reads in place of a claim. A key that is free gets `refusal`.
async fn look(
    operation: &Operation,
    id: &RecordId,
    free: Free,
    refusal: Error,
) -> Result<Stored, Error> {
    if free.revision.is_some() {
        return Err(refusal);
    }
    operation.store().get(id).await?.ok_or(refusal)
}

/// Returns if the record has moved on, and so is worth another look.
async fn reconcile(
    operation: &Operation,
    record: Unresolved,
    cancellation: Option<&CancellationToken>,
    span: &Span,
) -> Result<(), Error> {
    let (id, fence) = (record.id, record.fence);
    let reconciled = operation.guard().reconcile(record).instrument(span.clone());
    let reconciled = match cancellation {
        Some(token) => token.run_until_cancelled(reconciled).await.ok_or(Error::Cancelled)?,
        None => reconciled.await,
    };
    match reconciled {
        Ok(EndingKind::Unknown) => Err(Error::OutcomeUnknown { id, fence, source: None }),
        Ok(_) | Err(Error::RecordChanged { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
