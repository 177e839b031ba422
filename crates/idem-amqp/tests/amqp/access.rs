use std::assert_matches;

use anyhow::Result;
use idem_amqp::Error;
use idem_core::Failure;
use idem_harness::RabbitMq;

use crate::rig::{Effects, Rig, Running, fail, ship};

#[tokio::test]
#[ignore = "needs RabbitMQ"]
async fn the_documented_permissions_are_enough_and_too_few_show_at_the_start() -> Result<()> {
    let broker = RabbitMq::start()?;
    let rig = Rig::on(&broker.url(), <_>::default()).await?;
    let url = broker.url().replace("guest:guest", "warehouse:hunter2");
    let own = format!(r"^{}(\..*)?$", rig.queue);
    broker.ctl(&["add_user", "warehouse", "hunter2"])?;

    broker.ctl(&["set_permissions", "warehouse", &own, "^$", &own])?;
    let refused = rig.consumer_at(&url).connect().await;
    assert_matches!(refused, Err(Error::Declare { .. }));

    broker.ctl(&["set_permissions", "warehouse", &own, r"^amq\.default$", &own])?;
    let effects = Effects::default();
    let handler = effects.handler(&ship(), |message| match message.redeliveries() {
        0 => std::future::ready(Err(Failure::not_executed("busy"))),
        _ => fail(message),
    });
    let running = Running::start(rig.consumer_at(&url), handler).await?;
    rig.publish("m1", "order 7").await?;
    assert_eq!((rig.take(".dead").await?.body(), effects.count()), (&b"order 7"[..], 2));
    rig.finish(running).await
}
