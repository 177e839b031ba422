//! Opens the adapters that a suite checks.

use std::{fmt, rc::Rc};

use futures_util::future::LocalBoxFuture;
use idem_core::store::Namespace;

/// A user's factory, with the adapter's type erased.
pub(super) struct Factory<T>(Box<dyn Fn(Namespace) -> LocalBoxFuture<'static, T>>);

impl<T: 'static> Factory<T> {
    pub(super) fn new<A: 'static>(
        open: impl AsyncFn(Namespace) -> A + 'static,
        erase: fn(A) -> T,
    ) -> Self {
        let open = Rc::new(open);
        Self(Box::new(move |namespace| {
            let open = Rc::clone(&open);
            Box::pin(async move { erase(open(namespace).await) })
        }))
    }

    pub(super) async fn open(&self, namespace: Namespace) -> T {
        (self.0)(namespace).await
    }

    /// An adapter under a name that no other check, run or process uses.
    pub(super) async fn fresh(&self) -> T {
        self.open(super::fresh_namespace()).await
    }
}

impl<T> fmt::Debug for Factory<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Factory(..)")
    }
}
