//! `cargo xtask test`

use std::process::Command;

use anyhow::Result;
use idem_harness::Service;

use crate::servers::Servers;
use crate::workspace::Workspace;
use crate::{install, shell};

/// Run every test, on throwaway servers
#[derive(Debug, clap::Args)]
#[command(after_help = "\
To use a server of your own, set TEST_REDIS_URL, TEST_DATABASE_URL (PostgreSQL), TEST_MYSQL_URL
or TEST_AMQP_URL. To start another program, such as valkey-server, set TEST_REDIS_SERVER,
TEST_POSTGRES_SERVER, TEST_MYSQL_SERVER or TEST_AMQP_SERVER.")]
pub(crate) struct Test {
    /// Install missing servers with apt
    #[arg(long)]
    install: bool,
    #[command(flatten)]
    workspace: Workspace,
    /// Arguments for `cargo test`, such as `-p idem-redis restart -- --nocapture`
    #[arg(last = true)]
    args: Vec<String>,
}

impl Test {
    pub(crate) fn run(&self) -> Result<()> {
        if self.install {
            install::missing_servers()?;
        }
        install::require_servers()?;
        let servers = Servers::start(&Service::ALL)?;
        shell::run(self.cargo_test().envs(servers.environment()))
    }

    fn cargo_test(&self) -> Command {
        let mut parts = self.args.splitn(2, |arg| arg == "--");
        let for_cargo = parts.next().unwrap_or_default();
        let for_tests = parts.next().unwrap_or_default();

        let mut cargo = self.workspace.cargo("test --all-features");
        if !for_cargo.iter().any(|arg| selects_packages(arg)) {
            cargo.arg("--workspace");
        }
        cargo.args(for_cargo).args(["--", "--include-ignored"]).args(for_tests);
        cargo
    }
}

fn selects_packages(arg: &str) -> bool {
    ["-p", "--package", "--workspace"].iter().any(|flag| arg.starts_with(flag))
}
