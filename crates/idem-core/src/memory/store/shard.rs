//! One lock's share of a memory store.
//!
//! Records sit in a slab, and the hash table and expiry queue hold 4-byte slot numbers. A table
//! of whole records would waste up to half of its space.

use std::{cmp::Reverse, collections::BinaryHeap, hash::BuildHasher, time::Duration};

use bytes::Bytes;
use hashbrown::{DefaultHashBuilder, HashTable};
use slab::Slab;

use super::usage::Usage;
use crate::store::{Entry, Lifetime, RecordId, Revision, Stored};

/// Nanoseconds since the store was made.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Nanos(u64);

impl From<Duration> for Nanos {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

/// A lifetime in eight bytes: when the record expires or, above `UNRESOLVED`, when an unresolved
/// record was written. No clock reaches that mark, so only the first kind ever expires.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stamp(u64);

impl Stamp {
    const UNRESOLVED: u64 = 1 << 63;
    const KEPT: u64 = Self::UNRESOLVED - 1;

    fn new(lifetime: Lifetime, now: Nanos) -> Self {
        Self(match lifetime {
            Lifetime::Unresolved => Self::UNRESOLVED | now.0,
            Lifetime::Expires(ttl) => now.0.saturating_add(Nanos::from(ttl).0).min(Self::KEPT),
            Lifetime::Kept => Self::KEPT,
        })
    }

    fn expires(self) -> bool {
        self.0 < Self::KEPT
    }

    fn has_expired(self, now: Nanos) -> bool {
        self.0 <= now.0
    }

    fn unresolved_since(self) -> Option<u64> {
        self.0.checked_sub(Self::UNRESOLVED)
    }
}

/// One cache line.
#[repr(align(64))]
struct Record {
    id: RecordId,
    revision: Revision,
    stamp: Stamp,
    bytes: Box<[u8]>,
}

/// A reminder to look at a slot, which may have been rewritten since.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
struct Due {
    at: Stamp,
    slot: u32,
}

#[derive(Default)]
pub(super) struct Shard {
    index: HashTable<u32>,
    records: Slab<Record>,
    expiries: BinaryHeap<Reverse<Due>>,
    /// Seeded at random: callers choose keys, and could search for digests that collide.
    hasher: DefaultHashBuilder,
}

impl Shard {
    /// The slot of the live record under `id`. An expired one is removed on the way.
    pub(super) fn find(&mut self, id: &RecordId, now: Nanos, usage: &Usage) -> Option<u32> {
        let slot = *self.index.find(hash(&self.hasher, id), |&slot| self.at(slot).id == *id)?;
        if self.at(slot).stamp.has_expired(now) {
            self.remove(slot, usage);
            return None;
        }
        Some(slot)
    }

    pub(super) fn revision(&self, slot: u32) -> Revision {
        self.at(slot).revision
    }

    pub(super) fn read(&self, slot: u32, now: Nanos) -> Stored {
        let record = self.at(slot);
        let age = |since| Duration::from_nanos(now.0.saturating_sub(since));
        Stored {
            revision: record.revision,
            bytes: Bytes::from(record.bytes.clone()),
            age: record.stamp.unresolved_since().map(age),
        }
    }

    /// Adds a record that `usage` has admitted.
    pub(super) fn insert(&mut self, id: &RecordId, entry: Entry<'_>, now: Nanos) {
        let stamp = Stamp::new(entry.lifetime, now);
        let record = Record { id: *id, revision: entry.revision, stamp, bytes: entry.bytes.into() };
        let slot = slot_number(self.records.insert(record));
        let rehash = |&slot: &u32| hash(&self.hasher, &self.records[slot as usize].id);
        self.index.insert_unique(hash(&self.hasher, id), slot, rehash);
        self.remind(slot, stamp);
    }

    pub(super) fn replace(&mut self, slot: u32, entry: Entry<'_>, now: Nanos, usage: &Usage) {
        let stamp = Stamp::new(entry.lifetime, now);
        let record = &mut self.records[slot as usize];
        usage.resize(&record.id, record.bytes.len(), entry.bytes.len());
        record.revision = entry.revision;
        record.stamp = stamp;
        record.bytes = entry.bytes.into();
        self.remind(slot, stamp);
    }

    pub(super) fn remove(&mut self, slot: u32, usage: &Usage) {
        let record = self.records.remove(slot as usize);
        if let Ok(entry) = self.index.find_entry(hash(&self.hasher, &record.id), |&s| s == slot) {
            entry.remove();
        }
        usage.release(&record.id, record.bytes.len());
    }

    /// Removes up to `limit` expired records, and returns how many.
    pub(super) fn sweep(&mut self, now: Nanos, limit: usize, usage: &Usage) -> usize {
        let mut removed = 0;
        while removed < limit
            && let Some(&Reverse(Due { at, slot })) = self.expiries.peek()
            && at.has_expired(now)
        {
            self.expiries.pop();
            if self.records.get(slot as usize).is_some_and(|record| record.stamp.has_expired(now)) {
                self.remove(slot, usage);
                removed += 1;
            }
        }
        removed
    }

    /// The unresolved records from `first_slot` on.
    pub(super) fn unresolved(&self, first_slot: u32) -> impl Iterator<Item = (u32, RecordId)> {
        (first_slot..slot_number(self.records.capacity())).filter_map(|slot| {
            let record = self.records.get(slot as usize)?;
            record.stamp.unresolved_since().map(|_| (slot, record.id))
        })
    }

    fn at(&self, slot: u32) -> &Record {
        &self.records[slot as usize]
    }

    fn remind(&mut self, slot: u32, at: Stamp) {
        if !at.expires() {
            return;
        }
        self.expiries.push(Reverse(Due { at, slot }));
        // Rewriting a record leaves its old reminder behind. Start afresh when those dominate.
        if self.expiries.len() > 2 * self.records.capacity() {
            let expiring = self.records.iter().filter(|(_, record)| record.stamp.expires());
            self.expiries = expiring
                .map(|(slot, record)| Reverse(Due { at: record.stamp, slot: slot_number(slot) }))
                .collect();
        }
    }
}

fn hash(hasher: &DefaultHashBuilder, id: &RecordId) -> u64 {
    let (halves, _) = id.as_bytes().as_chunks();
    hasher.hash_one(u128::from_ne_bytes(halves[0]) ^ u128::from_ne_bytes(halves[1]))
}

fn slot_number(slot: usize) -> u32 {
    u32::try_from(slot).expect("memory runs out before a shard has 2^32 slots")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rewriting_one_record_does_not_grow_the_expiry_queue() {
        let (mut shard, usage) = (Shard::default(), Usage::new(1, 1));
        let id = RecordId::from_bytes([7; 32]);
        let lifetime = Lifetime::Expires(Duration::from_secs(1));
        let entry = Entry { revision: Revision(1), bytes: b"", lifetime };
        usage.admit(&id, 0).unwrap();
        shard.insert(&id, entry, Nanos(0));

        for now in 0..1000 {
            shard.replace(0, entry, Nanos(now), &usage);
        }

        assert!(shard.expiries.len() < 10);
        assert_eq!(shard.sweep(Nanos(1_000_000_998), 10, &usage), 0);
        assert_eq!(shard.sweep(Nanos(1_000_000_999), 10, &usage), 1);
    }
}
