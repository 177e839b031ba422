//! idem's development tasks, run as `cargo xtask`. Each command is one module.

mod bench;
mod coverage;
mod deps;
mod install;
mod lint;
mod servers;
mod shell;
mod test;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// idem's development tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Bench),
    Coverage(coverage::Coverage),
    Deps(deps::Deps),
    Lint(lint::Lint),
    Test(test::Test),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(bench) => bench.run(),
        Task::Coverage(coverage) => coverage.run(),
        Task::Deps(deps) => deps.run(),
        Task::Lint(lint) => lint.run(),
        Task::Test(test) => test.run(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
