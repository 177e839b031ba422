//! URLs as people write them.

use idem_core::store::{Lifetime, Namespace, Store};
use idem_harness::Port;
use idem_sql::{SqlStore, SqliteStore};
use sqlx::{MySql, Postgres, Sqlite};

use crate::fixture::{Db, Fixture, assert_misconfigured, entry, fresh_id, report};

#[tokio::test]
async fn a_url_may_have_spaces_around_it_and_a_table_may_be_a_keyword() {
    let db = Fixture::<Sqlite>::new();
    let url = format!(" {}\n", db.url.replace("sqlite:", "SQLite:"));
    let store = db.builder().table("order".parse().unwrap()).connect(&url).await.unwrap();
    _ = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await.unwrap();
    assert_eq!(db.numbers("SELECT count(*) FROM \"order\"").await, [1]);
}

#[tokio::test]
async fn sqlite_opens_a_file_with_durable_commits_and_nothing_else() {
    let db = Fixture::<Sqlite>::new();
    let plain = db.url.replace("?mode=rwc", "");
    assert_misconfigured(db.builder().create_schema(false).connect(&plain).await, "unable to open");
    let store = db.builder().connect(&plain).await.unwrap();
    let settings = "SELECT journal_mode, synchronous FROM pragma_journal_mode, pragma_synchronous";
    let settings: (String, i64) = sqlx::query_as(settings).fetch_one(store.pool()).await.unwrap();
    assert_eq!(settings, ("wal".into(), 3));

    for url in ["sqlite::memory:", "sqlite://", "sqlite://name?mode=memory"] {
        assert_misconfigured(
            SqliteStore::connect(url, Namespace::default()).await,
            "without a file",
        );
    }
}

#[tokio::test]
async fn no_error_shows_the_password() {
    async fn check<DB: Db>(scheme: &str) {
        let closed = Port::reserve().unwrap();
        for url in [
            format!("{scheme}://shop:hunter2@{}/shop", closed.addr()),
            format!("{scheme}://shop:hunter2@127.0.0.1:port/shop"),
            format!("{scheme}://shop:hunter2@{}/shop?sslmode=wrong", closed.addr()),
            format!("other://shop:hunter2@{}/shop", closed.addr()),
            "hunter2".into(),
        ] {
            let error = SqlStore::<DB>::connect(&url, Namespace::default()).await.unwrap_err();
            assert!(!error.may_have_applied() && !report(&error).contains("hunter2"), "{url}");
        }
    }
    check::<Postgres>("postgres").await;
    check::<MySql>("mysql").await;
    let mistaken = SqliteStore::connect("postgres://shop:hunter2@", Namespace::default()).await;
    assert_misconfigured(mistaken, "starts with sqlite://");
}

#[tokio::test]
async fn a_url_that_would_be_misread_is_refused_with_its_cause() {
    async fn check<DB: Db>(scheme: &str) {
        let closed = Port::reserve().unwrap();
        let host = closed.addr();
        for (rest, cause) in [
            // An unescaped character ends the host early, inside the password.
            (format!("//{host}/hunter2@{host}/shop"), "percent-encode"),
            (format!("//{host}?hunter2@{host}/shop"), "percent-encode"),
            (format!("//shop:hunter2@{host}#x@{host}/shop"), "percent-encode"),
            // sqlx would pass over these, and may log their values.
            (format!("//{host}/shop?sslpassword=hunter2"), "option \"sslpassword\""),
            (format!("//{host}/shop?sslMode=VERIFY_IDENTITY"), "option \"sslMode\""),
            (format!("//{host}/shop?sslmode=required&schema=app"), "option \"schema\""),
            (format!("//{host}/shop?password=a&hunter2=b"), "option"),
        ] {
            let url = format!("{scheme}:{rest}");
            let opened = SqlStore::<DB>::connect(&url, Namespace::default()).await;
            assert!(!report(opened.as_ref().unwrap_err()).contains("hunter2"), "{url}");
            assert_misconfigured(opened, cause);
        }
    }
    check::<Postgres>("postgresql").await;
    check::<MySql>("mariadb").await;
}

#[tokio::test]
async fn a_missing_sqlite_directory_is_named() {
    let db = Fixture::<Sqlite>::new();
    let url = db.url.replace("/idem.db", "/absent/idem.db");
    assert_misconfigured(db.builder().connect(&url).await, "absent\" does not exist");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_postgres_url_can_choose_the_schema() {
    let db = Fixture::<Postgres>::new();
    db.run("CREATE SCHEMA {table}").await;
    let url = format!("{}{}", db.url, if db.url.contains('?') { '&' } else { '?' });
    for option in ["options[search_path]=", "options=-csearch_path%3D"] {
        let store = db.builder().connect(&format!("{url}{option}{}&", db.table)).await.unwrap();
        _ = store.insert(&fresh_id(), entry(b"", Lifetime::Kept)).await.unwrap();
    }
    assert_eq!(db.numbers("SELECT count(*) FROM {table}.{table}").await, [2]);
}
