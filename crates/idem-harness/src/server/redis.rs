use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::program::companion;
use crate::{Certificates, Port, Process, Ready, Service, output_of, wait_for};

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
            .args(["--maxmemory-policy", "noeviction", "--repl-diskless-sync-delay", "0"])
            .args(args);
        let process = Process::start(command, Ready::Logs("Ready to accept connections"))?;
        Ok(Self { process, port, dir })
    }

    /// Starts a server that also speaks TLS on `port`, and there asks clients for a certificate.
    pub fn start_with_tls(certificates: &Certificates, port: &Port) -> Result<Self> {
        let [ca, cert, key] = [certificates.ca(), certificates.cert(), certificates.key()]
            .map(|file| file.display().to_string());
        let files = ["--tls-ca-cert-file", &ca, "--tls-cert-file", &cert, "--tls-key-file", &key];
        Self::start_with(&[&["--tls-port", &port.to_string()], &files[..]].concat())
    }

    /// Starts a replica of this server, and waits until it follows.
    pub fn start_replica(&self) -> Result<Self> {
        let port = self.port.to_string();
        let replica = Self::start_with(&["--replicaof", "127.0.0.1", &port])?;
        self.wait_for_replica()?;
        Ok(replica)
    }

    /// Waits until this server has a replica online.
    pub fn wait_for_replica(&self) -> Result<()> {
        wait_for("a replica to follow", || {
            Ok(self.cli(&["INFO", "replication"])?.contains("state=online").then_some(()))
        })
    }

    /// Sends a command through `redis-cli` and returns the reply. An error reply is an error.
    ///
    /// The client's own options may come first: `["--pass", "secret", "PING"]`.
    pub fn cli(&self, args: &[&str]) -> Result<String> {
        output_of(self.client()?.args(args))
    }

    /// Sends many commands through one `redis-cli`, and returns their replies, a line each.
    pub(super) fn script(&self, commands: impl Iterator<Item = String>) -> Result<String> {
        let file = self.dir().join("commands");
        fs::write(&file, commands.collect::<Vec<_>>().join("\n"))?;
        let replies = output_of(self.client()?.stdin(fs::File::open(file)?))?;
        ensure!(!replies.lines().any(|reply| reply.starts_with("ERR")), "{replies}");
        Ok(replies)
    }

    fn client(&self) -> Result<Command> {
        let mut cli = companion(&Service::Redis.program()?, "redis-cli");
        cli.args(["-e", "-h", "127.0.0.1", "-p", &self.port.to_string()]);
        Ok(cli)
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
