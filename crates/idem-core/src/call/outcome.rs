//! What typed work returns, and what its caller gets.

use serde::{Deserialize, Serialize};

use crate::{BoxError, RecordId, Recording};

/// How work fails. `?` turns any error into [`Unknown`](Self::Unknown), the only safe guess.
#[derive(Debug)]
pub enum Failure<E = Never> {
    /// It failed for good, as with a declined card. The error is stored and replayed.
    Final(E),
    /// It did not take effect and no longer can. The key is freed, and a retry runs.
    NotExecuted(BoxError),
    /// It may or may not have taken effect, as after a timeout.
    Unknown(BoxError),
}

/// The final error of work that has none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Never {}

impl<E> Failure<E> {
    /// States that the work did not take effect. Suits `map_err`.
    pub fn not_executed(error: impl Into<BoxError>) -> Self {
        Self::NotExecuted(error.into())
    }
}

impl<E, X: Into<BoxError>> From<X> for Failure<E> {
    fn from(error: X) -> Self {
        Self::Unknown(error.into())
    }
}

/// A result, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// What the work returned, in this call or an earlier one.
    pub value: T,
    /// Which of the two it was.
    pub origin: Origin,
    /// The record's id.
    pub id: RecordId,
}

/// Where an [`Outcome`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The work ran in this call.
    Executed(Recording),
    /// The work ran in an earlier call.
    Replayed,
}

impl<T> Outcome<T> {
    /// Whether the work ran in an earlier call.
    pub fn is_replay(&self) -> bool {
        self.origin == Origin::Replayed
    }

    /// Whether the store holds this ending. Acknowledge a message only then.
    pub fn is_recorded(&self) -> bool {
        matches!(self.origin, Origin::Replayed | Origin::Executed(Recording::Recorded))
    }

    /// The same outcome with `change` applied to its value.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Outcome<U> {
        Outcome { value: change(self.value), origin: self.origin, id: self.id }
    }
}
