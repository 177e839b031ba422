use std::{future::ready, sync::Arc, time::Instant};

use anyhow::Result;
use idem_amqp::{
    Inbox, Key, Message,
    lapin::types::{AMQPValue, FieldArray},
};
use idem_core::{
    CancellationToken, ErrorCode, Failure, Guard, memory::MemoryStore, runtime::Backoff,
    store::StoreErrorKind,
};
use idem_harness::Service;
use idem_testkit::{Fault, FaultyStore, Method};
use parking_lot::Mutex;

use crate::rig::{
    Answer, DELAY, Effects, Rig, Running, after, ship, succeed, table, text, until, with_id,
};

type Seen = Arc<Mutex<Vec<(Instant, Message)>>>;

/// Work that is not executed until its message has been delayed `delays` times.
fn busy_for(delays: u32, seen: &Seen) -> impl Fn(Message) -> std::future::Ready<Answer> + use<> {
    let seen = seen.clone();
    move |message| {
        let is_busy = message.redeliveries() < delays;
        seen.lock().push((Instant::now(), message));
        ready(if is_busy { Err(Failure::not_executed("busy")) } else { Ok(()) })
    }
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn delays_grow_and_do_not_count_toward_a_delivery_limit() -> Result<()> {
    let limited = [("x-queue-type", text("quorum")), ("x-delivery-limit", AMQPValue::LongInt(1))];
    let (rig, seen) = (Rig::on(&Service::RabbitMq.url(), table(limited)).await?, Seen::default());
    let consumer = rig.consumer().delays(Backoff::new(DELAY, 4 * DELAY));
    let handler = Effects::default().handler(&ship(), busy_for(4, &seen));
    let running = Running::start(consumer, handler).await?;
    rig.publish("m1", "order 7").await?;

    until("the fifth delivery", || running.acks() == 1).await?;
    let gaps: Vec<_> = seen.lock().array_windows().map(|[last, next]| next.0 - last.0).collect();
    assert_eq!(gaps.len(), 4);
    for (gap, steps) in gaps.iter().zip([1, 2, 4, 4]) {
        assert!(*gap >= DELAY * steps * 9 / 10, "{gaps:?}");
    }
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_that_waits_holds_up_no_other() -> Result<()> {
    let (rig, effects, ship) = (Rig::new().await?, Effects::default(), ship());
    let hour = std::time::Duration::from_hours(1);
    let consumer = rig.consumer().concurrency(1).delays(Backoff::new(hour, hour));
    let work = |message: Message| match message.body() {
        b"busy" => ready(Err(Failure::not_executed("busy"))),
        _ => succeed(message),
    };
    let running = Running::start(consumer, effects.handler(&ship, work)).await?;
    for (id, body) in [("a", "busy"), ("b", "busy"), ("c", "fine")] {
        rig.publish(id, body).await?;
    }

    until("the last message", || running.acks() == 1).await?;
    rig.finish(running).await?;
    assert_eq!(effects.count(), 3);
    for _ in 0..2 {
        assert_eq!(rig.take(".delay.3600000ms").await?.body(), b"busy");
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn nothing_runs_or_is_acknowledged_while_the_store_is_down() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let store = FaultyStore::new(MemoryStore::new());
    let down = Fault::Fail(StoreErrorKind::Unavailable);
    store.outage(down);
    let ship = Guard::new(store.clone()).operation("ship");
    let running =
        Running::start(rig.consumer().concurrency(1), effects.handler(&ship, succeed)).await?;

    let started = Instant::now();
    for id in 0..10 {
        rig.publish(&id.to_string(), "order").await?;
    }
    until("ten delays", || running.delays(ErrorCode::StoreError) >= 10).await?;
    assert!(started.elapsed() >= 8 * DELAY, "the queue went round at full speed");
    assert_eq!(effects.count(), 0);

    // Claims land now, and results do not.
    store.heal();
    store.inject_until_healed(Method::Replace, down);
    until("the work", || effects.count() == 10).await?;
    until("its redeliveries", || running.delays(ErrorCode::KeyConflict) >= 10).await?;
    assert_eq!(running.acks(), 0);

    store.heal();
    until("every acknowledgement", || running.acks() == 10).await?;
    assert_eq!(effects.count(), 10);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_delayed_message_comes_back_as_it_was_published_and_to_its_own_queue_alone() -> Result<()>
{
    let (rig, seen) = (Rig::new().await?, Seen::default());
    rig.declare(".other", <_>::default()).await?;
    rig.bind(".other", "amq.direct").await?;
    let key = rig.bind("", "amq.direct").await?;
    let handler = Effects::default().handler(&ship(), busy_for(2, &seen));
    let running = Running::start(rig.consumer(), handler).await?;

    // As if it had once expired from this queue, which makes the broker suspect a cycle.
    let death = table([("queue", text(&rig.queue)), ("reason", text("expired"))]);
    let array = |value| AMQPValue::FieldArray(FieldArray::from(vec![value]));
    let sent = with_id("m1")
        .with_content_type("text/plain".into())
        .with_content_encoding("identity".into())
        .with_priority(3)
        .with_correlation_id("c1".into())
        .with_reply_to("replies".into())
        .with_timestamp(1_700_000_000)
        .with_type("order.created".into())
        .with_app_id("shop".into());
    let headers = table([
        ("traceparent", text("00-1-2-01")),
        ("CC", array(text(&rig.name(".other")))),
        ("x-death", array(AMQPValue::FieldTable(death))),
        ("x-idem-routing-key", text("forged")),
        ("x-idem-queue", text(&rig.queue)),
    ]);
    rig.publish_to(("amq.direct", &key), sent.clone().with_headers(headers), "order 7").await?;

    until("the third delivery", || running.acks() == 1).await?;
    for (_, message) in seen.lock().iter() {
        assert_eq!((message.exchange(), message.routing_key()), ("amq.direct", &*key));
        assert_eq!(message.body(), b"order 7");
        assert_eq!(message.header_text("traceparent"), Some("00-1-2-01"));
        let without_headers = message.properties().clone().with_headers(<_>::default());
        assert_eq!(without_headers, sent.clone().with_headers(<_>::default()));
    }
    assert_eq!(seen.lock().len(), 3);
    assert_eq!(rig.depth(".other").await?, 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_whose_delay_queue_was_deleted_is_not_lost() -> Result<()> {
    let (rig, effects, gate) = (Rig::new().await?, Effects::default(), CancellationToken::new());
    let running = Running::start(rig.consumer(), effects.handler(&ship(), after(&gate))).await?;
    rig.channel.queue_delete(rig.name(".delay.100ms").into(), <_>::default()).await?;

    rig.publish("m1", "order 7").await?;
    rig.publish("m1", "order 7").await?;
    until("the duplicate to come back", || running.delays(ErrorCode::KeyConflict) >= 2).await?;
    gate.cancel();

    until("both acknowledgements", || running.acks() == 2).await?;
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_key_in_a_header_that_is_named_like_the_consumers_own_survives_a_delay() -> Result<()> {
    let (rig, seen) = (Rig::new().await?, Seen::default());
    let (inbox, work) = (Inbox::new(ship(), "warehouse"), busy_for(1, &seen));
    let handler = inbox.key(Key::header("x-idem-key")).handler(move |message, _| work(message));
    let running = Running::start(rig.consumer(), handler).await?;
    let headers = table([("x-idem-key", text("k1")), ("x-idem-user-id", text("forged"))]);
    rig.publish_to(("", &rig.queue), with_id("m1").with_headers(headers), "order 7").await?;

    until("the second delivery", || running.handled() == 2).await?;
    assert_eq!(running.acks(), 1);
    assert_eq!(seen.lock()[1].1.header("x-idem-user-id"), None);
    rig.finish(running).await
}
