//! Each dialect keeps the guarantees of the store port.

use idem_core::store::Namespace;
use idem_harness::Service;
use idem_sql::{Dialect, SqlStore};
use idem_testkit::store_conformance;
use sqlx::{MySql, Postgres, Sqlite};
use tempfile::TempDir;

async fn open<DB: Dialect>(url: &str, namespace: Namespace) -> SqlStore<DB> {
    SqlStore::builder(namespace).purge_every(None).connect(url).await.unwrap()
}

store_conformance!(
    #[ignore = "needs PostgreSQL"]
    postgres,
    async |namespace| { open::<Postgres>(&Service::Postgres.url(), namespace).await }
);

store_conformance!(
    #[ignore = "needs MariaDB or MySQL"]
    mysql,
    async |namespace| { open::<MySql>(&Service::MySql.url(), namespace).await }
);

store_conformance!(sqlite, {
    let dir = TempDir::new().unwrap();
    async move |namespace| {
        open::<Sqlite>(&format!("sqlite://{}/idem.db", dir.path().display()), namespace).await
    }
});
