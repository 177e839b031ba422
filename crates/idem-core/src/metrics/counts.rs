//! What is counted.

use std::time::Duration;

use crate::{
    EndingKind,
    observe::{CallOutcome, Event, LockResult},
};

/// Declares each counter once: its docs, its field and the events that it counts.
macro_rules! counts {
    ($($(#[doc = $doc:literal])* $name:ident: $event:pat,)*) => {
        /// What happened in some span of time.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counts {
            $($(#[doc = $doc])* pub $name: u64,)*
            /// The time that the `executions` took together.
            pub execution_time: Duration,
        }

        impl Counts {
            pub(super) fn count(&mut self, event: &Event<'_>) {
                $(if let $event = event {
                    self.$name += 1;
                })*
                if let Event::Executed { duration, .. } = event {
                    self.execution_time = self.execution_time.saturating_add(*duration);
                }
            }

            pub(super) fn add(&mut self, other: &Self) {
                $(self.$name += other.$name;)*
                self.execution_time = self.execution_time.saturating_add(other.execution_time);
            }
        }
    };
}

counts! {
    /// Calls that got a replay.
    hits: Event::Called { outcome: CallOutcome::Hit, .. },
    /// Calls that got to run.
    misses: Event::Called { outcome: CallOutcome::Miss, .. },
    /// Calls that found their key in progress.
    conflicts: Event::Called { outcome: CallOutcome::Conflict, .. },
    /// Calls whose key was bound to another request.
    mismatches: Event::Called { outcome: CallOutcome::Mismatch, .. },
    /// Calls that were refused because an earlier outcome is unknown.
    unknowns: Event::Called { outcome: CallOutcome::Unknown, .. },
    /// Calls that were refused for any other reason.
    errors: Event::Called { outcome: CallOutcome::Error, .. },
    /// Work that ended, in any way.
    executions: Event::Executed { .. },
    /// Work that ended with its outcome unknown.
    unknown_endings: Event::Executed { ending: EndingKind::Unknown, .. },
    /// Work that lost its lease.
    lost_leases: Event::LeaseLost { .. },
    /// Endings that could not be saved at once.
    deferred_saves: Event::SaveDeferred { .. },
    /// Endings that were never saved: too late, or given up on.
    lost_saves: Event::SaveRefused { .. } | Event::SaveSettled { recorded: false, .. },
    /// Answers of reconcilers.
    reconciliations: Event::Reconciled { .. },
    /// Store calls that failed or timed out.
    store_errors: Event::StoreCalled { error: Some(_), .. },
    /// Locks that were acquired.
    locks_acquired: Event::LockTried { result: LockResult::Acquired, .. },
    /// Tries at a busy lock that were followed by another.
    lock_retries: Event::LockTried { result: LockResult::Retried, .. },
    /// Locks that were given up on.
    lock_failures: Event::LockTried { result: LockResult::Failed, .. },
    /// Work that lost its lock.
    lost_locks: Event::LockLost { .. },
}

impl Counts {
    /// All calls, whatever they got.
    pub fn calls(&self) -> u64 {
        self.hits + self.misses + self.conflicts + self.mismatches + self.unknowns + self.errors
    }

    /// The share of all calls that got a replay, from 0 to 1, if there were any calls.
    #[expect(clippy::cast_precision_loss, reason = "a rate needs no more digits")]
    pub fn hit_rate(&self) -> Option<f64> {
        (self.calls() > 0).then(|| self.hits as f64 / self.calls() as f64)
    }

    /// The mean time from a claim to the end of its work, if any work ended.
    pub fn average_execution(&self) -> Option<Duration> {
        let nanos = self.execution_time.as_nanos().checked_div(self.executions.into())?;
        Some(Duration::from_nanos_u128(nanos))
    }
}
