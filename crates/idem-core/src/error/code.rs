//! Stable names for what went wrong.

use std::fmt;

macro_rules! codes {
    ($($variant:ident $name:literal $retry:ident $meaning:literal)*) => {
        /// A stable name for a kind of error, with what it means and whether to retry.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorCode {
            $(#[doc = $meaning] $variant,)*
        }

        impl ErrorCode {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name, such as `IDEMPOTENCY.KEY_CONFLICT`.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => concat!("IDEMPOTENCY.", $name),)*
                }
            }

            /// One sentence that is safe to show to a client.
            pub const fn meaning(self) -> &'static str {
                match self {
                    $(Self::$variant => $meaning,)*
                }
            }

            /// Whether the same call, with the same key, may succeed later with nobody's help.
            /// Repeating a call with the same key is always safe.
            pub const fn is_retryable(self) -> bool {
                const RETRY: bool = true;
                const FINAL: bool = false;
                match self {
                    $(Self::$variant => $retry,)*
                }
            }
        }
    };
}

codes! {
    KeyMissing "KEY_MISSING" FINAL "This operation needs an idempotency key."
    KeyInvalid "KEY_INVALID" FINAL "The idempotency key is not valid."
    KeyExpired "KEY_EXPIRED" FINAL "The idempotency key is too old to tell whether it was used."
    KeyConflict "KEY_CONFLICT" RETRY "A call with this key is in progress."
    ScopeMissing "SCOPE_MISSING" FINAL "The caller is not identified."
    RequestInvalid "REQUEST_INVALID" FINAL "The request cannot be guarded as it is."
    BodyTooLarge "BODY_TOO_LARGE" FINAL "The request is too large."
    BodyIncomplete "BODY_INCOMPLETE" RETRY "The request did not arrive whole. Nothing ran."
    ResponseMismatch "RESPONSE_MISMATCH" FINAL "This key was used for a different request."
    OutcomeUnknown "OUTCOME_UNKNOWN" FINAL "The call with this key may or may not have taken effect."
    NotExecuted "NOT_EXECUTED" RETRY "The call did not take effect."
    ResponseNotKept "RESPONSE_NOT_KEPT" FINAL "The call with this key finished, but its result was not kept."
    ReplayDenied "REPLAY_DENIED" FINAL "The caller may not see the result saved under this key."
    StoreError "STORE_ERROR" RETRY "The idempotency store is unavailable. Nothing ran."
    Overloaded "OVERLOADED" RETRY "Too much work is in flight. Nothing ran."
    Cancelled "CANCELLED" RETRY "The call was cancelled. Nothing ran."
    RecordUnreadable "RECORD_UNREADABLE" FINAL "The record of this key cannot be read. Nothing ran."
    RecordChanged "RECORD_CHANGED" RETRY "The record changed after it was read."
    SecretMismatch "SECRET_MISMATCH" FINAL "The records were written with another secret. Nothing ran."
    GuardedTwice "GUARDED_TWICE" FINAL "The service guards this request twice, which is a fault in its set-up."
    LockAcquisitionFailed "LOCK_ACQUISITION_FAILED" RETRY "The lock was not free in time. Nothing ran."
    VersionConflict "VERSION_CONFLICT" FINAL "The key has a version from a different request."
}

impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
