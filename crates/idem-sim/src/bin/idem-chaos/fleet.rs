//! Two `idem-payments` processes on one store, and the harm that can be done to them.

use std::{
    env,
    net::SocketAddr,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::Result;
use idem_harness::{Port, Process, Proxy, Ready, wait_for};

use crate::backend::{Backend, Kind};

const LEASE: &str = "500ms";

/// Well past the lease.
const PAUSE: Duration = Duration::from_millis(1100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    /// `kill -9` a service, and start it again.
    Kill,
    /// `SIGSTOP` a service.
    Pause,
    /// `SIGSTOP` the store's server.
    PauseStore,
    /// Cut the clients' connections to a service.
    CutClients,
    /// Cut the services' connections to the store.
    CutStore,
    /// Let a request reach the store, and cut its connection in place of the reply.
    DropStoreReply,
    /// `kill -9` the store's server, and start it again. SQLite lives in the services: kill both.
    RestartStore,
}

pub(crate) struct Fleet {
    services: [Service; 2],
    pub(crate) backend: Backend,
}

pub(crate) struct Service {
    process: Process,
    pub(crate) front: Proxy,
    port: Port,
}

impl Fleet {
    pub(crate) fn start(kind: Kind) -> Result<Self> {
        let backend = Backend::start(kind)?;
        Ok(Self { services: [Service::start(&backend)?, Service::start(&backend)?], backend })
    }

    /// The addresses of the proxies before the services.
    pub(crate) fn fronts(&self) -> [SocketAddr; 2] {
        self.services.each_ref().map(|service| service.front.addr())
    }

    pub(crate) fn addrs(&self) -> [SocketAddr; 2] {
        self.services.each_ref().map(|service| service.port.addr())
    }

    /// Returns once all runs again, with `false` if this store cannot have the fault.
    pub(crate) fn inflict(&mut self, fault: Fault) -> Result<bool> {
        let service = &mut self.services[rand::random_range(0..2)];
        match (fault, &self.backend.proxy) {
            (Fault::Kill, _) => service.process.restart()?,
            (Fault::Pause, _) => pause(&service.process)?,
            (Fault::PauseStore, _) => match self.backend.process() {
                Some(server) => pause(server)?,
                None => return Ok(false),
            },
            (Fault::CutClients, _) => service.front.cut(),
            (Fault::CutStore, Some(proxy)) => proxy.cut(),
            (Fault::DropStoreReply, Some(proxy)) => drop_a_reply(proxy)?,
            (Fault::CutStore | Fault::DropStoreReply, None) => return Ok(false),
            (Fault::RestartStore, _) => match self.backend.process() {
                Some(server) => server.restart()?,
                None => self.restart_all()?,
            },
        }
        Ok(true)
    }

    /// Kills every process, so that only what the store made durable is left.
    pub(crate) fn restart_all(&mut self) -> Result<()> {
        self.services.iter_mut().try_for_each(|service| service.process.kill())?;
        self.backend.process().map_or(Ok(()), Process::restart)?;
        self.services.iter_mut().try_for_each(|service| service.process.restart())
    }
}

impl Service {
    pub(crate) fn start(backend: &Backend) -> Result<Self> {
        let port = Port::reserve()?;
        let mut command = Command::new(env::current_exe()?.with_file_name("idem-payments"));
        command
            .args(["--listen", &port.addr().to_string(), "--store", &backend.url])
            .args(["--lease", LEASE, "--reconcile", "--ledger"])
            .arg(backend.ledger())
            // A backtrace for each `panic` card would take longer than the lease.
            .env("RUST_BACKTRACE", "0");
        let process = Process::start(command, Ready::Logs("Listening on"))?;
        Ok(Self { process, front: Proxy::start(port.addr())?, port })
    }
}

/// Waits for it to strike: left armed, it could strike a service that is starting.
fn drop_a_reply(proxy: &Proxy) -> Result<()> {
    let (dropped, mut armed) = (proxy.dropped_replies(), None::<Instant>);
    wait_for("a reply to drop", || {
        let has_struck = proxy.dropped_replies() > dropped;
        // Some requests get no reply, such as the one that closes a connection.
        if !has_struck && armed.is_none_or(|at| at.elapsed() > Duration::from_secs(5)) {
            proxy.drop_next_reply();
            armed = Some(Instant::now());
        }
        Ok(has_struck.then_some(()))
    })
}

fn pause(process: &Process) -> Result<()> {
    process.pause()?;
    sleep(PAUSE);
    process.resume()
}
