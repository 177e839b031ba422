//! The queue in front of one primary, and the task that empties it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use idem_core::{runtime::let_others_join, store::StoreErrorKind};
use redis::Value;
use tokio::sync::mpsc;

use super::{
    Address, Target, Terms,
    batch::{Batch, Call, Sending},
    link::Link,
};
use crate::{durability::Info, fault::Fault, programs::Request};

/// How many calls may queue. Further callers wait for room, holding only their own data.
const QUEUE: usize = 4096;

/// How many batches may await replies. Past that, calls gather into larger ones.
const MAX_IN_FLIGHT: usize = 4;

/// The pause after a failure to connect.
const REDIAL: Duration = Duration::from_millis(100);

/// A handle on one primary. Its task ends when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Node {
    queue: mpsc::Sender<Call>,
    /// Where it listens, if it is part of a cluster.
    pub(super) address: Option<Arc<Address>>,
}

impl Node {
    /// Connects now, so that a server that will not do is refused at once.
    pub(super) async fn connect(target: Target, terms: Terms) -> Result<(Self, Info), Fault> {
        let (link, info) = Link::open(&target, terms).await?;
        Ok((Self::start(target, terms, Some(link)), info))
    }

    /// Connects at the first call.
    pub(super) fn lazy(target: Target, terms: Terms) -> Self {
        Self::start(target, terms, None)
    }

    fn start(target: Target, terms: Terms, link: Option<Link>) -> Self {
        let address = match &target {
            Target::ClusterNode(_, address) => Some(Arc::new(address.clone())),
            _ => None,
        };
        let (queue, calls) = mpsc::channel(QUEUE);
        tokio::spawn(Driver { target, terms, calls }.run(link));
        Self { queue, address }
    }

    /// Sends one copy of `request`. An error reply is a [`Value::ServerError`].
    pub(super) async fn send(
        &self,
        request: &Request<'_>,
        sending: Sending,
    ) -> Result<Value, Fault> {
        let room = match self.queue.try_reserve() {
            Ok(room) => room,
            Err(_) => Box::pin(self.queue.reserve()).await.map_err(|_| {
                Fault::unavailable("the Tokio runtime that connected to Redis has shut down")
            })?,
        };
        let (call, reply) = Call::new(request, sending);
        room.send(call);
        reply.await.unwrap_or_else(|_| {
            Err(Fault::new(StoreErrorKind::Interrupted, "the connection to Redis was given up"))
        })
    }
}

struct Driver {
    target: Target,
    terms: Terms,
    calls: mpsc::Receiver<Call>,
}

impl Driver {
    async fn run(mut self, link: Option<Link>) {
        if let Some(link) = link {
            self.serve(&link, None).await;
        }
        while let Some(call) = self.calls.recv().await {
            match Link::open(&self.target, self.terms).await {
                Ok((link, _)) => self.serve(&link, Some(call)).await,
                Err(fault) => {
                    call.answer(Err(fault.clone()));
                    for _ in 0..self.calls.len() {
                        let Ok(call) = self.calls.try_recv() else { break };
                        call.answer(Err(fault.clone()));
                    }
                    tokio::time::sleep(REDIAL).await;
                }
            }
        }
    }

    /// Sends batches until the link fails. Calls that are still queued get the next link.
    async fn serve(&mut self, link: &Link, mut next: Option<Call>) {
        // `WAIT` holds up whatever is behind it, so a second batch would only be a smaller one.
        let max_in_flight = if self.terms.replicas().is_some() { 1 } else { MAX_IN_FLIGHT };
        let mut in_flight = FuturesUnordered::new();
        let mut last_count = 0;
        let mut unfit = pin!(link.watch(&self.target));
        let fault = loop {
            if let Some(first) = next.take() {
                // A lone call goes at once.
                if last_count > 1 || !in_flight.is_empty() {
                    let_others_join(|| self.calls.len()).await;
                }
                let batch = Batch::gather(first, &mut self.calls);
                last_count = batch.count();
                in_flight.push(batch.send(link));
            }
            tokio::select! {
                biased;
                fault = &mut unfit => break fault,
                Some(sent) = in_flight.next() => if let Err(fault) = sent {
                    break fault;
                },
                call = self.calls.recv(), if in_flight.len() < max_in_flight => match call {
                    Some(call) => next = Some(call),
                    None => return,
                },
            }
        };
        tracing::warn!(error = fault.cause(), "gave up a connection to Redis");
    }
}
