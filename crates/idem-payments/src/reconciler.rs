//! Settles an unknown outcome by asking the card network.

use std::time::Duration;

use axum::{body::to_bytes, response::Response};
use idem_core::{
    BoxError, Ending, Guard, async_trait,
    reconcile::{Reconciler, Unresolved},
    runtime::Backoff,
    sweep::Sweeper,
};
use idem_tower::StoredResponse;

use crate::{
    ledger::{Ledger, reference},
    routes::created,
};

/// Finds the unknown outcomes whose clients never retry. A shorter lease makes it look sooner.
pub(crate) fn sweeper(guard: &Guard) -> Sweeper {
    let lease = guard.settings().lease();
    Sweeper::new(guard).interval(lease * 2).backoff(Backoff::new(lease, Duration::from_hours(1)))
}

pub(crate) struct LedgerReconciler(pub(crate) Ledger);

#[async_trait]
impl Reconciler for LedgerReconciler {
    async fn reconcile(&self, record: Unresolved) -> Result<Ending, BoxError> {
        let Some(charge) = self.0.find_or_void(reference(record.attempt, record.fence)).await?
        else {
            return Ok(Ending::NotExecuted);
        };
        let (head, body) = created(&charge.receipt).into_parts();
        let response = Response::from_parts(head, to_bytes(body, usize::MAX).await?);
        Ok(StoredResponse::from(response).to_ending())
    }
}
