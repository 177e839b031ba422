use std::time::Duration;

use anyhow::Result;
use idem_amqp::{Inbox, Message};
use idem_core::{
    CancellationToken, Ending, ErrorCode, Guard, Payload, Settings, memory::MemoryStore,
    reconcile::Unresolved, store::StoreErrorKind,
};
use idem_harness::{Proxy, RabbitMq, Service};
use idem_testkit::{Fault, FaultyStore};

use crate::rig::{Effects, Rig, Running, after, ship, succeed, until, with_id};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_publishers_duplicates_take_effect_once_however_the_json_is_spelled() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let running = Running::start(rig.consumer(), effects.handler(&ship(), succeed)).await?;

    for id in 0..50 {
        rig.publish(&id.to_string(), r#"{"order":7,"to":"Oslo"}"#).await?;
        rig.publish(&id.to_string(), r#"{ "to": "Oslo", "order": 7 }"#).await?;
    }

    until("every acknowledgement", || running.acks() == 100).await?;
    assert_eq!(effects.count(), 50);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn two_subscribers_on_one_store_each_handle_an_event_once() -> Result<()> {
    let (rig, ship) = (Rig::new().await?, ship());
    rig.declare(".billing", <_>::default()).await?;
    rig.bind(".billing", "amq.direct").await?;
    let key = rig.bind("", "amq.direct").await?;

    let (shipped, (bill, mut billed)) =
        (Effects::default(), tokio::sync::mpsc::unbounded_channel());
    let billing = Inbox::new(ship.clone(), "billing").handler(move |message: Message, _| {
        _ = bill.send(());
        succeed(message)
    });
    let consumer = idem_amqp::Consumer::builder(&Service::RabbitMq.url(), &rig.name(".billing"));
    let billing = Running::start(consumer, billing).await?;
    let shipping = Running::start(rig.consumer(), shipped.handler(&ship, succeed)).await?;
    for _ in 0..2 {
        rig.publish_to(("amq.direct", &key), with_id("event-1"), "order 7").await?;
    }

    until("both subscribers", || (shipping.acks(), billing.acks()) == (2, 2)).await?;
    assert_eq!((shipped.count(), billed.recv_many(&mut Vec::new(), 9).await), (1, 1));
    billing.stop().await?;
    rig.finish(shipping).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_lost_acknowledgement_leads_to_a_replay() -> Result<()> {
    let (rig, effects, gate) = (Rig::new().await?, Effects::default(), CancellationToken::new());
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let handler = effects.handler(&ship(), after(&gate));
    let running = Running::start(rig.consumer_at(&url), handler).await?;
    rig.publish("m1", "order 7").await?;
    until("the work to begin", || effects.count() == 1).await?;

    proxy.stall();
    gate.cancel();
    until("the first acknowledgement", || running.acks() == 1).await?;
    proxy.cut();
    proxy.resume();

    until("the redelivery's acknowledgement", || running.acks() == 2).await?;
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_second_consumer_waits_for_the_first_that_lost_its_channel_and_still_works() -> Result<()>
{
    let (rig, effects, gate) = (Rig::new().await?, Effects::default(), CancellationToken::new());
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let store = MemoryStore::new();
    let node = || Guard::new(store.clone()).operation("ship");
    let first =
        Running::start(rig.consumer_at(&url), effects.handler(&node(), after(&gate))).await?;
    rig.publish("m1", "order 7").await?;
    until("the work to begin", || effects.count() == 1).await?;

    let second = Running::start(rig.consumer(), effects.handler(&node(), succeed)).await?;
    proxy.refuse();
    proxy.cut();
    until("two delays", || second.delays(ErrorCode::KeyConflict) >= 2).await?;
    assert_eq!(second.acks(), 0);

    gate.cancel();
    until("the replay", || second.acks() == 1).await?;
    assert_eq!(effects.count(), 1);
    first.stop().await?;
    rig.finish(second).await
}

/// Lets a consumer's work take effect, and then ends the consumer with no last word to the store
/// or the broker.
async fn crash_in_the_handler(rig: &Rig, store: &MemoryStore, effects: &Effects) -> Result<()> {
    let store = FaultyStore::new(store.clone());
    let settings = Settings::builder().lease(Duration::from_millis(500)).build()?;
    let doomed = Guard::builder(store.clone()).settings(settings).build().operation("ship");
    let (proxy, url) = Proxy::for_url(&Service::RabbitMq.url())?;
    let handler = effects.handler(&doomed, after(&CancellationToken::new()));
    let running = Running::start(rig.consumer_at(&url), handler).await?;
    rig.publish("m1", "order 7").await?;
    until("the work to begin", || effects.count() == 1).await?;

    store.outage(Fault::Fail(StoreErrorKind::Unavailable));
    running.task.abort();
    drop(proxy);
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_message_of_a_consumer_that_died_is_dead_lettered_and_not_run_again() -> Result<()> {
    let (rig, store, effects) = (Rig::new().await?, MemoryStore::new(), Effects::default());
    crash_in_the_handler(&rig, &store, &effects).await?;

    let ship = Guard::new(store).operation("ship");
    let running = Running::start(rig.consumer(), effects.handler(&ship, succeed)).await?;
    let dead = rig.take(".dead").await?;
    let record = ship.guard().unresolved().next().await.expect("an unresolved record")?;
    assert_eq!(dead.header_text("x-idem-reason"), Some("IDEMPOTENCY.OUTCOME_UNKNOWN"));
    assert_eq!(dead.header_text("x-idem-record"), Some(&*record.id.to_string()));
    assert_eq!(effects.count(), 1);

    // An operator finds that it never happened, and moves the dead letter back.
    ship.guard().resolve(&record, Ending::NotExecuted).await?;
    rig.publish_to(("", &rig.queue), dead.properties().clone(), "order 7").await?;
    until("the second run", || running.acks() == 1).await?;
    assert_eq!(effects.count(), 2);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_reconciler_settles_the_message_of_a_consumer_that_died() -> Result<()> {
    let (rig, store, effects) = (Rig::new().await?, MemoryStore::new(), Effects::default());
    crash_in_the_handler(&rig, &store, &effects).await?;

    let shipped = |_: Unresolved| async { Ok(Ending::Succeeded(Payload::encode(&())?)) };
    let ship = Guard::builder(store).reconciler("ship", shipped).build().operation("ship");
    let running = Running::start(rig.consumer(), effects.handler(&ship, succeed)).await?;

    until("the acknowledgement", || running.acks() == 1).await?;
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_broker_crash_loses_no_message_and_repeats_no_work() -> Result<()> {
    let mut broker = RabbitMq::start()?;
    let quorum = crate::rig::table([("x-queue-type", crate::rig::text("quorum"))]);
    let rig = Rig::on(&broker.url(), quorum).await?;
    let (effects, gate) = (Effects::default(), CancellationToken::new());
    let handler = effects.handler(&ship(), after(&gate));
    let running = Running::start(rig.consumer().concurrency(8), handler).await?;
    // The duplicates go round the delay queue while the broker dies.
    for id in ["a", "a", "b", "b", "c", "c"] {
        rig.publish(id, "order").await?;
    }
    // For two seconds: RabbitMQ forgets a quorum queue that it made just before a crash.
    until("some delays", || running.delays(ErrorCode::KeyConflict) >= 60).await?;

    broker.process().restart()?;
    let (rig, delays) = (rig.reopen().await?, running.delays(ErrorCode::KeyConflict));
    until("redeliveries", || running.delays(ErrorCode::KeyConflict) >= delays + 6).await?;
    gate.cancel();
    rig.publish("d", "order").await?;

    // Three on the lost channel, their redeliveries, their duplicates, and the new one.
    until("every acknowledgement", || running.acks() >= 10 && effects.count() >= 4).await?;
    running.stop().await?;
    assert_eq!((effects.count(), rig.depth(".dead").await?), (4, 0));
    Ok(())
}
