//! A guarded function on each library's Redis store.

use std::{cell::RefCell, sync::Arc};

use anyhow::{Context, Result};
use idem_core::store::Namespace;
use idem_harness::Redis as Server;
use idem_redis::RedisStore;
use redis::{Script, aio::MultiplexedConnection};

use super::memory::{Idem, Idempotent, Kit};
use crate::{
    contest::{self, Contender, Pair, Plan, Subject},
    executions,
    report::Report,
    workload::{LEASE, RESPONSE, RETENTION, SCOPE, fresh_keys},
};

const ROUNDS: usize = 11;
const RECORDS: usize = 1_000_000;

pub fn run(report: &mut Report) -> Result<()> {
    let server = &FreshServer::default();
    let idem = || Contender::new("idem", async || Ok(Idem::new(server.store().await?)));
    let idempotent = || {
        Contender::new("idempotent", async || {
            let store = idempotent::valkey::ValkeyStore::with_url(server.start()?);
            Ok(Idempotent(store.response_timeout(LEASE).try_build().await?))
        })
    };
    let kit = Contender::new("idempotency-kit", async || {
        let manager = redis_kit::Client::open(server.start()?)?.get_connection_manager().await?;
        Ok(Kit(Arc::new(idempotency_kit::RedisStore::new(manager))))
    });
    let bare = Contender::new("bare commands", async || Bare::connect(&server.start()?).await);

    for (name, baseline, callers, keys, (first, replay)) in [
        ("redis-64", idempotent(), 64, 32_000, (2.5, 1.7)),
        ("redis-512", idempotent(), 512, 51_200, (2.5, 2.0)),
        ("redis-kit-64", kit, 64, 32_000, (1.1, 1.5)),
        ("redis-1", bare, 1, 3000, (0.9, 0.9)),
    ] {
        if report.wants(name) {
            let plan = Plan { name, target: Pair { first, replay }, callers, keys, rounds: ROUNDS };
            let contenders = [idem(), baseline];
            report.row(contest::runtime(callers)?.block_on(contest::run(plan, &contenders))?);
        }
    }
    if report.wants("redis-size") {
        let bytes = contest::runtime(64)?.block_on(record_size(server))?;
        report.figure("Redis `MEMORY USAGE` of a record, among a million", bytes, "bytes");
    }
    Ok(())
}

/// Each round gets an empty server, so that none pays for another's keys or log.
#[derive(Default)]
struct FreshServer(RefCell<Option<Server>>);

impl FreshServer {
    /// Its append-only file is synced once a second, which is Redis's default.
    fn start(&self) -> Result<String> {
        self.0.take();
        let args = ["--appendfsync", "everysec", "--auto-aof-rewrite-percentage", "0"];
        Ok(self.0.borrow_mut().insert(Server::start_with(&args)?).url())
    }

    async fn store(&self) -> Result<RedisStore> {
        Ok(RedisStore::connect(self.start()?, Namespace::new("payments")?).await?)
    }
}

async fn record_size(server: &FreshServer) -> Result<f64> {
    contest::pass(&Idem::new(server.store().await?), &fresh_keys(RECORDS), 512).await?;
    let server = server.0.take().context("a server is running")?;
    let sizes = (0..9).map(|_| {
        let key = server.cli(&["RANDOMKEY"])?;
        Ok(server.cli(&["MEMORY", "USAGE", &key])?.parse()?)
    });
    Ok(crate::timing::median(sizes.collect::<Result<Vec<_>>>()?))
}

/// The least that an owner-checked claim and finish can be: `SET NX GET`, then one script. It
/// hashes nothing and sets no deadline.
#[derive(Clone)]
struct Bare {
    connection: MultiplexedConnection,
    finish: Arc<Script>,
}

impl Bare {
    async fn connect(url: &str) -> Result<Self> {
        let patient = redis::AsyncConnectionConfig::new().set_response_timeout(None);
        let client = redis::Client::open(url)?;
        let connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        let finish = Script::new(
            "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end \
             redis.call('SET', KEYS[1], ARGV[2], 'EX', ARGV[3]) return 1",
        );
        Ok(Self { connection, finish: Arc::new(finish) })
    }
}

impl Subject for Bare {
    async fn call(&mut self, key: &str) {
        let (record, owner) = (format!("{SCOPE}:{key}"), key);
        let mut claim = redis::cmd("SET");
        claim.arg(&record).arg(owner).arg(&["NX", "GET", "EX"]).arg(LEASE.as_secs());
        let found: Option<Vec<u8>> = claim.query_async(&mut self.connection).await.unwrap();
        if let Some(response) = found {
            return assert_eq!(response.len(), RESPONSE.len());
        }
        executions::record();
        let mut finish = self.finish.key(&record);
        finish.arg(owner).arg(&RESPONSE[..]).arg(RETENTION.as_secs());
        assert!(finish.invoke_async::<bool>(&mut self.connection).await.unwrap());
    }
}
