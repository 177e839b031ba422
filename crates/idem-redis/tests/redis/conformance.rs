//! The ports' suites.

use futures_util::{FutureExt, future::join_all};
use idem_core::store::Namespace;
use idem_harness::Service;
use idem_redis::{Redis, Source};
use idem_testkit::{cache_conformance, conformance as checks, lock_conformance, store_conformance};

async fn shared(namespace: Namespace) -> Redis {
    Redis::connect(Service::Redis.url(), namespace).await.unwrap()
}

store_conformance!(
    #[ignore = "needs Redis"]
    store,
    async |name| shared(name).await.store()
);
lock_conformance!(
    #[ignore = "needs Redis"]
    locks,
    async |name| shared(name).await.locks()
);
cache_conformance!(
    #[ignore = "needs Redis"]
    cache,
    async |name| shared(name).await.cache()
);

/// The checks that depend most on routing and batching, all at once on one deployment.
pub(crate) async fn assert_conforms(source: impl Into<Source>) {
    let source = source.into();
    let connect = async move |name| Redis::connect(source.clone(), name).await.unwrap();
    let (for_locks, for_cache) = (connect.clone(), connect.clone());
    let stores = &checks::store::Backend::new(async move |name| connect(name).await.store());
    let locks = &checks::lock::Backend::new(async move |name| for_locks(name).await.locks());
    let caches = &checks::cache::Backend::new(async move |name| for_cache(name).await.cache());
    join_all([
        checks::store::a_stale_revision_loses(stores).boxed_local(),
        checks::store::a_repeated_write_finds_its_first_copy(stores).boxed_local(),
        checks::store::an_empty_value_is_a_record(stores).boxed_local(),
        checks::store::a_delete_frees_the_id(stores).boxed_local(),
        checks::store::racing_replaces_have_one_winner(stores).boxed_local(),
        checks::store::concurrent_calls_get_their_own_answers(stores).boxed_local(),
        checks::store::an_expired_record_is_absent(stores).boxed_local(),
        checks::store::age_grows_with_time(stores).boxed_local(),
        checks::store::paging_finds_every_unresolved_record(stores).boxed_local(),
        checks::store::a_dropped_write_is_all_or_nothing(stores).boxed_local(),
        checks::store::concurrent_duplicates_run_once(stores).boxed_local(),
        checks::store::racing_writers_lose_no_version(stores).boxed_local(),
        checks::lock::only_the_owner_touches_a_lock(locks).boxed_local(),
        checks::lock::tokens_rise_across_holders_and_expiry(locks).boxed_local(),
        checks::cache::an_entry_lasts_from_upsert_to_remove(caches).boxed_local(),
        checks::cache::an_insert_never_overwrites(caches).boxed_local(),
        checks::cache::values_come_back_intact(caches).boxed_local(),
    ])
    .await;
}
