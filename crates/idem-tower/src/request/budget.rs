//! Bounds the memory that all of a layer's request bodies take together.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;

/// A body up to this size is not counted. Its connection's own buffers are as large, and small
/// requests go on while large ones have used the budget up.
const UNCOUNTED: usize = 16 << 10;

/// The bytes in use. Clones share the count.
#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// One body's part of a budget, until it is dropped.
#[derive(Default)]
pub(super) struct Share(Option<(Budget, usize)>);

struct Counted {
    data: Bytes,
    _share: Share,
}

impl Share {
    /// Grows to `size`, and returns whether the budget's total is still within `limit`.
    pub(super) fn grow(&mut self, size: usize, budget: &Budget, limit: usize) -> bool {
        if size <= UNCOUNTED {
            return true;
        }
        let (_, held) = self.0.get_or_insert_with(|| (budget.clone(), 0));
        let more = size - std::mem::replace(held, size);
        more == 0 || budget.0.fetch_add(more, Relaxed) + more <= limit
    }

    /// Keeps the share for as long as anyone holds `data`.
    pub(super) fn attach(self, data: Bytes) -> Bytes {
        if self.0.is_none() { data } else { Bytes::from_owner(Counted { data, _share: self }) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Some((budget, held)) = &self.0 {
            budget.0.fetch_sub(*held, Relaxed);
        }
    }
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}
