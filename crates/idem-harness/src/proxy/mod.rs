mod acceptor;
mod faults;
mod link;

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use anyhow::{Context, Result};
use http::Uri;
use parking_lot::Mutex;

use self::acceptor::Acceptor;
use self::faults::Faults;
use crate::Port;

/// A loopback TCP proxy that fails on demand. It runs on its own threads until it is dropped.
#[derive(Debug)]
pub struct Proxy {
    upstream: SocketAddr,
    faults: Arc<Faults>,
    acceptor: Mutex<Option<Acceptor>>,
    port: Port,
}

impl Proxy {
    /// Starts a proxy to `upstream`.
    pub fn start(upstream: SocketAddr) -> Result<Self> {
        let port = Port::reserve()?;
        let proxy = Self { upstream, faults: Arc::default(), acceptor: Mutex::default(), port };
        proxy.accept()?;
        Ok(proxy)
    }

    /// Starts a proxy to the host and port in `url`, and gives the URL that leads through it.
    pub fn for_url(url: &str) -> Result<(Self, String)> {
        let uri: Uri = url.parse().context("the server's URL is malformed")?;
        let (host, port) =
            uri.host().zip(uri.port()).context("the server's URL must name a host and a port")?;
        let server = format!("{host}:{port}");
        // `localhost` may resolve to both families, and servers more often listen on IPv4.
        let upstream = server.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
        let proxy = Self::start(upstream.with_context(|| format!("{host} has no address"))?)?;
        let url = url.replacen(&server, &proxy.addr().to_string(), 1);
        Ok((proxy, url))
    }

    /// Where the proxy listens.
    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// Closes every open connection, on both sides. Bytes held by a stall are lost.
    pub fn cut(&self) {
        self.faults.cut();
    }

    /// Stops listening, so new connections are refused. Open ones go on.
    pub fn refuse(&self) {
        self.acceptor.lock().take();
    }

    /// Listens again after [`refuse`](Self::refuse).
    pub fn accept(&self) -> Result<()> {
        let mut acceptor = self.acceptor.lock();
        if acceptor.is_none() {
            *acceptor = Some(Acceptor::start(self.addr(), self.upstream, self.faults.clone())?);
        }
        Ok(())
    }

    /// Holds back all bytes, in both directions and on new connections too.
    pub fn stall(&self) {
        self.faults.set_stalled(true);
    }

    /// Ends a [`stall`](Self::stall), and delivers what it held back.
    pub fn resume(&self) {
        self.faults.set_stalled(false);
    }

    /// Forwards the next request on any connection, and cuts that connection in place of the reply.
    pub fn drop_next_reply(&self) {
        self.drop_reply_to([]);
    }

    /// Like [`drop_next_reply`](Self::drop_next_reply), for the next request to contain `pattern`.
    ///
    /// It acts once. TLS hides the pattern, and so does a statement that is already prepared.
    pub fn drop_reply_to(&self, pattern: impl AsRef<[u8]>) {
        self.faults.arm(pattern.as_ref());
    }

    /// How many replies were dropped. Assert on it, to know that the fault struck.
    pub fn dropped_replies(&self) -> usize {
        self.faults.dropped_replies()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
        self.cut();
        self.resume();
    }
}
