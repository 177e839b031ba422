//! A guarded function on each library's memory store. The subjects work on any store.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use idem_core::{Fingerprint, Guard, Operation, memory::MemoryStore, store::Store};
use idempotency_kit as kit;
use idempotent::{CachedResponse, ExecutionOutcome, Metadata};

use crate::{
    contest::{self, Contender, Pair, Plan, Subject},
    executions,
    report::Report,
    workload::{LEASE, REQUEST, RESPONSE, RETENTION, SCOPE},
};

pub fn run(report: &mut Report) -> Result<()> {
    let target = Pair { first: 2.0, replay: 2.0 };
    for (name, callers, keys, rounds) in
        [("memory-1", 1, 20_000, 31), ("memory-64", 64, 40_000, 31), ("memory-1m", 1, 1_000_000, 3)]
    {
        if report.wants(name) {
            let contenders = [
                Contender::new("idem", async || Ok(Idem::new(MemoryStore::new()))),
                Contender::new("idempotent", async || Ok(Idempotent(idempotent_store()?))),
                Contender::new("idempotency-kit", async || Ok(Kit(Arc::new(kit_store())))),
            ];
            let plan = Plan { name, target, callers, keys, rounds };
            report.row(contest::runtime(callers)?.block_on(contest::run(plan, &contenders))?);
        }
    }
    Ok(())
}

pub fn idempotent_store() -> Result<idempotent::memory::MemoryStore> {
    Ok(idempotent::memory::MemoryStore::builder().try_build()?)
}

/// Its default capacity is below the largest row.
pub fn kit_store() -> kit::MemoryStore {
    kit::MemoryStore::with_capacity(5_000_000)
}

/// The work. Each library gets a response that was just allocated, as a real one would be.
pub fn work() -> Vec<u8> {
    executions::record();
    RESPONSE.to_vec()
}

/// idem with its default settings.
#[derive(Clone)]
pub struct Idem(pub Operation);

impl Idem {
    pub fn new(store: impl Store) -> Self {
        Self(Guard::new(store).operation("charge"))
    }
}

impl Subject for Idem {
    async fn call(&mut self, key: &str) {
        let call = self.0.call_fingerprinted(SCOPE, key, Fingerprint::of_bytes(REQUEST));
        let outcome = call.run(async |_| Ok(Bytes::from(work()))).await.unwrap();
        assert!(outcome.is_recorded() && outcome.value.len() == RESPONSE.len());
    }
}

#[derive(Clone)]
pub struct Idempotent<S>(pub S);

impl<S: idempotent::IdempotencyStore + Clone> Subject for Idempotent<S> {
    async fn call(&mut self, key: &str) {
        let key = idempotent::IdempotencyKey::new(key).unwrap().into_scoped(SCOPE).unwrap();
        let claim = self.0.claim(&key, LEASE).fingerprint("charge", REQUEST);
        let work = async |_| Ok(CachedResponse::new(201, Metadata::new(), work().into()));
        match claim.execute_or_replay(RETENTION, work).await {
            Ok(ExecutionOutcome::Executed(response) | ExecutionOutcome::Replayed(response)) => {
                assert_eq!(response.body.len(), RESPONSE.len());
            }
            _ => panic!("idempotent gave no response"),
        }
    }
}

/// It has no fingerprint: its key is a digest of the client's key and the request.
pub struct Kit<S>(pub Arc<S>);

impl<S> Clone for Kit<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S: kit::IdempotencyStore + 'static> Subject for Kit<S> {
    async fn call(&mut self, key: &str) {
        let mut bytes = [0; 36 + REQUEST.len()];
        bytes[..36].copy_from_slice(key.as_bytes());
        bytes[36..].copy_from_slice(REQUEST);
        let key = kit::IdempotencyKey::derive(SCOPE, &bytes).unwrap();
        let work = async || Ok::<_, !>(work());
        let response = kit::IdempotencyExecutor::execute(&*self.0, &key, RETENTION, work).await;
        assert_eq!(response.unwrap().len(), RESPONSE.len());
    }
}
