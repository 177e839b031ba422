//! One connection to one primary: made, checked, and watched for as long as it is used.

use std::{fmt::Display, sync::Arc, time::Duration};

use futures_util::TryFutureExt;
use redis::{Client, Pipeline, RedisResult, Value, aio::MultiplexedConnection};
use tokio::time::sleep;

use super::{
    Address, RECHECK, Servers, Terms, address,
    sentinel::{Announcement, Sentinels},
};
use crate::{Durability, durability::Info, fault::Fault};

/// How to get a connection to a primary.
#[derive(Clone)]
pub(crate) enum Target {
    Client(Client),
    Sentinel {
        nodes: Servers,
        sentinels: Arc<Sentinels>,
    },
    ClusterNode(Servers, Address),
    #[cfg(feature = "connection-manager")]
    Manager(redis::aio::ConnectionManager),
    #[cfg(feature = "deadpool")]
    Pool(deadpool_redis::Pool),
}

#[derive(Clone)]
enum Connection {
    Own(MultiplexedConnection),
    #[cfg(feature = "connection-manager")]
    Shared(redis::aio::ConnectionManager),
}

/// A connection to a server that has passed its checks.
pub(super) struct Link {
    connection: Connection,
    /// What the Sentinels said, if they chose the server.
    announced: Option<Announcement>,
    pub(super) in_cluster: bool,
    pub(super) terms: Terms,
}

impl Link {
    pub(super) async fn open(target: &Target, terms: Terms) -> Result<(Self, Info), Fault> {
        match target {
            Target::Client(client) => {
                let server = client.get_connection_info();
                let connect = address::open(server.clone()).map_ok(Connection::Own);
                Self::establish(connect, server.addr(), false, terms).await
            }
            Target::ClusterNode(nodes, address) => {
                let connect = nodes.open(address).map_ok(Connection::Own);
                Self::establish(connect, address, true, terms).await
            }
            Target::Sentinel { nodes, sentinels } => {
                let latest = sentinels.latest().await?;
                let connect = nodes.open(&latest.primary).map_ok(Connection::Own);
                let (link, info) = Self::establish(connect, &latest.primary, false, terms).await?;
                Ok((Self { announced: Some(latest), ..link }, info))
            }
            #[cfg(feature = "connection-manager")]
            Target::Manager(_) if terms.replicas().is_some() => Err(Fault::misconfigured(
                "waiting for replicas would stall the manager's other users: connect with a URL, \
                 a client or a pool",
            )),
            #[cfg(feature = "connection-manager")]
            Target::Manager(manager) => {
                let connect = async { Ok(Connection::Shared(manager.clone())) };
                Self::establish(connect, "the manager's address", false, terms).await
            }
            // Checking a connection out for each call would cost a round trip, and end batching.
            #[cfg(feature = "deadpool")]
            Target::Pool(pool) => {
                let connect = async {
                    let pooled = Box::pin(pool.get()).await.map_err(|error| match error {
                        deadpool_redis::PoolError::Backend(error) => Fault::connecting(error),
                        error => Fault::unavailable(error),
                    })?;
                    let mut connection = deadpool_redis::Connection::take(pooled);
                    connection.set_response_timeout(terms.timeout);
                    Ok(Connection::Own(connection))
                };
                Self::establish(connect, "the pool's address", false, terms).await
            }
        }
    }

    async fn establish(
        connect: impl Future<Output = Result<Connection, Fault>>,
        server: impl Display,
        in_cluster: bool,
        terms: Terms,
    ) -> Result<(Self, Info), Fault> {
        let checked = within(terms.timeout, async {
            let link = Self { connection: connect.await?, announced: None, in_cluster, terms };
            let info = link.check().await?;
            Ok((link, info))
        });
        let (link, info) = checked
            .await
            .map_err(|fault| fault.context(format!("cannot use Redis at {server}")))?;
        if terms.durability() == Durability::Replicas && info.online_replicas() == 0 {
            // Refusing would turn every failover of a pair into an outage.
            tracing::warn!(%server, "records rely on replicas, and the Redis primary has none");
        }
        Ok((link, info))
    }

    /// Sends the commands, and returns a reply for each. Some of those may be errors.
    pub(super) async fn exchange(&self, commands: &Pipeline) -> RedisResult<Vec<Value>> {
        let count = commands.len();
        match self.connection.clone() {
            Connection::Own(mut own) => own.send_packed_commands(commands, 0, count).await,
            #[cfg(feature = "connection-manager")]
            Connection::Shared(mut shared) => shared.send_packed_commands(commands, 0, count).await,
        }
    }

    /// Returns once the link must not be used any more, with the reason.
    ///
    /// Settings change, and a proxy or a manager can swap the server under an open connection.
    pub(super) async fn watch(&self, target: &Target) -> Fault {
        let settings = async {
            loop {
                sleep(RECHECK).await;
                if let Err(fault) = within(self.terms.timeout, self.check()).await {
                    return fault;
                }
            }
        };
        // A primary that has been replaced takes writes, and loses them, until it is told.
        let announcements = async {
            let (Target::Sentinel { sentinels, .. }, Some(current)) = (target, &self.announced)
            else {
                return std::future::pending().await;
            };
            Fault::unavailable(format!("the primary is now {}", sentinels.successor(current).await))
        };
        tokio::select! {
            fault = settings => fault,
            fault = announcements => fault,
        }
    }

    async fn check(&self) -> Result<Info, Fault> {
        // `CONFIG` is often blocked, and a server before 7.0 takes no list of sections.
        let replies = self.exchange(redis::pipe().cmd("INFO")).await.map_err(Fault::connecting)?;
        let reply = replies.into_iter().next().unwrap_or(Value::Nil);
        let text = redis::from_redis_value(reply.extract_error().map_err(Fault::connecting)?);
        let info = Info(text.map_err(Fault::misconfigured)?);
        info.check_role(self.in_cluster)?;
        self.terms.durability().check(&info)?;
        Ok(info)
    }
}

/// Bounds a step that writes nothing.
pub(super) async fn within<T>(
    limit: Duration,
    step: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let late = |_| Err(Fault::unavailable(format!("it did not answer in {limit:?}")));
    tokio::time::timeout(limit, step).await.unwrap_or_else(late)
}
