//! The guard: a store, and all that its operations share.

mod builder;
mod detach;
mod in_flight;
mod operation;
mod secret_check;
mod store_calls;
mod waiters;

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

pub use self::{
    builder::GuardBuilder, detach::Detached, in_flight::DrainTimeout, operation::Operation,
};
use self::{in_flight::InFlight, secret_check::SecretCheck, waiters::Waiters};
pub(crate) use self::{
    in_flight::Ticket,
    store_calls::TimedStore,
    waiters::{LocalHolder, Seat},
};
use crate::{
    Settings,
    identity::{Digester, Namespace, Secret},
    observe::{Event, Observer},
    reconcile::Reconciler,
    runtime::{Runtime, timeout},
    store::Store,
};

/// Runs work at most once for each identity. Make one for each store, and clone it freely.
#[derive(Clone)]
pub struct Guard(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    store: Box<dyn Store>,
    pub(crate) runtime: Arc<dyn Runtime>,
    settings: Settings,
    secret: Option<Secret>,
    /// Present with a secret, which then covers fingerprints too.
    fingerprints: Option<Digester>,
    secret_check: SecretCheck,
    observers: Vec<Box<dyn Observer>>,
    pub(crate) reconcilers: HashMap<String, Box<dyn Reconciler>>,
    pub(crate) in_flight: InFlight,
    pub(crate) waiters: Waiters,
}

impl Guard {
    /// A guard with the default settings, on Tokio.
    #[cfg(feature = "tokio")]
    pub fn new(store: impl Store) -> Self {
        Self::builder(store).build()
    }

    /// Starts on a guard that runs on Tokio.
    #[cfg(feature = "tokio")]
    pub fn builder(store: impl Store) -> GuardBuilder {
        Self::builder_on(store, crate::runtime::Tokio)
    }

    /// Starts on a guard that takes its clock, timers and tasks from `runtime`.
    pub fn builder_on(store: impl Store, runtime: impl Runtime) -> GuardBuilder {
        GuardBuilder::new(Box::new(store), Box::new(runtime))
    }

    /// The operation called `name`, with the guard's settings. Keep it for many calls.
    ///
    /// The name is part of every identity. After a rename, retries of earlier calls run again.
    ///
    /// # Panics
    ///
    /// If `name` is empty or longer than 255 bytes.
    #[track_caller]
    pub fn operation(&self, name: &str) -> Operation {
        Operation::new(self, name, self.0.settings)
    }

    /// The settings that each operation starts with.
    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The guard's clock, timers and tasks, for an adapter's own waits.
    pub fn runtime(&self) -> &dyn Runtime {
        &*self.0.runtime
    }

    /// The number of attempts, reconcilers and background saves that have not ended.
    pub fn in_flight(&self) -> usize {
        self.0.in_flight.count()
    }

    /// Waits up to `limit` until nothing is in flight. Call it once new calls have stopped.
    ///
    /// A server's graceful shutdown does not wait for work whose client has left, and work that
    /// is cut short has an unknown outcome.
    pub async fn drain(&self, limit: Duration) -> Result<(), DrainTimeout> {
        let drained = timeout(self.runtime(), limit, self.0.in_flight.idle()).await;
        drained.ok_or_else(|| DrainTimeout { in_flight: self.0.in_flight.unfinished() })
    }

    /// Tells the observers of an event. `event` runs only if there are any.
    #[inline]
    pub fn notify<'a>(&self, event: impl FnOnce() -> Event<'a>) {
        if !self.0.observers.is_empty() {
            let event = event();
            self.0.observers.iter().for_each(|observer| observer.observe(&event));
        }
    }

    pub(crate) fn namespace(&self) -> &Namespace {
        self.0.store.namespace()
    }

    /// The digests of `domain`, keyed by the guard's secret if it has one.
    pub(crate) fn digester(&self, domain: &str, context: &[&[u8]]) -> Digester {
        Digester::new(domain, self.0.secret.as_ref(), context)
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("namespace", self.0.store.namespace())
            .field("settings", &self.0.settings)
            .field("in_flight", &self.in_flight())
            .finish_non_exhaustive()
    }
}
