//! One delivery, from its handler to its acknowledgement.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use idem_core::{
    CancellationToken, ErrorCode,
    disposition::{Cause, Disposition, Reason},
    runtime::Tokio,
};
use lapin::{Channel, message::Delivery, options::BasicAckOptions};
use tokio::time::{sleep, timeout};

use super::{
    RETRIES,
    connector::{PARTING, PATIENCE},
};
use crate::{
    Message,
    republish::{Republisher, Target},
};

/// How often a message is redelivered for a reconciler to try again.
const MAX_UNKNOWNS: u32 = 5;

/// How long a message keeps its place when no other would fare better. Without it, a long queue
/// would circle through the delay queues at full speed for as long as the store is down.
const BRAKE: Duration = Duration::from_millis(100);

pub(super) struct Worker<H> {
    pub(super) handler: H,
    pub(super) republisher: Republisher,
    pub(super) stop: CancellationToken,
}

impl<H, F> Worker<H>
where
    H: Fn(Message) -> F,
    F: Future<Output = Disposition>,
{
    /// The handler runs to its end even if `channel` is lost. Its result is recorded, and the
    /// broker's redelivery finds it.
    pub(super) async fn handle(&self, delivery: Delivery, channel: Channel) {
        let Delivery { exchange, routing_key, properties, data, acker, .. } = delivery;
        let message = Message::new(exchange, routing_key, properties, data)
            .taken_from(self.republisher.queues.source.as_str());

        let handled = AssertUnwindSafe(async { (self.handler)(message.clone()).await });
        let disposition = handled.catch_unwind().await.unwrap_or_else(|_| {
            Disposition::DeadLetter(Reason::new(ErrorCode::OutcomeUnknown, "the handler panicked"))
        });

        if let Some((target, reason)) = target(disposition, &message)
            && !Box::pin(self.set_aside(&message, target, &reason, &channel)).await
        {
            return;
        }
        if let Err(error) = acker.ack(BasicAckOptions::default()).await {
            tracing::debug!(%error, "an acknowledgement was lost, so its message will come again");
        }
    }

    /// Tries until a copy is safe, and returns `false` if the broker gets the message back instead.
    async fn set_aside(
        &self,
        message: &Message,
        target: Target,
        reason: &Reason,
        channel: &Channel,
    ) -> bool {
        let (cause, record) = (reason.cause.as_str(), reason.record.map(tracing::field::display));
        match (target, reason.cause) {
            (Target::Dead, _) => tracing::error!(cause, record, "dead-lettering a message"),
            (
                Target::Delay,
                Cause::Error(
                    ErrorCode::StoreError
                    | ErrorCode::Overloaded
                    | ErrorCode::SecretMismatch
                    | ErrorCode::RecordUnreadable,
                ),
            ) => {
                tracing::warn!(cause, "delaying a message");
                sleep(BRAKE).await;
            }
            (Target::Delay, _) => tracing::debug!(cause, record, "delaying a message"),
        }

        let copy = async {
            let mut tries = 0;
            while channel.status().connected() {
                match timeout(PATIENCE, self.republisher.republish(message, target, reason)).await {
                    Ok(Ok(())) => return true,
                    Ok(Err(error)) => tracing::error!(error, "cannot republish a message"),
                    Err(_) => tracing::error!("the broker has not confirmed a republished message"),
                }
                sleep(RETRIES.delay(tries, &Tokio)).await;
                tries = tries.saturating_add(1);
            }
            false
        };
        tokio::select! {
            is_safe = copy => is_safe,
            () = self.stop.cancelled().then(|()| sleep(PARTING)) => false,
        }
    }
}

fn target(disposition: Disposition, message: &Message) -> Option<(Target, Reason)> {
    match disposition {
        Disposition::Ack => None,
        Disposition::Redeliver(reason)
            if reason.cause != Cause::Error(ErrorCode::OutcomeUnknown)
                || message.unknowns() < MAX_UNKNOWNS =>
        {
            Some((Target::Delay, reason))
        }
        Disposition::Redeliver(reason) | Disposition::DeadLetter(reason) => {
            Some((Target::Dead, reason))
        }
    }
}
