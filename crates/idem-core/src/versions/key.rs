//! Reading and writing one key's history.

use std::time::Duration;

use serde::Serialize;

use super::{Change, Recorded, Status, Version, Versions, history::History};
use crate::{
    Error, Fingerprint, Payload, RecordId,
    runtime::Backoff,
    store::{Entry, Replaced, Revision, StoreError, Stored},
};

/// Each lost race means that another writer made progress, so this many takes a crowd.
const MAX_RACES: u32 = 200;

/// A loser gets the winner's history back, so its first few retries need no pause.
const EAGER_RACES: u32 = 3;

const PAUSES: Backoff = Backoff::new(Duration::from_millis(1), Duration::from_millis(100));

/// How often a write whose reply was lost is sent again.
const RESENDS: usize = 2;

/// The history of one key. [`Versions::key`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct VersionedKey<'a> {
    pub(super) versions: &'a Versions,
    pub(super) id: RecordId,
}

impl VersionedKey<'_> {
    /// The id of the history's record.
    pub fn id(&self) -> RecordId {
        self.id
    }

    /// Records what the request with `fingerprint` was answered.
    ///
    /// The latest fingerprint with a new response or status adds a version under any strategy.
    /// To repeat the latest version writes nothing, so a call that failed can be made again. After
    /// an [`Error::Store`] that [may have applied](StoreError::may_have_applied), the version may be
    /// there already.
    pub async fn record<T: Serialize + ?Sized>(
        &self,
        fingerprint: Fingerprint,
        response: &T,
        status: Status,
    ) -> Result<Recorded, Error> {
        let operation = &self.versions.operation;
        let (guard, limit) = (operation.guard(), operation.settings().max_result_bytes());
        let response = Payload::encode(response).map_err(Error::VersionInvalid)?;
        if response.size() > limit {
            return Err(Error::VersionTooLarge { size: response.size(), limit });
        }
        if !guard.is_secret_bound() {
            Box::pin(guard.bind_secret()).await?;
        }
        let fingerprint = operation.conceal(&self.id, fingerprint);
        let recorded_at = guard.runtime().system_time();
        self.commit(&Version { number: 0, fingerprint, response, status, recorded_at }).await
    }

    /// The latest version.
    pub async fn latest(&self) -> Result<Option<Version>, Error> {
        Ok(self.read().await?.versions.pop_back())
    }

    /// The version with this number, unless it was pruned or overwritten.
    pub async fn get(&self, number: u64) -> Result<Option<Version>, Error> {
        Ok(self.read().await?.versions.into_iter().find(|version| version.number == number))
    }

    /// Every version that is kept, oldest first.
    pub async fn list(&self) -> Result<Vec<Version>, Error> {
        Ok(self.read().await?.versions.into())
    }

    /// Deletes the history, and returns whether there was one. Its numbers start again at 1.
    ///
    /// If a version is recorded meanwhile, nothing is deleted: that is [`Error::RecordChanged`].
    pub async fn clear(&self) -> Result<bool, Error> {
        let Some(stored) = self.fetch().await? else { return Ok(false) };
        match self.versions.operation.store().delete(&self.id, stored.revision).await? {
            Replaced::Applied | Replaced::Absent => Ok(true),
            Replaced::Changed(_) => Err(Error::RecordChanged { id: self.id }),
        }
    }

    async fn read(&self) -> Result<History, Error> {
        Ok(self.open(self.fetch().await?)?.1)
    }

    async fn fetch(&self) -> Result<Option<Stored>, Error> {
        let operation = &self.versions.operation;
        let stored = operation.store().get(&self.id).await?;
        // With another secret, every history would look empty.
        if stored.is_none() && !operation.guard().is_secret_bound() {
            Box::pin(operation.guard().verify_secret()).await?;
        }
        Ok(stored)
    }

    async fn commit(&self, new: &Version) -> Result<Recorded, Error> {
        let Versions { ref operation, strategy, limit, lifetime, .. } = *self.versions;
        let (id, runtime) = (self.id, operation.guard().runtime());
        // Guessing that the key is new costs no more than a read: a lost insert returns the history.
        let (mut expected, mut history) = (None, History::default());
        for race in 0..MAX_RACES {
            let revision = Revision::draw(runtime);
            let recorded = history.record(new, revision.0, strategy, limit);
            let recorded = recorded.map_err(|latest| Error::VersionConflict {
                id,
                latest: latest.number,
                stored: latest.fingerprint,
                given: new.fingerprint,
            })?;
            if recorded.change == Change::Unchanged {
                return Ok(recorded);
            }
            let entry = Entry { revision, bytes: &history.encode(), lifetime };
            let (written, lost_reply) = self.write(expected, entry).await?;
            (expected, history) = match written {
                Replaced::Applied => return Ok(recorded),
                Replaced::Changed(stored) => self.open(Some(stored))?,
                Replaced::Absent => self.open(None)?,
            };
            // A first copy of the write may have landed, and been built on since.
            match (history.was_written_by(recorded.number, revision.0), lost_reply) {
                (Some(true), _) => return Ok(recorded),
                (None, Some(error)) => return Err(error.into()),
                (Some(false) | None, _) => {}
            }
            if let Some(pauses) = race.checked_sub(EAGER_RACES) {
                runtime.sleep(PAUSES.delay(pauses, runtime)).await;
                (expected, history) = self.open(operation.store().get(&id).await?)?;
            }
        }
        Err(Error::RecordChanged { id })
    }

    /// Sends one write until it is answered. With the answer comes the error of an earlier copy
    /// that may have applied.
    async fn write(
        &self,
        expected: Option<Revision>,
        entry: Entry<'_>,
    ) -> Result<(Replaced, Option<StoreError>), StoreError> {
        let write = || self.versions.operation.store().write(&self.id, expected, entry);
        let lost_reply = match write().await {
            Err(error) if error.may_have_applied() => error,
            written => return Ok((written?, None)),
        };
        for _ in 0..RESENDS {
            if let Ok(written) = write().await {
                return Ok((written, Some(lost_reply)));
            }
        }
        Err(lost_reply)
    }

    fn open(&self, stored: Option<Stored>) -> Result<(Option<Revision>, History), Error> {
        let Some(Stored { revision, bytes, .. }) = stored else {
            return Ok((None, History::default()));
        };
        Ok((Some(revision), History::decode(bytes).map_err(|e| Error::unreadable(&self.id, e))?))
    }
}
