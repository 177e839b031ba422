//! A RabbitMQ consumer on a SQL store, killed with `SIGKILL`. These tests are here because no
//! adapter may know another.
//!
//! Each test runs itself again as the process to kill, which it tells by [`DOOMED`].

use std::{env, fs, future::pending, io::Write, path::Path, process::Command, time::Duration};

use anyhow::Result;
use idem_amqp::{
    Consumer, Inbox, Message,
    lapin::{
        BasicProperties, Channel, Connection,
        options::{BasicGetOptions, QueueDeclareOptions},
    },
};
use idem_core::{Failure, Guard, Settings, disposition::Disposition, keys, runtime::BoxFuture};
use idem_harness::{Process, Ready, Service, wait_for};
use idem_sql::{
    PgStore, SqliteStore,
    sqlx::{self, PgConnection},
};
use tokio::{
    sync::mpsc::{UnboundedReceiver, unbounded_channel},
    time::timeout,
};

use crate::site::{idem, run};

/// Holds the test's name for its queue and its namespace.
const DOOMED: &str = "IDEM_TEST_DOOMED";

struct Queue(String, Channel);

impl Queue {
    async fn new() -> Result<Self> {
        let connection = Connection::connect(&Service::RabbitMq.url(), <_>::default()).await?;
        let (name, channel) = (keys::random(), connection.create_channel().await?);
        let durable = QueueDeclareOptions { durable: true, ..<_>::default() };
        channel.queue_declare((*name).into(), durable, <_>::default()).await?;
        Ok(Self(name, channel))
    }

    async fn publish(&self, id: &str) -> Result<()> {
        self.send(BasicProperties::default().with_message_id(id.into()), id.as_bytes()).await
    }

    async fn send(&self, properties: BasicProperties, body: &[u8]) -> Result<()> {
        self.1.basic_publish("".into(), (*self.0).into(), <_>::default(), body, properties).await?;
        Ok(())
    }

