use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use crate::program::companion;
use crate::{Port, Process, Ready, Service, output_of};

/// The user and group that run PostgreSQL in place of root, which it refuses.
const NOBODY: u32 = 65_534;

const SETTINGS: [&str; 6] = [
    "--listen_addresses=127.0.0.1",
    "--unix_socket_directories=",
    "--max_connections=300",
    "--fsync=on",
    "--synchronous_commit=on",
    // Keeps the segments in the data directory, where a killed server can't leak them.
    "--dynamic_shared_memory_type=mmap",
];

/// A throwaway PostgreSQL with durable commits, which trusts every login.
#[derive(Debug)]
pub struct Postgres {
    process: Process,
    port: Port,
    _dir: TempDir,
}

impl Postgres {
    /// Starts a server.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, which win over ours: `["--timezone=Asia/Tokyo"]`.
    pub fn start_with(args: &[&str]) -> Result<Self> {
        let program = Service::Postgres.program()?;
        let (port, dir) = (Port::reserve()?, super::data_dir("postgres")?);
        let mut initdb = companion(&program, "initdb");
        let mut server = Command::new(program);
        for command in [&mut initdb, &mut server] {
            command.current_dir(&dir).env("PGDATA", dir.path());
            if geteuid().is_root() {
                chown(&dir, Some(NOBODY), Some(NOBODY))?;
                command.uid(NOBODY).gid(NOBODY);
            }
        }

        initdb.args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C"]);
        output_of(initdb.arg("--no-sync"))?;

        server.arg(format!("--port={port}")).args(SETTINGS).args(args);
        let process = Process::start(server, Ready::Logs("ready to accept connections"))?;
        Ok(Self { process, port, _dir: dir })
    }

    /// The `postgres://` URL of an empty database, for the superuser.
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.addr())
    }

    /// Where the server listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The server's process, to kill, pause or restart.
    ///
    /// On [`terminate`](Process::terminate) PostgreSQL waits for its clients to leave. For a clean
    /// shutdown that disconnects them, use [`interrupt`](Process::interrupt).
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // `SIGQUIT` is about as quick as a kill, which would leak a System V memory segment.
        if self.process.resume().is_ok() {
            let _ = self.process.stop_with(Signal::QUIT);
        }
    }
}
