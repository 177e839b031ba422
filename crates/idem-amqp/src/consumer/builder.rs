//! Putting a consumer together.

use std::{fmt, time::Duration};

use idem_core::runtime::Backoff;
use lapin::{Connection, types::ShortString};

use super::{Connector, Consumer, Subscription};
use crate::{
    Error,
    republish::{Queues, Republisher},
};

/// The options of a [`Consumer`].
#[must_use]
pub struct ConsumerBuilder {
    connector: Connector,
    queue: String,
    concurrency: u16,
    delays: Backoff,
    dead_letter_exchange: Option<String>,
}

impl ConsumerBuilder {
    pub(super) fn new<F>(connect: impl Fn() -> F + Send + Sync + 'static, queue: &str) -> Self
    where
        F: Future<Output = lapin::Result<Connection>> + Send + 'static,
    {
        Self {
            connector: Connector::new(connect),
            queue: queue.to_owned(),
            concurrency: 32,
            delays: Backoff::new(Duration::from_secs(1), Duration::from_secs(16)),
            dead_letter_exchange: None,
        }
    }

    /// How many messages are handled at a time, which is also the prefetch count. The default
    /// is 32.
    pub fn concurrency(mut self, concurrency: u16) -> Self {
        self.concurrency = concurrency;
        self
    }

    /// The delays before a redelivery. Each step has a queue of its own. The default doubles from
    /// 1 to 16 seconds.
    pub fn delays(mut self, delays: Backoff) -> Self {
        self.delays = delays;
        self
    }

    /// Sends dead letters to this exchange, with their routing key. One that it does not route,
    /// or that came from it, still goes to the queue `QUEUE.dead`.
    pub fn dead_letter_exchange(mut self, exchange: impl Into<String>) -> Self {
        self.dead_letter_exchange = Some(exchange.into());
        self
    }

    /// Connects, subscribes, and declares the delay and dead-letter queues.
    ///
    /// It tries once, so that a wrong URL, login or queue shows at start-up.
    pub async fn connect(self) -> Result<Consumer, Error> {
        let Self { connector, queue, concurrency, delays, dead_letter_exchange } = self;
        if concurrency == 0 {
            return Err(Error::Invalid("the concurrency must be at least 1"));
        }
        // The default exchange would route a dead letter back to where it came from.
        let exchange = dead_letter_exchange.map(|name| {
            let name = ShortString::try_new(name).ok().filter(|name| !name.is_empty());
            name.ok_or(Error::Invalid("the dead-letter exchange's name must have 1 to 255 bytes"))
        });
        let (queues, exchange) = (Queues::new(&queue, delays)?, exchange.transpose()?);

        let subscription = Subscription::open(&connector, &queues, concurrency).await?;
        let republisher = Republisher::new(queues, exchange, connector.clone());
        Ok(Consumer { connector, concurrency, republisher, subscription })
    }
}

impl fmt::Debug for ConsumerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConsumerBuilder")
            .field("queue", &self.queue)
            .field("concurrency", &self.concurrency)
            .field("delays", &self.delays)
            .field("dead_letter_exchange", &self.dead_letter_exchange)
            .finish_non_exhaustive()
    }
}
