//! Where servers listen, and how to reach one that was named at run time.

use std::fmt;

use redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, aio::MultiplexedConnection,
};

use crate::fault::Fault;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(crate) host: String,
    pub(crate) port: u16,
}

impl Address {
    /// Reads `HOST`, `HOST:PORT` or `[IPv6]:PORT`.
    pub(crate) fn parse(text: &str, default_port: u16) -> Option<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, port.parse().ok()?),
            _ => (text, default_port),
        };
        let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        Some(Self { host: bare.unwrap_or(host).to_owned(), port })
    }

    /// This address as `reporter` meant it: a cluster node leaves out a host that is its own.
    pub(super) fn reported_by(mut self, reporter: &Self) -> Self {
        if self.host.is_empty() {
            self.host.clone_from(&reporter.host);
        }
        self
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// The login and TLS settings that a group of servers share, as a client for one of them.
#[derive(Clone)]
pub(crate) struct Servers(pub(crate) Client);

impl Servers {
    pub(super) async fn open(&self, at: &Address) -> Result<MultiplexedConnection, Fault> {
        let settings = self.0.get_connection_info().clone();
        let mut address = settings.addr().clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            (*host, *port) = (at.host.clone(), at.port);
        }
        open(settings.set_addr(address)).await
    }
}

/// Connects and logs in. The caller sets the deadline, here and for each reply.
pub(super) async fn open(server: ConnectionInfo) -> Result<MultiplexedConnection, Fault> {
    // Nagle's algorithm would hold a batch back until the one before is acknowledged.
    let tcp = server.tcp_settings().clone().set_nodelay(true);
    let client = Client::open(server.set_tcp_settings(tcp)).map_err(Fault::connecting)?;
    let config =
        AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    Box::pin(client.get_multiplexed_async_connection_with_config(&config))
        .await
        .map_err(Fault::connecting)
}
