//! The consumer: subscribes, hands out deliveries, reconnects and drains.

mod builder;
mod connector;
mod subscription;
mod worker;

use std::{fmt, pin::pin, sync::Arc, time::Duration};

use idem_core::{
    CancellationToken,
    disposition::Disposition,
    runtime::{Backoff, Tokio},
};
use lapin::{Connection, ConnectionProperties};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use tracing::Instrument;

pub use self::builder::ConsumerBuilder;
pub(crate) use self::connector::{Connector, close};
use self::{subscription::Subscription, worker::Worker};
use crate::{
    Message,
    republish::{Queues, Republisher},
};

const RETRIES: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));

/// A subscription that is lost sooner counts as a failed try. Each loss hands messages back, and
/// a quorum queue drops those that come back too often.
const STEADY: Duration = Duration::from_secs(10);

/// Takes messages from one queue, and does with each what its handler says.
///
/// A message to redeliver waits in a queue such as `QUEUE.delay.1000ms`, and a dead letter goes
/// to `QUEUE.dead`. The original is acknowledged only once the broker has confirmed the copy.
/// Messages are handled concurrently and a delayed one is overtaken, so their order is not kept.
#[must_use = "the broker holds messages for a consumer that does not run"]
pub struct Consumer {
    connector: Connector,
    concurrency: u16,
    republisher: Republisher,
    subscription: Subscription,
}

impl Consumer {
    /// Starts on a consumer of `queue`, which must exist, at an `amqp://` or `amqps://` URL.
    pub fn builder(url: &str, queue: &str) -> ConsumerBuilder {
        let (url, name) = (Arc::<str>::from(url), format!("idem: {queue}"));
        let connect = move || {
            let options = ConnectionProperties::default().with_connection_name(name.clone().into());
            let url = url.clone();
            async move { Connection::connect(&url, options).await }
        };
        Self::builder_with(connect, queue)
    }

    /// Starts on a consumer that gets each of its connections from `connect`: for a client
    /// certificate, a list of hosts or a password that changes. Leave lapin's own recovery off.
    pub fn builder_with<F>(
        connect: impl Fn() -> F + Send + Sync + 'static,
        queue: &str,
    ) -> ConsumerBuilder
    where
        F: Future<Output = lapin::Result<Connection>> + Send + 'static,
    {
        ConsumerBuilder::new(connect, queue)
    }

    /// Handles messages until `shutdown` completes, and then finishes those that it has.
    ///
    /// It reconnects for as long as it takes. Each handler has its own task and is never cut
    /// short, not even if this future is dropped. One that panics has its message dead-lettered.
    pub async fn run<H, F>(self, handler: H, shutdown: impl Future)
    where
        H: Fn(Message) -> F + Send + Sync + 'static,
        F: Future<Output = Disposition> + Send,
    {
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let span = tracing::info_span!("idem.consume", queue = %self.republisher.queues.source);
        let mut consuming = pin!(self.consume(handler, stop.clone()).instrument(span));
        tokio::select! {
            () = &mut consuming => return,
            _ = shutdown => stop.cancel(),
        }
        consuming.await;
    }

    async fn consume<H, F>(self, handler: H, stop: CancellationToken)
    where
        H: Fn(Message) -> F + Send + Sync + 'static,
        F: Future<Output = Disposition> + Send,
    {
        let Self { connector, concurrency, republisher, mut subscription } = self;
        let worker = Arc::new(Worker { handler, republisher, stop: stop.clone() });
        // The prefetch count alone is no bound: handlers outlive a lost channel.
        let slots = Arc::new(Semaphore::new(concurrency.into()));
        let mut tries = 0;
        loop {
            let subscribed = Instant::now();
            while let Some(delivery) = subscription.next(&stop).await {
                let slot = slots.clone().acquire_owned().await;
                let (worker, channel) = (worker.clone(), subscription.channel.clone());
                let handle = async move {
                    worker.handle(delivery, channel).await;
                    drop(slot);
                };
                tokio::spawn(handle.in_current_span());
            }
            if subscribed.elapsed() >= STEADY {
                tries = 0;
            }
            // The old connection closes when its last handler lets go of the channel.
            let again =
                resubscribe(&connector, &worker.republisher.queues, concurrency, &mut tries);
            match stop.run_until_cancelled(again).await {
                Some(next) => subscription = next,
                None => break,
            }
        }
        _ = slots.acquire_many(concurrency.into()).await;
        tokio::join!(subscription.close(), worker.republisher.close());
    }
}

async fn resubscribe(
    connector: &Connector,
    queues: &Queues,
    prefetch: u16,
    tries: &mut u32,
) -> Subscription {
    loop {
        sleep(RETRIES.delay(*tries, &Tokio)).await;
        *tries = tries.saturating_add(1);
        match Subscription::open(connector, queues, prefetch).await {
            Ok(subscription) => {
                tracing::info!("subscribed again");
                return subscription;
            }
            Err(error) => {
                tracing::warn!(error = &error as &dyn std::error::Error, "cannot subscribe again");
            }
        }
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer")
            .field("queue", &self.republisher.queues.source)
            .field("concurrency", &self.concurrency)
            .finish_non_exhaustive()
    }
}
