use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::program::companion;
use crate::{Certificates, Port, Process, Ready, Service, output_of};

/// For every Erlang VM that the scripts start: no epmd daemon, loopback only, no spinning when idle.
const ERL_FLAGS: &str = "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} \
                         +sbwt none +sbwtdcpu none +sbwtdio none";

/// A throwaway RabbitMQ node with an Erlang port mapper (epmd) of its own.
#[derive(Debug)]
pub struct RabbitMq {
    process: Process,
    _epmd: Process,
    node: Node,
}

/// What tells a node apart from all others on the machine.
#[derive(Debug)]
struct Node {
    amqp: Port,
    distribution: Port,
    epmd: Port,
    dir: TempDir,
}

impl RabbitMq {
    /// Starts a broker.
    pub fn start() -> Result<Self> {
        Self::start_with("")
    }

    /// Starts a broker that also speaks TLS on `port`.
    pub fn start_with_tls(certificates: &Certificates, port: &Port) -> Result<Self> {
        Self::start_with(&format!(
            "listeners.ssl.1 = {}\nssl_options.certfile = {}\nssl_options.keyfile = {}\n",
            port.addr(),
            certificates.cert().display(),
            certificates.key().display(),
        ))
    }

    fn start_with(configuration: &str) -> Result<Self> {
        let program = Service::RabbitMq.program()?;
        let node = Node {
            amqp: Port::reserve()?,
            distribution: Port::reserve()?,
            epmd: Port::reserve()?,
            dir: super::data_dir("rabbitmq")?,
        };
        std::fs::write(node.dir.path().join("rabbitmq.conf"), configuration)?;

        // Left to itself, Erlang starts epmd as a daemon that outlives the node.
        let mut epmd = companion(&program, "epmd");
        epmd.envs(node.environment());
        let epmd = Process::start(epmd, Ready::Listens(node.epmd.addr()))?;

        let mut server = Command::new(program);
        server.current_dir(&node.dir).envs(node.environment());
        let process = Process::start(server, Ready::Logs("Server startup complete"))?;
        Ok(Self { process, _epmd: epmd, node })
    }

    /// Runs `rabbitmqctl` on this node and returns what it printed: `["list_queues", "messages"]`.
    pub fn ctl(&self, args: &[&str]) -> Result<String> {
        let mut ctl = Command::new(Service::RabbitMq.program()?.with_file_name("rabbitmqctl"));
        output_of(ctl.envs(self.node.environment()).arg("--silent").args(args))
    }

    /// The `amqp://` URL of the default virtual host, for an administrator.
    pub fn url(&self) -> String {
        format!("amqp://guest:guest@{}/%2f", self.addr())
    }

    /// Where the broker listens for AMQP.
    pub fn addr(&self) -> SocketAddr {
        self.node.amqp.addr()
    }

    /// The broker's process, to kill, pause or restart.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Node {
    fn environment(&self) -> [(&'static str, OsString); 16] {
        let dir: &Path = self.dir.path();
        [
            // Erlang keeps its cookie in the home directory.
            ("HOME", dir.into()),
            ("ERL_FLAGS", ERL_FLAGS.into()),
            ("ERL_EPMD_ADDRESS", "127.0.0.1".into()),
            ("ERL_EPMD_PORT", self.epmd.to_string().into()),
            ("RABBITMQ_NODENAME", format!("idem-{}@localhost", self.amqp).into()),
            ("RABBITMQ_NODE_IP_ADDRESS", "127.0.0.1".into()),
            ("RABBITMQ_NODE_PORT", self.amqp.to_string().into()),
            ("RABBITMQ_DIST_PORT", self.distribution.to_string().into()),
            ("RABBITMQ_MNESIA_BASE", dir.join("data").into()),
            ("RABBITMQ_LOG_BASE", dir.into()),
            ("RABBITMQ_LOGS", "-".into()),
            ("RABBITMQ_PID_FILE", dir.join("pid").into()),
            ("RABBITMQ_CONFIG_FILE", dir.join("rabbitmq.conf").into()),
            // These files don't exist. Naming them keeps the system's configuration out.
            ("RABBITMQ_CONF_ENV_FILE", dir.join("rabbitmq-env.conf").into()),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", dir.join("advanced.config").into()),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", dir.join("enabled_plugins").into()),
        ]
    }
}
