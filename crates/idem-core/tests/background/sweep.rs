use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use idem_core::{
    BoxError, Ending, Guard, Payload, RecordId,
    memory::MemoryStore,
    reconcile::Unresolved,
    runtime::Backoff,
    store::{Entry, Lifetime, Revision, Store, StoreErrorKind},
    sweep::Sweeper,
};
use idem_testkit::{Fault, FaultyStore, Method};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

/// When each question was put to a reconciler.
type Asked = Arc<Mutex<Vec<Instant>>>;

/// A node whose reconciler for `charge` takes a second to give `answer`.
fn node(
    store: impl Store,
    asked: &Asked,
    answer: fn(&Unresolved) -> Result<Ending, BoxError>,
) -> Guard {
    let asked = asked.clone();
    let reconciler = move |record: Unresolved| {
        asked.lock().push(Instant::now());
        async move {
            sleep(SECOND).await;
            answer(&record)
        }
    };
    Guard::builder(store).reconciler("charge", reconciler).build()
}

fn charged(_: &Unresolved) -> Result<Ending, BoxError> {
    Ok(Ending::Succeeded(Payload::encode(&42)?))
}

async fn leave_unknown(guard: &Guard, operation: &str, key: &str) {
    let operation = guard.operation(operation);
    let call = operation.call("scope", key, &()).note(key);
    call.run(|_| async { Err::<u32, _>("timed out".into()) }).await.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn many_nodes_settle_every_page_and_ask_once_about_each_record() {
    let (store, asked) = (MemoryStore::new(), Asked::default());
    let nodes = [(); 3].map(|()| node(store.clone(), &asked, charged));
    for key in 0..600 {
        leave_unknown(&nodes[0], "charge", &key.to_string()).await;
    }

    let [a, b, c] = nodes.each_ref().map(Sweeper::new);
    let sweeps = <[_; 3]>::from(tokio::try_join!(a.sweep(), b.sweep(), c.sweep()).unwrap());

    assert_eq!(sweeps.iter().map(|sweep| sweep.settled).sum::<usize>(), 600);
    assert_eq!(asked.lock().len(), 600);
    let charge = nodes[1].operation("charge");
    assert_eq!(charge.call("scope", "599", &()).run(|_| async { Ok(0) }).await.unwrap().value, 42);
}

#[tokio::test(start_paused = true)]
async fn a_record_that_stays_unknown_rests_longer_each_time_on_all_nodes() {
    let (store, asked) = (MemoryStore::new(), Asked::default());
    let nodes = [(); 3].map(|()| node(store.clone(), &asked, |_| Ok(Ending::Unknown)));
    leave_unknown(&nodes[0], "charge", "key").await;

    let backoff = Backoff::new(10 * SECOND, 40 * SECOND);
    let _sweeping =
        nodes.each_ref().map(|node| Sweeper::new(node).interval(SECOND).backoff(backoff).spawn());
    sleep(130 * SECOND).await;

    let gaps: Vec<_> =
        asked.lock().array_windows().map(|&[last, next]| (next - last).as_secs()).collect();
    assert_eq!(gaps.len(), 4, "{gaps:?}");
    for (gap, rest) in gaps.iter().zip([10, 20, 40, 40]) {
        assert!((rest + 1..=rest + 2).contains(gap), "{gaps:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pass_goes_on_past_whatever_it_cannot_settle() {
    let (store, asked) = (MemoryStore::new(), Asked::default());
    let guard = node(store.clone(), &asked, |record| match record.note.as_str() {
        "error" => Err("the provider is down".into()),
        "panic" => panic!("a faulty reconciler"),
        _ => charged(record),
    });
    for key in ["error", "panic", "fine"] {
        leave_unknown(&guard, "charge", key).await;
    }
    leave_unknown(&guard, "refund", "has no reconciler").await;
    let junk = Entry { revision: Revision(1), bytes: b"\xff", lifetime: Lifetime::Unresolved };
    _ = store.insert(&RecordId::from_bytes([0; 32]), junk).await.unwrap();
    let charge = guard.operation("charge");
    let _running = charge.call("scope", "running", &()).claim().await.unwrap();

    let sweep = Sweeper::new(&guard).sweep().await.unwrap();

    assert_eq!((sweep.settled, sweep.unknown, sweep.busy, sweep.unreadable), (1, 3, 1, 1));
    assert_eq!(asked.lock().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_sweeper_outlasts_a_store_outage() {
    let (store, asked) = (FaultyStore::new(MemoryStore::new()), Asked::default());
    let guard = node(store.clone(), &asked, charged);
    leave_unknown(&guard, "charge", "key").await;
    store.outage(Fault::Fail(StoreErrorKind::Unavailable));
    assert!(Sweeper::new(&guard).sweep().await.is_err());

    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let _sweeping = Sweeper::new(&guard).on_sweep(move |sweep| _ = report.send(*sweep)).spawn();
    sleep(300 * SECOND).await;
    assert!((6..=12).contains(&store.calls(Method::Unresolved)));
    assert!(reports.is_empty());

    store.heal();
    assert_eq!(reports.recv().await.unwrap().settled, 1);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_sweeper_finishes_the_records_it_took_and_takes_no_more() {
    let asked = Asked::default();
    let guard = node(MemoryStore::new(), &asked, charged);
    for key in ["a", "b", "c", "d", "e"] {
        leave_unknown(&guard, "charge", key).await;
    }

    let sweeping = Sweeper::new(&guard).concurrency(NonZeroUsize::new(2).unwrap()).spawn();
    sleep(SECOND / 2).await;
    drop(sweeping);
    guard.drain(SECOND).await.unwrap();
    sleep(600 * SECOND).await;

    assert_eq!(asked.lock().len(), 2);
    assert_eq!(Sweeper::new(&guard).sweep().await.unwrap().settled, 3);
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_that_hangs_holds_up_no_later_pass() {
    let reconciler = |record: Unresolved| async move {
        if record.note == "hangs" {
            std::future::pending::<()>().await;
        }
        charged(&record)
    };
    let guard = Guard::builder(MemoryStore::new()).reconciler("charge", reconciler).build();
    leave_unknown(&guard, "charge", "hangs").await;
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let sweeper = Sweeper::new(&guard).interval(10 * SECOND);
    let _sweeping = sweeper.on_sweep(move |sweep| _ = report.send(*sweep)).spawn();

    sleep(SECOND).await;
    leave_unknown(&guard, "charge", "later").await;
    sleep(20 * SECOND).await;

    let mut next = || reports.try_recv().map(|sweep| (sweep.settled, sweep.busy)).ok();
    assert_eq!([next(), next()], [Some((0, 1)), Some((1, 1))]);
}

#[tokio::test(start_paused = true)]
async fn a_report_that_panics_does_not_end_the_sweeps() {
    let guard = node(MemoryStore::new(), &Asked::default(), charged);
    let _sweeping = Sweeper::new(&guard).on_sweep(|_| panic!("a faulty gauge")).spawn();
    sleep(SECOND).await;
    leave_unknown(&guard, "charge", "key").await;
    sleep(61 * SECOND).await;
    assert!(guard.unresolved().next().await.is_none());
}
