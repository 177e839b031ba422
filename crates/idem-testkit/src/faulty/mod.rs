//! A store decorator that injects faults.

mod held;
mod script;

use std::{future::pending, mem, num::NonZeroUsize, sync::Arc};

use idem_core::{
    async_trait,
    runtime::BoxFuture,
    store::{
        Cursor, Entry, Inserted, Namespace, Page, RecordId, Replaced, Revision, Store, StoreError,
        Stored,
    },
};
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::{
    held::HeldWrite,
    script::{Fault, Method},
};
use self::{held::Write, script::Script};

/// Wraps a store to fail, hang, repeat or delay its calls, and to count them.
///
/// Clones share one script, so give a clone to the code under test and keep one to steer with.
/// A call takes the oldest fault [queued](Self::inject) for its method, or else the
/// [standing](Self::inject_until_healed) one, or else goes through.
///
/// ```
/// use idem_core::{memory::MemoryStore, store::{Entry, Lifetime, RecordId, Revision, Store}};
/// use idem_testkit::{Fault, FaultyStore, Method};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), idem_core::BoxError> {
/// let store = FaultyStore::new(MemoryStore::new());
/// let id = RecordId::from_bytes([1; 32]);
/// let entry = Entry { revision: Revision(1), bytes: b"claim", lifetime: Lifetime::Unresolved };
///
/// // The caller sees an error, and the write arrives long after.
/// store.inject(Method::Insert, Fault::HoldBack, 1);
/// assert!(store.insert(&id, entry).await.is_err());
/// assert!(store.get(&id).await?.is_none());
/// store.deliver_held().await?;
/// assert!(store.get(&id).await?.is_some());
///
/// assert_eq!(store.calls(Method::Get), 2);
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct FaultyStore<S> {
    inner: Arc<S>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    script: Mutex<Script>,
    held: Mutex<Vec<HeldWrite>>,
    /// Signals each call and each healing.
    changed: Notify,
}

impl<S: Store> FaultyStore<S> {
    /// Wraps `inner`, with no faults yet.
    pub fn new(inner: S) -> Self {
        Self { inner: Arc::new(inner), shared: Arc::default() }
    }

    /// The wrapped store. Calls made on it meet no faults and are not counted.
    pub fn inner(&self) -> &S {
        &self.inner
    }

    /// Queues `fault` for the next `calls` calls of `method`, behind what is already queued.
    pub fn inject(&self, method: Method, fault: Fault, calls: usize) {
        self.shared.script.lock().queue(method, fault, calls);
    }

    /// Sets the standing fault of `method`, which lasts until [`heal`](Self::heal).
    pub fn inject_until_healed(&self, method: Method, fault: Fault) {
        self.shared.script.lock().set_standing(method, fault);
    }

    /// Sets the standing fault of every method.
    pub fn outage(&self, fault: Fault) {
        let mut script = self.shared.script.lock();
        for method in Method::ALL {
            script.set_standing(method, fault);
        }
    }

    /// Clears all faults and lets stalled calls go on. Held writes and counts stay.
    pub fn heal(&self) {
        self.shared.script.lock().heal();
        self.shared.changed.notify_waiters();
    }

    /// Delivers the held writes, oldest first, and returns how many of them applied.
    pub async fn deliver_held(&self) -> Result<usize, StoreError> {
        let mut applied = 0;
        for write in self.take_held() {
            applied += usize::from(write.deliver().await?);
        }
        Ok(applied)
    }

    /// Takes the held writes, oldest first, to deliver in any order, twice or never.
    pub fn take_held(&self) -> Vec<HeldWrite> {
        mem::take(&mut self.shared.held.lock())
    }

    /// How many calls of `method` have begun, whatever became of them.
    pub fn calls(&self, method: Method) -> usize {
        self.shared.script.lock().calls(method)
    }

