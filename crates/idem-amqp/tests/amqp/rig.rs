//! A queue of a test's own, and consumers that tell what they did.

use std::{
    future::ready,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use anyhow::{Context, Result};
use idem_amqp::{
    Consumer, ConsumerBuilder, Inbox, Message,
    lapin::{
        BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Queue,
        options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
        types::{AMQPValue, FieldTable},
    },
};
use idem_core::{
    Attempt, CancellationToken, ErrorCode, Failure, Guard, Operation,
    disposition::{Cause, Disposition},
    memory::MemoryStore,
    runtime::{Backoff, BoxFuture},
};
use idem_harness::Service;
use parking_lot::Mutex;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

pub(crate) const DELAY: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) type Answer = Result<(), Failure<String>>;

pub(crate) struct Rig {
    pub(crate) queue: String,
    pub(crate) channel: Channel,
    url: String,
}

impl Rig {
    pub(crate) async fn new() -> Result<Self> {
        Self::on(&Service::RabbitMq.url(), FieldTable::default()).await
    }

    pub(crate) async fn on(url: &str, arguments: FieldTable) -> Result<Self> {
        let rig = Self::open(url, format!("test-{}", idem_core::keys::random())).await?;
        rig.declare("", arguments).await?;
        Ok(rig)
    }

    /// The same queue, on a new connection.
    pub(crate) async fn reopen(self) -> Result<Self> {
        Self::open(&self.url, self.queue).await
    }

    async fn open(url: &str, queue: String) -> Result<Self> {
        let connection = Connection::connect(url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(<_>::default()).await?;
        Ok(Self { queue, channel, url: url.to_owned() })
    }

    pub(crate) fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.queue)
    }

    pub(crate) async fn declare(&self, suffix: &str, arguments: FieldTable) -> Result<()> {
        let options = QueueDeclareOptions { durable: true, ..<_>::default() };
        self.channel.queue_declare(self.name(suffix).into(), options, arguments).await?;
        Ok(())
    }

    /// Binds the queue with this suffix, by a key that is the rig's own, and returns the key.
    pub(crate) async fn bind(&self, suffix: &str, exchange: &str) -> Result<String> {
        let (queue, key) = (self.name(suffix).into(), self.name(".created"));
        let (options, arguments) = Default::default();
        self.channel.queue_bind(queue, exchange.into(), (*key).into(), options, arguments).await?;
        Ok(key)
    }

    pub(crate) fn consumer(&self) -> ConsumerBuilder {
        self.consumer_at(&self.url)
    }

    pub(crate) fn consumer_at(&self, url: &str) -> ConsumerBuilder {
        Consumer::builder(url, &self.queue).delays(Backoff::new(DELAY, DELAY))
    }

    pub(crate) async fn publish(&self, id: &str, body: &str) -> Result<()> {
        self.publish_to(("", &self.queue), with_id(id), body).await
    }

    pub(crate) async fn publish_to(
        &self,
        (exchange, key): (&str, &str),
        properties: BasicProperties,
        body: &str,
    ) -> Result<()> {
        let options = BasicPublishOptions { mandatory: true, ..<_>::default() };
        let (exchange, key, body) = (exchange.into(), key.into(), body.as_bytes());
        let sent = self.channel.basic_publish(exchange, key, options, body, properties).await?;
        assert_eq!(sent.await?, Confirmation::Ack(None));
        Ok(())
    }

    /// Waits for a message in the queue with this suffix.
    pub(crate) async fn take(&self, suffix: &str) -> Result<Message> {
        let get = async {
            loop {
                let options = BasicGetOptions { no_ack: true };
                if let Some(got) = self.channel.basic_get(self.name(suffix).into(), options).await?
                {
                    let got = got.delivery;
                    return Ok(Message::new(
                        got.exchange,
                        got.routing_key,
                        got.properties,
                        got.data,
                    ));
                }
                sleep(DELAY / 5).await;
            }
        };
        timeout(PATIENCE, get).await.with_context(|| format!("nothing came to {suffix:?}"))?
    }

    pub(crate) async fn depth(&self, suffix: &str) -> Result<u32> {
        Ok(self.look(suffix).await?.message_count())
    }

    /// Waits until the broker says this of the queue.
    pub(crate) async fn until(&self, holds: impl Fn(&Queue) -> bool) -> Result<()> {
        let wait = async {
            while !holds(&self.look("").await?) {
                sleep(DELAY / 5).await;
            }
            Ok(())
        };
        timeout(PATIENCE, wait).await?
    }

    async fn look(&self, suffix: &str) -> Result<Queue> {
        let options = QueueDeclareOptions { passive: true, ..<_>::default() };
        Ok(self.channel.queue_declare(self.name(suffix).into(), options, <_>::default()).await?)
    }

    /// Stops `running`, and checks that it left nothing to redeliver and no further dead letter.
    pub(crate) async fn finish(&self, running: Running) -> Result<()> {
        running.stop().await?;
        assert_eq!((self.depth("").await?, self.depth(".dead").await?), (0, 0));
        Ok(())
    }
}

