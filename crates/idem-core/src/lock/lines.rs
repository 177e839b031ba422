//! Lets a release in this process wake the next waiter, so that the lock does not stand idle for
//! the rest of a back-off.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::RecordId;

/// A line for each lock that has waiters. A missed wake costs only time: waiters also poll.
#[derive(Default)]
pub(super) struct Lines {
    lines: Mutex<HashMap<RecordId, Line>>,
    /// Spares a release the mutex while nobody waits.
    has_any: AtomicBool,
}

#[derive(Default)]
struct Line {
    freed: Arc<Notify>,
    waiters: usize,
}

/// A place in a line, for as long as it lives.
pub(super) struct Place<'a> {
    lines: &'a Lines,
    id: RecordId,
    freed: Arc<Notify>,
}

impl Lines {
    pub(super) fn join(&self, id: RecordId) -> Place<'_> {
        let mut lines = self.lines.lock();
        self.has_any.store(true, Relaxed);
        let line = lines.entry(id).or_default();
        line.waiters += 1;
        Place { lines: self, id, freed: line.freed.clone() }
    }

    /// Wakes one waiter only, since only one can win. Its own release wakes the next.
    pub(super) fn wake_next(&self, id: &RecordId) {
        if self.has_any.load(Relaxed)
            && let Some(line) = self.lines.lock().get(id)
        {
            line.freed.notify_one();
        }
    }
}

impl Place<'_> {
    pub(super) async fn turn(&self) {
        self.freed.notified().await;
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut lines = self.lines.lines.lock();
        lines.entry(self.id).and_replace_entry_with(|_, line| {
            (line.waiters > 1).then(|| Line { waiters: line.waiters - 1, ..line })
        });
        self.lines.has_any.store(!lines.is_empty(), Relaxed);
    }
}
