//! What a region answers.

use std::time::{Duration, SystemTime};

use crate::{BoxError, PayloadError, store::StoreError};

/// The answer to a lookup.
#[derive(Debug)]
#[must_use]
pub enum Lookup<T> {
    /// The value.
    Hit(Cached<T>),
    /// The source said that the thing does not exist, for this reason.
    Negative(Cached<String>),
    /// The provider answered, and has no entry.
    Miss,
    /// Nothing is known: the provider failed, or its entry cannot be read.
    Unavailable(CacheError),
}

/// What an entry holds, and the facts of its write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cached<T> {
    /// The value, or the reason of a negative entry.
    pub value: T,
    /// The facts of the write.
    pub metadata: Metadata,
}

/// The facts of one write. Reading an entry never changes them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata {
    pub(super) stored_at: SystemTime,
    pub(super) expires_at: SystemTime,
    pub(super) revision: Option<Box<str>>,
}

impl Metadata {
    /// When it was written, by the writer's calendar, to the millisecond.
    pub fn stored_at(&self) -> SystemTime {
        self.stored_at
    }

    /// When its TTL ends by that calendar. The provider's own clock is what expires it.
    pub fn expires_at(&self) -> SystemTime {
        self.expires_at
    }

    /// The source's [revision](super::Put::revision).
    pub fn revision(&self) -> Option<&str> {
        self.revision.as_deref()
    }
}

/// The answer to a write.
#[derive(Debug)]
#[must_use]
pub enum Written {
    /// The entry was written.
    Applied(Metadata),
    /// The write was only if absent, and there is an entry.
    Exists,
    /// Nothing was written.
    NotApplied(CacheError),
    /// It may or may not have applied, and may yet.
    Unknown(CacheError),
}

impl Written {
    /// Whether the entry is known to have been written.
    pub fn is_applied(&self) -> bool {
        matches!(self, Self::Applied(_))
    }
}

/// The answer to an invalidation.
#[derive(Debug)]
#[must_use]
pub enum Invalidated {
    /// There was an entry, and it is gone.
    Removed,
    /// There is no entry. A provider that sent the call twice may have removed one the first time.
    Absent,
    /// Nothing was removed, so a stale entry may still be served.
    NotApplied(CacheError),
    /// It may or may not have applied, and may yet.
    Unknown(CacheError),
}

impl Invalidated {
    /// Whether the entry is known to be gone.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Removed | Self::Absent)
    }
}

/// Why a cache call failed. No message holds a key or a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CacheError {
    /// The provider is down, slow or full.
    #[error("the cache's provider failed")]
    Provider(#[source] StoreError),

    /// The entry is corrupt, is from a newer release, or holds another type. An upsert or an
    /// invalidation clears it.
    #[error("the cached entry cannot be read")]
    Unreadable(#[source] BoxError),

    /// The value's `Serialize` failed.
    #[error(transparent)]
    Encode(#[from] PayloadError),

    /// The value and the revision are over the region's limit.
    #[error("the entry has {size} bytes, and the limit is {limit}")]
    TooLarge {
        /// Their size in bytes.
        size: usize,
        /// The limit.
        limit: usize,
    },

    /// The TTL is out of range.
    #[error("a TTL must be from a millisecond to ten years, not {0:?}")]
    InvalidTtl(Duration),
}
