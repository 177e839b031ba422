//! A deterministic simulation of several nodes that share one store.
//!
//! The guards and the memory store are the real ones. Their clocks, tasks, random numbers and
//! network are simulated, and one seed decides all of them: which faults strike, where, and in
//! which order tasks run. A schedule checks safety under faults, and then progress without them.
//!
//! ```
//! let run = idem_sim::simulate(7);
//! assert_eq!(run.violation, None);
//! ```
//!
//! A seed names the same schedule only for the same code. To see what happened in one:
//!
//! ```
//! for line in idem_sim::trace(7).trace {
//!     println!("{line}");
//! }
//! ```

mod audit;
mod clock;
mod database;
mod executor;
mod fault;
mod journal;
mod network;
mod node;
mod payment;
mod reconciler;
mod schedule;
mod world;

pub use self::{
    fault::Fault,
    journal::{Rule, Run, Tally, Violation},
};

/// Runs the schedule of `seed`.
pub fn simulate(seed: u64) -> Run {
    schedule::run(seed, false)
}

/// Runs the schedule of `seed`, and keeps a line for each event.
pub fn trace(seed: u64) -> Run {
    schedule::run(seed, true)
}
