//! What running work knows about itself.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::{AttemptId, Fence, RecordId, state::Terms};

/// One run of the work. Clone it freely.
#[derive(Clone)]
pub struct Attempt(Arc<Inner>);

struct Inner {
    record_id: RecordId,
    id: AttemptId,
    fence: Fence,
    /// Made on first use, since most work never asks.
    cancellation: OnceLock<CancellationToken>,
}

impl Attempt {
    pub(crate) fn new(
        record_id: RecordId,
        terms: &Terms,
        caller: Option<&CancellationToken>,
    ) -> Self {
        let cancellation = caller.map_or_else(OnceLock::new, |token| token.child_token().into());
        Self(Arc::new(Inner { record_id, id: terms.attempt, fence: terms.fence, cancellation }))
    }

    /// The id of the identity's record.
    pub fn record_id(&self) -> RecordId {
        self.0.record_id
    }

    /// This attempt's own token. A reconciler sees it too, and can void it downstream.
    pub fn id(&self) -> AttemptId {
        self.0.id
    }

    /// The fence: 1 at first, and higher after each takeover.
    pub fn fence(&self) -> Fence {
        self.0.fence
    }

    /// A key that every attempt at this identity shares. See [`RecordId::derived_key`].
    pub fn derived_key(&self, label: &str) -> Uuid {
        self.0.record_id.derived_key(label)
    }

    /// Cancelled when the lease is lost or the caller cancels. The work is not stopped: it should
    /// start nothing new, and say how it ended.
    pub fn cancellation(&self) -> &CancellationToken {
        self.0.cancellation.get_or_init(CancellationToken::new)
    }
}

impl fmt::Debug for Attempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Attempt")
            .field("record_id", &self.record_id())
            .field("fence", &self.fence())
            .finish_non_exhaustive()
    }
}
