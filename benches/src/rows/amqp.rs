//! Draining a RabbitMQ queue with the guarded consumer, and with a bare lapin one.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use idem_amqp::{
    Consumer, Inbox,
    lapin::{BasicProperties, Channel, Connection, options::QueueDeclareOptions},
};
use idem_core::{Failure, Guard, memory::MemoryStore};
use idem_harness::Service;
use tokio::sync::mpsc;

use crate::{
    contest, executions,
    report::Report,
    timing::median,
    workload::{REQUEST, SCOPE, fresh_keys},
};

const QUEUE: &str = "idem-bench";
const MESSAGES: usize = 20_000;
const PREFETCH: u16 = 32;
const ROUNDS: usize = 7;

pub fn run(report: &mut Report) -> Result<()> {
    if !report.wants("amqp") {
        return Ok(());
    }
    let url = super::url(Service::RabbitMq)?;
    let rounds = contest::runtime(PREFETCH.into())?.block_on(rounds(&url))?;
    for (index, name) in
        ["bare lapin", "guarded, first deliveries", "guarded, duplicates"].into_iter().enumerate()
    {
        let rate = median(rounds.iter().map(|rates| rates[index]));
        report.figure(
            format!("RabbitMQ consumer, {name}"),
            rate / 1e3,
            "thousand messages a second",
        );
        if index > 0 {
            let ratio = median(rounds.iter().map(|rates| rates[index] / rates[0]));
            report.figure(format!("RabbitMQ consumer, {name}, over bare lapin"), ratio, "times");
        }
    }
    Ok(())
}

/// Messages a second in each round: bare, guarded, and guarded again with the same ids.
async fn rounds(url: &str) -> Result<Vec<[f64; 3]>> {
    let channel = Connection::connect(url, <_>::default()).await?.create_channel().await?;
    channel.confirm_select(<_>::default()).await?;
    let durable = QueueDeclareOptions { durable: true, ..<_>::default() };
    channel.queue_declare(QUEUE.into(), durable, <_>::default()).await?;
    channel.queue_purge(QUEUE.into(), <_>::default()).await?;

    let mut rounds = Vec::new();
    for round in 0..ROUNDS {
        let (keys, guard) = (fresh_keys(MESSAGES), Guard::new(MemoryStore::new()));
        let mut rates = [0.0; 3];
        for turn in if round % 2 == 0 { [0, 1, 2] } else { [1, 2, 0] } {
            fill(&channel, &keys).await?;
            executions::take();
            rates[turn] = if turn == 0 { bare(url).await? } else { guarded(url, &guard).await? };
            let (ran, expected) = (executions::take(), if turn == 2 { 0 } else { MESSAGES });
            ensure!(ran == expected, "amqp: the work ran {ran} times, and not {expected}");
        }
        rounds.push(rates);
    }
    Ok(rounds)
}

async fn fill(channel: &Channel, keys: &[String]) -> Result<()> {
    for key in keys {
        let properties = BasicProperties::default().with_message_id(key.as_str().into());
        channel.basic_publish("".into(), QUEUE.into(), <_>::default(), REQUEST, properties).await?;
    }
    channel.wait_for_confirms().await?;
    Ok(())
}

/// Acknowledges each message, with as many in hand as the guarded consumer has.
async fn bare(url: &str) -> Result<f64> {
    let connection = Connection::connect(url, <_>::default()).await?;
    let channel = connection.create_channel().await?;
    channel.basic_qos(PREFETCH, <_>::default()).await?;
    let (options, arguments) = Default::default();
    let deliveries = channel.basic_consume(QUEUE.into(), "".into(), options, arguments).await?;

    let started = Instant::now();
    let handle = async |delivery: idem_amqp::lapin::message::Delivery| {
        executions::record();
        delivery.ack(<_>::default()).await.map(drop)
    };
    deliveries.take(MESSAGES).try_for_each_concurrent(usize::from(PREFETCH), handle).await?;
    connection.close(200, "done".into()).await?;
    Ok(MESSAGES as f64 / started.elapsed().as_secs_f64())
}

async fn guarded(url: &str, guard: &Guard) -> Result<f64> {
    let consumer = Consumer::builder(url, QUEUE).concurrency(PREFETCH).connect().await?;
    let inbox = Inbox::new(guard.operation("charge"), SCOPE).handler(async |_, _| {
        executions::record();
        Ok::<_, Failure>(())
    });
    let (taken, mut count) = mpsc::unbounded_channel();
    let handler = move |message| {
        _ = taken.send(());
        inbox(message)
    };
    let all_taken = async {
        for _ in 0..MESSAGES {
            count.recv().await;
        }
    };

    let started = Instant::now();
    consumer.run(handler, all_taken).await;
    Ok(MESSAGES as f64 / started.elapsed().as_secs_f64())
}
