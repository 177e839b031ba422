//! A guard on a fake clock and a faulty store, and work that a test steers.
//!
//! Tests that use it pause Tokio's clock, which then moves only when every task is idle. That
//! makes [`idle`] exact, and turns a hang into a quick failure.

use std::{
    fmt::Debug,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use idem_core::{
    Attempt, Bytes, Call, Claim, Claimed, Error, ErrorCode, Failure, Guard, GuardBuilder,
    Operation, Outcome, RecordId, Settings,
    memory::MemoryStore,
    observe::Event,
    reconcile::{Snapshot, Unresolved},
    settings::SettingsBuilder,
    store::{Entry, Lifetime, Revision, Store},
};
use idem_testkit::{FakeClock, FaultyStore};
use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};
use tokio::{sync::oneshot, task::JoinHandle};

pub(crate) const SCOPE: &str = "acct_1";
pub(crate) const KEY: &str = "order-7";
pub(crate) const REQUEST: u32 = 1200;

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const LEASE: Duration = Duration::from_secs(30);
pub(crate) const RETENTION: Duration = Duration::from_hours(24);

pub(crate) type Answer = Result<Outcome<usize>, Error>;

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) clock: FakeClock,
    pub(crate) store: FaultyStore<MemoryStore>,
    pub(crate) guard: Guard,
    pub(crate) charge: Operation,
    runs: Arc<AtomicUsize>,
    events: Arc<Mutex<Vec<String>>>,
}

