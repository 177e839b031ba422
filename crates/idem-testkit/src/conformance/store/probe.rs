//! The checks' view of a store: calls that must succeed, and records to compare answers with.

use std::{collections::BTreeMap, fmt, num::NonZeroUsize, sync::Arc, time::Instant};

use idem_core::{
    Bytes,
    store::{Cursor, Entry, Inserted, Lifetime, Page, RecordId, Replaced, Revision, Store, Stored},
};

use crate::conformance::{PATIENCE, timing::HOUR};
pub(super) use crate::conformance::{
    fresh_id,
    timing::{BRIEF, outlive},
};

/// A lifetime that ends, but after the check does.
pub(super) const LONG: Lifetime = Lifetime::Expires(HOUR);

/// One lifetime of each kind. None ends during a check.
pub(super) const LASTING: [Lifetime; 3] = [Lifetime::Unresolved, LONG, Lifetime::Kept];

/// One write.
#[derive(Clone)]
pub(super) struct Record {
    pub(super) revision: Revision,
    pub(super) bytes: Bytes,
    pub(super) lifetime: Lifetime,
}

impl Record {
    /// A record whose revision and bytes no other has.
    pub(super) fn new(lifetime: Lifetime) -> Self {
        Self::holding(rand::random::<[u8; 24]>(), lifetime)
    }

    pub(super) fn holding(bytes: impl Into<Vec<u8>>, lifetime: Lifetime) -> Self {
        Self { revision: Revision(rand::random()), bytes: bytes.into().into(), lifetime }
    }

    pub(super) fn entry(&self) -> Entry<'_> {
        Entry { revision: self.revision, bytes: &self.bytes, lifetime: self.lifetime }
    }

    /// Asserts that `seen`, which `source` returned, is this write and all of it.
    #[track_caller]
    pub(super) fn assert_is(&self, seen: Option<&Stored>, source: &str) {
        let Some(seen) = seen else { panic!("{source} should return {self:?}, but had no record") };
        assert_eq!(seen.revision, self.revision, "{source} returned the wrong revision");
        assert!(seen.bytes == self.bytes, "{source} returned the wrong bytes for {self:?}");
        assert_eq!(
            seen.age.is_some(),
            self.lifetime == Lifetime::Unresolved,
            "{source} should give an age exactly for unresolved records: {seen:?} for {self:?}",
        );
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.entry().fmt(f)
    }
}

/// The answer to any write, so that one check can cover all three.
#[derive(Debug, PartialEq)]
pub(super) enum Answer {
    Applied,
    /// Nothing was written, and this is what was there.
    Lost(Option<Stored>),
}

impl Answer {
    /// What a write that had to lose found.
    #[track_caller]
    pub(super) fn lost(self, write: &str) -> Option<Stored> {
        match self {
            Self::Applied => panic!("{write} should lose, but it applied"),
            Self::Lost(found) => found,
        }
    }

    /// Asserts that `write` lost, and returned `winner`.
    #[track_caller]
    pub(super) fn assert_lost_to(self, winner: &Record, write: &str) {
        winner.assert_is(self.lost(write).as_ref(), write);
    }
}

impl From<Replaced> for Answer {
    fn from(replaced: Replaced) -> Self {
        match replaced {
            Replaced::Applied => Self::Applied,
            Replaced::Changed(stored) => Self::Lost(Some(stored)),
            Replaced::Absent => Self::Lost(None),
        }
    }
}

/// A store whose errors fail the check.
#[derive(Clone)]
pub(super) struct Probe {
    pub(super) raw: Arc<dyn Store>,
}

impl Probe {
    pub(super) async fn insert(&self, id: RecordId, record: &Record) -> Answer {
        match self.raw.insert(&id, record.entry()).await.expect("insert failed") {
            Inserted::Applied => Answer::Applied,
            Inserted::Exists(stored) => Answer::Lost(Some(stored)),
        }
    }

    pub(super) async fn replace(&self, id: RecordId, expected: Revision, new: &Record) -> Answer {
        self.raw.replace(&id, expected, new.entry()).await.expect("replace failed").into()
    }

