//! The memory store with one mistake that a real adapter could make.

use std::{collections::BTreeSet, num::NonZeroUsize, time::Duration};

use idem_core::{
    async_trait,
    memory::MemoryStore,
    store::{
        Cursor, Entry, Inserted, Lifetime, Namespace, Page, RecordId, Replaced, Revision, Store,
        StoreError, Stored,
    },
};
use parking_lot::Mutex;
use tokio::task::yield_now;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Flaw {
    GetThenSet,
    ReplacesInTwoSteps,
    IgnoresTheRevision,
    ComparesHalfTheRevision,
    FoldsCase,
    CutsValues,
    Evicts,
    NeverExpires,
    LosersSeeNoAge,
    AgeStandsStill,
    ListsFinishedRecords,
    PagesByOffset,
    RepeatsThePage,
    PurgesWithoutLimit,
    PurgesLiveRecords,
}

pub(crate) struct Flawed {
    flaw: Flaw,
    inner: MemoryStore,
    /// Every id that was ever inserted.
    ids: Mutex<BTreeSet<RecordId>>,
}

impl Flawed {
    pub(crate) fn new(flaw: Flaw, inner: MemoryStore) -> Self {
        Self { flaw, inner, ids: Mutex::default() }
    }

    fn id(&self, id: &RecordId) -> RecordId {
        match self.flaw {
            Flaw::FoldsCase => RecordId::from_bytes(id.as_bytes().map(|b| b.to_ascii_lowercase())),
            _ => *id,
        }
    }

    fn entry<'a>(&self, mut entry: Entry<'a>) -> Entry<'a> {
        match (self.flaw, entry.lifetime) {
            (Flaw::CutsValues, _) => entry.bytes = entry.bytes.get(..65_535).unwrap_or(entry.bytes),
            (Flaw::NeverExpires, Lifetime::Expires(_)) => entry.lifetime = Lifetime::Kept,
            _ => {}
        }
        entry
    }

    /// The revision to expect in place of the caller's.
    async fn expected(&self, id: &RecordId, expected: Revision) -> Result<Revision, StoreError> {
        let current = self.get(id).await?.map_or(expected, |stored| stored.revision);
        let matches = match self.flaw {
            Flaw::IgnoresTheRevision => true,
            Flaw::ComparesHalfTheRevision => current.0 << 32 == expected.0 << 32,
            _ => false,
        };
        Ok(if matches { current } else { expected })
    }

    /// Writes or removes a record, whatever is there, after a round trip.
    async fn set(&self, id: &RecordId, entry: Option<Entry<'_>>) -> Result<(), StoreError> {
        yield_now().await;
        while let Some(Stored { revision, .. }) = self.inner.get(id).await? {
            let _ = self.inner.delete(id, revision).await?;
        }
        if let Some(entry) = entry {
            let _ = self.inner.insert(id, entry).await?;
        }
        Ok(())
    }

    async fn check_then_set(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Option<Entry<'_>>,
    ) -> Result<Replaced, StoreError> {
        match self.get(id).await? {
            None => Ok(Replaced::Absent),
            Some(stored) if stored.revision != expected => Ok(Replaced::Changed(stored)),
            Some(_) => self.set(id, entry).await.map(|()| Replaced::Applied),
        }
    }

    async fn all(&self) -> Result<Vec<(RecordId, Stored)>, StoreError> {
        let (ids, mut records) = (self.ids.lock().clone(), Vec::new());
        for id in ids {
            records.extend(self.get(&id).await?.map(|stored| (id, stored)));
        }
        Ok(records)
    }
}

#[async_trait]
impl Store for Flawed {
    fn namespace(&self) -> &Namespace {
        self.inner.namespace()
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        self.ids.lock().insert(*id);
        if self.flaw == Flaw::GetThenSet {
            return match self.get(id).await? {
                Some(stored) => Ok(Inserted::Exists(stored)),
                None => self.set(id, Some(entry)).await.map(|()| Inserted::Applied),
            };
        }
        if self.flaw == Flaw::Evicts && self.inner.len() >= 500 {
            let victim = self.ids.lock().pop_first().unwrap();
            self.set(&victim, None).await?;
        }
        Ok(match self.inner.insert(&self.id(id), self.entry(entry)).await? {
            Inserted::Exists(stored) if self.flaw == Flaw::LosersSeeNoAge => {
                Inserted::Exists(Stored { age: None, ..stored })
            }
            answer => answer,
        })
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        match self.flaw {
            Flaw::GetThenSet => self.check_then_set(id, expected, Some(entry)).await,
            Flaw::ReplacesInTwoSteps => match self.delete(id, expected).await? {
                Replaced::Applied => self.set(id, Some(entry)).await.map(|()| Replaced::Applied),
                lost => Ok(lost),
            },
            _ => {
                let expected = self.expected(id, expected).await?;
                self.inner.replace(&self.id(id), expected, self.entry(entry)).await
            }
        }
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        Ok(self.inner.get(&self.id(id)).await?.map(|stored| match self.flaw {
            Flaw::AgeStandsStill => Stored { age: stored.age.and(Some(Duration::ZERO)), ..stored },
            _ => stored,
        }))
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        match self.flaw {
            Flaw::GetThenSet => self.check_then_set(id, expected, None).await,
            _ => self.inner.delete(&self.id(id), self.expected(id, expected).await?).await,
        }
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        match self.flaw {
            Flaw::ListsFinishedRecords => Ok(Page { records: self.all().await?, next: None }),
            Flaw::RepeatsThePage => self.inner.unresolved(None, limit).await,
            Flaw::PagesByOffset => {
                let offset = after.map_or(0, |cursor| cursor.0.len());
                let unresolved = self.all().await?.into_iter().filter(|(_, s)| s.age.is_some());
                let records: Vec<_> = unresolved.skip(offset).take(limit.get()).collect();
                let next = (!records.is_empty()).then(|| Cursor(vec![0; offset + records.len()]));
                Ok(Page { records, next })
            }
            _ => self.inner.unresolved(after, limit).await,
        }
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        if self.flaw == Flaw::PurgesLiveRecords {
            for (id, _) in self.all().await?.iter().filter(|(_, stored)| stored.age.is_none()) {
                self.set(id, None).await?;
            }
        }
        if self.flaw == Flaw::PurgesWithoutLimit {
            let live: BTreeSet<_> = self.all().await?.into_iter().map(|(id, _)| id).collect();
            return Ok(self.ids.lock().extract_if(.., |id| !live.contains(id)).count());
        }
        self.inner.purge(limit).await
    }
}
