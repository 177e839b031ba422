//! Each command, on every durable store.

use std::{assert_matches, time::Duration};

use anyhow::Result;
use futures_util::future::try_join_all;
use idem_core::{Claimed, Ending, Error, Failure, Operation};
use idem_harness::{Proxy, Service};
use idem_sql::sqlx::{MySql, Postgres};
use idem_tower::StoredResponse;
use serde::{Deserialize, Serialize};

use crate::site::{Site, answer, leave_unknown, namespace};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Receipt {
    id: String,
    cents: u64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Declined {
    Stolen,
}

/// What a retry gets. If its work runs, that is a receipt for nothing.
async fn retry(charge: &Operation, key: &str) -> Result<Result<Receipt, Declined>, Error> {
    let work = async |_| Ok::<_, Failure<_>>(Receipt { id: "ran again".into(), cents: 0 });
    Ok(charge.call("ada", key, &()).run_fallible(work).await?.value)
}

async fn list_shows_unknown_outcomes_and_with_all_the_running_ones(site: Site) -> Result<()> {
    site.run(&["list"]).is(0, "no call was ever made");
    let charge = site.guard.operation("charge");
    let unknown = leave_unknown(&charge, "a", "order 7").await;
    let _running = charge.call("ada", "b", &()).claim().await?;
    retry(&charge, "c").await?.unwrap();

    let [listed] = &site.json(&["list"])[..] else { panic!("not one record") };
    assert_eq!(
        [&listed["id"], &listed["operation"], &listed["note"]],
        [&unknown, "charge", "order 7"]
    );
    assert!(listed["age_seconds"].is_u64());
    let mut states: Vec<_> =
        site.json(&["list", "--all"]).iter().map(|record| record["state"].to_string()).collect();
    states.sort();
    assert_eq!(states, [r#""running""#, r#""unknown""#]);

    let table = site.run(&["list"]);
    let [head, row] = table.out.lines().collect::<Vec<_>>()[..] else { panic!("{table:?}") };
    assert!(row.starts_with(&unknown) && table.err.is_empty(), "{table:?}");
    assert_eq!(
        (head.find("OPERATION"), head.find("NOTE")),
        (row.find("charge"), row.find("order"))
    );

    // More than one page.
    let keys: Vec<_> = (0..300).map(|key| key.to_string()).collect();
    futures_util::future::join_all(keys.iter().map(|key| leave_unknown(&charge, key, ""))).await;
    assert_eq!(site.json(&["list"]).len(), 301);
    Ok(())
}

async fn each_ending_decides_what_a_retry_gets(site: Site) -> Result<()> {
    let charge = site.guard.operation("charge");
    let resolve = async |key, ending: &[&str]| {
        let id = leave_unknown(&charge, key, "").await;
        site.run(&[&["resolve", &id, "--yes"], ending].concat()).is(0, "Resolved");
        site.run(&["resolve", &id, "--yes", "--not-executed"]).is(4, "already");
    };

    resolve("a", &["--not-executed"]).await;
    assert_eq!(retry(&charge, "a").await?.unwrap().id, "ran again");
    resolve("b", &["--succeeded", "--value", r#"{"cents": 1200, "id": "pay_1"}"#]).await;
    assert_eq!(retry(&charge, "b").await?, Ok(Receipt { id: "pay_1".into(), cents: 1200 }));
    resolve("c", &["--failed", "--value", r#""Stolen""#]).await;
    assert_eq!(retry(&charge, "c").await?, Err(Declined::Stolen));
    resolve("d", &["--succeeded"]).await;
    assert_matches!(retry(&charge, "d").await, Err(Error::ResultNotKept { succeeded: true, .. }));

    let response = ["--status", "201", "--body", r#"{"id":1}"#, "--header", "location:  /p/1 "];
    resolve("e", &[&["--succeeded", "--http"], &response[..]].concat()).await;
    let Claimed::Replay(replay) = charge.call("ada", "e", &()).claim().await? else { panic!() };
    let stored = StoredResponse::from_payload(replay.payload)?;
    assert_eq!((stored.status.as_u16(), &stored.body[..]), (201, &br#"{"id":1}"#[..]));
    assert_eq!(stored.headers["location"], "/p/1");
    assert_eq!(stored.headers["content-type"], "application/json");

    let by_key = ["show", "--operation", "charge", "--scope", "ada", "--key", "b", "--body"];
    assert_eq!(site.json(&by_key)[0]["value"]["id"], "pay_1");
    site.run(&["list"]).is(0, "No unknown outcomes");
    Ok(())
}

async fn resolve_refuses_a_live_lease_and_a_record_that_changed(site: Site) -> Result<()> {
    let charge = site.guard.operation("charge");
    let _running = charge.call("ada", "a", &()).claim().await?;
    let running = charge.record_id("ada", "a")?.to_string();
    site.run(&["list"]).is(0, "Some leases are live");
    site.run(&["resolve", &running, "--not-executed", "--yes"]).is(4, "lease is live");
    assert_matches!(retry(&charge, "a").await, Err(Error::InProgress { .. }));

    // While the question is open, someone else frees the key and a second attempt is lost too.
    let id = leave_unknown(&charge, "b", "").await;
    let asking = site.until_asked(&["resolve", &id, "--not-executed"])?;
    let idem_core::reconcile::Snapshot::Unresolved(first) =
        site.guard.inspect(&id.parse()?).await?.unwrap()
    else {
        panic!("the question settled the record")
    };
    site.guard.resolve(&first, Ending::NotExecuted).await?;
    leave_unknown(&charge, "b", "").await;
    answer(asking, "y\n").is(4, "changed");

    site.run(&["resolve", &id, "--not-executed", "--yes", "--fence", "1"]).is(4, "fence 2");
    assert_matches!(retry(&charge, "b").await, Err(Error::OutcomeUnknown { .. }));
    site.run(&["resolve", &id, "--not-executed", "--yes", "--fence", "2"]).is(0, "Resolved");
    Ok(())
}

async fn purge_takes_the_expired_records_and_no_others(site: Site) -> Result<()> {
    let charge = site.guard.operation("charge");
    let brief = charge.with_retention(Duration::from_millis(1));
    for batch in 0..11 {
        let keys: Vec<_> = (0..100).map(|key| format!("{batch}-{key}")).collect();
        try_join_all(keys.iter().map(|key| retry(&brief, key))).await?;
    }
    let unknown = leave_unknown(&brief, "unknown", "").await;
    retry(&charge, "kept").await?.unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;

    let purge = site.run(&["purge"]);
    if site.url.starts_with("redis") {
        purge.is(0, "Purged 0 ");
    } else {
        assert_eq!((&*purge.out, &*purge.err), ("Purged 1100 expired records.\n", "1000 so far\n"));
    }
    site.run(&["show", &unknown]).is(0, "unknown");
    site.run(&["show", &charge.record_id("ada", "kept")?.to_string()]).is(0, "succeeded");
    site.run(&["show", &charge.record_id("ada", "0-0")?.to_string()]).is(3, "no record");
    Ok(())
}

macro_rules! on {
    ($(#[$ignore:meta])? $store:ident: $site:expr) => {
        mod $store {
            use super::*;

            on!($(#[$ignore])? list_shows_unknown_outcomes_and_with_all_the_running_ones($site));
            on!($(#[$ignore])? each_ending_decides_what_a_retry_gets($site));
            on!($(#[$ignore])? resolve_refuses_a_live_lease_and_a_record_that_changed($site));
            on!($(#[$ignore])? purge_takes_the_expired_records_and_no_others($site));
        }
    };
    ($(#[$ignore:meta])? $test:ident($site:expr)) => {
        #[tokio::test(flavor = "multi_thread")]
        $(#[$ignore])?
        async fn $test() -> Result<()> {
            Box::pin(super::$test($site.await?)).await
        }
    };
}

async fn redis_site() -> Result<Site> {
    let url = Service::Redis.url();
    let store = idem_cli::open(&url, namespace()?).await?;
    Ok(Site::on(url, store))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Redis, PostgreSQL and MariaDB or MySQL"]
async fn a_connection_that_closes_while_the_question_is_open_does_not_fail_the_answer() -> Result<()>
{
    for mut site in [
        redis_site().await?,
        Site::sql::<Postgres>(Service::Postgres.url()).await?,
        Site::sql::<MySql>(Service::MySql.url()).await?,
    ] {
        let id = leave_unknown(&site.guard.operation("charge"), "a", "").await;
        let (proxy, url) = Proxy::for_url(&site.url)?;
        site.url = url;
        let asking = site.until_asked(&["resolve", &id, "--succeeded"])?;
        proxy.cut();
        answer(asking, "y\n").is(0, "Resolved");
    }
    Ok(())
}

on!(sqlite: Site::sqlite());
on!(#[ignore = "needs PostgreSQL"] postgres: Site::sql::<Postgres>(Service::Postgres.url()));
on!(#[ignore = "needs MariaDB or MySQL"] mysql: Site::sql::<MySql>(Service::MySql.url()));
on!(#[ignore = "needs Redis"] redis: redis_site());
