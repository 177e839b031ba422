//! The lock and cache suites fail providers that are at fault, and say why.

use std::time::Duration;

use idem_core::{
    Bytes, RecordId, async_trait,
    cache::CacheProvider,
    lock::{FencingToken, LockProvider, Owner},
    memory::{MemoryCache, MemoryLocks},
    store::StoreError,
};
use idem_testkit::conformance::{cache, lock, run};

const HOUR: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    NeverExpires,
    ComparesHalfTheOwner,
    RevivesLocks,
    TokensStandStill,
    GetThenSet,
}

struct Flawed<P>(Flaw, P);

impl<P> Flawed<P> {
    fn ttl(&self, ttl: Duration) -> Duration {
        if self.0 == Flaw::NeverExpires { HOUR } else { ttl }
    }

    fn owner(&self, owner: Owner) -> Owner {
        if self.0 == Flaw::ComparesHalfTheOwner { Owner(owner.0 >> 64) } else { owner }
    }
}

#[async_trait]
impl LockProvider for Flawed<MemoryLocks> {
    async fn acquire(
        &self,
        id: &RecordId,
        owner: Owner,
        ttl: Duration,
    ) -> Result<Option<FencingToken>, StoreError> {
        let token = self.1.acquire(id, self.owner(owner), self.ttl(ttl)).await?;
        Ok(token
            .map(|token| if self.0 == Flaw::TokensStandStill { FencingToken(1) } else { token }))
    }

    async fn renew(&self, id: &RecordId, owner: Owner, ttl: Duration) -> Result<bool, StoreError> {
        if self.0 == Flaw::RevivesLocks {
            self.1.acquire(id, owner, ttl).await?;
        }
        self.1.renew(id, self.owner(owner), ttl).await
    }

    async fn release(&self, id: &RecordId, owner: Owner) -> Result<bool, StoreError> {
        self.1.release(id, self.owner(owner)).await
    }
}

#[async_trait]
impl CacheProvider for Flawed<MemoryCache> {
    async fn get(&self, id: &RecordId) -> Result<Option<Bytes>, StoreError> {
        self.1.get(id).await
    }

    async fn upsert(&self, id: &RecordId, bytes: &[u8], ttl: Duration) -> Result<(), StoreError> {
        self.1.upsert(id, bytes, self.ttl(ttl)).await
    }

    async fn insert(
        &self,
        id: &RecordId,
        bytes: &[u8],
        ttl: Duration,
    ) -> Result<Option<Bytes>, StoreError> {
        let found = self.get(id).await?;
        if found.is_none() {
            tokio::task::yield_now().await;
            self.upsert(id, bytes, ttl).await?;
        }
        Ok(found)
    }

    async fn remove(&self, id: &RecordId) -> Result<bool, StoreError> {
        self.1.remove(id).await
    }
}

fn locks(flaw: Flaw) -> lock::Backend {
    lock::Backend::new(async move |_| Flawed(flaw, MemoryLocks::new()))
}

fn caches(flaw: Flaw) -> cache::Backend {
    cache::Backend::new(async move |_| Flawed(flaw, MemoryCache::new(1 << 20)))
}

crate::planted::fails! {
    a_lock_that_never_lapses_fails: locks(Flaw::NeverExpires),
        lock::a_lock_lasts_for_its_ttl, "lasted over";
    comparing_half_the_owner_fails: locks(Flaw::ComparesHalfTheOwner),
        lock::only_the_owner_touches_a_lock, "another owner took the lock";
    reviving_a_lock_fails: locks(Flaw::RevivesLocks),
        lock::a_lapsed_lock_is_never_revived, "a lapsed lock was revived";
    a_token_that_stands_still_fails: locks(Flaw::TokensStandStill),
        lock::tokens_rise_across_holders_and_expiry, "tokens should rise";
    an_entry_that_never_expires_fails: caches(Flaw::NeverExpires),
        cache::an_entry_lives_for_its_ttl, "lasted over";
    a_get_then_set_cache_fails: caches(Flaw::GetThenSet),
        cache::racing_inserts_have_one_winner, "all racing inserts but one should lose";
}