    pub(super) async fn delete(&self, id: RecordId, expected: Revision) -> Answer {
        self.raw.delete(&id, expected).await.expect("delete failed").into()
    }

    pub(super) async fn get(&self, id: RecordId) -> Option<Stored> {
        self.raw.get(&id).await.expect("get failed")
    }

    pub(super) async fn page(&self, after: Option<&Cursor>, limit: usize) -> Page {
        self.raw.unresolved(after, nonzero(limit)).await.expect("unresolved failed")
    }

    pub(super) async fn purge(&self, limit: usize) -> usize {
        let removed = self.raw.purge(nonzero(limit)).await.expect("purge failed");
        assert!(removed <= limit, "purge removed {removed} records, over its limit of {limit}");
        removed
    }

    /// Inserts under a free id.
    pub(super) async fn put(&self, id: RecordId, record: &Record) {
        assert_eq!(self.insert(id, record).await, Answer::Applied, "an insert under a free id");
    }

    /// Inserts a new record under a new id.
    pub(super) async fn create(&self, lifetime: Lifetime) -> (RecordId, Record) {
        let (id, record) = (fresh_id(), Record::new(lifetime));
        self.put(id, &record).await;
        (id, record)
    }

    pub(super) async fn create_many(
        &self,
        count: usize,
        lifetime: Lifetime,
    ) -> BTreeMap<RecordId, Record> {
        let mut records = BTreeMap::new();
        for _ in 0..count {
            let (id, record) = self.create(lifetime).await;
            records.insert(id, record);
        }
        records
    }

    /// Replaces the current record.
    pub(super) async fn update(&self, id: RecordId, current: &Record, new: &Record) {
        let answer = self.replace(id, current.revision, new).await;
        assert_eq!(answer, Answer::Applied, "a replace of {current:?} at its own revision");
    }

    /// Deletes the current record.
    pub(super) async fn remove(&self, id: RecordId, current: &Record) {
        let answer = self.delete(id, current.revision).await;
        assert_eq!(answer, Answer::Applied, "a delete of {current:?} at its own revision");
    }

    /// Reads every page, and calls `between` on each.
    pub(super) async fn list_with(
        &self,
        limit: usize,
        mut between: impl AsyncFnMut(&Page),
    ) -> BTreeMap<RecordId, Stored> {
        // Empty pages are allowed in any number, so only time can bound them.
        let deadline = Instant::now() + PATIENCE;
        let (mut listed, mut sightings, mut cursor) = (BTreeMap::new(), 0, None);
        loop {
            let page = self.page(cursor.as_ref(), limit).await;
            between(&page).await;
            sightings += page.records.len();
            listed.extend(page.records);
            cursor = page.next;
            if cursor.is_none() {
                return listed;
            }
            let circling = sightings > 20 * listed.len() || Instant::now() > deadline;
            assert!(!circling, "the listing does not end: {sightings} records so far");
        }
    }

    pub(super) async fn list(&self, limit: usize) -> BTreeMap<RecordId, Stored> {
        self.list_with(limit, async |_| ()).await
    }

    pub(super) async fn assert_holds(&self, id: RecordId, record: &Record) {
        record.assert_is(self.get(id).await.as_ref(), "get");
    }

    pub(super) async fn assert_holds_all(&self, records: &BTreeMap<RecordId, Record>) {
        for (id, record) in records {
            self.assert_holds(*id, record).await;
        }
    }

    pub(super) async fn assert_absent(&self, id: RecordId, reason: &str) {
        assert_eq!(self.get(id).await, None, "get should find nothing {reason}");
    }

    /// Asserts that the listing is exactly the unresolved ones among `records`.
    pub(super) async fn assert_lists(&self, limit: usize, records: &BTreeMap<RecordId, Record>) {
        let mut listed = self.list(limit).await;
        for (id, record) in records {
            if record.lifetime == Lifetime::Unresolved {
                record.assert_is(listed.remove(id).as_ref(), "the listing");
            }
        }
        assert!(listed.is_empty(), "the listing has records that don't belong: {listed:?}");
    }
}

fn nonzero(limit: usize) -> NonZeroUsize {
    NonZeroUsize::new(limit).expect("checks use no limit of zero")
}
