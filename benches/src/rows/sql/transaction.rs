//! Transaction mode, beside the same transaction unguarded.

use anyhow::Result;
use bytes::Bytes;
use idem_core::{Fingerprint, Guard, Operation, store::Namespace};
use idem_sql::PgStore;

use crate::{
    contest::{self, Pair, Plan, Subject},
    report::Report,
    rows::memory::work,
    timing::median,
    workload::{REQUEST, RESPONSE, SCOPE, fresh_keys},
};

const CREATE: &str =
    "DROP TABLE IF EXISTS bench_orders; CREATE TABLE bench_orders (id TEXT PRIMARY KEY)";

/// A transaction that inserts one order, under idem or by itself.
#[derive(Clone)]
struct Order(PgStore, Option<Operation>);

impl Subject for Order {
    async fn call(&mut self, key: &str) {
        let Self(store, operation) = self;
        let insert = || sqlx::query("INSERT INTO bench_orders VALUES ($1)").bind(key);
        if let Some(operation) = operation {
            let call = operation.call_fingerprinted(SCOPE, key, Fingerprint::of_bytes(REQUEST));
            let outcome = call.transact(store, async |tx, _| {
                insert().execute(tx).await?;
                Ok(Bytes::from(work()))
            });
            assert_eq!(outcome.await.unwrap().value.len(), RESPONSE.len());
        } else {
            let mut tx = store.pool().begin().await.unwrap();
            insert().execute(&mut *tx).await.unwrap();
            tx.commit().await.unwrap();
        }
    }
}

pub fn run(report: &mut Report, url: &str) -> Result<()> {
    for (callers, keys) in [(1, 300), (8, 1600)] {
        let rounds = contest::runtime(callers)?.block_on(async {
            let store = PgStore::connect(url, Namespace::default()).await?;
            sqlx::raw_sql(CREATE).execute(store.pool()).await?;
            let guarded = Order(store.clone(), Some(Guard::new(store.clone()).operation("order")));
            let bare = Order(store, None);
            let target = Pair { first: 0.0, replay: 0.0 };
            let plan = Plan { name: "transaction", target, callers, keys, rounds: 9 };
            let mut rounds = Vec::new();
            for _ in 0..plan.rounds {
                let unguarded = contest::pass(&bare, &fresh_keys(keys), callers).await?;
                let Pair { first, replay } = contest::round(guarded.clone(), plan).await?;
                rounds.push([unguarded, first, replay]);
            }
            anyhow::Ok(rounds)
        })?;
        for (index, kind) in ["unguarded", "first call", "replay"].into_iter().enumerate() {
            let name = format!("PostgreSQL transaction, {callers} at a time, {kind}");
            report.figure(name, median(rounds.iter().map(|rates| rates[index])), "a second");
        }
    }
    Ok(())
}
