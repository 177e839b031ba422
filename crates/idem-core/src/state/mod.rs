//! The state machine: every decision about a record, as pure functions.
//!
//! The guard reads a record, asks here what to do, and writes the answer if the record is still
//! unchanged. Time comes in as the record's age by the store's clock.

mod codec;
mod record;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use self::record::{AttemptId, Ending, EndingKind, Fence};
pub(crate) use self::record::{Finished, Open, Phase, Record, Terms};
use crate::{Fingerprint, Payload};

/// What a call does about the record that it found.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step<'a> {
    /// Claim the key with this fence.
    TakeOver(Fence),
    /// The key is bound to this other fingerprint.
    Mismatch(Fingerprint),
    Replay(Finished<'a>),
    InProgress {
        lease_left: Duration,
    },
    Unknown(Open<'a>),
}

/// Decides for a call with `fingerprint`, `age` after the record's latest write.
pub(crate) fn on_call<'a>(
    record: Record<'a>,
    age: Duration,
    fingerprint: &Fingerprint,
) -> Step<'a> {
    match record {
        Record::Released(fence) => Step::TakeOver(Fence(fence.0.saturating_add(1))),
        Record::Finished(Finished { fingerprint: bound, .. })
        | Record::Open(Open { terms: Terms { fingerprint: bound, .. }, .. })
            if bound != *fingerprint =>
        {
            Step::Mismatch(bound)
        }
        Record::Finished(finished) => Step::Replay(finished),
        Record::Open(open) => match open.lease_left(age) {
            Some(lease_left) => Step::InProgress { lease_left },
            None => Step::Unknown(open),
        },
    }
}

impl<'a> Open<'a> {
    /// What is left of the lease, or `None` if the outcome is unknown.
    pub(crate) fn lease_left(&self, age: Duration) -> Option<Duration> {
        match self.phase {
            Phase::Unknown => None,
            Phase::Running | Phase::Reconciling(_) => {
                self.terms.lease.checked_sub(age).filter(|left| !left.is_zero())
            }
        }
    }

    /// The record that follows this one after `ending`.
    pub(crate) fn end(self, ending: &'a Ending) -> Record<'a> {
        let finished = |succeeded, payload: &'a Payload| {
            Record::Finished(Finished {
                fingerprint: self.terms.fingerprint,
                succeeded,
                encoding: payload.encoding,
                payload: &payload.bytes,
            })
        };
        match ending {
            Ending::Succeeded(payload) => finished(true, payload),
            Ending::Failed(payload) => finished(false, payload),
            Ending::NotExecuted => Record::Released(self.terms.fence),
            Ending::Unknown => Record::Open(Open { phase: Phase::Unknown, ..self }),
        }
    }
}

/// Who writes to an open record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holder {
    Owner(AttemptId),
    Reconciler(u128),
}

impl Holder {
    /// The phase of a record whose lease this holder has.
    pub(crate) fn phase(self) -> Phase {
        match self {
            Self::Owner(_) => Phase::Running,
            Self::Reconciler(token) => Phase::Reconciling(token),
        }
    }
}

/// What a holder's write is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Renew,
    End(EndingKind),
}

/// What a holder does when the record is not at the revision that it expected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// The record is still the holder's to write: go on from what is there.
    Write,
    /// The record already says what the holder meant to.
    Done,
    /// The record was resolved or taken over.
    Refused,
}

/// Decides for a holder whose write found `record` instead.
pub(crate) fn on_changed(holder: Holder, intent: Intent, record: &Record<'_>) -> Next {
    let Record::Open(open) = record else { return Next::Refused };
    match holder {
        Holder::Owner(attempt) if attempt != open.terms.attempt => Next::Refused,
        // A write of its own landed, and the reply was lost.
        _ if open.phase == holder.phase() => Next::Write,
        Holder::Reconciler(_) => Next::Refused,
        // Its attempt is in doubt. What it knows settles that, but it cannot carry on.
        Holder::Owner(_) => match intent {
            Intent::Renew => Next::Refused,
            Intent::End(EndingKind::Unknown) => Next::Done,
            Intent::End(_) => Next::Write,
        },
    }
}

/// Decides for a holder whose record is gone, `held_for` after it took the lease.
///
/// An open record never expires, and a resolved one lasts for `retention`. So a record that goes
/// sooner was lost by the store, as in a failover, and its owner writes it back to stop a second
/// run. A reconciler cannot tell, since it may have read the record long ago.
pub(crate) fn on_missing(holder: Holder, held_for: Duration, retention: Duration) -> Next {
    match holder {
        Holder::Owner(_) if held_for < retention => Next::Write,
        _ => Next::Refused,
    }
}
