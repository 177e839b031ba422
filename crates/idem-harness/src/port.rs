use std::fmt;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

/// Below the ephemeral range, so no outgoing connection takes a port while its server is down.
const PORTS: Range<u16> = 20_000..32_000;

/// A loopback TCP port that no other `Port`, in any process, has until this one is dropped.
///
/// The reservation is the UDP port of the same number. The kernel gives that to one holder, frees
/// it however the holder ends, and leaves the TCP port open to a server.
#[derive(Debug)]
pub struct Port {
    addr: SocketAddr,
    _reservation: UdpSocket,
}

impl Port {
    /// Reserves a port on which nothing listens.
    pub fn reserve() -> Result<Self> {
        // Moving on with each call keeps a finished test's clients away from the next one's server.
        static CALLS: AtomicUsize = AtomicUsize::new(0);
        let first = std::process::id() as usize * 101 + CALLS.fetch_add(1, Ordering::Relaxed);
        PORTS
            .cycle()
            .skip(first % PORTS.len())
            .take(PORTS.len())
            .find_map(Self::try_reserve)
            .with_context(|| format!("no free loopback port in {PORTS:?}"))
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let reservation = UdpSocket::bind(addr).ok()?;
        TcpListener::bind(addr).ok()?;
        Some(Self { addr, _reservation: reservation })
    }

    /// The port's number, which is also how it displays.
    pub fn number(&self) -> u16 {
        self.addr.port()
    }

    /// The port on `127.0.0.1`.
    pub fn addr(&self) -> SocketAddr {
        self.addr
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number().fmt(f)
    }
}
