//! The port for metrics: a guard tells its observers what happens.
//!
//! Observers run inline, on the caller's task, so they must be quick and must not panic. No event
//! holds a key, a scope or a payload. A guard with no observer builds no events.
//!
//! ```
//! use idem_core::{Guard, memory::MemoryStore, observe::Event};
//!
//! let guard = Guard::builder(MemoryStore::new())
//!     .observer(|event: &Event<'_>| println!("{event:?}"))
//!     .build();
//! ```
//!
//! Count what an operator should hear about:
//!
//! ```
//! use std::sync::atomic::{AtomicU64, Ordering};
//! use idem_core::observe::{CallOutcome, Event, Observer};
//!
//! #[derive(Default)]
//! struct Alarms(AtomicU64);
//!
//! impl Observer for Alarms {
//!     fn observe(&self, event: &Event<'_>) {
//!         if let Event::LeaseLost { .. } | Event::Called { outcome: CallOutcome::Unknown, .. } = event {
//!             self.0.fetch_add(1, Ordering::Relaxed);
//!         }
//!     }
//! }
//! ```

use std::time::Duration;

use crate::{EndingKind, ErrorCode, RecordId, store::StoreErrorKind};

/// Receives a guard's events. Any `Fn(&Event)` is one.
pub trait Observer: Send + Sync + 'static {
    /// Takes note of one event.
    fn observe(&self, event: &Event<'_>);
}

impl<F: Fn(&Event<'_>) + Send + Sync + 'static> Observer for F {
    fn observe(&self, event: &Event<'_>) {
        self(event);
    }
}

/// Something that happened in a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields mean the same in every variant")]
pub enum Event<'a> {
    /// A call learned whether it runs, replays or is refused. There is one for each call.
    Called { operation: &'a str, outcome: CallOutcome },
    /// Work ended, `duration` after its claim.
    Executed { operation: &'a str, ending: EndingKind, duration: Duration },
    /// Work that is still running lost its lease.
    LeaseLost { operation: &'a str, id: RecordId },
    /// An ending could not be saved at once, and is retried in the background.
    SaveDeferred { operation: &'a str, id: RecordId },
    /// The background retries of a deferred save ended.
    SaveSettled { operation: &'a str, id: RecordId, recorded: bool },
    /// An ending came too late: the record had been resolved or taken over.
    SaveRefused { operation: &'a str, id: RecordId },
    /// A reconciler gave its answer.
    Reconciled { operation: &'a str, id: RecordId, ending: EndingKind },
    /// A store call returned, or passed its deadline.
    StoreCalled { call: StoreCall, duration: Duration, error: Option<StoreErrorKind> },
    /// A try at a lock ended, `waited` after the first try began.
    LockTried { result: LockResult, waited: Duration },
    /// A lock ended before its work did.
    LockLost { id: RecordId },
}

/// What a call got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallOutcome {
    /// A replay.
    Hit,
    /// The right to run.
    Miss,
    /// "In progress".
    Conflict,
    /// "Another request has this key".
    Mismatch,
    /// "Outcome unknown".
    Unknown,
    /// Any other refusal.
    Error,
}

impl CallOutcome {
    /// The name in lower case, for a label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Miss => "miss",
            Self::Conflict => "conflict",
            Self::Mismatch => "mismatch",
            Self::Unknown => "unknown",
            Self::Error => "error",
        }
    }
}

impl From<ErrorCode> for CallOutcome {
    fn from(code: ErrorCode) -> Self {
        match code {
            ErrorCode::KeyConflict => Self::Conflict,
            ErrorCode::ResponseMismatch => Self::Mismatch,
            ErrorCode::OutcomeUnknown => Self::Unknown,
            _ => Self::Error,
        }
    }
}

/// A method of [`Store`](crate::store::Store).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is named after its method")]
pub enum StoreCall {
    Insert,
    Replace,
    Get,
    Delete,
    Unresolved,
    Purge,
}

/// How a try at a lock ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LockResult {
    /// It got the lock.
    Acquired,
    /// The lock was busy, and another try follows.
    Retried,
    /// The lock was busy at the last try, or the provider failed.
    Failed,
}

impl LockResult {
    /// The name in lower case, for a label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Acquired => "acquired",
            Self::Retried => "retried",
            Self::Failed => "failed",
        }
    }
}
