//! Delays between tries.

use std::time::Duration;

use super::Runtime;

/// Exponential back-off with jitter: the step doubles with each try, up to a cap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    first: Duration,
    cap: Duration,
}

impl Backoff {
    /// Steps that start at `first` and grow to `cap`.
    pub const fn new(first: Duration, cap: Duration) -> Self {
        Self { first, cap }
    }

    /// The step after `tries` earlier delays, without jitter.
    pub fn step(&self, tries: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(tries)).min(self.cap)
    }

    /// A random delay between half of the [step](Self::step) and all of it.
    pub fn delay(&self, tries: u32, runtime: &dyn Runtime) -> Duration {
        let step = self.step(tries);
        let [chance, ..] = runtime.random().to_le_bytes();
        step.saturating_sub(step / 512 * u32::from(chance))
    }
}
