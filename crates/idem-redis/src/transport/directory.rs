//! Asking who the primaries are: of a Sentinel, or of a cluster's nodes.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use idem_core::store::StoreErrorKind;
use redis::{Cmd, FromRedisValue, aio::MultiplexedConnection};
use tokio::sync::Mutex;

use super::{Address, Servers, link::within};
use crate::fault::Fault;

/// Servers that can each answer the same question. It stays with one for as long as that serves.
pub(super) struct Directory {
    servers: Servers,
    seeds: Vec<Address>,
    patience: Duration,
    state: Mutex<State>,
    is_suspect: AtomicBool,
}

#[derive(Default)]
struct State {
    turn: usize,
    current: Option<(Address, MultiplexedConnection)>,
}

impl Directory {
    pub(super) fn new(servers: Servers, seeds: Vec<Address>, timeout: Duration) -> Self {
        // One silent server must leave time to ask another.
        let patience = timeout / 3;
        Self { servers, seeds, patience, state: Mutex::default(), is_suspect: false.into() }
    }

    /// Has the next question go to another server, since this one's view may be stale.
    pub(super) fn suspect(&self) {
        self.is_suspect.store(true, Relaxed);
    }

    /// Asks the seeds and `others` in turn, until `accept` takes an answer and its sender.
    pub(super) async fn ask<A: FromRedisValue, T>(
        &self,
        question: &Cmd,
        others: &[Address],
        accept: impl Fn(A, &Address) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let candidates: Vec<_> = self.seeds.iter().chain(others).collect();
        let mut state = self.state.lock().await;
        if self.is_suspect.swap(false, Relaxed) {
            state.current = None;
        }
        let mut untried = candidates.len();
        let mut refusal = None;
        loop {
            // Both are moved on first, so that a caller who gives up on a silent server skips it.
            let (address, connection) = if let Some((address, connection)) = state.current.take() {
                (address, Some(connection))
            } else {
                let address = candidates[state.turn % candidates.len()].clone();
                (state.turn, untried) = (state.turn.wrapping_add(1), untried - 1);
                (address, None)
            };
            let exchange = async {
                let mut connection = match connection {
                    Some(connection) => connection,
                    None => self.servers.open(&address).await?,
                };
                let answer = question.query_async(&mut connection).await;
                Ok((accept(answer.map_err(Fault::connecting)?, &address)?, connection))
            };
            match within(self.patience, exchange).await {
                Ok((answer, connection)) => {
                    state.current = Some((address, connection));
                    return Ok(answer);
                }
                Err(fault) => {
                    let fault = fault.context(format!("cannot ask {address} for the primary"));
                    if untried == 0 {
                        return Err(refusal.unwrap_or(fault));
                    }
                    // A server that refused us says more than one that is down.
                    if fault.kind == StoreErrorKind::Misconfigured {
                        refusal = Some(fault);
                    }
                }
            }
        }
    }
}
