//! idem's development tasks, run as `cargo xtask`. Each command is one module.

mod bench;
mod chaos;
mod coverage;
mod deps;
mod install;
mod lint;
mod servers;
mod shell;
mod sim;
mod test;
mod workspace;

use std::process::ExitCode;

use clap::Parser;

/// idem's development tasks.
#[derive(Debug, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    Bench(bench::Bench),
    Chaos(chaos::Chaos),
    Coverage(coverage::Coverage),
    Deps(deps::Deps),
    Lint(lint::Lint),
    Sim(sim::Sim),
    Test(test::Test),
}

fn main() -> ExitCode {
    let outcome = match Task::parse() {
        Task::Bench(bench) => bench.run(),
        Task::Chaos(chaos) => chaos.run(),
        Task::Coverage(coverage) => coverage.run(),
        Task::Deps(deps) => deps.run(),
        Task::Lint(lint) => lint.run(),
        Task::Sim(sim) => sim.run(),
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
