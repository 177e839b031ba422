//! The queues that a consumer keeps beside the one that it reads.

use std::time::Duration;

use idem_core::runtime::Backoff;
use lapin::{
    Channel,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable, ShortString},
};

use crate::{Error, headers::text};

#[derive(Debug)]
pub(crate) struct Queues {
    pub(crate) source: ShortString,
    pub(super) dead: ShortString,
    /// One for each step, with its time in milliseconds. Only the head of a queue can expire, so
    /// a long delay would hold up a short one behind it.
    delays: Vec<(ShortString, i64)>,
}

impl Queues {
    pub(crate) fn new(source: &str, backoff: Backoff) -> Result<Self, Error> {
        let name = |suffix: &str| {
            let name = ShortString::try_new(format!("{source}{suffix}")).ok();
            name.filter(|_| !source.is_empty()).ok_or(Error::Invalid(
                "the queue's name must not be empty, and with a suffix such as \".delay.16000ms\" \
                 it must fit in 255 bytes",
            ))
        };
        let mut steps: Vec<_> = (0..u32::BITS).map(|tries| backoff.step(tries)).collect();
        steps.dedup();
        let delay = |step: Duration| {
            let millis = i64::try_from(step.as_millis()).ok();
            let millis = millis
                .filter(|_| (Duration::from_millis(1)..=Duration::from_hours(24)).contains(&step))
                .ok_or(Error::Invalid("each delay must be from a millisecond to a day"))?;
            Ok((name(&format!(".delay.{millis}ms"))?, millis))
        };
        let delays = steps.into_iter().map(delay).collect::<Result<_, Error>>()?;
        Ok(Self { source: name("")?, dead: name(".dead")?, delays })
    }

    /// Where a message waits that has been delayed `redeliveries` times.
    pub(super) fn delay(&self, redeliveries: u32) -> &ShortString {
        &self.delays[(redeliveries as usize).min(self.delays.len() - 1)].0
    }

    pub(crate) async fn declare(&self, channel: &Channel) -> Result<(), Error> {
        // From RabbitMQ 4 on, the default limit drops a message after a person's twentieth look.
        let no_limit = ("x-delivery-limit", AMQPValue::LongInt(i32::MAX));
        declare(channel, &self.dead, [no_limit]).await?;

        for (name, millis) in &self.delays {
            let arguments = [
                ("x-message-ttl", AMQPValue::LongLongInt(*millis)),
                ("x-dead-letter-exchange", text("")),
                ("x-dead-letter-routing-key", text(self.source.as_str())),
                // Without these two, a message is lost if the source is full or down when it is due.
                ("x-dead-letter-strategy", text("at-least-once")),
                ("x-overflow", text("reject-publish")),
            ];
            declare(channel, name, arguments).await?;
        }
        Ok(())
    }
}

async fn declare(
    channel: &Channel,
    name: &ShortString,
    arguments: impl IntoIterator<Item = (&str, AMQPValue)>,
) -> Result<(), Error> {
    let mut table = FieldTable::default();
    table.insert("x-queue-type".into(), text("quorum"));
    for (argument, value) in arguments {
        table.insert(argument.into(), value);
    }
    let options = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
    let declared = channel.queue_declare(name.clone(), options, table).await;
    declared.map(drop).map_err(|source| Error::Declare { queue: name.to_string(), source })
}
