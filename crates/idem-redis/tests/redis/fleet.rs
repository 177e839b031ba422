//! Two instances of a service under steady load, and the promise that they must keep.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use idem_core::{Error, Guard, Operation, Outcome, Settings};
use idem_redis::Source;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::support::{HOUR, connect, eventually};

const STORE_TIMEOUT: Duration = Duration::from_secs(1);

/// A call makes a few store calls, and the machine may be slow. Without deadlines a call would
/// last as long as its fault, and [`Fleet::wait_for_failures`] would never return.
const LONGEST_CALL: Duration = Duration::from_secs(30);

/// Counts how often each key's work has run.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<HashMap<String, Vec<u64>>>);

impl Ledger {
    pub(crate) fn charge(&self, key: &str) -> u64 {
        let receipt = rand::random();
        self.0.lock().entry(key.to_owned()).or_default().push(receipt);
        receipt
    }

    pub(crate) fn receipts(&self, key: &str) -> Vec<u64> {
        self.0.lock().get(key).cloned().unwrap_or_default()
    }

    pub(crate) async fn call(&self, charge: &Operation, key: &str) -> Result<Outcome<u64>, Error> {
        charge.call("acct", key, &1200).run(|_| async { Ok(self.charge(key)) }).await
    }
}

#[derive(Default)]
struct Shared {
    ledger: Ledger,
    /// Each key is drawn twice, so that instances race for it.
    draws: AtomicUsize,
    recorded: AtomicUsize,
    failures: AtomicUsize,
    is_over: AtomicBool,
}

pub(crate) struct Fleet {
    instances: [Operation; 2],
    shared: Arc<Shared>,
    callers: Vec<JoinHandle<()>>,
}

impl Fleet {
    pub(crate) async fn start(source: impl Into<Source>) -> Self {
        let source = source.into();
        let instance = async || {
            let settings = Settings::builder().store_timeout(STORE_TIMEOUT).lease(HOUR);
            let guard = Guard::builder(connect(source.clone()).await.store());
            guard.settings(settings.build().unwrap()).build().operation("charge")
        };
        let (instances, shared) = ([instance().await, instance().await], Arc::<Shared>::default());
        let callers = instances.iter().cycle().take(8);
        let callers = callers.map(|at| tokio::spawn(call(at.clone(), Arc::clone(&shared))));
        let fleet = Self { callers: callers.collect(), instances, shared };
        fleet.wait_for_progress().await;
        fleet
    }

    /// Waits until many new keys have been run and recorded.
    pub(crate) async fn wait_for_progress(&self) {
        rise(&self.shared.recorded, 40).await;
    }

    /// Waits until calls have come back with a store error.
    pub(crate) async fn wait_for_failures(&self) {
        rise(&self.shared.failures, self.callers.len()).await;
    }

    /// Lets service come back, and then retries every key on both instances: each has run exactly
    /// once, and replays that run's result.
    pub(crate) async fn assert_each_key_ran_once(self) {
        self.wait_for_progress().await;
        self.shared.is_over.store(true, SeqCst);
        for caller in self.callers {
            caller.await.unwrap();
        }
        let ledger = &self.shared.ledger;
        let keys = (0..self.shared.draws.load(SeqCst) / 2).map(key);
        for keys in keys.collect::<Vec<_>>().chunks(64) {
            let retries = keys.iter().map(async |key| {
                for instance in &self.instances {
                    let outcome = eventually(async || ledger.call(instance, key).await).await;
                    assert_eq!(ledger.receipts(key), [outcome.value], "the charges for {key}");
                }
            });
            futures_util::future::join_all(retries).await;
        }
    }
}

async fn call(instance: Operation, shared: Arc<Shared>) {
    while !shared.is_over.load(SeqCst) {
        let key = key(shared.draws.fetch_add(1, SeqCst) / 2);
        let started = Instant::now();
        match shared.ledger.call(&instance, &key).await {
            Ok(outcome) => {
                assert_eq!(shared.ledger.receipts(&key), [outcome.value], "the charges for {key}");
                let is_new = outcome.is_recorded() && !outcome.is_replay();
                shared.recorded.fetch_add(is_new.into(), SeqCst);
            }
            Err(Error::Store(_)) => drop(shared.failures.fetch_add(1, SeqCst)),
            Err(Error::InProgress { .. }) => {}
            Err(error) => panic!("{key} got {error:?}"),
        }
        assert!(started.elapsed() < LONGEST_CALL, "a call took {:?}", started.elapsed());
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn key(number: usize) -> String {
    format!("key-{number}")
}

async fn rise(counter: &AtomicUsize, by: usize) {
    let goal = counter.load(SeqCst) + by;
    eventually(async || match counter.load(SeqCst) {
        count if count >= goal => Ok(()),
        count => Err(format!("the count is {count}, not {goal}")),
    })
    .await;
}
