//! Every call to the store: with a deadline, and observed.

use std::{
    future::poll_fn,
    num::NonZeroUsize,
    task::{Poll, ready},
    time::Duration,
};

use futures_util::{FutureExt, future::Either};

use super::Guard;
use crate::{
    RecordId,
    observe::{Event, StoreCall},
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

impl<'a> TimedStore<'a> {
    /// Writes `entry` if the record is at revision `expected`, or is absent for `None`.
    ///
    /// It is safe to repeat: finding the entry's own revision counts as having written it.
    #[inline]
    pub(crate) fn write(
        self,
        id: &'a RecordId,
        expected: Option<Revision>,
        entry: Entry<'a>,
    ) -> impl Future<Output = Result<Replaced, StoreError>> + Unpin {
        let (store, own) = (&self.guard.0.store, entry.revision);
        let (call, mut reply) = match expected {
            Some(expected) => {
                (StoreCall::Replace, Either::Left(store.replace(id, expected, entry)))
            }
            None => (StoreCall::Insert, Either::Right(store.insert(id, entry))),
        };
        self.run(
            call,
            poll_fn(move |cx| {
                let found = match &mut reply {
                    Either::Left(replace) => match ready!(replace.poll_unpin(cx))? {
                        Replaced::Changed(stored) => stored,
                        written => return Poll::Ready(Ok(written)),
                    },
                    Either::Right(insert) => match ready!(insert.poll_unpin(cx))? {
                        Inserted::Exists(stored) => stored,
                        Inserted::Applied => return Poll::Ready(Ok(Replaced::Applied)),
                    },
                };
                Poll::Ready(Ok(if found.revision == own {
                    Replaced::Applied
                } else {
                    Replaced::Changed(found)
                }))
            }),
        )
    }

    pub(crate) async fn get(self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        self.run(StoreCall::Get, self.guard.0.store.get(id)).await
    }

    pub(crate) async fn delete(
        self,
        id: &RecordId,
        expected: Revision,
    ) -> Result<Replaced, StoreError> {
        self.run(StoreCall::Delete, self.guard.0.store.delete(id, expected)).await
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

    #[inline]
    pub(crate) fn run<T>(
        self,
        call: StoreCall,
        reply: impl Future<Output = Result<T, StoreError>> + Unpin,
    ) -> impl Future<Output = Result<T, StoreError>> + Unpin {
        let Self { guard, deadline } = self;
        let started = (!guard.0.observers.is_empty()).then(|| guard.runtime().now());
        let mut reply = within(guard.runtime(), deadline, reply);
        poll_fn(move |cx| {
            let reply = ready!(reply.poll_unpin(cx));
            if let Some(started) = started {
                let duration = guard.runtime().now() - started;
                let error = reply.as_ref().err().map(StoreError::kind);
                guard.notify(|| Event::StoreCalled { call, duration, error });
            }
            Poll::Ready(reply)
        })
    }
}
