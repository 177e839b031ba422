//! What a schedule reports.

use std::{collections::BTreeMap, fmt};

/// The result of one schedule.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// The first rule that was broken. The schedule stops there.
    pub violation: Option<Violation>,
    /// The faults that struck, and the paths that were taken.
    pub tally: Tally,
    /// A line for each event, if they were asked for.
    pub trace: Vec<String>,
}

/// A broken rule.
#[derive(Debug, PartialEq, Eq)]
pub struct Violation {
    /// Which rule.
    pub rule: Rule,
    /// What was seen.
    pub detail: String,
}

/// What every schedule must keep to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// Work starts again only after a statement that it did not happen, or after its retention.
    AtMostOnce,
    /// All callers of a key see one outcome, and it is the true one.
    OneOutcome,
    /// Only the holder of a record changes it.
    NoStaleWrite,
    /// A call is answered only from calls with its own operation, scope and key.
    ScopesApart,
    /// Once the faults stop, every key gets its result and every task ends.
    Settles,
    /// The guard panics only to pass on the work's panic.
    NoPanic,
}

/// How often each kind of event happened.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Rule {
    pub(crate) fn require(self, holds: bool, detail: impl fmt::Display) -> Result<(), Violation> {
        if holds { Ok(()) } else { Err(self.broken(detail)) }
    }

    pub(crate) fn broken(self, detail: impl fmt::Display) -> Violation {
        Violation { rule: self, detail: detail.to_string() }
    }
}

impl Tally {
    /// How often `event` happened.
    pub fn get(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or_default()
    }

    /// Adds the counts of another schedule.
    pub fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(event, count)| self.add(event, *count));
    }

    pub(crate) fn add(&mut self, event: &'static str, count: u64) {
        *self.0.entry(event).or_default() += count;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(event, count)| writeln!(f, "{count:>12}  {event}"))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.rule, self.detail)
    }
}
