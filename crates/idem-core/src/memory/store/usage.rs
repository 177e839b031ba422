//! What a memory store holds, against its limits.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::store::RecordId;

/// Counts users' records. The guard's own check value is left out, so that `len` and the limits
/// mean what a user expects.
#[derive(Debug)]
#[repr(align(128))]
pub(super) struct Usage {
    records: AtomicUsize,
    bytes: AtomicUsize,
    max_records: usize,
    max_bytes: usize,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Full {
    #[error("the memory store has reached its limit of {0} records")]
    Records(usize),
    #[error("the memory store has reached its limit of {0} bytes")]
    Bytes(usize),
}

impl Usage {
    pub(super) fn new(max_records: usize, max_bytes: usize) -> Self {
        Self { records: AtomicUsize::new(0), bytes: AtomicUsize::new(0), max_records, max_bytes }
    }

    pub(super) fn records(&self) -> usize {
        self.records.load(Relaxed)
    }

    /// Counts a new record of `len` bytes, if there is room.
    pub(super) fn admit(&self, id: &RecordId, len: usize) -> Result<(), Full> {
        if *id == RecordId::SECRET_CHECK {
            return Ok(());
        }
        let records = self.records.fetch_add(1, Relaxed) + 1;
        let bytes = self.bytes.fetch_add(len, Relaxed) + len;
        let full = if records > self.max_records {
            Full::Records(self.max_records)
        } else if bytes > self.max_bytes {
            Full::Bytes(self.max_bytes)
        } else {
            return Ok(());
        };
        self.release(id, len);
        Err(full)
    }

    pub(super) fn resize(&self, id: &RecordId, from: usize, to: usize) {
        if *id != RecordId::SECRET_CHECK {
            self.bytes.fetch_add(to.wrapping_sub(from), Relaxed);
        }
    }

    pub(super) fn release(&self, id: &RecordId, len: usize) {
        if *id != RecordId::SECRET_CHECK {
            self.records.fetch_sub(1, Relaxed);
            self.bytes.fetch_sub(len, Relaxed);
        }
    }
}
