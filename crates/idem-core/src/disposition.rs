//! What a consumer does with a message after a guarded call, on any broker.
//!
//! | the call's result | disposition |
//! |---|---|
//! | success that is recorded, now or earlier | acknowledge |
//! | in progress, not executed, store down, an ending not yet recorded | redeliver |
//! | unknown, because the work or a reconciler failed just now | redeliver, for a reconciler to look at |
//! | unknown, and no reconciler settles it | dead-letter |
//! | final failure (its replay too), mismatch, no valid key, an ending that came too late | dead-letter |
//!
//! Redeliver only after a delay. Many brokers put a refused message back at the head of its
//! queue, where it spins and keeps others waiting. A reconciler that fails every time asks for a
//! redelivery every time, so limit those for [`ErrorCode::OutcomeUnknown`].
//!
//! ```
//! use idem_core::{Failure, Guard, disposition::Disposition, memory::MemoryStore};
//!
//! async fn ship() -> Result<(), Failure> { Ok(()) }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let operation = Guard::new(MemoryStore::new()).operation("ship");
//! let result = operation.call("warehouse", "message-1", "order 7").run_fallible(|_| ship()).await;
//! assert_eq!(Disposition::of(&result), Disposition::Ack);
//! # }
//! ```
//!
//! Carry it out on a broker that hides a message for a time:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{disposition::Disposition, runtime::Backoff};
//! # struct Message { receives: u32 }
//! # impl Message {
//! #     async fn delete(&self) {}
//! #     async fn hide_for(&self, _: Duration) {}
//! #     async fn move_to(&self, _: &str, _: &str) {}
//! # }
//!
//! const DELAYS: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_mins(1));
//!
//! async fn settle(message: Message, disposition: Disposition) {
//!     match disposition {
//!         Disposition::Ack => message.delete().await,
//!         Disposition::Redeliver(_) => message.hide_for(DELAYS.step(message.receives)).await,
//!         Disposition::DeadLetter(why) => message.move_to("dead", why.cause.as_str()).await,
//!     }
//! }
//! ```

use std::fmt;

use crate::{Error, ErrorCode, Origin, Outcome, RecordId, Recording};

/// What to do with a message.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use = "the broker holds the message until it is told"]
pub enum Disposition {
    /// Its work is done, and the store says so.
    Ack,
    /// Deliver it again after a delay.
    Redeliver(Reason),
    /// Set it aside for a person, with the reason.
    DeadLetter(Reason),
}

/// Why a message is not acknowledged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reason {
    /// The kind of reason.
    pub cause: Cause,
    /// The record to look at, if there is one.
    pub record: Option<RecordId>,
    /// A sentence for a person. It quotes the work's final error, so keep it out of logs.
    pub detail: String,
}

/// A kind of [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The work failed for good.
    FinalFailure,
    /// The work ended, and the store has yet to take its ending.
    NotYetRecorded,
    /// The work ended after someone else had resolved its record, perhaps differently.
    EndedTooLate,
    /// The call had no result.
    Error(ErrorCode),
}

impl Disposition {
    /// The disposition for what [`Call::run_fallible`](crate::Call::run_fallible) returned.
    pub fn of<T, E: fmt::Debug>(result: &Result<Outcome<Result<T, E>>, Error>) -> Self {
        let outcome = match result {
            Ok(outcome) => outcome,
            Err(error) => return error.into(),
        };
        let reason = |cause, detail| Reason { cause, record: Some(outcome.id), detail };
        match (outcome.origin, &outcome.value) {
            (Origin::Executed(Recording::Pending), _) => Self::Redeliver(reason(
                Cause::NotYetRecorded,
                "the work ended, and that is not yet recorded".into(),
            )),
            // If the record was resolved as not executed, a redelivery would run the work again.
            (Origin::Executed(Recording::Refused), _) => Self::DeadLetter(reason(
                Cause::EndedTooLate,
                "the work ended after its record was resolved or taken over".into(),
            )),
            (_, Ok(_)) => Self::Ack,
            // A replay too: the first consumer may have died before it set the message aside.
            (_, Err(error)) => Self::DeadLetter(reason(
                Cause::FinalFailure,
                format!("the work failed for good: {error:?}"),
            )),
        }
    }
}

impl From<&Error> for Disposition {
    fn from(error: &Error) -> Self {
        let code = error.code();
        let reason = |cause| Reason { cause, record: error.record_id(), detail: error.to_string() };
        match error {
            Error::ResultNotKept { succeeded: true, .. } => Self::Ack,
            Error::ResultNotKept { .. } => Self::DeadLetter(reason(Cause::FinalFailure)),
            // A secret that is wrong or cannot be checked would set every message aside.
            Error::OutcomeUnknown { source: Some(_), .. }
            | Error::SecretMismatch { .. }
            | Error::Unreadable { id: RecordId::SECRET_CHECK, .. } => {
                Self::Redeliver(reason(Cause::Error(code)))
            }
            _ if code.is_retryable() => Self::Redeliver(reason(Cause::Error(code))),
            _ => Self::DeadLetter(reason(Cause::Error(code))),
        }
    }
}

impl Reason {
    /// A reason that arose outside a guarded call, such as a message with no key.
    pub fn new(code: ErrorCode, detail: impl Into<String>) -> Self {
        Self { cause: Cause::Error(code), record: None, detail: detail.into() }
    }
}

impl Cause {
    /// The stable name, in the style of an [`ErrorCode`].
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::FinalFailure => "IDEMPOTENCY.FINAL_FAILURE",
            Self::NotYetRecorded => "IDEMPOTENCY.NOT_YET_RECORDED",
            Self::EndedTooLate => "IDEMPOTENCY.ENDED_TOO_LATE",
            Self::Error(code) => code.as_str(),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
