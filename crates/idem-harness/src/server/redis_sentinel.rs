use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Port, Process, Ready, Redis, Service, wait_for};

/// A throwaway Sentinel that watches one primary as `main`, and fails over alone after two seconds.
#[derive(Debug)]
pub struct RedisSentinel {
    process: Process,
    port: Port,
    _dir: TempDir,
}

impl RedisSentinel {
    /// Starts a Sentinel, and waits until it knows a replica of `primary`.
    ///
    /// `settings` are more lines for its file: `["requirepass secret"]`.
    pub fn start(primary: &Redis, settings: &[&str]) -> Result<Self> {
        let (port, dir) = (Port::reserve()?, super::data_dir("sentinel")?);
        let (primary, settings) = (primary.addr().port(), settings.join("\n"));
        let file = dir.path().join("sentinel.conf");
        fs::write(
            &file,
            format!(
                "bind 127.0.0.1\nport {port}\n\
                 sentinel monitor main 127.0.0.1 {primary} 1\n\
                 sentinel down-after-milliseconds main 2000\n\
                 sentinel failover-timeout main 5000\n{settings}\n"
            ),
        )?;
        let mut command = Command::new(Service::Redis.program()?);
        command.current_dir(&dir).arg(&file).arg("--sentinel");
        let process = Process::start(command, Ready::Listens(port.addr()))?;
        wait_for("a replica to be found", || Ok(process.log().contains("+slave").then_some(())))?;
        Ok(Self { process, port, _dir: dir })
    }

    /// The `redis+sentinel://` URL of the primary.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/main", self.addr())
    }

    /// Where the Sentinel listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// The Sentinel's process, to kill, pause or restart.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}
