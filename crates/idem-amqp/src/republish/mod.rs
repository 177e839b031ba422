//! Puts a copy of a message in a delay or dead-letter queue.
//!
//! A `nack` cannot do this. It has no delay and no room for a reason, it counts toward a quorum
//! queue's delivery limit, and it drops the message if the queue has no dead-letter exchange,
//! which a client has no way to find out.

mod copy;
mod queues;

use idem_core::{BoxError, disposition::Reason};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection,
    options::{BasicPublishOptions, ConfirmSelectOptions},
    types::ShortString,
};
use parking_lot::Mutex;

pub(crate) use self::queues::Queues;
use crate::{
    Message,
    consumer::{Connector, close},
};

/// Where a copy goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Delay,
    Dead,
}

pub(crate) struct Republisher {
    pub(crate) queues: Queues,
    dead_letter_exchange: Option<ShortString>,
    connector: Connector,
    /// Its own, since a broker that is short of memory stops reading from a connection that
    /// publishes, and would miss the acknowledgements that free memory.
    connection: tokio::sync::Mutex<Option<Connection>>,
    /// Each carries one message at a time. lapin gives a returned message to whichever confirm
    /// comes next, and a refused publish closes its channel.
    idle: Mutex<Vec<(Channel, usize)>>,
}

impl Republisher {
    pub(crate) fn new(
        queues: Queues,
        dead_letter_exchange: Option<ShortString>,
        connector: Connector,
    ) -> Self {
        let (connection, idle) = Default::default();
        Self { queues, dead_letter_exchange, connector, connection, idle }
    }

    /// Succeeds only once the broker has confirmed that a queue holds the copy.
    pub(crate) async fn republish(
        &self,
        message: &Message,
        mut target: Target,
        reason: &Reason,
    ) -> Result<(), BoxError> {
        let (mut channel, frame_max) = self.channel().await?;
        let source = self.queues.source.as_str();
        let mut properties = match target {
            Target::Delay => copy::delayed(message, source, reason),
            Target::Dead => copy::dead(message, source, reason),
        };
        if !copy::fits(&properties, frame_max) {
            (target, properties) = (Target::Dead, copy::bare(message, source, reason));
        }

        // An exchange that brought the message here would bring its dead letter back, for ever.
        if let (Target::Dead, Some(exchange)) = (target, &self.dead_letter_exchange)
            && exchange.as_str() != message.exchange()
        {
            let route = (exchange.clone(), ShortString::truncated(message.routing_key()));
            let Err(error) = publish(&channel, route, properties.clone(), message).await else {
                self.idle.lock().push((channel, frame_max));
                return Ok(());
            };
            tracing::warn!(%exchange, error, "the dead-letter exchange did not take a message");
            (channel, _) = self.channel().await?;
        }

        let queue = match target {
            Target::Delay => self.queues.delay(message.redeliveries()),
            Target::Dead => &self.queues.dead,
        };
        let published = publish(&channel, ("".into(), queue.clone()), properties, message).await;
        if published.is_err() && channel.status().connected() {
            // Someone may have deleted the queue.
            self.queues.declare(&channel).await?;
        }
        self.idle.lock().push((channel, frame_max));
        published
    }

    pub(crate) async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            close(&connection).await;
        }
    }

    /// A channel in confirm mode, and the largest frame that it carries.
    async fn channel(&self) -> Result<(Channel, usize), BoxError> {
        let idle = {
            let mut idle = self.idle.lock();
            std::iter::from_fn(|| idle.pop()).find(|(channel, _)| channel.status().connected())
        };
        if let Some(idle) = idle {
            return Ok(idle);
        }
        let mut slot = self.connection.lock().await;
        let connection = match slot.take().filter(|open| open.status().connected()) {
            Some(open) => slot.insert(open),
            None => slot.insert(self.connector.connect().await?),
        };
        let channel = connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok((channel, connection.configuration().frame_max() as usize))
    }
}

async fn publish(
    channel: &Channel,
    (exchange, routing_key): (ShortString, ShortString),
    properties: BasicProperties,
    message: &Message,
) -> Result<(), BoxError> {
    // Without `mandatory`, the broker confirms a message that it routed nowhere.
    let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
    let sent = channel.basic_publish(exchange, routing_key, options, message.body(), properties);
    match sent.await?.await? {
        Confirmation::Ack(None) => Ok(()),
        Confirmation::Ack(Some(_)) => Err("no queue is bound for the copy".into()),
        Confirmation::Nack(_) | Confirmation::NotRequested => {
            Err("the queue refused the copy".into())
        }
    }
}
