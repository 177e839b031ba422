//! Putting a guard together.

use std::{collections::HashMap, fmt, future::ready, sync::Arc};

use super::{Guard, InFlight, SecretCheck, Shared, Waiters};
use crate::{
    Ending, Settings,
    identity::{Digester, Secret},
    observe::Observer,
    reconcile::{Reconciler, Unresolved},
    runtime::Runtime,
    store::Store,
};

/// The options of a [`Guard`].
#[must_use]
pub struct GuardBuilder {
    store: Box<dyn Store>,
    runtime: Box<dyn Runtime>,
    settings: Settings,
    secret: Option<Secret>,
    observers: Vec<Box<dyn Observer>>,
    reconcilers: HashMap<String, Box<dyn Reconciler>>,
}

impl GuardBuilder {
    pub(super) fn new(store: Box<dyn Store>, runtime: Box<dyn Runtime>) -> Self {
        Self {
            store,
            runtime,
            settings: Settings::default(),
            secret: None,
            observers: Vec::new(),
            reconcilers: HashMap::new(),
        }
    }

    /// The settings that each operation starts with.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = settings;
        self
    }

    /// Keys the digests of identities and fingerprints. A namespace keeps its first secret, or
    /// its lack of one, for good.
    pub fn secret(mut self, secret: Secret) -> Self {
        self.secret = Some(secret);
        self
    }

    /// Adds an observer.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.push(Box::new(observer));
        self
    }

    /// Sets what settles the unknown outcomes of `operation`.
    pub fn reconciler(mut self, operation: &str, reconciler: impl Reconciler) -> Self {
        self.reconcilers.insert(operation.to_owned(), Box::new(reconciler));
        self
    }

    /// Lets `operation` run again after an unknown outcome, in place of a reconciler.
    ///
    /// This gives up "at most once". Use it only for work that is safe to repeat, also while a
    /// paused earlier attempt still runs.
    pub fn rerun_unknown(self, operation: &str) -> Self {
        self.reconciler(operation, |_: Unresolved| ready(Ok(Ending::NotExecuted)))
    }

    /// The guard. It first touches the store at its first call.
    pub fn build(self) -> Guard {
        let secret = self.secret.as_ref();
        Guard(Arc::new(Shared {
            fingerprints: secret.map(|_| Digester::new("idem.fingerprint.v1", secret, &[])),
            secret_check: SecretCheck::new(secret, self.store.namespace()),
            store: self.store,
            runtime: self.runtime.into(),
            settings: self.settings,
            secret: self.secret,
            observers: self.observers,
            reconcilers: self.reconcilers,
            in_flight: InFlight::default(),
            waiters: Waiters::default(),
        }))
    }
}

impl fmt::Debug for GuardBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GuardBuilder").field("settings", &self.settings).finish_non_exhaustive()
    }
}
