//! What is known about one identity.

use std::{fmt, time::Duration};

use crate::{Fingerprint, Payload, payload::Encoding, store::Lifetime};

/// A number that rises each time that a key is taken over, starting at 1.
///
/// A downstream system that has seen a higher fence, or was told to void this one, can refuse a
/// paused attempt. It starts again once the record's retention has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Fence(pub(crate) u64);

impl Fence {
    pub(crate) const FIRST: Self = Self(1);

    /// The number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The random token of one attempt. Unlike a [`Fence`] it never repeats. It prints as 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AttemptId(pub(crate) u128);

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// How an attempt ended, as its work, a reconciler or an operator states it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It took effect. Duplicates get this result.
    Succeeded(Payload),
    /// It failed for good. Duplicates get this error.
    Failed(Payload),
    /// It did not take effect and no longer can. The key is freed, and a retry runs.
    NotExecuted,
    /// It may or may not have taken effect. Duplicates are refused until that is settled.
    Unknown,
}

/// An [`Ending`] without its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "each is named after its `Ending`")]
pub enum EndingKind {
    Succeeded,
    Failed,
    NotExecuted,
    Unknown,
}

impl Ending {
    /// Which of the four it is.
    pub fn kind(&self) -> EndingKind {
        match self {
            Self::Succeeded(_) => EndingKind::Succeeded,
            Self::Failed(_) => EndingKind::Failed,
            Self::NotExecuted => EndingKind::NotExecuted,
            Self::Unknown => EndingKind::Unknown,
        }
    }
}

impl EndingKind {
    /// The name in snake case, for a label.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::NotExecuted => "not_executed",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record<'a> {
    /// Work began, and its outcome is not recorded.
    Open(Open<'a>),
    /// The key is free. The record keeps the fence, and stops a delayed claim from landing.
    Released(Fence),
    Finished(Finished<'a>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Open<'a> {
    pub(crate) phase: Phase,
    pub(crate) terms: Terms,
    pub(crate) operation: &'a str,
    pub(crate) note: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Running,
    Unknown,
    /// The reconciler with this token holds the lease.
    Reconciling(u128),
}

/// The fixed-size facts of an open record. Times are stored in whole milliseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) attempt: AttemptId,
    pub(crate) fence: Fence,
    /// The holder's choice, so that every reader judges it alike.
    pub(crate) lease: Duration,
    /// The owner's choice, for whoever resolves the record.
    pub(crate) retention: Duration,
    /// From the claim to this write.
    pub(crate) elapsed: Duration,
    /// How often a reconciler has taken the record.
    pub(crate) reconciles: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Finished<'a> {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) succeeded: bool,
    pub(crate) encoding: Encoding,
    pub(crate) payload: &'a [u8],
}

impl Record<'_> {
    pub(crate) fn lifetime(&self, retention: Duration) -> Lifetime {
        match self {
            Self::Open(_) => Lifetime::Unresolved,
            Self::Released(_) | Self::Finished(_) => Lifetime::Expires(retention),
        }
    }
}
