//! What became of a request.

use std::time::Duration;

use crate::{Error, Outcome, RecordId};

/// What became of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Handled<T> {
    /// It had no key. `next` ran, and nothing was recorded.
    Passthrough(T),
    /// It was a duplicate, and this is the first call's response.
    Hit(Outcome<T>),
    /// It was new, and `next` ran.
    Miss(Outcome<T>),
    /// The first call is still in progress.
    Conflict(Conflict),
}

/// A duplicate of a call that is in progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict {
    /// The record's id.
    pub id: RecordId,
    /// When to ask again.
    pub retry_after: Duration,
}

impl<T> Handled<T> {
    /// The response, wherever it came from. A conflict is [`Error::InProgress`].
    pub fn into_response(self) -> Result<T, Error> {
        match self {
            Self::Passthrough(value) => Ok(value),
            Self::Hit(outcome) | Self::Miss(outcome) => Ok(outcome.value),
            Self::Conflict(Conflict { id, retry_after }) => {
                Err(Error::InProgress { id, retry_after })
            }
        }
    }

    /// The same answer with `change` applied to its response.
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Handled<U> {
        match self {
            Self::Passthrough(value) => Handled::Passthrough(change(value)),
            Self::Hit(outcome) => Handled::Hit(outcome.map(change)),
            Self::Miss(outcome) => Handled::Miss(outcome.map(change)),
            Self::Conflict(conflict) => Handled::Conflict(conflict),
        }
    }
}
