//! Runs the rows and figures that are asked for.

use std::path::PathBuf;

use clap::Parser;
use idem_bench::{report::Report, rows};

/// Times idem beside its peers. `cargo xtask bench` starts the servers and runs this.
#[derive(Parser)]
struct Args {
    /// Rows or groups to run, such as `memory-64` or `layer` [default: all]
    names: Vec<String>,
    /// Where to write the results
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut report = Report::new(args.names);
    for group in rows::GROUPS {
        group(&mut report)?;
    }
    report.finish(&args.out)
}
