//! `cargo xtask chaos`

use std::process::Command;

use anyhow::Result;

use crate::shell;
use crate::workspace::Workspace;

const RELEASE_BUILD: &str = "build --release --package idem-payments --package idem-sim \
                             --features idem-sim/chaos --bin idem-payments --bin idem-chaos";

/// Only with the tests selected does Cargo pick the same features as it did for them.
const TEST_BUILD: &str = "build --workspace --all-features --bins --tests";

/// Crash real processes and stores under retrying clients
#[derive(Debug, clap::Args)]
pub(crate) struct Chaos {
    /// One round of faults on each store, on the build that `cargo xtask test` made
    #[arg(long, conflicts_with = "args")]
    short: bool,
    #[command(flatten)]
    workspace: Workspace,
    /// Stores to run on, `--requests N` and `--kills N`; or `soak`; or `stripe PYTHON`
    #[arg(allow_hyphen_values = true)]
    args: Vec<String>,
}

impl Chaos {
    pub(crate) fn run(&self) -> Result<()> {
        let (build, profile, args): (_, _, &[_]) = if self.short {
            (TEST_BUILD, "debug", &["--requests", "1000", "--kills", "5"])
        } else {
            (RELEASE_BUILD, "release", &[])
        };
        shell::run(&mut self.workspace.cargo(build))?;
        let driver = self.workspace.metadata()?.target_directory.join(profile).join("idem-chaos");
        shell::run(Command::new(driver).args(args).args(&self.args))
    }
}
