//! One lock's share of the counters: a ring of buckets, one for each step of the window.

use super::{Counts, Snapshot};

pub(super) const BUCKETS: usize = 30;

#[derive(Default)]
pub(super) struct Stripe {
    buckets: [Bucket; BUCKETS],
    /// What the buckets held before they were used again.
    retired: Counts,
}

#[derive(Default)]
struct Bucket {
    step: u64,
    counts: Counts,
}

impl Stripe {
    /// The counters for what happens in `step`.
    #[expect(clippy::cast_possible_truncation, reason = "the remainder is below `BUCKETS`")]
    pub(super) fn at(&mut self, step: u64) -> &mut Counts {
        let bucket = &mut self.buckets[(step % BUCKETS as u64) as usize];
        if bucket.step < step {
            self.retired.add(&bucket.counts);
            *bucket = Bucket { step, counts: Counts::default() };
        }
        &mut bucket.counts
    }

    pub(super) fn add_to(&self, snapshot: &mut Snapshot, step: u64) {
        snapshot.total.add(&self.retired);
        for bucket in &self.buckets {
            snapshot.total.add(&bucket.counts);
            if step.saturating_sub(bucket.step) < BUCKETS as u64 {
                snapshot.recent.add(&bucket.counts);
            }
        }
    }
}
