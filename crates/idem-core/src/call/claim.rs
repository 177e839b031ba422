//! The lower-level API: claim, work, finish.

use std::{fmt, time::Instant};

use bytes::{Buf, Bytes};
use tracing::{Instrument, Span};

use super::Attempt;
use crate::{
    Ending, EndingKind, Operation, Payload, RecordId, Recording, lease::Lease, observe::Event,
    state::Finished,
};

/// What [`Call::claim`](crate::Call::claim) got.
#[derive(Debug)]
#[must_use = "dropping a claim leaves its outcome unknown"]
pub enum Claimed<C = Claim> {
    /// The right to run the work.
    Won(C),
    /// The ending of an earlier call.
    Replay(Replay),
}

/// The right to run the work once.
///
/// Run the work inside [`keep_alive`](Self::keep_alive), then [`finish`](Self::finish). Dropping
/// a claim never frees its key: it marks the outcome as unknown.
#[must_use = "dropping a claim leaves its outcome unknown"]
pub struct Claim(Box<Held>);

/// Boxed, because a claim moves through every layer of a call, replays' return values included.
struct Held {
    lease: Lease,
    attempt: Attempt,
}

/// The recorded ending of an earlier call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Replay {
    /// The record's id.
    pub id: RecordId,
    /// Whether `payload` is a result, and not a final error.
    pub succeeded: bool,
    /// The result or the error.
    pub payload: Payload,
}

impl Claim {
    pub(super) fn new(lease: Lease, attempt: Attempt) -> Self {
        Self(Box::new(Held { lease, attempt }))
    }

    /// What to hand to the work.
    pub fn attempt(&self) -> &Attempt {
        &self.0.attempt
    }

    /// The operation that was claimed.
    pub fn operation(&self) -> &Operation {
        self.0.lease.writer.operation()
    }

    /// Runs `work` to its end, and renews the lease meanwhile.
    ///
    /// Renewals run on the same task, so work that blocks its thread for a whole lease loses it.
    pub fn keep_alive<F: Future>(&mut self, work: F) -> impl Future<Output = F::Output> {
        let Held { lease, attempt } = &mut *self.0;
        let work = work.instrument(lease.writer.span.clone());
        lease.keep_alive(work, || attempt.cancellation().cancel())
    }

    /// Records how the work ended. If the store fails or this future is dropped, the save goes on
    /// in the background.
    #[expect(clippy::needless_pass_by_value, reason = "frees the payload before the wait")]
    pub fn finish(mut self, ending: Ending) -> impl Future<Output = Recording> + Send {
        self.0.lease.report(ending.kind());
        self.0.lease.decide(&ending);
        async move {
            let recording = self.0.lease.save().await;
            drop(self);
            recording
        }
    }
}

/// Tells the call's span and the observers how work that began at `since` ended.
#[inline]
pub(crate) fn report_ending(
    operation: &Operation,
    span: &Span,
    ending: EndingKind,
    since: Instant,
) {
    span.record("idem.ending", ending.as_str());
    let guard = operation.guard();
    guard.notify(|| Event::Executed {
        operation: operation.name(),
        ending,
        duration: guard.runtime().now().saturating_duration_since(since),
    });
}

impl Replay {
    /// Returns what makes a replay from the bytes that `finished` was decoded from. Its payload is
    /// their tail, so nothing is copied.
    pub(crate) fn cut(id: RecordId, finished: &Finished<'_>) -> impl FnOnce(Bytes) -> Self + use<> {
        let (succeeded, encoding, len) =
            (finished.succeeded, finished.encoding, finished.payload.len());
        move |mut bytes| {
            bytes.advance(bytes.len() - len);
            Self { id, succeeded, payload: Payload { encoding, bytes } }
        }
    }
}

impl fmt::Debug for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Claim").field("attempt", &self.0.attempt).finish_non_exhaustive()
    }
}
