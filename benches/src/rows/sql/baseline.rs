//! The baseline of the SQL rows.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use sqlx::{MySql, PgConnection, PgPool, Pool, Sqlite};
use tokio::sync::Mutex;

use crate::{
    contest::Subject,
    rows::memory::work,
    workload::{REQUEST, RESPONSE, SCOPE},
};

/// What one would write without a library. It has no lease, owner or fence.
#[derive(Clone)]
pub struct HandWritten<S>(pub S);

pub trait Steps: Clone + Send + Sync + 'static {
    fn create(&self) -> impl Future<Output = sqlx::Result<()>>;
    fn claim(&self, key: &str, digest: &[u8]) -> impl Future<Output = sqlx::Result<bool>> + Send;
    fn finish(&self, key: &str, response: &[u8]) -> impl Future<Output = sqlx::Result<()>> + Send;
    /// The fingerprint and the response.
    fn read(&self, key: &str) -> impl Future<Output = sqlx::Result<(Vec<u8>, Vec<u8>)>> + Send;
}

impl<S: Steps> Subject for HandWritten<S> {
    async fn call(&mut self, key: &str) {
        let (key, digest) = (format!("{SCOPE}:{key}"), Sha256::digest(REQUEST));
        if self.0.claim(&key, &digest).await.unwrap() {
            self.0.finish(&key, &work()).await.unwrap();
        } else {
            let (stored, response) = self.0.read(&key).await.unwrap();
            assert!(stored == digest[..] && response.len() == RESPONSE.len());
        }
    }
}

macro_rules! steps {
    ($type:ty, |$this:ident| $executor:expr, $create:expr, $claim:expr, $finish:expr, $read:expr) => {
        impl Steps for $type {
            async fn create(&self) -> sqlx::Result<()> {
                let $this = self;
                sqlx::raw_sql("DROP TABLE IF EXISTS bench_keys").execute($executor).await?;
                sqlx::raw_sql($create).execute($executor).await?;
                let index = "CREATE INDEX bench_keys_age ON bench_keys (created_at)";
                sqlx::raw_sql(index).execute($executor).await.map(drop)
            }

            async fn claim(&self, key: &str, digest: &[u8]) -> sqlx::Result<bool> {
                let $this = self;
                let done = sqlx::query($claim).bind(key).bind(digest).execute($executor).await?;
                Ok(done.rows_affected() == 1)
            }

            async fn finish(&self, key: &str, response: &[u8]) -> sqlx::Result<()> {
                let $this = self;
                sqlx::query($finish).bind(response).bind(key).execute($executor).await.map(drop)
            }

            async fn read(&self, key: &str) -> sqlx::Result<(Vec<u8>, Vec<u8>)> {
                let $this = self;
                sqlx::query_as($read).bind(key).fetch_one($executor).await
            }
        }
    };
}

const CREATE: &str = "CREATE TABLE bench_keys (id TEXT PRIMARY KEY, digest BYTEA NOT NULL, \
                      response BYTEA, created_at TIMESTAMPTZ NOT NULL DEFAULT CURRENT_TIMESTAMP)";
const CLAIM: &str = "INSERT INTO bench_keys (id, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING";
const FINISH: &str = "UPDATE bench_keys SET response = $1 WHERE id = $2";
const READ: &str = "SELECT digest, response FROM bench_keys WHERE id = $1";

steps!(PgPool, |pool| pool, CREATE, CLAIM, FINISH, READ);
steps!(Pool<Sqlite>, |pool| pool, CREATE, CLAIM, FINISH, READ);
steps!(Arc<Mutex<PgConnection>>, |bare| &mut *bare.lock().await, CREATE, CLAIM, FINISH, READ);
steps!(
    Pool<MySql>,
    |pool| pool,
    "CREATE TABLE bench_keys (id VARBINARY(255) PRIMARY KEY, digest BINARY(32) NOT NULL, \
     response LONGBLOB, created_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP)",
    "INSERT IGNORE INTO bench_keys (id, digest) VALUES (?, ?)",
    "UPDATE bench_keys SET response = ? WHERE id = ?",
    "SELECT digest, response FROM bench_keys WHERE id = ?"
);
