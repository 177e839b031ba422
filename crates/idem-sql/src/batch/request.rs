//! The two kinds of request: the read of an id, and a write.

use idem_core::{async_trait, store::RecordId};

use crate::{
    Dialect,
    dialect::Replies,
    fault::Fault,
    records::{Records, Reply, Write},
};

#[async_trait]
pub(crate) trait Request: Send + Sync + 'static {
    const WRITES: bool;

    fn id(&self) -> &RecordId;

    /// The bytes that it adds to a batch.
    fn size(&self) -> usize;

    /// Serves `requests`, whose ids differ.
    async fn run<DB: Dialect>(
        connection: &mut DB::Connection,
        records: &Records<DB>,
        requests: &[&Self],
    ) -> Result<Replies, Fault>;
}

#[async_trait]
impl Request for RecordId {
    const WRITES: bool = false;

    fn id(&self) -> &RecordId {
        self
    }

    fn size(&self) -> usize {
        0
    }

    async fn run<DB: Dialect>(
        connection: &mut DB::Connection,
        records: &Records<DB>,
        ids: &[&Self],
    ) -> Result<Replies, Fault> {
        let sql = records.read(ids.iter().copied());
        let rows = DB::fetch(connection, sql).await.map_err(Fault::before_commit)?;
        let found = |row| DB::record(row).map(|(id, stored)| (id, Reply::Found(stored)));
        rows.iter().map(found).collect()
    }
}

#[async_trait]
impl Request for Write {
    const WRITES: bool = true;

    fn id(&self) -> &RecordId {
        &self.id
    }

    fn size(&self) -> usize {
        self.record.len()
    }

    async fn run<DB: Dialect>(
        connection: &mut DB::Connection,
        records: &Records<DB>,
        writes: &[&Self],
    ) -> Result<Replies, Fault> {
        DB::write(connection, records, writes).await
    }
}
