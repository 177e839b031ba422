use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use super::faults::Faults;

const CHUNK_BYTES: usize = 16 * 1024;

/// One client's connection and its counterpart to the server, with a thread for each direction.
#[derive(Debug)]
pub(super) struct Link {
    client: TcpStream,
    server: TcpStream,
    loses_reply: AtomicBool,
}

impl Link {
    pub(super) fn open(
        client: TcpStream,
        upstream: SocketAddr,
        faults: &Arc<Faults>,
    ) -> io::Result<()> {
        let server = TcpStream::connect(upstream)?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let link = Arc::new(Self { client, server, loses_reply: AtomicBool::new(false) });
        faults.register(&link);
        for forward in [Self::forward_requests, Self::forward_replies] {
            let (link, faults) = (link.clone(), faults.clone());
            thread::spawn(move || {
                if forward(&link, &faults).is_err() {
                    link.cut();
                }
            });
        }
        Ok(())
    }

    pub(super) fn cut(&self) {
        // It fails only for a socket that is closed already.
        let _ = self.client.shutdown(Shutdown::Both);
        let _ = self.server.shutdown(Shutdown::Both);
    }

    fn forward_requests(&self, faults: &Faults) -> io::Result<()> {
        let mut buffer = [0; CHUNK_BYTES];
        let mut unmatched = Vec::new();
        while let Some(chunk) = next_chunk(&self.client, &mut buffer, faults)? {
            if faults.is_triggered_by(chunk, &mut unmatched) {
                self.loses_reply.store(true, Ordering::SeqCst);
            }
            (&self.server).write_all(chunk)?;
        }
        self.server.shutdown(Shutdown::Write)
    }

    fn forward_replies(&self, faults: &Faults) -> io::Result<()> {
        let mut buffer = [0; CHUNK_BYTES];
        while let Some(chunk) = next_chunk(&self.server, &mut buffer, faults)? {
            if self.loses_reply.load(Ordering::SeqCst) {
                faults.count_dropped_reply();
                // This may answer an earlier, pipelined request. The server's side stays open, so
                // that the chosen request still arrives.
                self.client.shutdown(Shutdown::Both)?;
                return io::copy(&mut &self.server, &mut io::sink()).map(drop);
            }
            (&self.client).write_all(chunk)?;
        }
        self.client.shutdown(Shutdown::Write)
    }
}

/// The next bytes from `source`, once no stall holds them back, or `None` at its end.
fn next_chunk<'a>(
    mut source: &TcpStream,
    buffer: &'a mut [u8],
    faults: &Faults,
) -> io::Result<Option<&'a [u8]>> {
    let read = source.read(buffer);
    faults.wait_out_stall();
    Ok(Some(&buffer[..read?]).filter(|chunk| !chunk.is_empty()))
}
