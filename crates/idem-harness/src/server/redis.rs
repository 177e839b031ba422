use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::program::companion;
use crate::{Port, Process, Ready, Service, output_of};

/// A throwaway Redis or Valkey that syncs its append-only file on every write and evicts nothing.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    port: Port,
    dir: TempDir,
}

impl Redis {
    /// Starts a server.
    pub fn start() -> Result<Self> {
        Self::start_with(&[])
    }

    /// Starts a server with more arguments, which win over ours: `["--appendonly", "no"]`.
    pub fn start_with(args: &[&str]) -> Result<Self> {
        let (port, dir) = (Port::reserve()?, super::data_dir("redis")?);
        let mut command = Command::new(Service::Redis.program()?);
        command
            .current_dir(&dir)
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--appendonly", "yes", "--appendfsync", "always", "--save", ""])
            .args(["--maxmemory-policy", "noeviction"])
            .args(args);
        let process = Process::start(command, Ready::Logs("Ready to accept connections"))?;
        Ok(Self { process, port, dir })
    }

    /// Sends a command through `redis-cli` and returns the reply. An error reply is an error.
    ///
    /// The client's own options may come first: `["--pass", "secret", "PING"]`.
    pub fn cli(&self, args: &[&str]) -> Result<String> {
        let mut cli = companion(&Service::Redis.program()?, "redis-cli");
        output_of(cli.args(["-e", "-h", "127.0.0.1", "-p", &self.port.to_string()]).args(args))
    }

    /// The server's `redis://` URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.addr())
    }

    /// Where the server listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The server's data directory.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The server's process, to kill, pause or restart.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}
