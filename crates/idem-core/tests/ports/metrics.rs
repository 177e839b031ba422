//! In-process metrics.

use std::{sync::mpsc, time::Duration};

use idem_core::{
    EndingKind, Guard,
    memory::MemoryStore,
    metrics::{Metrics, Snapshot},
    observe::{Event, Observer},
    store::StoreErrorKind,
};
use idem_testkit::{FakeClock, Fault, FaultyStore};
use tokio::time::sleep;

use crate::secs;

fn executed(duration: Duration) -> Event<'static> {
    Event::Executed { operation: "charge", ending: EndingKind::Succeeded, duration }
}

#[tokio::test(start_paused = true)]
async fn each_call_is_counted_once_by_what_it_got() {
    let (store, metrics) = (FaultyStore::new(MemoryStore::new()), Metrics::new());
    let charge = Guard::builder(store.clone()).observer(metrics.clone()).build().operation("c");
    let pay = |key, amount: u64| {
        charge.call("acct", key, &amount).run(move |_| async move {
            sleep(secs(amount)).await;
            if amount == 4 { Err("timeout".into()) } else { Ok(()) }
        })
    };
    _ = tokio::join!(pay("a", 2), pay("a", 2));
    for (key, amount) in [("a", 2), ("a", 2), ("a", 3), ("b", 4), ("b", 4)] {
        _ = pay(key, amount).await;
    }
    store.outage(Fault::Fail(StoreErrorKind::Unavailable));
    _ = pay("c", 1).await;

    let Snapshot { total: c, recent, .. } = metrics.snapshot();
    assert_eq!(
        [c.hits, c.misses, c.conflicts, c.mismatches, c.unknowns, c.errors],
        [2, 2, 1, 1, 1, 1]
    );
    assert_eq!([c.executions, c.unknown_endings, c.store_errors], [2, 1, 1]);
    assert_eq!((c.hit_rate(), c.average_execution()), (Some(0.25), Some(secs(3))));
    assert_eq!(recent, c);
}

#[test]
fn the_window_forgets_and_the_totals_do_not() {
    let clock = FakeClock::new();
    let metrics = Metrics::on(clock.clone(), secs(60));
    for second in 0..200 {
        metrics.observe(&executed(secs(second)));
        clock.advance(secs(1));
    }
    // The step that has just begun is the thirtieth, and is empty.
    let Snapshot { total, recent, .. } = metrics.snapshot();
    assert_eq!((total.executions, recent.executions), (200, 58));
    assert_eq!(recent.average_execution(), Some(secs(142 + 199) / 2));

    clock.advance(secs(58));
    let Snapshot { total, recent, .. } = metrics.snapshot();
    assert_eq!(
        (total.executions, recent.average_execution(), recent.hit_rate()),
        (200, None, None)
    );

    metrics.reset();
    assert_eq!(metrics.snapshot(), Snapshot::default());
}

#[test]
fn more_threads_than_stripes_lose_no_count() {
    let metrics = Metrics::new();
    std::thread::scope(|scope| {
        for _ in 0..40 {
            scope.spawn(|| (0..1000).for_each(|_| metrics.observe(&executed(secs(1)))));
        }
    });
    let total = metrics.snapshot().total;
    assert_eq!((total.executions, total.execution_time), (40_000, secs(40_000)));
}

#[tokio::test(start_paused = true)]
async fn reports_come_each_period_and_stop_with_their_handle() {
    let (metrics, (sender, reports)) = (Metrics::new(), mpsc::channel());
    let reporting =
        metrics.report_every(secs(10), move |s| sender.send(s.total.executions).unwrap());
    sleep(secs(15)).await;
    metrics.observe(&executed(secs(1)));
    sleep(secs(10)).await;
    drop(reporting);
    sleep(secs(1)).await;

    assert_eq!(reports.try_iter().collect::<Vec<_>>(), [0, 1]);
    assert_eq!(reports.try_recv(), Err(mpsc::TryRecvError::Disconnected), "the task should end");
}