    /// How many calls of any method have begun.
    pub fn total_calls(&self) -> usize {
        let script = self.shared.script.lock();
        Method::ALL.into_iter().map(|method| script.calls(method)).sum()
    }

    /// Sets every count to zero.
    pub fn reset_calls(&self) {
        self.shared.script.lock().reset_calls();
    }

    /// Completes once [`calls`](Self::calls) of `method` has reached `count`.
    pub async fn wait_for_calls(&self, method: Method, count: usize) {
        self.wait_until(|script| script.calls(method) >= count).await;
    }

    async fn wait_until(&self, condition: impl Fn(&Script) -> bool) {
        loop {
            let changed = self.shared.changed.notified();
            if condition(&self.shared.script.lock()) {
                return;
            }
            changed.await;
        }
    }

    /// Makes one call under its fault. `write` is what to keep if the call is held back.
    async fn call<'a, T>(
        &self,
        method: Method,
        write: Option<(&RecordId, Write<Entry<'_>>)>,
        apply: impl Fn() -> BoxFuture<'a, Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let (fault, healings) = {
            let mut script = self.shared.script.lock();
            (script.begin_call(method), script.healings())
        };
        // Held before the signal, so that whoever waits for this call finds its write.
        if let (Fault::HoldBack, Some((&id, write))) = (fault, write) {
            let held = HeldWrite { store: self.inner.clone(), id, write: write.into_owned() };
            self.shared.held.lock().push(held);
        }
        self.shared.changed.notify_waiters();

        let cause = || format!("injected fault: {fault:?} on {method:?}");
        match fault {
            Fault::Pass => apply().await,
            Fault::Fail(kind) => Err(StoreError::new(kind, cause())),
            Fault::HoldBack => Err(StoreError::interrupted(cause())),
            Fault::LoseReply => {
                apply().await?;
                Err(StoreError::interrupted(cause()))
            }
            Fault::Hang => pending().await,
            Fault::ApplyThenHang => {
                apply().await?;
                pending().await
            }
            Fault::Stall => {
                self.wait_until(|script| script.healings() > healings).await;
                apply().await
            }
            Fault::ApplyTwice => {
                apply().await?;
                apply().await
            }
        }
    }
}

impl<S> Clone for FaultyStore<S> {
    fn clone(&self) -> Self {
        Self { inner: Arc::clone(&self.inner), shared: Arc::clone(&self.shared) }
    }
}

#[async_trait]
impl<S: Store> Store for FaultyStore<S> {
    fn namespace(&self) -> &Namespace {
        self.inner.namespace()
    }

    async fn insert(&self, id: &RecordId, entry: Entry<'_>) -> Result<Inserted, StoreError> {
        let write = Some((id, Write::Insert(entry)));
        self.call(Method::Insert, write, || self.inner.insert(id, entry)).await
    }

    async fn replace(
        &self,
        id: &RecordId,
        expected: Revision,
        entry: Entry<'_>,
    ) -> Result<Replaced, StoreError> {
        let write = Some((id, Write::Replace(expected, entry)));
        self.call(Method::Replace, write, || self.inner.replace(id, expected, entry)).await
    }

    async fn get(&self, id: &RecordId) -> Result<Option<Stored>, StoreError> {
        self.call(Method::Get, None, || self.inner.get(id)).await
    }

    async fn delete(&self, id: &RecordId, expected: Revision) -> Result<Replaced, StoreError> {
        let write = Some((id, Write::Delete(expected)));
        self.call(Method::Delete, write, || self.inner.delete(id, expected)).await
    }

    async fn unresolved(
        &self,
        after: Option<&Cursor>,
        limit: NonZeroUsize,
    ) -> Result<Page, StoreError> {
        self.call(Method::Unresolved, None, || self.inner.unresolved(after, limit)).await
    }

    async fn purge(&self, limit: NonZeroUsize) -> Result<usize, StoreError> {
        self.call(Method::Purge, None, || self.inner.purge(limit)).await
    }
}
