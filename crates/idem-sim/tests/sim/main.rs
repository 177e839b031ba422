//! The quick batch of schedules, and the simulation's own claims.

use idem_sim::{Fault, Tally, simulate, trace};

/// Paths that only some races reach. A batch that misses one has stopped testing it.
const RARE_PATHS: [&str; 9] = [
    "answer: not yet recorded",
    "answer: too late to record",
    "answer: mismatch",
    "write: renewal",
    "write: takeover",
    "write: withdrawal ahead of its claim",
    "reconciled",
    "resolved by hand",
    "purged",
];

#[test]
fn the_promise_holds_under_every_fault() {
    let mut tally = Tally::default();
    for seed in 0..3000 {
        let run = simulate(seed);
        assert_eq!(run.violation, None, "see `cargo xtask sim --seed {seed} --trace`");
        tally.merge(&run.tally);
    }
    for event in Fault::ALL.iter().map(|fault| fault.name()).chain(RARE_PATHS) {
        assert!(tally.get(event) >= 50, "`{event}` is too rare:\n{tally}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..200 {
        let run = trace(seed);
        assert_eq!(run, trace(seed), "seed {seed}");
        assert_eq!(run.tally, simulate(seed).tally, "tracing changed seed {seed}");
        assert_ne!(run.trace, trace(seed + 1).trace, "seed {seed}");
    }
}
