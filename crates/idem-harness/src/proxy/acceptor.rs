use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use anyhow::Result;

use super::faults::Faults;
use super::link::Link;
use crate::wait_for;

/// A thread that links each new client to the server. Dropping it closes the listening socket.
#[derive(Debug)]
pub(super) struct Acceptor {
    addr: SocketAddr,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Acceptor {
    pub(super) fn start(
        addr: SocketAddr,
        upstream: SocketAddr,
        faults: Arc<Faults>,
    ) -> Result<Self> {
        // A child that another thread is just spawning holds our last listener until its `exec`.
        let listener = wait_for("the proxy's port", || Ok(TcpListener::bind(addr).ok()))?;
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let thread = thread::spawn(move || {
            let clients = listener.incoming().take_while(|_| !stop.load(Ordering::SeqCst));
            for client in clients.flatten() {
                // With the server down, the client sees its connection close.
                let _ = Link::open(client, upstream, &faults);
            }
        });
        Ok(Self { addr, stopping, thread: Some(thread) })
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        self.stopping.store(true, Ordering::SeqCst);
        // Only a connection wakes the thread from `accept`. If this one fails, another just has.
        let _ = TcpStream::connect(self.addr);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
