use std::{
    sync::{Arc, mpsc},
    task::{Context, Wake, Waker},
    time::{Duration, SystemTime},
};

use futures_util::FutureExt;
use idem_core::runtime::{BoxFuture, Runtime};
use idem_testkit::FakeClock;

const SECOND: Duration = Duration::from_secs(1);

/// A waker that reports its name.
struct Reporter(&'static str, mpsc::Sender<&'static str>);

impl Wake for Reporter {
    fn wake(self: Arc<Self>) {
        self.1.send(self.0).unwrap();
    }
}

fn park(sleep: &mut BoxFuture<'_, ()>, name: &'static str, woken: &mpsc::Sender<&'static str>) {
    let waker = Waker::from(Arc::new(Reporter(name, woken.clone())));
    assert!(sleep.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
}

#[test]
fn time_moves_only_on_advance_and_for_every_clone() {
    let clock = FakeClock::new();
    let (start, date) = (clock.now(), clock.system_time());
    assert_eq!(date, SystemTime::UNIX_EPOCH + SECOND * 1_735_689_600);
    std::thread::sleep(Duration::from_millis(2));
    assert_eq!((clock.now(), clock.system_time()), (start, date));

    clock.clone().advance(SECOND);
    assert_eq!((clock.now(), clock.system_time()), (start + SECOND, date + SECOND));
    assert_eq!(clock.elapsed(), SECOND);
}

#[test]
fn a_sleep_counts_from_its_making_and_ends_on_its_deadline() {
    let clock = FakeClock::new();
    let mut sleep = clock.sleep(SECOND);
    clock.advance(Duration::from_nanos(999_999_999));
    assert_eq!((&mut sleep).now_or_never(), None);
    assert_eq!(clock.next_wake(), Some(Duration::from_nanos(1)));
    clock.advance(Duration::from_nanos(1));
    assert_eq!(sleep.now_or_never(), Some(()));
}

#[test]
fn a_sleep_of_zero_is_over_at_once_and_the_longest_never() {
    let clock = FakeClock::new();
    clock.advance(SECOND);
    assert_eq!(clock.sleep(Duration::ZERO).now_or_never(), Some(()));
    let forever = clock.sleep(Duration::MAX);
    clock.advance(SECOND * u32::MAX);
    assert_eq!(forever.now_or_never(), None);
}

#[test]
fn sleepers_wake_in_deadline_order() {
    let (clock, (sender, woken)) = (FakeClock::new(), mpsc::channel());
    let _sleeps = [("c", 3), ("late", 9), ("a", 1), ("b1", 2), ("b2", 2)].map(|(name, seconds)| {
        let mut sleep = clock.sleep(SECOND * seconds);
        park(&mut sleep, "replaced by the next poll", &sender);
        park(&mut sleep, name, &sender);
        sleep
    });
    clock.advance(SECOND * 5);
    assert_eq!(woken.try_iter().collect::<Vec<_>>(), ["a", "b1", "b2", "c"]);
    assert_eq!((clock.sleepers(), clock.next_wake()), (1, Some(SECOND * 4)));
}

#[test]
fn a_dropped_sleep_leaves_nothing_behind() {
    let (clock, (sender, woken)) = (FakeClock::new(), mpsc::channel());
    let mut sleep = clock.sleep(SECOND);
    park(&mut sleep, "dropped", &sender);
    drop((sleep, sender));
    assert_eq!((clock.sleepers(), clock.next_wake()), (0, None));
    assert_eq!(woken.try_recv(), Err(mpsc::TryRecvError::Disconnected), "the waker is still held");
}

#[test]
fn setting_the_calendar_moves_nothing_else() {
    let clock = FakeClock::new();
    clock.advance(SECOND);
    let (start, sleep) = (clock.now(), clock.sleep(SECOND * 2));
    let tomorrow = clock.system_time() + Duration::from_hours(24);
    clock.clone().set_system_time(tomorrow);
    assert_eq!((clock.now(), clock.system_time()), (start, tomorrow));

    clock.advance(SECOND);
    assert_eq!(clock.system_time(), tomorrow + SECOND);
    assert_eq!(sleep.now_or_never(), None);
}

#[test]
fn a_seed_repeats_the_numbers_and_nothing_else_does() {
    let draw = |clock: &FakeClock| [clock.random(), clock.random()];
    let clock = FakeClock::new();
    let (clone, drawn) = (clock.clone(), draw(&clock));
    assert_eq!(draw(&FakeClock::with_seed(clock.seed())), drawn);
    assert_ne!(drawn[0], drawn[1]);
    assert_ne!(draw(&clone), drawn);
    assert_ne!(draw(&FakeClock::new()), drawn);
}

#[tokio::test]
async fn a_spawned_task_runs_on_tokio_and_can_be_awaited_at_its_sleep() {
    let (clock, (done, finished)) = (FakeClock::new(), tokio::sync::oneshot::channel());
    let theirs = clock.clone();
    clock.spawn(Box::pin(async move {
        theirs.sleep(SECOND).await;
        done.send(theirs.elapsed()).unwrap();
    }));
    clock.wait_for_sleepers(1).await;
    clock.advance(SECOND);
    assert_eq!(finished.await, Ok(SECOND));
}
