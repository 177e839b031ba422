//! What goes into a store and what comes back.

use std::{fmt, time::Duration};

use bytes::Bytes;

use crate::{RecordId, runtime::Runtime};

/// Names one write to a record. The writer picks it at random; a store only compares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Revision(pub u64);

impl Revision {
    pub(crate) fn draw(runtime: &dyn Runtime) -> Self {
        Self::from_random(runtime.random())
    }

    #[expect(clippy::cast_possible_truncation, reason = "any 64 of the bits will do")]
    pub(crate) fn from_random(bits: u128) -> Self {
        Self(bits as u64)
    }
}

/// How long a write lives, by the store's clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    /// Until it is replaced. The store lists it and reports its [age](Stored::age).
    Unresolved,
    /// For this long from now: at least a millisecond, at most [`Lifetime::MAX`].
    Expires(Duration),
    /// Until it is replaced or deleted. The store does not list it.
    Kept,
}

impl Lifetime {
    /// The longest time that a store must be able to count down: ten years.
    pub const MAX: Duration = Duration::from_hours(10 * 366 * 24);
}

/// A record to write.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The revision that the record has after this write.
    pub revision: Revision,
    /// The record. It may be empty and may hold any byte.
    pub bytes: &'a [u8],
    /// How long this write lives. It replaces the lifetime of the one before.
    pub lifetime: Lifetime,
}

/// A record as it was read, all in one atomic step.
#[derive(Clone, PartialEq, Eq)]
pub struct Stored {
    /// The revision of the latest write.
    pub revision: Revision,
    /// The bytes of the latest write.
    pub bytes: Bytes,
    /// The time since the latest write, by the store's clock. It is present exactly when that
    /// write was [`Lifetime::Unresolved`].
    pub age: Option<Duration>,
}

/// The answer to [`Store::insert`](super::Store::insert).
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Inserted {
    /// The entry was written.
    Applied,
    /// Nothing was written, because this record is there.
    Exists(Stored),
}

/// The answer to a write that expects a revision.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Replaced {
    /// The record had the expected revision, and the write took effect.
    Applied,
    /// Nothing was written, because the record has another revision.
    Changed(Stored),
    /// Nothing was written, because there is no record.
    Absent,
}

/// A store's own bookmark in its list of unresolved records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(pub Vec<u8>);

/// One page of unresolved records.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// The records on this page.
    pub records: Vec<(RecordId, Stored)>,
    /// Where the next page starts, or `None` after the last.
    pub next: Option<Cursor>,
}

// Records hold users' results, so `Debug` shows only their size.
impl fmt::Debug for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Entry")
            .field("revision", &self.revision)
            .field("len", &self.bytes.len())
            .field("lifetime", &self.lifetime)
            .finish()
    }
}

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored")
            .field("revision", &self.revision)
            .field("len", &self.bytes.len())
            .field("age", &self.age)
            .finish()
    }
}