/// Work that has begun, and ends when it is told to.
pub(crate) struct Running {
    pub(crate) attempt: Attempt,
    pub(crate) task: JoinHandle<Answer>,
    end: oneshot::Sender<Result<usize, Failure>>,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::built(|guard| guard).await
    }

    pub(crate) async fn with(settings: SettingsBuilder) -> Self {
        Self::built(|guard| guard.settings(settings.build().unwrap())).await
    }

    pub(crate) async fn waiting(wait: Duration) -> Self {
        Self::with(Settings::builder().wait(wait)).await
    }

    pub(crate) async fn built(options: impl FnOnce(GuardBuilder) -> GuardBuilder) -> Self {
        let clock = FakeClock::with_seed(1);
        let store = FaultyStore::new(MemoryStore::builder_on(clock.clone()).build());
        Self::on(clock, store, Arc::default(), options).await
    }

    /// Another process: it shares the store, the clock and the count of runs.
    pub(crate) async fn peer(&self, options: impl FnOnce(GuardBuilder) -> GuardBuilder) -> Self {
        Self::on(self.clock.clone(), self.store.clone(), self.runs.clone(), options).await
    }

    async fn on(
        clock: FakeClock,
        store: FaultyStore<MemoryStore>,
        runs: Arc<AtomicUsize>,
        options: impl FnOnce(GuardBuilder) -> GuardBuilder,
    ) -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let log = events.clone();
        let observer = move |event: &Event<'_>| log.lock().push(format!("{event:?}"));
        let guard = options(Guard::builder_on(store.clone(), clock.clone()).observer(observer));
        let guard = guard.build();

        // A guard's first call also checks the secret, which would meet a test's first fault.
        let warm_up = guard.operation("warm-up");
        warm_up.call(SCOPE, KEY, &()).run(|_| async { Ok(()) }).await.unwrap();
        store.reset_calls();
        events.lock().clear();
        Self { charge: guard.operation("charge"), clock, store, guard, runs, events }
    }

    pub(crate) fn id(&self) -> RecordId {
        self.charge.record_id(SCOPE, KEY).unwrap()
    }

    pub(crate) fn runs(&self) -> usize {
        self.runs.load(SeqCst)
    }

    /// How many events so far start with `text`, as `Debug` prints them.
    pub(crate) fn heard(&self, text: &str) -> usize {
        self.events().iter().filter(|event| event.starts_with(text)).count()
    }

    pub(crate) fn events(&self) -> Vec<String> {
        self.events.lock().clone()
    }

    /// The call that most tests repeat.
    pub(crate) fn call(&self) -> Call<'_> {
        self.charge.call(SCOPE, KEY, &REQUEST)
    }

    /// Runs work whose result is its own place among all runs, from 1.
    pub(crate) async fn run(&self, call: Call<'_>) -> Answer {
        soon(call.run(|_| async { Ok(self.runs.fetch_add(1, SeqCst) + 1) })).await
    }

    pub(crate) async fn pay(&self) -> Answer {
        self.run(self.call()).await
    }

    /// [`pay`](Self::pay) on a task of its own, taken as far as it can go.
    pub(crate) async fn spawn_pay(&self) -> JoinHandle<Answer> {
        let rig = self.clone();
        let task = tokio::spawn(async move { rig.pay().await });
        idle().await;
        task
    }

    pub(crate) async fn start(&self) -> Running {
        let (rig, (began, attempt), (end, ending)) =
            (self.clone(), oneshot::channel(), oneshot::channel());
        let task = tokio::spawn(async move {
            let work = |attempt| async {
                rig.runs.fetch_add(1, SeqCst);
                began.send(attempt).unwrap();
                ending.await?
            };
            rig.call().note("order 7").run(work).await
        });
        idle().await;
        Running { attempt: soon(attempt).await.expect("the work began"), task, end }
    }

    /// A claim that nothing renews, like that of a paused or crashed process.
    pub(crate) async fn claim(&self) -> Claim {
        match self.call().note("order 7").claim().await.unwrap() {
            Claimed::Won(claim) => claim,
            Claimed::Replay(replay) => panic!("{replay:?}"),
        }
    }

    /// Runs work whose outcome is unknown, and returns its record.
    pub(crate) async fn strand(&self) -> Unresolved {
        let answer = self.start().await.end(Err("timed out".into())).await;
        assert_eq!(code(answer), ErrorCode::OutcomeUnknown);
        self.unresolved().await
    }

    pub(crate) async fn unresolved(&self) -> Unresolved {
        match self.guard.inspect(&self.id()).await.unwrap() {
            Some(Snapshot::Unresolved(record)) => record,
            other => panic!("{other:?}"),
        }
    }

    /// Lets `time` pass, with every timer firing when it is due.
    pub(crate) async fn pass(&self, time: Duration) {
        let end = self.clock.elapsed() + time;
        idle().await;
        while let Some(left) = end.checked_sub(self.clock.elapsed()).filter(|left| !left.is_zero())
        {
            self.clock.advance(self.clock.next_wake().map_or(left, |wake| wake.min(left)));
            idle().await;
        }
    }

    pub(crate) async fn bytes(&self) -> Bytes {
        self.store.inner().get(&self.id()).await.unwrap().unwrap().bytes
    }

    /// Removes the record behind the guard's back, as a failover may.
    pub(crate) async fn lose_record(&self) {
        if let Some(stored) = self.store.inner().get(&self.id()).await.unwrap() {
            _ = self.store.inner().delete(&self.id(), stored.revision).await.unwrap();
        }
    }

    pub(crate) async fn plant(&self, bytes: &[u8]) {
        self.lose_record().await;
        let entry = Entry { revision: Revision(0), bytes, lifetime: Lifetime::Unresolved };
        _ = self.store.inner().insert(&self.id(), entry).await.unwrap();
    }
}

impl Running {
    /// Ends the work, and returns the call, taken as far as it can go.
    pub(crate) async fn release(self, ending: Result<usize, Failure>) -> JoinHandle<Answer> {
        self.end.send(ending).unwrap();
        idle().await;
        self.task
    }

    pub(crate) async fn end(self, ending: Result<usize, Failure>) -> Answer {
        join(self.release(ending).await).await
    }
}

/// Returns once no task can go on.
pub(crate) async fn idle() {
    tokio::time::sleep(MILLI).await;
}

/// Fails where `future` would hang.
pub(crate) async fn soon<F: Future>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_hours(1), future).await.expect("it hangs")
}

pub(crate) async fn join<T>(task: JoinHandle<T>) -> T {
    soon(task).await.unwrap()
}

#[track_caller]
pub(crate) fn code<T: Debug>(answer: Result<T, Error>) -> ErrorCode {
    answer.unwrap_err().code()
}

#[track_caller]
pub(crate) fn executed<T: Debug>(answer: Result<Outcome<T>, Error>) -> T {
    let outcome = answer.unwrap();
    assert!(!outcome.is_replay(), "{outcome:?}");
    outcome.value
}

#[track_caller]
pub(crate) fn replayed<T: Debug>(answer: Result<Outcome<T>, Error>) -> T {
    let outcome = answer.unwrap();
    assert!(outcome.is_replay(), "{outcome:?}");
    outcome.value
}

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
