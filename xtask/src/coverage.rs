//! `cargo xtask coverage`

use std::fs;

use anyhow::{Context, Result, ensure};
use idem_harness::Service;
use serde_json::Value;

use crate::servers::Servers;
use crate::workspace::Workspace;
use crate::{install, shell};

const REPORT: &str = "target/coverage.json";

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
        let mut measure = cargo(&format!("{tests} --json --summary-only --output-path {REPORT}"));
        shell::run(measure.args(["--", "--include-ignored"]).envs(servers.environment()))?;
        shell::run(&mut cargo("report --html"))?;

        let report = fs::read(self.workspace.root.join(REPORT))?;
        judge(&serde_json::from_slice(&report)?)
    }
}

fn judge(report: &Value) -> Result<()> {
    let files = report["data"][0]["files"].as_array().context("the report lists no files")?;
    let mut short = Vec::new();
    println!("\n| sources | lines | covered | floor |\n|---|--:|--:|--:|");
    for (folder, floor) in FLOORS {
        let is_inside = |file: &&Value| {
            let name = file["filename"].as_str().unwrap_or_default();
            name.contains(&format!("/{folder}/")) && !name.ends_with("/tests.rs")
        };
        let sum = |what| -> u64 {
            files
                .iter()
                .filter(is_inside)
                .filter_map(|file| file["summary"]["lines"][what].as_u64())
                .sum()
        };
        let (lines, covered) = (sum("count"), sum("covered"));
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
