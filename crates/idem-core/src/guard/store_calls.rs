//! Every call to the store: with a deadline, and observed.

use std::{num::NonZeroUsize, time::Duration};

use super::Guard;
use crate::{
    RecordId,
    observe::{Event, StoreCall},
    runtime::BoxFuture,
    store::{Cursor, Entry, Inserted, Page, Replaced, Revision, StoreError, Stored, within},
};

/// The guard's store, with one deadline for each call.
#[derive(Clone, Copy)]
pub(crate) struct TimedStore<'a> {
    guard: &'a Guard,
    deadline: Duration,
}

impl Guard {
    pub(crate) fn store(&self) -> TimedStore<'_> {
        TimedStore { guard: self, deadline: self.settings().store_timeout() }
    }
}

impl super::Operation {
    pub(crate) fn store(&self) -> TimedStore<'_> {
        TimedStore { guard: self.guard(), deadline: self.settings().store_timeout() }
    }
}

impl TimedStore<'_> {
    /// Writes `entry` if the record is at revision `expected`, or is absent for `None`.
    ///
    /// It is safe to repeat: finding the entry's own revision counts as having written it.
    pub(crate) async fn write(
        self,
        id: &RecordId,
        expected: Option<Revision>,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        let store = &self.guard.0.store;
        let written = match expected {
            Some(expected) => {
                self.run(StoreCall::Replace, store.replace(id, expected, entry)).await?
            }
            None => match self.run(StoreCall::Insert, store.insert(id, entry)).await? {
                Inserted::Applied => Replaced::Applied,
                Inserted::Exists(stored) => Replaced::Changed(stored),
            },
        };
        Ok(match written {
            Replaced::Changed(stored) if stored.revision == entry.revision => Replaced::Applied,
            written => written,
        })
    }

    pub(crate) async fn get(self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        self.run(StoreCall::Get, self.guard.0.store.get(id)).await
    }

    pub(crate) async fn unresolved(
        self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        self.run(StoreCall::Unresolved, self.guard.0.store.unresolved(after, limit)).await
    }

    pub(crate) async fn purge(self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        self.run(StoreCall::Purge, self.guard.0.store.purge(limit)).await
    }

    async fn run<T>(
        self,
        call: StoreCall,
        reply: BoxFuture<'_, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let Self { guard, deadline } = self;
        let runtime = guard.runtime();
        let started = (!guard.0.observers.is_empty()).then(|| runtime.now());
        let reply = within(runtime, deadline, reply).await;
        if let Some(started) = started {
            let error = reply.as_ref().err().map(StoreError::kind);
            guard.notify(|| Event::StoreCalled { call, duration: runtime.now() - started, error });
        }
        reply
    }
}
