//! One key's versions, and every decision about them, with no I/O.

use std::{collections::VecDeque, num::NonZeroU16, time::SystemTime};

use crate::{Fingerprint, Payload};

/// How many writes back a writer can still tell whether its own landed.
const TRAIL: usize = 32;

/// What to do when a key's latest version has another fingerprint.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strategy {
    /// Change nothing, and return [`Error::VersionConflict`](crate::Error::VersionConflict).
    #[default]
    Reject,
    /// Put the new version in the latest one's place, under the next number.
    Overwrite,
    /// Add the new version after the latest.
    Append,
}

/// How far the request of a version got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// It has not ended.
    Pending = 1,
    /// It took effect.
    Succeeded = 2,
    /// It failed.
    Failed = 3,
}

/// One entry of a history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Version {
    /// 1 for the first, and one more for each write.
    pub number: u64,
    /// The request's fingerprint, as stored. With a secret it is not the one that was given.
    pub fingerprint: Fingerprint,
    /// The response. [`Payload::decode`] gives it back its type.
    pub response: Payload,
    /// How far the request got.
    pub status: Status,
    /// When it was recorded, by its writer's calendar, to the millisecond.
    pub recorded_at: SystemTime,
}

/// What [`record`](super::VersionedKey::record) did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recorded {
    /// The number of the version that holds what was given.
    pub number: u64,
    /// How it got there.
    pub change: Change,
}

/// How a history changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The version was added.
    Added,
    /// The version took the latest one's place.
    Overwrote,
    /// The latest version said all of this already, and nothing was written.
    Unchanged,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct History {
    /// Oldest first.
    pub(super) versions: VecDeque<Version>,
    /// The writers' tokens for the latest numbers, newest first. They outlast pruned versions.
    pub(super) trail: VecDeque<u64>,
}

impl History {
    /// Takes in `new`, whose number it sets, or returns the version that `new` conflicts with.
    pub(super) fn record(
        &mut self,
        new: &Version,
        writer: u64,
        strategy: Strategy,
        max_versions: NonZeroU16,
    ) -> Result<Recorded, Version> {
        let (mut number, mut change) = (1, Change::Added);
        if let Some(latest) = self.versions.back() {
            number = latest.number.saturating_add(1);
            if latest.fingerprint == new.fingerprint {
                if (latest.status, &latest.response) == (new.status, &new.response) {
                    return Ok(Recorded { number: latest.number, change: Change::Unchanged });
                }
            } else if strategy == Strategy::Reject {
                return Err(latest.clone());
            } else if strategy == Strategy::Overwrite {
                change = Change::Overwrote;
                self.versions.pop_back();
            }
        }
        self.versions.push_back(Version { number, ..new.clone() });
        self.versions.drain(..self.versions.len().saturating_sub(max_versions.get().into()));
        self.trail.push_front(writer);
        self.trail.truncate(TRAIL);
        Ok(Recorded { number, change })
    }

    /// Whether `writer` made version `number`, or `None` if that was too many writes ago to tell.
    pub(super) fn was_written_by(&self, number: u64, writer: u64) -> Option<bool> {
        let latest = self.versions.back().map_or(0, |version| version.number);
        let Some(writes_ago) = latest.checked_sub(number) else { return Some(false) };
        Some(*self.trail.get(usize::try_from(writes_ago).ok()?)? == writer)
    }
}
