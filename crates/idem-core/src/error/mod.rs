//! Why a guarded call has no result.

mod code;

use std::time::Duration;

pub use self::code::ErrorCode;
use crate::{
    BoxError, Fence, Fingerprint, Payload, PayloadError, RecordId,
    fingerprint::FingerprintError,
    identity::Namespace,
    keys::KeyError,
    store::{StoreError, StoreErrorKind},
};

/// How long a caller is asked to stay away when nothing better is known.
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(1);

/// Why a guarded call has no result. No message holds a key, a scope or a payload.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The scope is empty.
    #[error("the scope is empty")]
    ScopeMissing,

    /// The request has no key, and the [middleware](crate::middleware) requires one.
    #[error("the request has no idempotency key")]
    KeyMissing,

    /// The key is empty or too long.
    #[error(transparent)]
    KeyInvalid(#[from] KeyError),

    /// The key has no record, and is so old that its record could have expired.
    #[error("the key is older than the retention of {retention:?}, and has no record")]
    KeyExpired {
        /// The record's id.
        id: RecordId,
        /// How long records are kept.
        retention: Duration,
    },

    /// The request's `Serialize` failed.
    #[error(transparent)]
    Fingerprint(#[from] FingerprintError),

    /// The note is over [`Call::MAX_NOTE_LEN`](crate::Call::MAX_NOTE_LEN).
    #[error("the note has {len} bytes, and the limit is {}", crate::Call::MAX_NOTE_LEN)]
    NoteTooLong {
        /// Its length in bytes.
        len: usize,
    },

    /// An attempt or a reconciler holds a live lease on the key.
    #[error("a call with this key is in progress (record {id})")]
    InProgress {
        /// The record's id.
        id: RecordId,
        /// When to ask again.
        retry_after: Duration,
    },

    /// The key is bound to another request.
    #[error("this key was used for a different request (record {id})")]
    Mismatch {
        /// The record's id.
        id: RecordId,
        /// The first request's fingerprint, as stored.
        stored: Fingerprint,
        /// This request's, as it would be stored.
        given: Fingerprint,
    },

    /// The work began, and nobody knows whether it took effect. It does not run again until a
    /// reconciler or an operator says that it did not.
    #[error("attempt {fence} may or may not have taken effect (record {id})")]
    OutcomeUnknown {
        /// The record's id.
        id: RecordId,
        /// The attempt's fence, which is also the number of attempts made.
        fence: Fence,
        /// The work's or the reconciler's error, if it arose in this call.
        source: Option<BoxError>,
    },

    /// The work said that it did not take effect. A retry runs it.
    #[error("the work did not take effect (record {id})")]
    NotExecuted {
        /// The record's id.
        id: RecordId,
        /// The work's error.
        source: BoxError,
    },

    /// The work finished, but there is no result to replay. It does not run again.
    #[error("the work finished, but its result was not kept (record {id})")]
    ResultNotKept {
        /// The record's id.
        id: RecordId,
        /// Whether it succeeded.
        succeeded: bool,
        /// What was kept in the result's place.
        summary: Payload,
    },

    /// The [hook](crate::Call::authorize_replay) refused the replay.
    #[error("the caller may not see the saved result (record {id})")]
    ReplayDenied {
        /// The record's id.
        id: RecordId,
    },

    /// The caller's token was cancelled before the work began.
    #[error("the call was cancelled before its work began")]
    Cancelled,

    /// The guard takes no new keys until some work ends.
    #[error("{limit} calls are in flight, which is the limit")]
    Overloaded {
        /// The limit.
        limit: usize,
    },

    /// The store is down, slow or full. No work began.
    #[error(transparent)]
    Store(#[from] StoreError),

    /// The record is corrupt, is from a newer release, or holds a result of another type.
    #[error("record {id} cannot be read")]
    Unreadable {
        /// The record's id.
        id: RecordId,
        /// What is wrong with it.
        source: BoxError,
    },

    /// The record is no longer as it was listed. Read it again.
    #[error("record {id} changed after it was read")]
    RecordChanged {
        /// The record's id.
        id: RecordId,
    },

    /// This guard would see none of the namespace's records, and run everything again.
    #[error(
        "namespace {namespace} was written with a different secret (having none counts as one): \
         give the guard that secret, or use a new namespace"
    )]
    SecretMismatch {
        /// The store's namespace.
        namespace: Namespace,
    },

    /// The [lock](crate::lock) was busy at every try. No work began, and no key was claimed.
    #[error("lock {id} was still busy after {attempts} tries in {waited:?}")]
    LockUnavailable {
        /// The lock's digest.
        id: RecordId,
        /// How often it was tried.
        attempts: u32,
        /// For how long.
        waited: Duration,
    },

    /// The key's latest [version](crate::versions) is from another request.
    #[error("version {latest} of this key is from a different request (record {id})")]
    VersionConflict {
        /// The id of the history's record.
        id: RecordId,
        /// The latest version's number.
        latest: u64,
        /// Its fingerprint, as stored.
        stored: Fingerprint,
        /// This request's, as it would be stored.
        given: Fingerprint,
    },

    /// A version's response is over `max_result_bytes`. Nothing was recorded.
    #[error("the response has {size} bytes, and the limit is {limit}")]
    VersionTooLarge {
        /// Its encoded size in bytes.
        size: usize,
        /// The limit.
        limit: usize,
    },

    /// A version's response cannot be serialized. Nothing was recorded.
    #[error("the version cannot be stored")]
    VersionInvalid(#[source] PayloadError),

    /// The work failed for a request that had no key, and so has no record.
    #[error("the work failed, for a request with no idempotency key")]
    Unguarded {
        /// Whether it may have taken effect. Nothing stops a retry from running it again.
        may_have_run: bool,
        /// The work's error.
        source: BoxError,
    },
}

impl Error {
    /// The stable code.
    pub fn code(&self) -> ErrorCode {
        match self {
            Self::ScopeMissing => ErrorCode::ScopeMissing,
            Self::KeyMissing => ErrorCode::KeyMissing,
            Self::KeyInvalid(_) => ErrorCode::KeyInvalid,
            Self::KeyExpired { .. } => ErrorCode::KeyExpired,
            Self::Fingerprint(_) | Self::NoteTooLong { .. } | Self::VersionInvalid(_) => {
                ErrorCode::RequestInvalid
            }
            Self::InProgress { .. } => ErrorCode::KeyConflict,
            Self::Mismatch { .. } => ErrorCode::ResponseMismatch,
            Self::OutcomeUnknown { .. } | Self::Unguarded { may_have_run: true, .. } => {
                ErrorCode::OutcomeUnknown
            }
            Self::NotExecuted { .. } | Self::Unguarded { may_have_run: false, .. } => {
                ErrorCode::NotExecuted
            }
            Self::ResultNotKept { .. } => ErrorCode::ResponseNotKept,
            Self::ReplayDenied { .. } => ErrorCode::ReplayDenied,
            Self::Cancelled => ErrorCode::Cancelled,
            Self::Overloaded { .. } => ErrorCode::Overloaded,
            Self::Store(error) if error.kind() != StoreErrorKind::Corrupt => ErrorCode::StoreError,
            Self::Store(_) | Self::Unreadable { .. } => ErrorCode::RecordUnreadable,
            Self::RecordChanged { .. } => ErrorCode::RecordChanged,
            Self::SecretMismatch { .. } => ErrorCode::SecretMismatch,
            Self::LockUnavailable { .. } => ErrorCode::LockAcquisitionFailed,
            Self::VersionConflict { .. } => ErrorCode::VersionConflict,
            Self::VersionTooLarge { .. } => ErrorCode::BodyTooLarge,
        }
    }

    /// The id of the record that the error is about, to log or to hand to an operator.
    pub fn record_id(&self) -> Option<RecordId> {
        match self {
            Self::KeyExpired { id, .. }
            | Self::InProgress { id, .. }
            | Self::Mismatch { id, .. }
            | Self::OutcomeUnknown { id, .. }
            | Self::NotExecuted { id, .. }
            | Self::ResultNotKept { id, .. }
            | Self::ReplayDenied { id }
            | Self::Unreadable { id, .. }
            | Self::VersionConflict { id, .. }
            | Self::RecordChanged { id } => Some(*id),
            _ => None,
        }
    }

    /// When to try again, if the error is [retryable](ErrorCode::is_retryable).
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::InProgress { retry_after, .. } => Some(*retry_after),
            _ => self.code().is_retryable().then_some(RETRY_AFTER),
        }
    }

    pub(crate) fn unreadable(id: &RecordId, source: impl Into<BoxError>) -> Self {
        Self::Unreadable { id: *id, source: source.into() }
    }
}
