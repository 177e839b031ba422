//! Tasks and timers on one thread, in a time that moves only when no task can run.

use std::{
    collections::BTreeMap,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use idem_core::runtime::BoxFuture;
use parking_lot::Mutex;

use crate::clock::Host;

/// No lock is held while a task is polled or dropped, since both may call back in here.
#[derive(Default)]
pub(crate) struct Executor {
    /// By id. A slot is empty while its task is polled, and after it has ended.
    tasks: Mutex<Vec<Option<Task>>>,
    ready: Arc<Ready>,
    timers: Arc<Mutex<Timers>>,
}

type Ready = Mutex<Vec<usize>>;

pub(crate) struct Task {
    id: usize,
    future: BoxFuture<'static, ()>,
    pub(crate) waker: Waker,
    pub(crate) place: Place,
}

/// Where a task runs, which decides the faults that can strike it.
pub(crate) enum Place {
    /// In the network or the store.
    Outside,
    /// In the background of a node.
    Background(Arc<Host>),
    /// In a node, for a caller who may drop it.
    Foreground(Arc<Host>),
}

#[derive(Default)]
struct Timers {
    now: Duration,
    made: u64,
    waiting: BTreeMap<TimerKey, Waker>,
}

/// The deadline, and a number to tell equal deadlines apart.
type TimerKey = (Duration, u64);

impl Executor {
    /// The true time since the schedule began, which no node can read.
    pub(crate) fn now(&self) -> Duration {
        self.timers.lock().now
    }

    pub(crate) fn spawn(&self, place: Place, future: BoxFuture<'static, ()>) {
        let mut tasks = self.tasks.lock();
        let id = tasks.len();
        let waker = Waker::from(Arc::new(Wakeup { id, ready: self.ready.clone() }));
        waker.wake_by_ref();
        tasks.push(Some(Task { id, future, waker, place }));
    }

    pub(crate) fn sleep(&self, duration: Duration) -> Sleep {
        let mut timers = self.timers.lock();
        Sleep { key: timers.key(duration), timers: self.timers.clone() }
    }

    pub(crate) fn wake_after(&self, duration: Duration, waker: Waker) {
        let mut timers = self.timers.lock();
        let key = timers.key(duration);
        timers.waiting.insert(key, waker);
    }

    /// Takes out a task that can run before `limit`. `pick` chooses among so many.
    pub(crate) fn next(&self, limit: Duration, pick: impl Fn(usize) -> usize) -> Option<Task> {
        loop {
            let mut ready = self.ready.lock();
            if ready.is_empty() {
                drop(ready);
                self.timers.lock().advance(limit)?;
                continue;
            }
            let index = pick(ready.len());
            if let Some(task) = self.tasks.lock()[ready.swap_remove(index)].take() {
                return Some(task);
            }
        }
    }

    pub(crate) fn put_back(&self, task: Task) {
        let id = task.id;
        self.tasks.lock()[id] = Some(task);
    }

    /// Drops the tasks whose place is `doomed`, and returns how many there were.
    pub(crate) fn abort(&self, doomed: impl Fn(&Place) -> bool) -> usize {
        let mut tasks = self.tasks.lock();
        let slots = tasks.iter_mut();
        let taken: Vec<_> = slots.filter_map(|slot| slot.take_if(|t| doomed(&t.place))).collect();
        drop(tasks);
        taken.len()
    }
}

impl Task {
    pub(crate) fn poll(&mut self) -> Poll<()> {
        self.future.as_mut().poll(&mut Context::from_waker(&self.waker))
    }
}

impl Place {
    pub(crate) fn host(&self) -> Option<&Arc<Host>> {
        match self {
            Self::Outside => None,
            Self::Background(host) | Self::Foreground(host) => Some(host),
        }
    }
}

impl Timers {
    fn key(&mut self, duration: Duration) -> TimerKey {
        let number = self.made + 1;
        (self.now + duration, mem::replace(&mut self.made, number))
    }

    /// Moves on to the next deadline, unless that is past `limit`, and wakes all who wait for it.
    fn advance(&mut self, limit: Duration) -> Option<()> {
        let next = self.waiting.keys().next().map(|key| key.0).filter(|&next| next <= limit);
        self.now = next?;
        while let Some(due) = self.waiting.first_entry().filter(|due| due.key().0 <= self.now) {
            due.remove().wake();
        }
        Some(())
    }
}

struct Wakeup {
    id: usize,
    ready: Arc<Ready>,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        let mut ready = self.ready.lock();
        if !ready.contains(&self.id) {
            ready.push(self.id);
        }
    }
}

pub(crate) struct Sleep {
    key: TimerKey,
    timers: Arc<Mutex<Timers>>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut timers = self.timers.lock();
        if timers.now >= self.key.0 {
            return Poll::Ready(());
        }
        timers.waiting.insert(self.key, cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.timers.lock().waiting.remove(&self.key);
    }
}
