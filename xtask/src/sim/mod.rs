//! `cargo xtask sim`

mod bugs;
mod planted;

use anyhow::Result;

use crate::shell;
use crate::workspace::Workspace;

/// Simulate nodes that share a store, under faults, from one seed
#[derive(Debug, clap::Args)]
pub(crate) struct Sim {
    /// Plant each of a list of bugs in a copy of the core, and check that the simulation finds it
    #[arg(long, conflicts_with = "args")]
    planted: bool,
    #[command(flatten)]
    workspace: Workspace,
    /// `--schedules N` (100,000), `--seed N` (random), and `--trace` to print that seed's events
    #[arg(allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Sim {
    pub(crate) fn run(&self) -> Result<()> {
        if self.planted {
            return planted::check(&self.workspace);
        }
        let mut sim = self.workspace.cargo("run --release --package idem-sim --bin idem-sim --");
        shell::run(sim.args(&self.args))
    }
}
