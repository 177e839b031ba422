//! `cargo xtask coverage`

use std::fs;

use anyhow::{Context, Result, ensure};
use idem_harness::Service;

use crate::servers::Servers;
use crate::workspace::Workspace;
use crate::{install, shell};

const REPORT: &str = "target/coverage.lcov";

/// Each folder of sources, and the percentage of its lines that the tests must run.
const FLOORS: [(&str, u64); 11] = [
    ("idem-core/src/state", 100),
    ("idem-core/src/identity", 100),
    ("idem-core/src/fingerprint", 100),
    ("idem-core/src/canonical", 100),
    ("idem-core/src", 95),
    ("idem-tower/src", 95),
    ("idem-redis/src", 95),
    ("idem-sql/src", 95),
    ("idem-amqp/src", 95),
    ("idem-otel/src", 95),
    ("idem-testkit/src", 95),
];

/// Report the line coverage of the library crates, and fail if one is under its floor
#[derive(Debug, clap::Args)]
#[command(after_help = "\
It needs cargo-llvm-cov, and LLVM's tools at the version that `rustc -vV` names: either
`rustup component add llvm-tools`, or your system's in LLVM_COV and LLVM_PROFDATA.")]
pub(crate) struct Coverage {
    #[command(flatten)]
    workspace: Workspace,
}

impl Coverage {
    pub(crate) fn run(&self) -> Result<()> {
        let cargo = |args: &str| self.workspace.cargo(&format!("llvm-cov {args}"));
        shell::run(&mut cargo("--version")).context("run `cargo install cargo-llvm-cov`")?;
        install::require_servers()?;
        let servers = Servers::start(&Service::ALL)?;

        let tests = "--workspace --all-features --exclude xtask --exclude idem-harness";
        let mut measure = cargo(&format!("{tests} --lcov --output-path {REPORT}"));
        shell::run(measure.args(["--", "--include-ignored"]).envs(servers.environment()))?;
        shell::run(&mut cargo("report --html"))?;

        judge(&fs::read_to_string(self.workspace.root.join(REPORT))?)
    }
}

/// LCOV counts a line of generic code once, where LLVM's summary counts its best instance.
fn judge(lcov: &str) -> Result<()> {
    let mut short = Vec::new();
    println!("\n| sources | lines | covered | floor |\n|---|--:|--:|--:|");
    for (folder, floor) in FLOORS {
        let files = lcov.split("SF:").filter_map(|file| file.split_once('\n'));
        let inside = files.filter(|(name, _)| {
            name.contains(&format!("/{folder}/")) && !name.ends_with("/tests.rs")
        });
        let runs = inside.flat_map(|(_, data)| data.lines()).filter(|line| line.starts_with("DA:"));
        let (lines, covered) = runs.fold((0, 0), |(lines, covered): (u64, u64), line| {
            (lines + 1, covered + u64::from(!line.ends_with(",0")))
        });
        let permille = (covered * 1000)
            .checked_div(lines)
            .with_context(|| format!("{folder} has no lines"))?;
        println!("| `{folder}` | {lines} | {}.{}% | {floor}% |", permille / 10, permille % 10);
        if permille < floor * 10 {
            short.push(folder);
        }
    }
    ensure!(short.is_empty(), "under the floor: {}", short.join(", "));
    Ok(())
}
