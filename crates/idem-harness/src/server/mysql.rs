use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use rustix::process::geteuid;
use tempfile::TempDir;

use crate::program::companion;
use crate::{Port, Process, Ready, Service, output_of};

/// Runs at every start, before the server takes connections.
const SETUP: &str = "\
CREATE DATABASE IF NOT EXISTS idem;
CREATE USER IF NOT EXISTS 'idem'@'127.0.0.1';
GRANT ALL ON *.* TO 'idem'@'127.0.0.1' WITH GRANT OPTION;
";

const SETTINGS: [&str; 7] = [
    "--bind-address=127.0.0.1",
    "--skip-name-resolve",
    "--max-connections=300",
    "--innodb-flush-log-at-trx-commit=1",
    "--character-set-server=utf8mb4",
    // Without it the server ignores Ctrl-C, and outlives a test that is interrupted.
    "--gdb",
    // MySQL's second protocol has a fixed port. `loose` lets MariaDB pass over the option.
    "--loose-mysqlx=OFF",
];

/// A throwaway MariaDB or MySQL with durable commits.
#[derive(Debug)]
pub struct MySql {
    process: Process,
    port: Port,
    _dir: TempDir,
}

impl MySql {
    /// Starts a server.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, which win over ours: `["--default-time-zone=+09:00"]`.
    pub fn start_with(args: &[&str]) -> Result<Self> {
        let program = Service::MySql.program()?;
        let (port, dir) = (Port::reserve()?, super::data_dir("mysql")?);
        let common = common_args(dir.path());
        output_of(initializer(&program, &common)?.current_dir(&dir))?;

        let setup = dir.path().join("setup.sql");
        fs::write(&setup, SETUP)?;
        let mut server = Command::new(program);
        server
            .args(common)
            .arg(format!("--port={port}"))
            .arg(format!("--socket={}/socket", dir.path().display()))
            .arg(format!("--init-file={}", setup.display()))
            .args(SETTINGS)
            .args(args);
        let process = Process::start(server, Ready::Logs("ready for connections"))?;
        Ok(Self { process, port, _dir: dir })
    }

    /// The `mysql://` URL of an empty database, for a user with every privilege.
    pub fn url(&self) -> String {
        format!("mysql://idem@{}/idem", self.addr())
    }

    /// Where the server listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The server's process, to kill, pause or restart.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

fn common_args(dir: &Path) -> Vec<String> {
    let dir = dir.display();
    // A starting server deletes the temporary tables that it finds, so each has its own `tmpdir`.
    let mut args =
        vec!["--no-defaults".into(), format!("--datadir={dir}/data"), format!("--tmpdir={dir}")];
    if geteuid().is_root() {
        args.push("--user=root".into());
    }
    args
}

/// The command that creates the system tables: a script for MariaDB, the server itself for MySQL.
fn initializer(server: &Path, common: &[String]) -> Result<Command> {
    let is_mariadb = output_of(Command::new(server).arg("--version"))?.contains("MariaDB");
    let (mut command, flag) = if is_mariadb {
        (companion(server, "mariadb-install-db"), "--skip-test-db")
    } else {
        (Command::new(server), "--initialize-insecure")
    };
    command.args(common).arg(flag);
    Ok(command)
}
