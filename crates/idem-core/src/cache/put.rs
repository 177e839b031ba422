//! The terms of a write.

use std::time::Duration;

/// What a write intends, how long its entry lives, and which revision of the source it holds.
///
/// A TTL is from a millisecond to ten years.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Put<'a> {
    pub(super) overwrites: bool,
    pub(super) ttl: Duration,
    pub(super) revision: Option<&'a str>,
}

impl<'a> Put<'a> {
    /// Writes in place of whatever is there.
    pub const fn upsert(ttl: Duration) -> Self {
        Self { overwrites: true, ttl, revision: None }
    }

    /// Writes only if there is no entry. A negative entry counts as one.
    pub const fn if_absent(ttl: Duration) -> Self {
        Self { overwrites: false, ttl, revision: None }
    }

    /// Keeps the source's revision with the entry, such as a row version or an `ETag`.
    pub const fn revision(self, revision: &'a str) -> Self {
        Self { revision: Some(revision), ..self }
    }
}
