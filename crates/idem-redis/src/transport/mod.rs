//! Gets a request to the primary that has its key, and the reply back.
//!
//! The redis crate provides each connection. Its cluster and Sentinel clients are not used, since
//! they reconnect and re-send unseen: here every new connection is checked for durability, `WAIT`
//! follows on the connection that wrote, and an error knows whether any copy may have applied.

mod address;
mod batch;
mod cluster;
mod directory;
mod link;
mod node;
mod sentinel;

use std::{sync::Arc, time::Duration};

use idem_core::store::StoreErrorKind::Interrupted;
use redis::Value;

pub(crate) use self::{
    address::{Address, Servers},
    link::Target,
    node::Node,
};
use self::{batch::Sending, cluster::Cluster, sentinel::Sentinels};
use crate::{Durability, fault::Fault, programs::Request};

/// How often a server's settings, and the Sentinels' or the cluster's choice of it, are looked at.
const RECHECK: Duration = Duration::from_secs(1);

/// Enough for a redirect there and back, a missing script and a lost connection in one call.
const MAX_SENDS: usize = 12;

/// How long a slot that moves is given to bring a call's keys together, at first.
const REGROUP: Duration = Duration::from_millis(5);

/// What to connect to.
pub(crate) enum Topology {
    Single(Target),
    Sentinel { nodes: Servers, sentinels: Box<Servers>, seeds: Vec<Address>, name: String },
    Cluster { nodes: Servers, seeds: Vec<Address> },
}

/// What is asked of every server.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    pub(crate) stated: Option<Durability>,
    pub(crate) timeout: Duration,
}

impl Terms {
    fn durability(self) -> Durability {
        self.stated.unwrap_or(Durability::AppendOnlyFile)
    }

    /// How many replicas must acknowledge each batch, if any.
    fn replicas(self) -> Option<u8> {
        match self.stated {
            Some(Durability::Wait(replicas)) => Some(replicas.get()),
            _ => None,
        }
    }
}

pub(crate) enum Transport {
    Single(Node),
    Cluster(Arc<Cluster>),
}

impl Transport {
    pub(crate) async fn connect(topology: Topology, terms: Terms) -> Result<Self, Fault> {
        let target = match topology {
            Topology::Single(target) => target,
            Topology::Sentinel { .. } if terms.stated.is_none() => {
                return Err(Durability::unstated());
            }
            Topology::Sentinel { nodes, sentinels, seeds, name } => {
                let sentinels = Arc::new(Sentinels::new(&sentinels, seeds, name, terms.timeout));
                Target::Sentinel { nodes, sentinels }
            }
            Topology::Cluster { nodes, seeds } => {
                return Ok(Self::Cluster(Cluster::connect(nodes, seeds, terms).await?));
            }
        };
        Ok(Self::Single(Node::connect(target, terms).await?.0))
    }

    /// Sends `request` to `server`, or else to the primary that has its key.
    ///
    /// It follows redirects, loads a missing script, and repeats once on a new connection.
    pub(crate) async fn send(
        &self,
        request: Request<'_>,
        server: Option<&Node>,
    ) -> Result<Value, Fault> {
        let mut redirected = None;
        let mut sending = Sending::default();
        // The failure of an earlier copy that may have applied.
        let mut doubt: Option<Fault> = None;
        let mut may_repeat = true;
        let mut sends = 0;
        let fault = loop {
            sends += 1;
            let owner;
            let node = match (self, redirected.as_ref().or(server)) {
                (_, Some(node)) | (Self::Single(node), None) => node,
                (Self::Cluster(cluster), None) => match cluster.owner(request.key()) {
                    Ok(node) => {
                        owner = node;
                        &owner
                    }
                    Err(fault) => break fault,
                },
            };
            let error = match node.send(&request, sending).await {
                Ok(Value::ServerError(error)) => error,
                Ok(reply) => return Ok(reply),
                Err(fault) if fault.kind == Interrupted && std::mem::take(&mut may_repeat) => {
                    doubt = Some(fault);
                    continue;
                }
                Err(fault) => break fault,
            };
            match (error.code(), self) {
                _ if sends >= MAX_SENDS => break Fault::refusal(&error),
                ("NOSCRIPT", _) => sending.in_full = true,
                ("READONLY", _) if std::mem::take(&mut may_repeat) => {}
                ("MOVED" | "ASK", Self::Cluster(cluster)) => {
                    let Some(next) = cluster.follow(&error, node) else {
                        break Fault::refusal(&error);
                    };
                    (redirected, sending.asking) = (Some(next), error.code() == "ASK");
                }
                ("TRYAGAIN", _) => {
                    (redirected, sending.asking) = (None, false);
                    Box::pin(tokio::time::sleep(REGROUP * (1 << (sends / 2)))).await;
                }
                _ => break Fault::refusal(&error),
            }
        };
        if let Self::Cluster(cluster) = self {
            cluster.suspect(&fault);
        }
        Err(if doubt.is_some() { fault.in_doubt() } else { fault })
    }

    /// Every primary in a fixed order, and a number that changes when keys move between them.
    pub(crate) async fn primaries(&self) -> Result<(u64, Vec<Node>), Fault> {
        match self {
            Self::Single(node) => Ok((0, vec![node.clone()])),
            Self::Cluster(cluster) => cluster.refresh().await,
        }
    }
}
