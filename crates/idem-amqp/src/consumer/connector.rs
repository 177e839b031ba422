//! Opening and closing connections, each within a deadline.

use std::{sync::Arc, time::Duration};

use idem_core::runtime::BoxFuture;
use lapin::{Connection, protocol::constants::REPLY_SUCCESS};
use tokio::time::timeout;

use crate::Error;

/// How long a broker has to let a consumer in, or to confirm a message.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// How long each step of a shutdown waits for a broker that does not answer.
pub(super) const PARTING: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct Connector(Arc<Connect>);

type Connect = dyn Fn() -> BoxFuture<'static, lapin::Result<Connection>> + Send + Sync;

impl Connector {
    pub(super) fn new<F>(connect: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = lapin::Result<Connection>> + Send + 'static,
    {
        Self(Arc::new(move || Box::pin(connect())))
    }

    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        timeout(PATIENCE, self.0()).await.map_err(|_| Error::TimedOut)?.map_err(Error::Connect)
    }
}

/// If this fails, the broker redelivers what it has no acknowledgement for, which is safe.
pub(crate) async fn close(connection: &Connection) {
    _ = timeout(PARTING, connection.close(REPLY_SUCCESS, "shutting down".into())).await;
}
