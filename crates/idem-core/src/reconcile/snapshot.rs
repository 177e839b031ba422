//! Records as a reconciler or an operator sees them.

use std::time::Duration;

use uuid::Uuid;

use crate::{
    AttemptId, Error, Fence, RecordId, Replay,
    state::{Open, Phase, Record, Terms},
    store::{Revision, Stored},
};

/// A record at the time when it was read.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it is read one at a time")]
pub enum Snapshot {
    /// The work began, and its outcome is not recorded.
    Unresolved(Unresolved),
    /// The attempt with this fence did not take effect, and the key is free.
    Released(Fence),
    /// The work succeeded or failed.
    Finished(Replay),
}

/// A record whose work began and whose outcome is not recorded.
#[derive(Clone, Debug)]
pub struct Unresolved {
    /// The record's id.
    pub id: RecordId,
    /// The operation's name.
    pub operation: String,
    /// Whether anyone is at work on it.
    pub status: Status,
    /// The attempt's token.
    pub attempt: AttemptId,
    /// The attempt's fence.
    pub fence: Fence,
    /// The note that was saved with the claim, or the empty string.
    pub note: String,
    /// The time since the claim.
    pub age: Duration,
    /// The time since the record was last written.
    pub idle: Duration,
    /// How often a reconciler has taken it.
    pub reconciles: u32,
    pub(super) read: AsRead,
}

/// What a write that resolves the record goes by.
#[derive(Clone, Copy, Debug)]
pub(super) struct AsRead {
    pub(super) revision: Revision,
    pub(super) terms: Terms,
    pub(super) lease_left: Option<Duration>,
}

/// Who is at work on an unresolved record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The attempt, whose lease is live.
    Running,
    /// A reconciler, whose lease is live.
    Reconciling,
    /// Nobody: the outcome is unknown.
    Unknown,
}

impl Snapshot {
    pub(super) fn decode(id: RecordId, stored: Stored) -> Result<Self, Error> {
        Ok(match Record::decode(&stored.bytes).map_err(|error| Error::unreadable(&id, error))? {
            Record::Open(open) => Self::Unresolved(Unresolved::new(id, &stored, &open)),
            Record::Released(fence) => Self::Released(fence),
            Record::Finished(finished) => Self::Finished(Replay::cut(id, &finished)(stored.bytes)),
        })
    }
}

impl Unresolved {
    pub(crate) fn new(id: RecordId, stored: &Stored, open: &Open<'_>) -> Self {
        let (terms, idle) = (open.terms, stored.age.unwrap_or_default());
        let (age, lease_left) = (terms.elapsed.saturating_add(idle), open.lease_left(idle));
        Self {
            id,
            operation: open.operation.to_owned(),
            status: match (lease_left, open.phase) {
                (None, _) => Status::Unknown,
                (Some(_), Phase::Running) => Status::Running,
                (Some(_), _) => Status::Reconciling,
            },
            attempt: terms.attempt,
            fence: terms.fence,
            note: open.note.to_owned(),
            age,
            idle,
            reconciles: terms.reconciles,
            read: AsRead {
                revision: stored.revision,
                terms: Terms { elapsed: age, ..terms },
                lease_left,
            },
        }
    }

    /// The key that the work got from [`Attempt::derived_key`](crate::Attempt::derived_key).
    pub fn derived_key(&self, label: &str) -> Uuid {
        self.id.derived_key(label)
    }
}
