//! A runtime whose time moves only when told to.

use std::{
    collections::BTreeMap,
    fmt, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
    time::{Duration, Instant, SystemTime},
};

use idem_core::runtime::{BoxFuture, Runtime, Tokio};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use tokio::sync::Notify;

/// 2025-01-01T00:00:00Z, counted from the Unix epoch.
const FIRST_DATE: Duration = Duration::from_hours(20_089 * 24);

/// A [`Runtime`] whose time moves only on [`advance`](Self::advance). Clones share one clock.
///
/// The calendar starts at 2025-01-01T00:00:00Z. Tasks are spawned on Tokio.
///
/// A sleep counts from the moment it is made, so a task that has yet to reach its sleep misses an
/// advance. [`wait_for_sleepers`](Self::wait_for_sleepers) closes that gap:
///
/// ```
/// use std::time::Duration;
/// use idem_core::runtime::Runtime;
/// use idem_testkit::FakeClock;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let clock = FakeClock::new();
/// let task = tokio::spawn({
///     let clock = clock.clone();
///     async move { clock.sleep(Duration::from_hours(24)).await }
/// });
///
/// clock.wait_for_sleepers(1).await;
/// clock.advance(Duration::from_hours(24));
/// task.await.unwrap();
/// # }
/// ```
#[derive(Clone)]
pub struct FakeClock {
    shared: Arc<Shared>,
}

struct Shared {
    origin: Instant,
    seed: u64,
    random: Mutex<Xoshiro256PlusPlus>,
    timeline: Mutex<Timeline>,
    calendar: Mutex<Calendar>,
    new_sleeper: Notify,
}

#[derive(Default)]
struct Timeline {
    elapsed: Duration,
    sleeps_made: u64,
    sleepers: BTreeMap<Alarm, Waker>,
}

/// Orders sleeps by deadline, and equal deadlines by which was made first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Alarm {
    deadline: Duration,
    serial: u64,
}

/// The calendar showed `time` when the clock had run for `set_at`.
struct Calendar {
    time: SystemTime,
    set_at: Duration,
}

impl FakeClock {
    /// A clock with a random [seed](Self::seed), so that two clocks never draw the same token.
    pub fn new() -> Self {
        Self::with_seed(rand::random())
    }

    /// A clock whose [`random`](Runtime::random) numbers are the same on every run.
    ///
    /// Guards that share a store need clones of one clock, or different seeds. With equal seeds
    /// they draw equal owner tokens, and each takes the other's claim for its own.
    pub fn with_seed(seed: u64) -> Self {
        let calendar =
            Calendar { time: SystemTime::UNIX_EPOCH + FIRST_DATE, set_at: Duration::ZERO };
        let shared = Shared {
            origin: Instant::now(),
            seed,
            random: Mutex::new(Xoshiro256PlusPlus::seed_from_u64(seed)),
            timeline: Mutex::default(),
            calendar: Mutex::new(calendar),
            new_sleeper: Notify::new(),
        };
        Self { shared: Arc::new(shared) }
    }

    /// The seed that repeats this clock's random numbers.
    pub fn seed(&self) -> u64 {
        self.shared.seed
    }

    /// How far the clock has been advanced.
    pub fn elapsed(&self) -> Duration {
        self.shared.timeline.lock().elapsed
    }

    /// Moves time forward in one jump, and wakes the sleepers that are due, earliest first.
    ///
    /// To a task, the jump is a pause of the whole process: a loop that sleeps runs once, however
    /// many of its periods went by. Step by [`next_wake`](Self::next_wake) to run each of them.
    pub fn advance(&self, duration: Duration) {
        let due = {
            let mut timeline = self.shared.timeline.lock();
            timeline.elapsed += duration;
            let first_not_due = Alarm { deadline: timeline.elapsed, serial: u64::MAX };
            let later = timeline.sleepers.split_off(&first_not_due);
            mem::replace(&mut timeline.sleepers, later)
        };
        due.into_values().for_each(Waker::wake);
    }

    /// The time left until the earliest sleep is due, if there is one.
    pub fn next_wake(&self) -> Option<Duration> {
        let timeline = self.shared.timeline.lock();
        let (alarm, _) = timeline.sleepers.first_key_value()?;
        Some(alarm.deadline.saturating_sub(timeline.elapsed))
    }

    /// How many sleeps are neither due nor dropped.
    pub fn sleepers(&self) -> usize {
        self.shared.timeline.lock().sleepers.len()
    }

    /// Completes once there are at least `count` [sleepers](Self::sleepers).
    pub async fn wait_for_sleepers(&self, count: usize) {
        loop {
            let new_sleeper = self.shared.new_sleeper.notified();
            if self.sleepers() >= count {
                return;
            }
            new_sleeper.await;
        }
    }

    /// Sets the calendar, forward or back. Sleeps and [`now`](Runtime::now) don't notice.
    pub fn set_system_time(&self, time: SystemTime) {
        *self.shared.calendar.lock() = Calendar { time, set_at: self.elapsed() };
    }
}

impl Runtime for FakeClock {
    fn now(&self) -> Instant {
        self.shared.origin + self.elapsed()
    }

    fn system_time(&self) -> SystemTime {
        let calendar = self.shared.calendar.lock();
        calendar.time + self.elapsed().saturating_sub(calendar.set_at)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        let mut timeline = self.shared.timeline.lock();
        let deadline = timeline.elapsed.saturating_add(duration);
        let alarm = Alarm { deadline, serial: timeline.sleeps_made };
        timeline.sleeps_made += 1;
        if !duration.is_zero() {
            timeline.sleepers.insert(alarm, Waker::noop().clone());
        }
        drop(timeline);
        self.shared.new_sleeper.notify_waiters();
        Box::pin(Sleep { shared: Arc::clone(&self.shared), alarm })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        Tokio.spawn(task);
    }

    fn random(&self) -> u128 {
        self.shared.random.lock().random()
    }
}

impl Default for FakeClock {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for FakeClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FakeClock")
            .field("seed", &self.seed())
            .field("elapsed", &self.elapsed())
            .field("sleepers", &self.sleepers())
            .finish_non_exhaustive()
    }
}

/// Ready once its alarm has left the timeline.
///
/// Wakers are dropped outside the lock: one may own a task that owns another sleep.
struct Sleep {
    shared: Arc<Shared>,
    alarm: Alarm,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut waker = cx.waker().clone();
        let mut timeline = self.shared.timeline.lock();
        let Some(registered) = timeline.sleepers.get_mut(&self.alarm) else {
            return Poll::Ready(());
        };
        mem::swap(registered, &mut waker);
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        let _waker = self.shared.timeline.lock().sleepers.remove(&self.alarm);
    }
}
