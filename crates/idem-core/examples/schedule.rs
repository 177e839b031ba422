//! Three replicas fire every occurrence of a job, and each occurrence runs once.
//!
//! `cargo run -p idem-core --example schedule`

use std::{sync::Arc, time::Duration};

use idem_core::{BoxError, Error, Guard, Operation, keys, memory::MemoryStore};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};

/// Stands in for the job's effect: the occurrences that were paid out.
type Payouts = Arc<Mutex<Vec<String>>>;

const OCCURRENCES: [&str; 2] = ["2027-01-04T06:00:00Z", "2027-01-05T06:00:00Z"];

/// Returns whether this replica ran the occurrence.
///
/// The key is the time for which it was scheduled. Each replica's clock gives another "now".
async fn fire(jobs: &Operation, scheduled: &str, payouts: &Payouts) -> Result<bool, BoxError> {
    let key = keys::composite(["daily-payout", scheduled])?;
    let pay_out = async |_| {
        sleep(Duration::from_millis(50)).await;
        payouts.lock().push(scheduled.to_owned());
        Ok(())
    };
    match jobs.call("scheduler", &key, &()).note(&key).run(pay_out).await {
        Ok(outcome) => Ok(!outcome.is_replay()),
        Err(Error::InProgress { .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Fires an occurrence on three replicas, the last of them late, and counts those that ran it.
async fn fire_everywhere(
    store: &MemoryStore,
    scheduled: &'static str,
    payouts: &Payouts,
) -> Result<usize, BoxError> {
    let mut replicas = JoinSet::new();
    for lateness in [0, 0, 200] {
        // Real replicas are processes that share a Redis or SQL store.
        let (jobs, payouts) = (Guard::new(store.clone()).operation("job"), payouts.clone());
        replicas.spawn(async move {
            sleep(Duration::from_millis(lateness)).await;
            fire(&jobs, scheduled, &payouts).await
        });
    }
    replicas.join_all().await.into_iter().map(|ran| Ok(usize::from(ran?))).sum()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (store, payouts) = (MemoryStore::new(), Payouts::default());
    for scheduled in OCCURRENCES {
        let ran = fire_everywhere(&store, scheduled, &payouts).await?;
        println!("{scheduled}: fired on 3 replicas, ran on {ran}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn each_occurrence_runs_once_and_the_next_runs_again() -> Result<(), BoxError> {
    let (store, payouts) = (MemoryStore::new(), Payouts::default());
    for scheduled in OCCURRENCES {
        assert_eq!(fire_everywhere(&store, scheduled, &payouts).await?, 1);
    }
    assert_eq!(*payouts.lock(), OCCURRENCES);
    Ok(())
}
