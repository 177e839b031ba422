//! Tests the promise on real processes and servers. `cargo xtask chaos` builds and starts it.

mod backend;
mod client;
mod crash;
mod fleet;
mod payment;
mod soak;
mod stripe;
mod traffic;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo xtask chaos", args_conflicts_with_subcommands = true)]
struct Args {
    #[command(subcommand)]
    other: Option<Other>,
    #[command(flatten)]
    crash: crash::Crash,
}

#[derive(Subcommand)]
enum Other {
    Soak(soak::Soak),
    Stripe(stripe::Stripe),
}

fn main() -> Result<()> {
    let Args { other, crash } = Args::parse();
    match other {
        None => crash.run(),
        Some(Other::Soak(soak)) => soak::run(soak),
        Some(Other::Stripe(stripe)) => stripe.run(),
    }
}
