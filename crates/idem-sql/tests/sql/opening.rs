//! Opening a store: its schema, its table and its options.

use std::{
    num::NonZeroUsize,
    process::{Command, Stdio},
    time::Duration,
};

use idem_core::{
    store::{Inserted, Lifetime, Namespace, Store},
    transaction::Transactional,
};
use idem_harness::Service;
use idem_sql::{MySqlStore, PgStore, SqlStore, SqliteStore, Table};
use sqlx::{
    MySql, Pool, Sqlite,
    mysql::MySqlPoolOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use twox_hash::XxHash3_64;

use crate::fixture::{Db, Fixture, assert_misconfigured, entry, fresh_id};

test_on!(any: [postgres, mysql, sqlite] [
    ten_processes_create_the_schema_together,
    a_missing_table_says_what_to_run,
    the_exported_schema_is_all_that_a_store_needs,
    a_newer_schema_is_refused,
    a_schema_with_no_version_says_what_to_run,
    debug_shows_the_table_and_not_the_url,
    a_row_of_version_one_is_read,
]);

/// The test runs itself as the ten processes. Each opens the store once its input is closed.
async fn ten_processes_create_the_schema_together<DB: Db>(mut db: Fixture<DB>) {
    if let (Ok(url), Ok(table)) = (std::env::var("RACE_URL"), std::env::var("RACE_TABLE")) {
        (db.url, db.table) = (url, table);
        std::io::read_to_string(std::io::stdin()).unwrap();
        let inserted = db.store().await.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await;
        return assert_eq!(inserted.unwrap(), Inserted::Applied);
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored"]);
    command.env("RACE_URL", &db.url).env("RACE_TABLE", &db.table);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut racers: Vec<_> = (0..10).map(|_| command.spawn().unwrap()).collect();
    for racer in &mut racers {
        racer.stdin = None;
    }
    for racer in racers {
        let output = racer.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    assert_eq!(db.numbers("SELECT count(*) FROM {table}").await, [10]);
    assert_eq!(db.numbers("SELECT version FROM {table}_version").await, [1]);
}

async fn a_missing_table_says_what_to_run<DB: Db>(db: Fixture<DB>) {
    assert_misconfigured(db.builder().create_schema(false).connect(&db.url).await, "idem schema");
    let store = db.store().await;
    db.run("DROP TABLE {table}").await;
    let (id, kept, limit) = (fresh_id(), entry(b"", Lifetime::Kept), NonZeroUsize::MIN);
    assert_misconfigured(store.insert(&id, kept).await, &db.table);
    assert_misconfigured(store.delete(&id, kept.revision).await, &db.table);
    assert_misconfigured(store.unresolved(None, limit).await, &db.table);
    assert_misconfigured(store.purge(limit).await, &db.table);
    assert_misconfigured(store.begin(&id, None, kept).await.map(drop), &db.table);
    db.store().await;
    assert_eq!(store.get(&fresh_id()).await.unwrap(), None);
}

async fn the_exported_schema_is_all_that_a_store_needs<DB: Db>(db: Fixture<DB>) {
    let schema = SqlStore::<DB>::schema(&db.table.parse().unwrap());
    db.run(&schema).await;
    db.run(&schema).await;
    let store = db.builder().create_schema(false).open(db.pool(2).await).await.unwrap();
    let inserted = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await;
    assert_eq!(inserted.unwrap(), Inserted::Applied);
}

async fn a_newer_schema_is_refused<DB: Db>(db: Fixture<DB>) {
    db.store().await;
    db.run("INSERT INTO {table}_version VALUES (2)").await;
    assert_misconfigured(db.builder().connect(&db.url).await, "has version 2");
}

async fn a_schema_with_no_version_says_what_to_run<DB: Db>(db: Fixture<DB>) {
    db.store().await;
    db.run("DELETE FROM {table}_version").await;
    assert_misconfigured(db.builder().create_schema(false).connect(&db.url).await, "idem schema");
}

async fn debug_shows_the_table_and_not_the_url<DB: Db>(db: Fixture<DB>) {
    for shown in [format!("{:?}", db.builder()), format!("{:?}", db.store().await)] {
        let shows_url = ["127.0.0.1", "idem.db"].iter().any(|part| shown.contains(part));
        assert!(shown.contains(&db.table) && !shows_url, "{shown}");
    }
}

#[tokio::test]
async fn another_process_that_holds_a_sqlite_file_only_delays_opening_and_writing() {
    let db = Fixture::<Sqlite>::new();
    let options = db.url.parse::<SqliteConnectOptions>().unwrap().busy_timeout(Duration::ZERO);
    let pool = Pool::connect_with(options.journal_mode(SqliteJournalMode::Wal)).await.unwrap();
    let hold = async || {
        let mut holder = db.connection().await;
        Sqlite::run(&mut holder, "BEGIN IMMEDIATE").await.unwrap();
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_millis(100)).await;
            Sqlite::run(&mut holder, "COMMIT").await.unwrap();
        });
    };

    hold().await;
    let store = SqliteStore::open(pool, Namespace::default()).await.unwrap();
    hold().await;
    let inserted = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await;
    assert_eq!(inserted.unwrap(), Inserted::Applied);
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL"]
async fn a_mysql_url_must_name_its_database() {
    let url = Service::MySql.url();
    let (server, _) = url.rsplit_once('/').unwrap();
    assert_misconfigured(MySqlStore::connect(server, Namespace::default()).await, "no database");
}

async fn a_row_of_version_one_is_read<DB: Db>(db: Fixture<DB>) {
    let (store, id) = (db.store().await, fresh_id());
    let bytes = |hex: &str| match DB::SERVICE {
        Some(Service::Postgres) => format!("'\\x{hex}'"),
        _ => format!("x'{hex}'"),
    };
    let (key, record) = (bytes(&id.to_string()), bytes("00ff"));
    db.run(&format!(
        "INSERT INTO {{table}} (id, namespace, revision, record, written_at, expires_at) \
         VALUES ({key}, 'default', -2, {record}, 0, NULL)"
    ))
    .await;
    let stored = store.get(&id).await.unwrap().unwrap();
    assert_eq!((stored.revision.0, &stored.bytes[..]), (u64::MAX - 1, &[0, 0xff][..]));
    let since_1970 = std::time::UNIX_EPOCH.elapsed().unwrap();
    assert!(stored.age.unwrap().abs_diff(since_1970).as_secs() < 600);
}

/// Users' migrations hold copies of these. A change needs a new version, and a way up to it.
#[test]
fn version_one_of_the_schema_never_changes() {
    let table = Table::default();
    let schemas =
        [PgStore::schema(&table), MySqlStore::schema(&table), SqliteStore::schema(&table)];
    let digests = schemas.map(|schema| {
        let statements: String = schema.lines().filter(|line| !line.starts_with("--")).collect();
        format!("{:016x}", XxHash3_64::oneshot(statements.as_bytes()))
    });
    assert_eq!(digests, ["140ca40712de3520", "77d17c1ad68446c1", "cfab8ed0e545b0c2"]);
}

#[test]
fn a_table_name_is_a_plain_identifier_in_any_case() {
    assert_eq!(Table::new("Idem_2").unwrap().as_str(), "idem_2");
    assert!(Table::new(&"a".repeat(48)).is_ok());
    for name in
        ["", "1a", "_sqlx_migrations", "a.b", "a b", "a\"", "a`", "a;", "é", &"a".repeat(49)]
    {
        assert!(Table::new(name).unwrap_err().to_string().contains("not a valid table name"));
    }
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL"]
async fn mysql_sessions_that_would_break_the_promise_are_refused() {
    let db = Fixture::<MySql>::new();
    for setting in [
        "SET autocommit = 0",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ UNCOMMITTED",
        "SET completion_type = CHAIN",
    ] {
        let pool = MySqlPoolOptions::new()
            .after_connect(move |connection, _| MySql::run(connection, setting))
            .connect_lazy(&db.url);
        assert_misconfigured(db.builder().open(pool.unwrap()).await, "autocommit on");
    }
}

#[tokio::test]
async fn a_purge_without_a_pause_is_refused() {
    let db = Fixture::<Sqlite>::new();
    let opened = db.builder().purge_every(Duration::ZERO).connect(&db.url).await;
    assert_misconfigured(opened, "`purge_every` is zero");
}