    async fn take_dead_letter(&self) -> Result<Message> {
        let (dead, options) = (format!("{}.dead", self.0), BasicGetOptions { no_ack: true });
        timeout(Duration::from_mins(2), async {
            loop {
                if let Some(got) = self.1.basic_get((*dead).into(), options).await? {
                    return Ok(Message::new("", "", got.delivery.properties, got.delivery.data));
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })
        .await?
    }

    /// Runs the current test in another process until that has printed each of `lines`, and kills it.
    fn kill_a_consumer(&self, dir: &Path, lines: &[&str]) -> Result<()> {
        let mut command = Command::new(env::current_exe()?);
        let test = std::thread::current().name().expect("a test's thread").to_owned();
        command.args([&test, "--exact", "--ignored", "--nocapture"]);
        command.env(DOOMED, &self.0).current_dir(dir);
        let mut process = Process::start(command, Ready::AtOnce)?;
        wait_for("its handlers", || {
            Ok(lines.iter().all(|l| process.log().contains(l)).then_some(()))
        })?;
        process.kill()
    }
}

/// Consumes in the background, and tells of each acknowledgement.
async fn consume<F: Future<Output = Disposition> + Send + 'static>(
    queue: &str,
    handler: impl Fn(Message) -> F + Send + Sync + 'static,
) -> Result<UnboundedReceiver<()>> {
    let (acked, acks) = unbounded_channel();
    let handler = move |message| {
        let (work, acked) = (handler(message), acked.clone());
        async move {
            let disposition = work.await;
            if disposition == Disposition::Ack {
                _ = acked.send(());
            }
            disposition
        }
    };
    let consumer = Consumer::builder(&Service::RabbitMq.url(), queue).connect().await?;
    tokio::spawn(consumer.run(handler, pending::<()>()));
    Ok(acks)
}

async fn expect_acks(acks: &mut UnboundedReceiver<()>, count: usize) -> Result<()> {
    for _ in 0..count {
        timeout(Duration::from_mins(2), acks.recv()).await?;
    }
    Ok(())
}

async fn hang(line: &str) {
    println!("{line}");
    pending::<()>().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ"]
async fn a_killed_consumers_message_waits_as_a_dead_letter_until_its_record_is_settled()
-> Result<()> {
    let start = async |name: &str, dir: &Path, is_doomed| {
        let url = format!("sqlite://{}", dir.join("idem.db").display());
        let settings = Settings::builder().lease(Duration::from_secs(1)).build()?;
        let guard = Guard::builder(SqliteStore::connect(&url, name.parse()?).await?);
        let ship = guard.settings(settings).build().operation("ship");
        let parcels = dir.join("parcels");
        let handler = Inbox::new(ship, "warehouse").handler(move |_, _| {
            let file = fs::File::options().create(true).append(true).open(&parcels);
            async move {
                writeln!(file?, "parcel")?;
                if is_doomed {
                    hang("shipped").await;
                }
                Ok::<_, Failure>(())
            }
        });
        anyhow::Ok((url, consume(name, handler).await?))
    };
    if let Ok(name) = env::var(DOOMED) {
        start(&name, Path::new("."), true).await?;
        return pending().await;
    }

    let (queue, dir) = (Queue::new().await?, tempfile::tempdir()?);
    queue.publish("m1").await?;
    queue.kill_a_consumer(dir.path(), &["shipped"])?;
    let (url, mut acks) = start(&queue.0, dir.path(), false).await?;

    let dead = queue.take_dead_letter().await?;
    let id = dead.header_text("x-idem-record").expect("a record's id");
    let tool = |args: &[&str]| run(idem(args).args(["--store", &url, "--namespace", &queue.0]));
    tool(&["list"]).is(0, id);
    tool(&["resolve", id, "--succeeded", "--yes"]).is(0, "Resolved");
    queue.send(dead.properties().clone(), dead.body()).await?;

    expect_acks(&mut acks, 1).await?;
    assert_eq!(fs::read_to_string(dir.path().join("parcels"))?, "parcel\n");
    Ok(())
}

/// Writes a row for the message, and then ends as its body says.
fn credit(
    table: String,
    is_doomed: bool,
    tx: &mut PgConnection,
    message: Message,
) -> BoxFuture<'_, Result<(), Failure<String>>> {
    Box::pin(async move {
        let body = str::from_utf8(message.body())?;
        let insert = sqlx::AssertSqlSafe(format!(r#"INSERT INTO "{table}" VALUES ($1)"#));
        sqlx::query(insert).bind(body).execute(tx).await?;
        match body {
            "before commit" if is_doomed => hang("written").await,
            "error" if message.redeliveries() == 0 => return Err("a passing fault".into()),
            "final" => return Err(Failure::Final("no such account".into())),
            "panic" => panic!("a planted panic"),
            _ => {}
        }
        Ok(())
    })
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs RabbitMQ and PostgreSQL"]
async fn a_transactional_inbox_writes_exactly_once_through_kills_errors_and_duplicates()
-> Result<()> {
    let open = async |name: &str, is_doomed| {
        let store = PgStore::connect(&Service::Postgres.url(), name.parse()?).await?;
        let (inbox, table) =
            (Inbox::new(Guard::new(store.clone()).operation("credit"), "ledger"), name.to_owned());
        let handler = inbox.transactional(store.clone(), move |tx, message, _| {
            credit(table.clone(), is_doomed, tx, message)
        });
        anyhow::Ok((store, handler))
    };
    if let Ok(name) = env::var(DOOMED) {
        let (_, handler) = open(&name, true).await?;
        let never_acknowledged = move |message| {
            let work = handler(message);
            async move {
                assert_eq!(work.await, Disposition::Ack);
                hang("committed").await;
                Disposition::Ack
            }
        };
        consume(&name, never_acknowledged).await?;
        return pending().await;
    }

    let queue = Queue::new().await?;
    let (store, handler) = open(&queue.0, false).await?;
    let sql = |text: &str| sqlx::AssertSqlSafe(text.replace("{}", &queue.0));
    sqlx::query(sql(r#"CREATE TABLE "{}" (body text)"#)).execute(store.pool()).await?;
    let rows = async || {
        let rows = sqlx::query_scalar::<_, String>(sql(r#"SELECT body FROM "{}" ORDER BY 1"#));
        rows.fetch_all(store.pool()).await
    };
    queue.publish("before commit").await?;
    queue.publish("after commit").await?;
    queue.kill_a_consumer(&env::temp_dir(), &["written", "committed"])?;
    assert_eq!(rows().await?, ["after commit"]);

    let mut acks = consume(&queue.0, handler).await?;
    for id in ["before commit", "after commit", "error", "twice", "twice"] {
        queue.publish(id).await?;
    }
    expect_acks(&mut acks, 7).await?;
    for (id, reason) in [("final", "FINAL_FAILURE"), ("panic", "NOT_EXECUTED")] {
        queue.publish(id).await?;
        let dead = queue.take_dead_letter().await?;
        assert_eq!(dead.header_text("x-idem-reason"), Some(&*format!("IDEMPOTENCY.{reason}")));
    }

    assert_eq!(rows().await?, ["after commit", "before commit", "error", "twice"]);
    assert!(Guard::new(store).unresolved().next().await.is_none());
    Ok(())
}
