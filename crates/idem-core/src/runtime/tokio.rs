//! The runtime port on Tokio.

use std::time::{Duration, Instant, SystemTime};

use super::{BoxFuture, Runtime};

/// The Tokio runtime that the calling task is on. It follows `tokio::time::pause`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tokio;

impl Runtime for Tokio {
    fn now(&self) -> Instant {
        tokio::time::Instant::now().into_std()
    }

    fn system_time(&self) -> SystemTime {
        SystemTime::now()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        // Losing the task is as safe as a crash: the lease lapses and the outcome is unknown.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(task);
        }
    }
}
