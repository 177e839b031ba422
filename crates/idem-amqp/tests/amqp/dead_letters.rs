use std::future::{Ready, ready};

use anyhow::Result;
use idem_amqp::{
    Message,
    lapin::{BasicProperties, types::AMQPValue},
};
use idem_core::{
    ErrorCode, Guard, disposition::Disposition, memory::MemoryStore, reconcile::Unresolved,
};
use idem_harness::Service;

use crate::rig::{Answer, Effects, Rig, Running, fail, ship, succeed, table, text, until, with_id};

fn reason(dead: &Message) -> &str {
    let reason = dead.header_text("x-idem-reason").expect("a reason");
    reason.strip_prefix("IDEMPOTENCY.").expect("a code")
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_final_failure_is_kept_with_its_reason_on_a_queue_with_no_dead_letter_exchange()
-> Result<()> {
    let (rig, effects, ship) = (Rig::new().await?, Effects::default(), ship());
    let key = rig.bind("", "amq.direct").await?;
    let running = Running::start(rig.consumer(), effects.handler(&ship, fail)).await?;

    for _ in 0..2 {
        rig.publish_to(("amq.direct", &key), with_id("m1"), "order 7").await?;
        let dead = rig.take(".dead").await?;
        assert_eq!((reason(&dead), dead.body()), ("FINAL_FAILURE", &b"order 7"[..]));
        assert_eq!(dead.properties().message_id(), with_id("m1").message_id());
        for (name, value) in [
            ("x-idem-detail", r#"the work failed for good: "no such street""#),
            ("x-idem-record", &ship.record_id("warehouse", "m1")?.to_string()),
            ("x-idem-queue", &rig.queue),
            ("x-idem-exchange", "amq.direct"),
            ("x-idem-routing-key", &key),
        ] {
            assert_eq!(dead.header_text(name), Some(value));
        }
    }
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_mismatch_and_a_message_with_no_valid_key_do_not_run() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let running = Running::start(rig.consumer(), effects.handler(&ship(), succeed)).await?;
    rig.publish("m1", "order 7").await?;
    until("the first message", || running.acks() == 1).await?;

    let key = rig.bind("", "amq.direct").await?;
    let direct = ("", &*rig.queue);
    for (route, properties, body, expected) in [
        (direct, with_id("m1"), "order 8", "RESPONSE_MISMATCH"),
        (direct, with_id("m1").with_type("cancel".into()), "order 7", "RESPONSE_MISMATCH"),
        (("amq.direct", &*key), with_id("m1"), "order 7", "RESPONSE_MISMATCH"),
        (direct, BasicProperties::default(), "order 9", "KEY_MISSING"),
        (direct, with_id(""), "order 9", "KEY_INVALID"),
    ] {
        rig.publish_to(route, properties, body).await?;
        let dead = rig.take(".dead").await?;
        assert_eq!((reason(&dead), dead.body()), (expected, body.as_bytes()));
    }
    assert_eq!(effects.count(), 1);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_handler_that_panics_runs_once_and_the_consumer_goes_on() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let guarded = effects.handler(&ship(), |message: Message| {
        assert_ne!(message.body(), b"inside", "a planted panic");
        succeed(message)
    });
    let handler = move |message: Message| {
        assert_ne!(message.body(), b"outside", "a planted panic");
        guarded(message)
    };
    let running = Running::start(rig.consumer().concurrency(1), handler).await?;

    for body in ["inside", "outside"] {
        rig.publish(body, body).await?;
        let dead = rig.take(".dead").await?;
        assert_eq!((reason(&dead), dead.body()), ("OUTCOME_UNKNOWN", body.as_bytes()));
    }
    rig.publish("m3", "fine").await?;
    until("the good message", || running.acks() == 1).await?;
    assert_eq!(effects.count(), 2);
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_reconciler_that_keeps_failing_gets_a_few_tries() -> Result<()> {
    let (rig, effects) = (Rig::new().await?, Effects::default());
    let down = |_: Unresolved| ready(Err("the courier is down".into()));
    let ship =
        Guard::builder(MemoryStore::new()).reconciler("ship", down).build().operation("ship");
    let timed_out = |_| -> Ready<Answer> { ready(Err("timed out".into())) };
    let running = Running::start(rig.consumer(), effects.handler(&ship, timed_out)).await?;
    rig.publish("m1", "order 7").await?;

    let dead = rig.take(".dead").await?;
    assert_eq!((reason(&dead), dead.header("x-idem-unknowns")), ("OUTCOME_UNKNOWN", None));
    assert_eq!((effects.count(), running.delays(ErrorCode::OutcomeUnknown)), (1, 6));
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_goes_to_the_given_exchange_or_else_to_the_consumers_own_queue() -> Result<()>
{
    let rig = Rig::new().await?;
    let key = rig.bind("", "amq.direct").await?;
    rig.declare(".bound", <_>::default()).await?;
    rig.bind(".bound", "amq.topic").await?;
    let full = [("x-max-length", AMQPValue::LongInt(0)), ("x-overflow", text("reject-publish"))];
    rig.declare(".full", table(full)).await?;
    let refusing = rig.name(".refusing");
    let (kind, (options, arguments)) = (idem_amqp::lapin::ExchangeKind::Direct, Default::default());
    rig.channel.exchange_declare((*refusing).into(), kind, options, arguments).await?;
    rig.bind(".full", &refusing).await?;

    for (exchange, lands_in) in [
        ("amq.topic", ".bound"),
        ("amq.headers", ".dead"),
        ("no-such-exchange", ".dead"),
        (&refusing, ".dead"),
    ] {
        let consumer = rig.consumer().dead_letter_exchange(exchange);
        let running = Running::start(consumer, Effects::default().handler(&ship(), fail)).await?;
        rig.publish_to(("amq.direct", &key), with_id("m1"), exchange).await?;
        let dead = rig.take(lands_in).await?;
        assert_eq!((reason(&dead), dead.body()), ("FINAL_FAILURE", exchange.as_bytes()));
        rig.finish(running).await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_exchange_that_leads_back_to_the_queue_makes_no_loop() -> Result<()> {
    let rig = Rig::new().await?;
    rig.bind("", "amq.topic").await?;
    let key = rig.bind("", "amq.direct").await?;
    let consumer = rig.consumer().dead_letter_exchange("amq.topic");
    let running = Running::start(consumer, Effects::default().handler(&ship(), fail)).await?;
    rig.publish_to(("amq.direct", &key), with_id("m1"), "order 7").await?;

    until("the dead letter to come back", || running.handled() >= 2).await?;
    tokio::select! {
        dead = rig.take(".dead") => assert_eq!(reason(&dead?), "FINAL_FAILURE"),
        _ = until("a third round", || running.handled() > 2) => panic!("it goes round"),
    }
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_dead_letter_does_not_expire_and_names_the_user_who_sent_it() -> Result<()> {
    let rig = Rig::new().await?;
    let running = Running::start(rig.consumer(), Effects::default().handler(&ship(), fail)).await?;
    let url: idem_amqp::lapin::uri::AMQPUri = Service::RabbitMq.url().parse().unwrap();
    let user = url.authority.userinfo.username;
    let sent = with_id("m1").with_expiration("60000".into()).with_user_id((*user).into());
    rig.publish_to(("", &rig.queue), sent, "order 7").await?;

    let dead = rig.take(".dead").await?;
    assert_eq!((dead.properties().expiration(), dead.properties().user_id()), (&None, &None));
    assert_eq!(dead.header_text("x-idem-expiration"), Some("60000"));
    assert_eq!(dead.header_text("x-idem-user-id"), Some(&*user));
    rig.finish(running).await
}

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn a_message_whose_headers_leave_no_room_for_a_reason_keeps_its_body() -> Result<()> {
    let rig = Rig::new().await?;
    let small_frames = format!("{}?frame_max=8192", Service::RabbitMq.url());
    let busy = |_| {
        ready(Disposition::Redeliver(idem_core::disposition::Reason::new(
            ErrorCode::NotExecuted,
            "",
        )))
    };
    let running = Running::start(rig.consumer_at(&small_frames), busy).await?;
    let headers = table([("baggage", text(&"x".repeat(8000)))]);
    rig.publish_to(("", &rig.queue), with_id("m1").with_headers(headers), "order 7").await?;

    let dead = rig.take(".dead").await?;
    assert_eq!((reason(&dead), dead.body()), ("NOT_EXECUTED", &b"order 7"[..]));
    assert!(dead.header_text("x-idem-properties").unwrap().contains("m1"));
    rig.finish(running).await
}
