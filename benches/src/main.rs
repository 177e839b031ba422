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
    #[arg(long, hide = true)]
    footprint_of: Option<String>,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    if let Some(library) = args.footprint_of {
        println!("{}", rows::footprint::measure(&library)?);
        return Ok(());
    }
    let mut report = Report::new(args.names);
    // What was measured before a failure is still written.
    let outcome = rows::GROUPS.iter().try_for_each(|group| group(&mut report));
    report.finish(&args.out).and(outcome)
}
