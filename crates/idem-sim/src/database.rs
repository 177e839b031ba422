//! The store that all nodes share, with every change to it audited.

use std::sync::Arc;

use futures_util::FutureExt;
use idem_core::{
    Guard, RecordId,
    memory::MemoryStore,
    reconcile::{Snapshot, Unresolved},
    store::Store,
};

use crate::{
    Fault,
    audit::Change,
    clock::{Clock, Host},
    world::World,
};

pub(crate) struct Database {
    pub(crate) store: MemoryStore,
    pub(crate) clock: Clock,
    /// Decodes records for the audit, and never writes.
    reader: Guard,
}

/// The memory store never waits.
pub(crate) fn at_once<F: Future>(call: F) -> F::Output {
    call.now_or_never().expect("the memory store answers at once")
}

impl Database {
    pub(crate) fn new(world: &Arc<World>) -> Arc<Self> {
        let clock = Clock::new(world, "store".into());
        let store = MemoryStore::builder_on(clock.clone()).build();
        let reader = Guard::builder_on(store.clone(), clock.clone()).build();
        Arc::new(Self { store, clock, reader })
    }

    /// Runs `write`, and has the audit judge what it did to the record.
    pub(crate) fn audited<T>(
        &self,
        id: &RecordId,
        sender: &Arc<Host>,
        write: impl FnOnce() -> T,
    ) -> T {
        let Clock { world, host } = &self.clock;
        if world.strikes(Fault::Jump, &host.name) {
            host.state.lock().ahead += world.long_span();
        }
        // The secret's check value shares the store, and is no record of a call.
        let read = || at_once(self.reader.inspect(id)).ok();
        let revision = || at_once(self.store.get(id)).ok().flatten().map(|stored| stored.revision);

        let (before, old_revision) = (read(), revision());
        let answer = write();
        if revision() != old_revision
            && let Some((before, after)) = before.zip(read())
        {
            let change = Change { id: *id, before, after, sender, at: self.clock.elapsed() };
            world.note(change.kind(), format_args!("{change}"));
            let verdict = world.audit.lock().changed(&change);
            world.report(verdict);
        }
        answer
    }

    pub(crate) fn unresolved(&self, id: &RecordId) -> Option<Unresolved> {
        match at_once(self.reader.inspect(id)) {
            Ok(Some(Snapshot::Unresolved(record))) => Some(record),
            _ => None,
        }
    }
}
