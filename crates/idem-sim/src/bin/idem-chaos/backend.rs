//! A throwaway ledger and store. A store with a server is behind a proxy.

use std::{fs, path::PathBuf, sync::Arc};

use anyhow::Result;
use idem_core::store::Store;
use idem_harness::{MySql, Postgres, Process, Proxy, Redis};
use tempfile::TempDir;

use crate::payment::Charge;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Kind {
    Memory,
    Redis,
    Postgres,
    Mysql,
    Sqlite,
}

pub(crate) struct Backend {
    /// Leads through the proxy.
    pub(crate) url: String,
    pub(crate) proxy: Option<Proxy>,
    server: Option<Server>,
    dir: TempDir,
}

enum Server {
    Redis(Redis),
    Postgres(Postgres),
    MySql(MySql),
}

impl Backend {
    pub(crate) fn start(kind: Kind) -> Result<Self> {
        let dir = TempDir::with_prefix("idem-chaos-")?;
        let (url, server) = match kind {
            Kind::Memory => ("memory".into(), None),
            Kind::Sqlite => (format!("sqlite://{}/idem.db", dir.path().display()), None),
            Kind::Redis => Redis::start().map(|s| (s.url(), Some(Server::Redis(s))))?,
            Kind::Postgres => Postgres::start().map(|s| (s.url(), Some(Server::Postgres(s))))?,
            Kind::Mysql => MySql::start().map(|s| (s.url(), Some(Server::MySql(s))))?,
        };
        let (proxy, proxied) = server.as_ref().map(|_| Proxy::for_url(&url)).transpose()?.unzip();
        Ok(Self { url: proxied.unwrap_or(url), proxy, server, dir })
    }

    /// Opens the store as `idem-payments` does.
    pub(crate) async fn open(&self) -> Result<Arc<dyn Store>> {
        Ok(idem_cli::open(&self.url, "payments".parse()?).await?)
    }

    pub(crate) fn ledger(&self) -> PathBuf {
        self.dir.path().join("ledger.jsonl")
    }

    pub(crate) fn charges(&self) -> Result<Vec<Charge>> {
        let ledger = fs::read_to_string(self.ledger())?;
        Ok(ledger.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    pub(crate) fn process(&mut self) -> Option<&mut Process> {
        self.server.as_mut().map(|server| match server {
            Server::Redis(server) => server.process(),
            Server::Postgres(server) => server.process(),
            Server::MySql(server) => server.process(),
        })
    }
}