/// A consumer in the background.
pub(crate) struct Running {
    dispositions: Arc<Mutex<Vec<Disposition>>>,
    pub(crate) shutdown: CancellationToken,
    pub(crate) task: JoinHandle<()>,
}

impl Running {
    pub(crate) async fn start<F>(
        consumer: ConsumerBuilder,
        handler: impl Fn(Message) -> F + Send + Sync + 'static,
    ) -> Result<Self>
    where
        F: Future<Output = Disposition> + Send + 'static,
    {
        let (dispositions, shutdown) = (Arc::<Mutex<Vec<_>>>::default(), CancellationToken::new());
        let log = dispositions.clone();
        let logged = move |message| {
            let (work, log) = (handler(message), log.clone());
            async move {
                let disposition = work.await;
                log.lock().push(disposition.clone());
                disposition
            }
        };
        let run = consumer.connect().await?.run(logged, shutdown.clone().cancelled_owned());
        Ok(Self { dispositions, shutdown, task: tokio::spawn(run) })
    }

    pub(crate) fn handled(&self) -> usize {
        self.dispositions.lock().len()
    }

    pub(crate) fn acks(&self) -> usize {
        self.dispositions.lock().iter().filter(|found| **found == Disposition::Ack).count()
    }

    pub(crate) fn delays(&self, code: ErrorCode) -> usize {
        let is_delay = |found: &&Disposition| match found {
            Disposition::Redeliver(reason) => reason.cause == Cause::Error(code),
            _ => false,
        };
        self.dispositions.lock().iter().filter(is_delay).count()
    }

    pub(crate) async fn stop(self) -> Result<()> {
        self.shutdown.cancel();
        Ok(timeout(PATIENCE, self.task).await??)
    }
}

/// Counts the runs of a handler's work.
#[derive(Clone, Default)]
pub(crate) struct Effects(Arc<AtomicUsize>);

impl Effects {
    pub(crate) fn count(&self) -> usize {
        self.0.load(SeqCst)
    }

    /// A handler whose work takes effect, and then ends as `then` says.
    pub(crate) fn handler<F, W>(
        &self,
        operation: &Operation,
        then: W,
    ) -> impl Fn(Message) -> BoxFuture<'static, Disposition> + use<F, W>
    where
        W: Fn(Message) -> F + Send + Sync + 'static,
        F: Future<Output = Answer> + Send + 'static,
    {
        let count = self.0.clone();
        Inbox::new(operation.clone(), "warehouse").handler(move |message, _: Attempt| {
            count.fetch_add(1, SeqCst);
            then(message)
        })
    }
}

pub(crate) fn succeed(_: Message) -> std::future::Ready<Answer> {
    ready(Ok(()))
}

pub(crate) fn fail(_: Message) -> std::future::Ready<Answer> {
    ready(Err(Failure::Final("no such street".into())))
}

/// Work that succeeds once `gate` is cancelled.
pub(crate) fn after(
    gate: &CancellationToken,
) -> impl Fn(Message) -> BoxFuture<'static, Answer> + use<> {
    let gate = gate.clone();
    move |_| {
        let gate = gate.clone();
        Box::pin(async move {
            gate.cancelled().await;
            Ok(())
        })
    }
}

pub(crate) fn ship() -> Operation {
    Guard::new(MemoryStore::new()).operation("ship")
}

pub(crate) fn with_id(id: &str) -> BasicProperties {
    BasicProperties::default().with_message_id(id.into()).with_delivery_mode(2)
}

pub(crate) fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub(crate) fn table<const N: usize>(fields: [(&str, AMQPValue); N]) -> FieldTable {
    std::collections::BTreeMap::from(fields.map(|(name, value)| (name.into(), value))).into()
}

pub(crate) async fn until(what: &str, holds: impl Fn() -> bool) -> Result<()> {
    let wait = async {
        while !holds() {
            sleep(DELAY / 10).await;
        }
    };
    timeout(PATIENCE, wait).await.with_context(|| format!("waited in vain for {what}"))
}
