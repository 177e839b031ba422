//! Lets duplicates sleep until a holder in this process is done.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use hashbrown::{HashMap, hash_map::Entry};
use parking_lot::Mutex;
use tokio::sync::SetOnce;

use crate::RecordId;

type Done = Arc<SetOnce<()>>;

#[derive(Default)]
pub(crate) struct Waiters {
    /// Only holders whose work has yielded. Nobody could wait long for the others.
    holders: [Mutex<HashMap<RecordId, Done>>; 32],
    seated: AtomicUsize,
}

/// A holder's entry. It must be given back to [`Waiters::wake`].
pub(crate) struct LocalHolder(Done);

/// Counts as one waiter for as long as it lives.
pub(crate) struct Seat<'a>(&'a Waiters);

impl Waiters {
    pub(crate) fn hold(&self, id: &RecordId) -> LocalHolder {
        let done = Done::default();
        self.shard(id).lock().insert(*id, done.clone());
        LocalHolder(done)
    }

    pub(crate) fn wake(&self, id: &RecordId, LocalHolder(done): LocalHolder) {
        // A reconciler may have taken the entry over from a paused owner.
        if let Entry::Occupied(entry) = self.shard(id).lock().entry(*id)
            && Arc::ptr_eq(entry.get(), &done)
        {
            entry.remove();
        }
        _ = done.set(());
    }

    /// What is set when the holder of `id` is done, if that holder is in this process.
    pub(crate) fn holder_of(&self, id: &RecordId) -> Option<Done> {
        self.shard(id).lock().get(id).cloned()
    }

    /// A place among at most `limit` waiters.
    pub(crate) fn seat(&self, limit: usize) -> Option<Seat<'_>> {
        let seat = Seat(self);
        (self.seated.fetch_add(1, Relaxed) < limit).then_some(seat)
    }

    fn shard(&self, id: &RecordId) -> &Mutex<HashMap<RecordId, Done>> {
        &self.holders[usize::from(id.as_bytes()[0]) % self.holders.len()]
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.seated.fetch_sub(1, Relaxed);
    }
}
