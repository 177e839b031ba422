//! One connection's stream of deliveries.

use futures_util::StreamExt;
use idem_core::CancellationToken;
use lapin::{
    Channel, Connection,
    message::Delivery,
    options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions, QueueDeclareOptions},
    types::FieldTable,
};
use tokio::time::timeout;

use super::{
    Connector, close,
    connector::{PARTING, PATIENCE},
};
use crate::{Error, republish::Queues};

pub(super) struct Subscription {
    connection: Connection,
    pub(super) channel: Channel,
    deliveries: lapin::Consumer,
    is_cancelled: bool,
}

impl Subscription {
    pub(super) async fn open(
        connector: &Connector,
        queues: &Queues,
        prefetch: u16,
    ) -> Result<Self, Error> {
        let connection = connector.connect().await?;
        let queue = &queues.source;
        let refused = |source| Error::Consume { queue: queue.to_string(), source };
        let subscribe = async {
            let channel = connection.create_channel().await.map_err(Error::Connect)?;
            // A misspelt name must leave no queues behind, and a failed start must take no
            // messages, which would count toward a delivery limit.
            let exists = QueueDeclareOptions { passive: true, ..<_>::default() };
            channel.queue_declare(queue.clone(), exists, <_>::default()).await.map_err(refused)?;
            queues.declare(&channel).await?;

            channel.basic_qos(prefetch, BasicQosOptions::default()).await.map_err(refused)?;
            let (options, arguments) = (BasicConsumeOptions::default(), FieldTable::default());
            let deliveries = channel.basic_consume(queue.clone(), "".into(), options, arguments);
            Ok((deliveries.await.map_err(refused)?, channel))
        };
        let (deliveries, channel) =
            timeout(PATIENCE, subscribe).await.unwrap_or(Err(Error::TimedOut))?;
        Ok(Self { connection, channel, deliveries, is_cancelled: false })
    }

    /// The next delivery, or `None` once the subscription is lost or has run out after `stop`.
    ///
    /// What the broker has already sent is handled, since handing it back would count toward a
    /// delivery limit.
    pub(super) async fn next(&mut self, stop: &CancellationToken) -> Option<Delivery> {
        if !self.is_cancelled {
            if let Some(next) = stop.run_until_cancelled(self.deliveries.next()).await {
                return self.accept(next?);
            }
            self.is_cancelled = true;
            let tag = self.deliveries.tag();
            let cancel = self.channel.basic_cancel(tag, BasicCancelOptions::default());
            timeout(PARTING, cancel).await.ok()?.ok()?;
        }
        let next = timeout(PARTING, self.deliveries.next()).await.ok()??;
        self.accept(next)
    }

    pub(super) async fn close(self) {
        close(&self.connection).await;
    }

    fn accept(&self, next: lapin::Result<Delivery>) -> Option<Delivery> {
        let lost = |error: &lapin::Error| {
            tracing::warn!(error = error as &dyn std::error::Error, "the subscription is lost");
        };
        // What is left over from a closed channel has already gone back to the queue.
        next.inspect_err(lost).ok().filter(|_| self.channel.status().connected())
    }
}
