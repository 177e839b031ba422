//! What the tests share.

use std::{
    error::Error,
    fmt::Debug,
    num::NonZeroUsize,
    time::{Duration, Instant},
};

use idem_core::{
    RecordId,
    store::{Entry, Lifetime, Namespace, Revision, Store, StoreError},
};
use idem_harness::Redis as Server;
use idem_redis::{Redis, Source};

pub(crate) const HOUR: Duration = Duration::from_hours(1);

pub(crate) fn namespace() -> Namespace {
    "app".parse().unwrap()
}

/// Connects as the application `app`, to a server that the test has to itself.
pub(crate) async fn connect(source: impl Into<Source>) -> Redis {
    Redis::connect(source, namespace()).await.unwrap()
}

pub(crate) async fn refusal(source: impl Into<Source>) -> StoreError {
    Redis::connect(source, namespace()).await.expect_err("connecting should fail")
}

/// An error and all its sources.
pub(crate) fn story(error: &dyn Error) -> String {
    let source = error.source().map(|source| format!(": {}", story(source)));
    format!("{error}{}", source.unwrap_or_default())
}

#[track_caller]
pub(crate) fn assert_says(error: &dyn Error, words: &str) {
    assert!(story(error).contains(words), "{:?} should say {words:?}", story(error));
}

pub(crate) fn fresh_id() -> RecordId {
    RecordId::from_bytes(rand::random())
}

pub(crate) fn entry(revision: u64, lifetime: Lifetime) -> Entry<'static> {
    Entry { revision: Revision(revision), bytes: b"record", lifetime }
}

/// Tries `step` until it works, for at most two minutes.
pub(crate) async fn eventually<T, E: Debug>(mut step: impl AsyncFnMut() -> Result<T, E>) -> T {
    let started = Instant::now();
    loop {
        match step().await {
            Ok(value) => return value,
            Err(error) => assert!(started.elapsed() < Duration::from_mins(2), "{error:?}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The ids on every page of the listing, sorted and distinct. `between` runs after each page.
pub(crate) async fn list(store: &impl Store, mut between: impl AsyncFnMut()) -> Vec<RecordId> {
    let (mut ids, mut after) = (Vec::new(), None);
    loop {
        let page = store.unresolved(after.as_ref(), NonZeroUsize::MIN).await.unwrap();
        ids.extend(page.records.iter().map(|(id, _)| *id));
        after = page.next;
        if after.is_none() {
            ids.sort();
            ids.dedup();
            return ids;
        }
        between().await;
    }
}

/// Writes an unresolved record under each of `ids`, and returns them sorted.
pub(crate) async fn open_records(store: &impl Store, mut ids: Vec<RecordId>) -> Vec<RecordId> {
    let inserts = ids.iter().map(|id| store.insert(id, entry(1, Lifetime::Unresolved)));
    futures_util::future::try_join_all(inserts).await.unwrap();
    ids.sort();
    ids
}

/// The number after `label` in a section of `INFO`, or zero if it has none.
pub(crate) fn statistic(server: &Server, section: &str, label: &str) -> u64 {
    let info = server.cli(&["INFO", section]).unwrap();
    let Some((_, rest)) = info.split_once(label) else { return 0 };
    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

pub(crate) fn calls(server: &Server, command: &str) -> u64 {
    statistic(server, "commandstats", &format!("cmdstat_{command}:calls="))
}
