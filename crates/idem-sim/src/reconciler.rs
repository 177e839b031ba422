//! Those who settle unknown outcomes: reconcilers, sweeps and an operator.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use idem_core::{
    BoxError, Ending, Payload,
    reconcile::{Status, Unresolved},
    runtime::Backoff,
    sweep::Sweeper,
};

use crate::{Fault, node::Node, world::World};

/// Asks the card network, and voids the attempt there before it says that it did not happen.
pub(crate) async fn ask(world: Arc<World>, record: Unresolved) -> Result<Ending, BoxError> {
    world.linger().await;
    world.maybe_panic("reconciler");
    if world.strikes(Fault::Timeout, "reconciler") {
        return if world.one_in(2) { Ok(Ending::Unknown) } else { Err("no answer".into()) };
    }
    let charge = world.audit.lock().find_or_void(record.attempt);
    world.note("reconciled", format_args!("attempt {}, {charge:?}", record.attempt));
    world.linger().await;
    Ok(match charge {
        Some(Ok(receipt)) => Ending::Succeeded(Payload::encode(&receipt)?),
        Some(Err(refusal)) => Ending::Failed(Payload::encode(&refusal)?),
        None => Ending::NotExecuted,
    })
}

impl Node {
    /// Has the reconciler settle every unknown outcome, and purges expired records.
    pub(crate) async fn sweep(&self) {
        let rest = Backoff::new(Duration::from_millis(100), Duration::from_secs(1));
        _ = Sweeper::new(&self.guard).backoff(rest).sweep().await;
        if let Ok(1..) = self.guard.purge(NonZeroUsize::MAX).await {
            self.world().note("purged", format_args!("{}", self.name()));
        }
    }

    /// Settles every unknown outcome as an operator does: with no lease, from a listing gone stale.
    pub(crate) async fn resolve_by_hand(&self) {
        let mut records = self.guard.unresolved();
        while let Some(Ok(record)) = records.next().await {
            if record.status == Status::Unknown
                && let Ok(ending) = ask(self.world().clone(), record.clone()).await
                && ending != Ending::Unknown
                && self.guard.resolve(&record, ending).await.is_ok()
            {
                self.world().note("resolved by hand", format_args!("attempt {}", record.attempt));
            }
        }
    }
}
