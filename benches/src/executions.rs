//! Counts how often work ran, so that every round can assert one execution for each key.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A counter for each thread: a shared one would be the slowest part of some rows.
#[repr(align(128))]
struct Counter(AtomicUsize);

static COUNTERS: [Counter; 16] = [const { Counter(AtomicUsize::new(0)) }; 16];
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static MINE: &'static Counter = &COUNTERS[THREADS.fetch_add(1, Relaxed) % COUNTERS.len()];
}

/// Call this from the guarded work.
pub fn record() {
    MINE.with(|counter| counter.0.fetch_add(1, Relaxed));
}

/// The executions since the last call.
pub fn take() -> usize {
    COUNTERS.iter().map(|counter| counter.0.swap(0, Relaxed)).sum()
}
