//! Tests of what surrounds the guard: locks, key versions, the cache, middleware and metrics.
//!
//! Most run on Tokio's paused clock, which jumps ahead whenever every task sleeps.

mod cache;
mod flaky;
mod locked_calls;
mod locks;
mod metrics;
mod middleware;
mod versions;

use std::time::Duration;

use idem_core::identity::Secret;

const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn secret() -> Secret {
    Secret::new("0123456789abcdef").unwrap()
}
