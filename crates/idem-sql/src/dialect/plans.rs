//! On a large table, each statement that the store runs finds its rows by an index.
//!
//! `PLAN_ROWS=1000000` sets the size, and `--nocapture` shows the plans.

use idem_core::store::{Namespace, RecordId};
use idem_harness::Service;
use sqlx::{AssertSqlSafe, Connection, MySql, Postgres, Row, Sqlite, raw_sql};

use super::{Driver, mysql, postgres, sqlite};
use crate::{Dialect, records::Records, schema};

const IDS: [RecordId; 2] = [RecordId::from_bytes([1; 32]), RecordId::from_bytes([2; 32])];

async fn create<DB: Dialect>(url: &str) -> (DB::Connection, Records<DB>) {
    let table = format!("plans_{:016x}", rand::random::<u64>()).parse().unwrap();
    let mut connection = DB::Connection::connect(url).await.unwrap();
    schema::ensure::<DB>(&mut connection, &table, true).await.unwrap();
    (connection, Records::new("", table, Namespace::default()))
}

/// Of each hundred rows, one is unresolved and one has expired. `id` makes 32 bytes from `n`.
async fn fill<DB: Dialect>(connection: &mut DB::Connection, records: &Records<DB>, id: &str) {
    let rows = std::env::var("PLAN_ROWS").map_or(10_000, |rows| rows.parse::<u32>().unwrap());
    let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>();
    let digits = digits.join(" UNION ALL ");
    let places = 0..rows.ilog10();
    let sum: Vec<_> = places.clone().map(|at| format!("t{at}.d * {}", 10_u32.pow(at))).collect();
    let tables: Vec<_> = places.map(|at| format!("({digits}) AS t{at}")).collect();
    let sql = format!(
        "INSERT INTO {} (id, namespace, revision, record, written_at, expires_at) \
         SELECT {id}, 'default', n, {id}, 0, \
         CASE n % 100 WHEN 0 THEN NULL WHEN 1 THEN n ELSE 9000000000000 + n END \
         FROM (SELECT {} AS n FROM {}) AS numbers",
        records.name,
        sum.join(" + "),
        tables.join(", "),
    );
    DB::execute(connection, sql).await.unwrap();
}

/// The statements of a read and a listing, and then `purge`.
fn shared<DB: Dialect>(records: &Records<DB>, purge: String) -> [String; 3] {
    [records.read(&IDS), records.unresolved(&[], 256), purge]
}

#[track_caller]
fn assert_plan(plan: &str, index: &str, forbidden: &[&str]) {
    println!("{plan}\n");
    assert!(plan.contains(index) && !forbidden.iter().any(|word| plan.contains(word)), "{plan}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_uses_its_indexes_also_with_a_plan_cached_while_the_table_was_empty() {
    let (mut connection, records) = create::<Postgres>(&Service::Postgres.url()).await;
    let prepare = format!(
        "SET plan_cache_mode = force_generic_plan; \
         PREPARE batch (bytea[], int8[], int8[], int8[], bytea[], int8[]) AS {}",
        postgres::write_statement(&records, postgres::Mix::Both),
    );
    Postgres::execute(&mut connection, prepare).await.unwrap();
    let explain = async |connection: &mut sqlx::PgConnection, sql: &str| {
        let rows = Postgres::fetch(connection, format!("EXPLAIN {sql}")).await.unwrap();
        rows.iter().map(|row| row.get::<&str, _>(0)).collect::<Vec<_>>().join("\n")
    };
    let batch = "EXECUTE batch ('{}', '{}', '{}', '{}', '{}', '{}')";
    assert_plan(&explain(&mut connection, batch).await, "Scan using plans_", &["Seq Scan"]);

    fill(&mut connection, &records, "sha256(n::text::bytea)").await;
    Postgres::execute(&mut connection, format!("ANALYZE {}", records.name)).await.unwrap();
    let statements = shared(&records, postgres::purge_statement(&records, 1000))
        .into_iter()
        .chain([batch.into()]);
    for (sql, index) in statements.zip(["_pkey", "_unresolved", "_expiry", "_pkey on"]) {
        assert_plan(&explain(&mut connection, &sql).await, index, &["Seq Scan"]);
    }
}

#[tokio::test]
#[ignore = "needs MariaDB or MySQL"]
async fn mysql_uses_its_indexes() {
    let (mut connection, records) = create::<MySql>(&Service::MySql.url()).await;
    fill(&mut connection, &records, "UNHEX(SHA2(n, 256))").await;
    MySql::fetch(&mut connection, format!("ANALYZE TABLE {}", records.name)).await.unwrap();
    let statements = shared(&records, records.expired("id", 1000)).into_iter();
    let statements = statements.chain([mysql::delete_statement(&records, &IDS[0])]);
    for (sql, index) in statements.zip(["PRIMARY", "expiry", "expiry", "PRIMARY"]) {
        let explain = format!("EXPLAIN FORMAT=TRADITIONAL {sql}");
        let row = raw_sql(AssertSqlSafe(explain)).fetch_one(&mut connection).await.unwrap();
        let columns = ["type", "key", "Extra"].map(|name| row.get::<Option<String>, _>(name));
        let plan = columns.map(Option::unwrap_or_default).join(" ");
        assert_plan(&plan, &format!("range {index}"), &["filesort"]);
    }
}

#[tokio::test]
async fn sqlite_uses_its_indexes() {
    let (mut connection, records) = create::<Sqlite>("sqlite::memory:").await;
    fill(&mut connection, &records, "randomblob(32)").await;
    let statements = shared(&records, sqlite::purge_statement(&records, 1000)).into_iter();
    let statements = statements.chain([sqlite::write_statement(&records, 4)]);
    let indexes = ["(id=? AND namespace=?)", "_unresolved", "_expiry", "(id=? AND namespace=?)"];
    for (sql, index) in statements.zip(indexes) {
        let rows =
            Sqlite::fetch(&mut connection, format!("EXPLAIN QUERY PLAN {sql}")).await.unwrap();
        let plan = rows.iter().map(|row| row.get::<&str, _>(3)).collect::<Vec<_>>().join("\n");
        assert_plan(&plan, index, &["SCAN plans_", "SCAN stored", "TEMP B-TREE"]);
    }
}
