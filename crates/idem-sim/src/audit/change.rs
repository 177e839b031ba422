//! Which changes to a record are lawful.

use std::{fmt, sync::Arc, time::Duration};

use idem_core::{
    AttemptId, RecordId, Replay,
    reconcile::{
        Snapshot::{self, Finished, Released, Unresolved as Open},
        Status, Unresolved,
    },
};

use super::Audit;
use crate::{Rule, Violation, clock::Host};

/// A write that landed.
pub(crate) struct Change<'a> {
    pub(crate) id: RecordId,
    pub(crate) before: Option<Snapshot>,
    pub(crate) after: Option<Snapshot>,
    pub(crate) sender: &'a Arc<Host>,
    /// By the store's clock.
    pub(crate) at: Duration,
}

impl Audit {
    pub(crate) fn changed(&mut self, change: &Change<'_>) -> Result<(), Violation> {
        let is_lawful = match (&change.before, &change.after) {
            (None, Some(Open(new))) => {
                let facts = self.facts(new.attempt);
                facts.is_revived = facts.claimant.replace(change.sender.clone()).is_some();
                true
            }
            (Some(Released(fence)), Some(Open(new))) => {
                let facts = self.facts(new.attempt);
                facts.is_revived = facts.claimant.replace(change.sender.clone()).is_some();
                new.fence > *fence
            }
            // A withdrawal that forestalls its claim.
            (None, Some(Released(_))) => true,
            (Some(Released(old)), Some(Released(new))) => new > old,
            (Some(Open(old)), Some(Open(new))) => {
                old.attempt == new.attempt
                    && (self.facts(old.attempt).is_revived || keeps_to_the_lease(old, new))
            }
            (Some(Open(old)), Some(Released(fence))) => {
                let facts = self.facts(old.attempt);
                facts.is_released = true;
                Rule::AtMostOnce.require(
                    facts.is_void || facts.work.is_none() || *fence != old.fence,
                    format_args!("nobody stated that the work did not happen: {change}"),
                )?;
                *fence == old.fence
            }
            (Some(Open(old)), Some(Finished(result))) => {
                self.recorded(result, change)? == old.attempt
            }
            // The owner's clock says that no retention can have passed, and the store's that it has.
            (None, Some(Finished(result))) => self.recorded(result, change).map(|_| true)?,
            (Some(Finished(_)), _) | (Some(Released(_)), Some(Finished(_))) | (_, None) => false,
        };
        Rule::NoStaleWrite.require(is_lawful, change)
    }

    /// Takes note of a saved result, and returns the attempt that it came from.
    fn recorded(&mut self, result: &Replay, change: &Change<'_>) -> Result<AttemptId, Violation> {
        let outcome = result.decode().map_err(|error| Rule::OneOutcome.broken(error))?;
        let number = self.maker_of(outcome.value)?;
        let facts = &mut self.attempts[number];
        Rule::ScopesApart.require(facts.work.is_some_and(|(_, id)| id == change.id), change)?;
        facts.recorded_at.get_or_insert(change.at);
        Ok(facts.id)
    }
}

/// Nobody takes a live lease, and whoever has lost one to a reconciler writes no more.
fn keeps_to_the_lease(old: &Unresolved, new: &Unresolved) -> bool {
    let is_taken = new.reconciles > old.reconciles;
    old.fence == new.fence
        && new.reconciles >= old.reconciles
        && (!is_taken || old.status == Status::Unknown)
}

impl Change<'_> {
    /// Its name in a tally.
    pub(crate) fn kind(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, Some(Open(_))) => "write: claim",
            (Some(Released(_)), Some(Open(_))) => "write: takeover",
            (Some(Open(_)), Some(Open(new))) => match new.status {
                Status::Running => "write: renewal",
                Status::Reconciling => "write: reconciler's lease",
                Status::Unknown => "write: unknown",
            },
            (Some(Open(_)), Some(Released(_))) => "write: release",
            (_, Some(Released(_))) => "write: withdrawal ahead of its claim",
            (None, Some(Finished(_))) => "write: result after its record expired",
            (_, Some(Finished(_))) => "write: result",
            _ => "write: other",
        }
    }
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] = [&self.before, &self.after].map(|snapshot| match snapshot {
            None => "absent".into(),
            Some(Released(fence)) => format!("released at fence {fence}"),
            Some(Finished(result)) => {
                format!("finished with {:?}", result.payload.decode::<usize>().ok())
            }
            Some(Open(Unresolved { status, attempt, fence, reconciles, .. })) => {
                let attempt = attempt.to_string();
                format!("{status:?} (attempt {attempt:.6}, fence {fence}, {reconciles} reconciles)")
            }
        });
        write!(f, "{} took {:.6} from {before} to {after}", self.sender.name, self.id.to_string())
    }
}
