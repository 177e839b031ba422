use std::{
    assert_matches,
    time::{Duration, Instant},
};

use anyhow::Result;
use idem_amqp::{Consumer, Error, lapin::Connection};
use idem_core::{CancellationToken, disposition::Disposition, runtime::Backoff};
use idem_harness::{Port, Proxy, Service};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::rig::{DELAY, Effects, Rig, Running, after, fail, ship, succeed, until};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_shutdown_finishes_the_messages_in_hand_and_takes_no_more() -> Result<()> {
    let (rig, effects, gate) = (Rig::new().await?, Effects::default(), CancellationToken::new());
    for id in 0..10 {
        rig.publish(&id.to_string(), "order").await?;
    }
    let handler = effects.handler(&ship(), after(&gate));
    let running = Running::start(rig.consumer().concurrency(3), handler).await?;
    until("three handlers", || effects.count() == 3).await?;

    running.shutdown.cancel();
    rig.until(|queue| queue.consumer_count() == 0).await?;
    assert!(!running.task.is_finished());
    gate.cancel();
    running.stop().await?;

    assert_eq!((effects.count(), rig.depth("").await?), (3, 7));
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_shutdown_hands_no_prefetched_message_back() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    for id in 0..10 {
        rig.publish(&id.to_string(), "order").await?;
    }
    let consumer = rig.consumer().connect().await?;
    rig.until(|queue| queue.message_count() == 0).await?;

    consumer.run(effects.handler(&ship(), succeed), async {}).await;

    assert_eq!((effects.count(), rig.depth("").await?), (10, 0));
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn handlers_that_outlive_a_connection_count_toward_the_concurrency() -> Result<()> {
    let (rig, effects, gate) = (Rig::new().await?, Effects::default(), CancellationToken::new());
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let handler = effects.handler(&ship(), after(&gate));
    let running = Running::start(rig.consumer_at(&url).concurrency(2), handler).await?;
    rig.publish("a", "order").await?;
    rig.publish("b", "order").await?;
    until("two handlers", || effects.count() == 2).await?;

    // New keys take the places of the two that go back to the queue.
    proxy.refuse();
    proxy.cut();
    rig.take("").await?;
    rig.take("").await?;
    rig.publish("c", "order").await?;
    proxy.accept()?;
    rig.until(|queue| queue.message_count() == 0).await?;
    sleep(2 * DELAY).await;
    assert_eq!(effects.count(), 2);

    gate.cancel();
    until("the third message", || running.acks() == 3).await?;
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_queue_that_is_deleted_and_made_again_is_consumed_again() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let running = Running::start(rig.consumer(), effects.handler(&ship(), succeed)).await?;
    rig.channel.queue_delete((*rig.queue).into(), <_>::default()).await?;
    rig.declare("", <_>::default()).await?;
    rig.publish("m1", "order 7").await?;

    until("the message", || running.acks() == 1).await?;
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_subscription_that_is_lost_again_and_again_is_made_ever_more_slowly() -> Result<()> {
    let rig = Rig::new().await?;
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let (deliver, mut deliveries) = tokio::sync::mpsc::unbounded_channel();
    let handler = move |_| {
        proxy.cut();
        _ = deliver.send(Instant::now());
        async { Disposition::Ack }
    };
    let running = Running::start(rig.consumer_at(&url), handler).await?;
    rig.publish("m1", "order 7").await?;

    let mut times = Vec::new();
    while times.len() < 6 {
        times.extend(timeout(Duration::from_mins(2), deliveries.recv()).await?);
    }
    // The fifth step is 3.2 seconds, less up to half.
    assert!(times[5] - times[4] >= Duration::from_millis(1600), "{times:?}");
    running.stop().await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_connection_that_goes_silent_is_replaced() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let (proxy, first) = Proxy::for_url(&Service::RabbitMq.url())?;
    let urls = Mutex::new(Some(format!("{first}?heartbeat=2")));
    let connect = move || {
        let url = urls.lock().take().unwrap_or_else(|| Service::RabbitMq.url());
        async move { Connection::connect(&url, <_>::default()).await }
    };
    let consumer = Consumer::builder_with(connect, &rig.queue);
    let running = Running::start(consumer, effects.handler(&ship(), succeed)).await?;

    proxy.stall();
    rig.publish("m1", "order 7").await?;
    until("the message", || running.acks() == 1).await?;
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_whose_copy_is_not_confirmed_stays_in_its_queue_over_a_shutdown() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let running = Running::start(rig.consumer_at(&url), effects.handler(&ship(), fail)).await?;
    // The subscription goes on, and no connection for copies can be made.
    proxy.refuse();
    rig.publish("m1", "order 7").await?;
    until("the work", || effects.count() == 1).await?;

    running.stop().await?;

    assert_eq!((rig.take("").await?.body(), rig.depth(".dead").await?), (&b"order 7"[..], 0));
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_start_that_cannot_work_names_the_queue() -> Result<()> {
    let rig = Rig::new().await?;
    let missing = Consumer::builder(&Service::RabbitMq.url(), &rig.name(".typo")).connect().await;
    assert_matches!(missing, Err(Error::Consume { queue, .. }) if queue == rig.name(".typo"));

    rig.declare(".dead", <_>::default()).await?;
    let taken = rig.consumer().connect().await;
    assert_matches!(taken, Err(Error::Declare { queue, .. }) if queue == rig.name(".dead"));
    Ok(())
}

#[tokio::test]
async fn bad_options_and_urls_are_refused_without_showing_the_password() -> Result<()> {
    let closed = Port::reserve()?;
    let url = format!("amqp://app:hunter2@{}/%2f", closed.addr());
    let consumer = |queue: &str| Consumer::builder(&url, queue);
    for (builder, expected) in [
        (consumer("orders").concurrency(0), "concurrency"),
        (consumer(""), "queue's name"),
        (consumer(&"q".repeat(250)), "queue's name"),
        (consumer("orders").delays(Backoff::new(Duration::ZERO, DELAY)), "each delay"),
        (consumer("orders").delays(Backoff::new(DELAY, Duration::MAX)), "each delay"),
        (consumer("orders").dead_letter_exchange(""), "dead-letter exchange"),
        (consumer("orders"), "cannot connect"),
        (Consumer::builder(&url.replace("amqp", "smtp"), "orders"), "cannot connect"),
    ] {
        let shown = format!("{builder:?}");
        let error = anyhow::Error::from(builder.connect().await.unwrap_err());
        assert!(error.to_string().contains(expected), "{error}");
        assert!(!format!("{shown} {error:?} {error:#?}").contains("hunter2"));
    }
    Ok(())
}
