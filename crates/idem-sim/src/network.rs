//! The way from a node to the store, which loses, repeats and delays.

use std::{future::pending, num::NonZeroUsize, sync::Arc, time::Duration};

use idem_core::{
    Bytes, async_trait,
    store::{
        Cursor, Entry, Inserted, Namespace, Page, RecordId, Replaced, Revision, Store, StoreError,
        StoreErrorKind, Stored,
    },
};
use tokio::sync::oneshot;

use crate::{
    Fault,
    clock::Clock,
    database::{Database, at_once},
    executor::Sleep,
    world::World,
};

pub(crate) struct Network {
    pub(crate) node: Clock,
    pub(crate) database: Arc<Database>,
}

/// A call as it travels. It goes on when its sender gives up or crashes.
trait Request<T>: Fn(&Database) -> Result<T, StoreError> + Clone + Send + 'static {}

impl<T, R: Fn(&Database) -> Result<T, StoreError> + Clone + Send + 'static> Request<T> for R {}

impl Network {
    async fn send<T: Send + 'static>(&self, request: impl Request<T>) -> Result<T, StoreError> {
        let Clock { world, host } = &self.node;
        let strikes = |fault| world.strikes(fault, &host.name);
        if strikes(Fault::Refusal) {
            latency(world).await;
            return Err(StoreError::new(StoreErrorKind::Unavailable, "refused"));
        }
        let mut reply = None;
        if !strikes(Fault::LostRequest) {
            // Either copy may arrive first, so the reply may be to either.
            if strikes(Fault::Repeat) {
                drop(self.deliver(request.clone()));
            }
            let delivered = self.deliver(request);
            reply = (!strikes(Fault::LostReply)).then_some(delivered);
        }
        if strikes(Fault::Disconnect) {
            latency(world).await;
            return Err(StoreError::interrupted("the connection broke"));
        }
        match reply {
            Some(reply) => reply.await.expect("only nodes crash"),
            None => pending().await,
        }
    }

    fn deliver<T: Send + 'static>(
        &self,
        request: impl Request<T>,
    ) -> oneshot::Receiver<Result<T, StoreError>> {
        let (world, database) = (self.node.world.clone(), self.database.clone());
        let (sender, reply) = oneshot::channel();
        self.node.world.spawn_outside(async move {
            latency(&world).await;
            let answer = request(&database);
            latency(&world).await;
            _ = sender.send(answer);
        });
        reply
    }

    /// Sends a write, whose effect is audited as it lands.
    async fn write<T: Send + 'static>(
        &self,
        id: RecordId,
        entry: Entry<'_>,
        write: impl Fn(&Database, Entry<'_>) -> Result<T, StoreError> + Clone + Send + 'static,
    ) -> Result<T, StoreError> {
        let Entry { revision, lifetime, .. } = entry;
        let (bytes, sender) = (Bytes::copy_from_slice(entry.bytes), self.node.host.clone());
        self.send(move |database: &Database| {
            let entry = Entry { revision, bytes: &bytes, lifetime };
            database.audited(&id, &sender, || write(database, entry))
        })
        .await
    }
}

fn latency(world: &World) -> Sleep {
    world.executor.sleep(if world.strikes(Fault::Delay, "network") {
        world.long_span()
    } else {
        Duration::from_millis(world.below(4) as u64)
    })
}

#[async_trait]
impl Store for Network {
    fn namespace(&self) -> &Namespace {
        self.database.store.namespace()
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        let id = *id;
        self.write(id, entry, move |db, entry| at_once(db.store.insert(&id, entry))).await
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        let id = *id;
        self.write(id, entry, move |db, entry| at_once(db.store.replace(&id, expected, entry)))
            .await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        let id = *id;
        self.send(move |db: &Database| at_once(db.store.get(&id))).await
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        let (id, sender) = (*id, self.node.host.clone());
        self.send(move |db: &Database| {
            db.audited(&id, &sender, || at_once(db.store.delete(&id, expected)))
        })
        .await
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        // Short pages let records change between them.
        let (after, limit) = (after.cloned(), self.node.world.pick(&[NonZeroUsize::MIN, limit]));
        self.send(move |db: &Database| at_once(db.store.unresolved(after.as_ref(), limit))).await
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        self.send(move |db: &Database| at_once(db.store.purge(limit))).await
    }
}
