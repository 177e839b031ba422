//! The ports' suites, through every kind of source.

use idem_core::store::Namespace;
use idem_harness::Service;
use idem_redis::Redis;
use idem_testkit::{cache_conformance, lock_conformance, store_conformance};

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
