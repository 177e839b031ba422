//! `cargo xtask bench`

use anyhow::Result;
use idem_harness::Service;

use crate::servers::Servers;
use crate::workspace::Workspace;
use crate::{install, shell};

const PACKAGE: &str = "--release --manifest-path benches/Cargo.toml";

/// Time idem beside its peers, on throwaway servers
#[derive(Debug, clap::Args)]
pub(crate) struct Bench {
    /// Install missing servers and wrk with apt
    #[arg(long)]
    install: bool,
    #[command(flatten)]
    workspace: Workspace,
    /// Rows or groups to run, such as `memory-64` or `layer` [default: all]
    names: Vec<String>,
}

impl Bench {
    pub(crate) fn run(&self) -> Result<()> {
        if self.install {
            install::missing_servers()?;
            install::packages(&["wrk"])?;
        }
        install::require_servers()?;
        shell::run(&mut self.workspace.cargo(&format!("build {PACKAGE}")))?;
        let servers = Servers::start(&Service::ALL)?;
        let mut bench = self.workspace.cargo(&format!("run {PACKAGE} --"));
        shell::run(bench.args(&self.names).envs(servers.environment()))
    }
}
