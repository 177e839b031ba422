mod codec;
mod decisions;
mod model;

use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

use super::{AttemptId, Fence, Open, Phase, Terms};
use crate::Fingerprint;

const LEASE: Duration = Duration::from_secs(30);
const RETENTION: Duration = Duration::from_secs(100);

fn request(number: u8) -> Fingerprint {
    Fingerprint::from_digest([number; 32])
}

/// The record of attempt 1 at request 1, with fence 5.
fn open(phase: Phase) -> Open<'static> {
    let terms = Terms {
        fingerprint: request(1),
        attempt: AttemptId(1),
        fence: Fence(5),
        lease: LEASE,
        retention: RETENTION,
        elapsed: Duration::ZERO,
        reconciles: 0,
    };
    Open { phase, terms, operation: "charge", note: "order 7" }
}

fn seeded() -> Config {
    let rng_seed = RngSeed::Fixed(1);
    Config { cases: 1000, rng_seed, failure_persistence: None, ..Config::default() }
}
