//! Runs a batch of schedules. `cargo xtask sim` builds and starts it.

use std::{process::ExitCode, time::Instant};

use clap::Parser;
use idem_sim::Tally;

/// The exit code for a broken rule. Neither a panic nor a usage error has it.
const VIOLATION: u8 = 3;

/// Simulate nodes that share a store, under faults
#[derive(Parser)]
#[command(bin_name = "cargo xtask sim")]
struct Args {
    /// The first schedule's seed; the others follow it [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// How many schedules to run
    #[arg(long, default_value_t = 100_000)]
    schedules: u64,
    /// Run only the first schedule, and print each event
    #[arg(long, requires = "seed")]
    trace: bool,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let first = args.seed.unwrap_or_else(rand::random);
    let schedules = if args.trace { 1 } else { args.schedules };
    println!("{schedules} schedules from seed {first}");

    let (started, mut tally) = (Instant::now(), Tally::default());
    for seed in (0..schedules).map(|index| first.wrapping_add(index)) {
        let run = if args.trace { idem_sim::trace(seed) } else { idem_sim::simulate(seed) };
        for line in &run.trace {
            println!("{line}");
        }
        if let Some(violation) = run.violation {
            println!("Seed {seed} broke {violation}");
            println!("See how: cargo xtask sim --seed {seed} --trace");
            return ExitCode::from(VIOLATION);
        }
        tally.merge(&run.tally);
    }
    println!("{tally}No rule was broken ({:.1?})", started.elapsed());
    ExitCode::SUCCESS
}
