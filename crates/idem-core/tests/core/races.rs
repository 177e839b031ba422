//! Concurrent callers in several guards, on real threads.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use idem_core::{ErrorCode, Failure, Guard, Operation, Settings, memory::MemoryStore};
use idem_testkit::{Fault, FaultyStore, Method};
use proptest::{collection::vec, prelude::*, sample::select};
use tokio::{runtime::Builder, sync::Barrier, task::JoinSet};

use crate::rig::{SCOPE, seeded};

const KEYS: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Caller {
    guard: usize,
    key: usize,
    waits: bool,
    yields: usize,
    ending: Ends,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ends {
    Succeeded,
    Failed,
    NotExecuted,
    Unknown,
}

fn callers() -> impl Strategy<Value = Vec<Caller>> {
    use Ends::{Failed, NotExecuted, Succeeded, Unknown};
    let endings = select(&[Succeeded, Failed, NotExecuted, NotExecuted, NotExecuted, Unknown][..]);
    let caller = (0..2usize, 0..KEYS, any::<bool>(), 0..4usize, endings).prop_map(
        |(guard, key, waits, yields, ending)| Caller { guard, key, waits, yields, ending },
    );
    vec(caller, 2..32)
}

fn faults() -> impl Strategy<Value = Vec<(Method, Fault)>> {
    let faults = &[Fault::Pass, Fault::LoseReply, Fault::ApplyTwice, Fault::HoldBack][..];
    vec((select(&[Method::Insert, Method::Replace][..]), select(faults)), 0..12)
}

/// `live` counts the attempts that have begun and have not said that they did nothing.
async fn call(
    operation: Operation,
    caller: Caller,
    number: usize,
    live: &AtomicUsize,
) -> Option<Result<usize, usize>> {
    let wait = if caller.waits { Duration::from_millis(20) } else { Duration::ZERO };
    let work = |_| async {
        assert_eq!(live.fetch_add(1, SeqCst), 0, "the work started twice");
        for _ in 0..caller.yields {
            tokio::task::yield_now().await;
        }
        match caller.ending {
            Ends::Succeeded => Ok(number),
            Ends::Failed => Err(Failure::Final(number)),
            Ends::Unknown => Err("timed out".into()),
            Ends::NotExecuted => {
                live.fetch_sub(1, SeqCst);
                Err(Failure::not_executed("busy"))
            }
        }
    };
    let operation = operation.with_wait(wait);
    match operation.call(SCOPE, caller.key.to_string(), &()).run_fallible(work).await {
        Ok(outcome) => Some(outcome.value),
        Err(error) => {
            assert!(error.code().is_retryable() || error.code() == ErrorCode::OutcomeUnknown);
            None
        }
    }
}

async fn race(callers: Vec<Caller>, faults: Vec<(Method, Fault)>) {
    let store = FaultyStore::new(MemoryStore::new());
    let settings = Settings::builder().lease(Duration::from_hours(1)).build().unwrap();
    let guards = [(); 2].map(|()| Guard::builder(store.clone()).settings(settings).build());
    for (method, fault) in faults {
        store.inject(method, fault, 1);
    }

    let live = Arc::new([const { AtomicUsize::new(0) }; KEYS]);
    let (start, mut tasks) = (Arc::new(Barrier::new(callers.len())), JoinSet::new());
    for (number, caller) in callers.into_iter().enumerate() {
        let operation = guards[caller.guard].operation("charge");
        let (start, live) = (start.clone(), live.clone());
        tasks.spawn(async move {
            start.wait().await;
            (caller.key, call(operation, caller, number, &live[caller.key]).await)
        });
    }
    let mut answers = tasks.join_all().await;
    for guard in &guards {
        guard.drain(Duration::from_mins(1)).await.unwrap();
    }
    store.heal();
    store.deliver_held().await.unwrap();

    for key in 0..KEYS {
        let was_free = live[key].load(SeqCst) == 0;
        let last = Caller { guard: 0, key, waits: false, yields: 0, ending: Ends::Succeeded };
        let answer = call(guards[0].operation("charge"), last, usize::MAX, &live[key]).await;
        assert_eq!(answer == Some(Ok(usize::MAX)), was_free, "a key is stranded");
        answers.retain(|(of, seen)| seen.is_some() && (*of != key || *seen != answer));
    }
    assert_eq!(answers, [], "callers of one key saw different outcomes");
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn work_never_starts_twice_and_every_caller_sees_one_outcome(
        callers in callers(),
        faults in faults(),
    ) {
        let runtime = Builder::new_multi_thread().worker_threads(4).enable_time().build()?;
        runtime.block_on(race(callers, faults));
    }
}
