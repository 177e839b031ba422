//! One machine's view of time, as the guard's runtime.

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant, SystemTime},
};

use idem_core::runtime::{BoxFuture, Runtime};
use parking_lot::Mutex;

use crate::{Fault, executor::Place, world::World};

/// An `Instant` can only be had from the real clock. Only differences from it are ever used.
static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

/// A clock's speed when it is right.
const TRUE_RATE: u32 = 100;

/// A node from its start to its crash, or the store.
pub(crate) struct Host {
    pub(crate) name: String,
    rate: u32,
    pub(crate) state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) has_crashed: bool,
    /// In true time.
    pub(crate) paused_until: Duration,
    /// The sum of its clock's jumps.
    pub(crate) ahead: Duration,
}

#[derive(Clone)]
pub(crate) struct Clock {
    pub(crate) world: Arc<World>,
    pub(crate) host: Arc<Host>,
}

impl Clock {
    pub(crate) fn new(world: &Arc<World>, name: String) -> Self {
        let is_skewed = world.strikes(Fault::Skew, &name);
        let rate = if is_skewed { world.pick(&[25, 50, 90, 110, 200, 400]) } else { TRUE_RATE };
        Self { world: world.clone(), host: Arc::new(Host { name, rate, state: Mutex::default() }) }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.world.executor.now() * self.host.rate / TRUE_RATE + self.host.state.lock().ahead
    }
}

impl Host {
    pub(crate) fn has_crashed(&self) -> bool {
        self.state.lock().has_crashed
    }
}

impl Runtime for Clock {
    fn now(&self) -> Instant {
        *ORIGIN + self.elapsed()
    }

    fn system_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.elapsed()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        // Rounded up, so that this clock has moved by all of `duration` when the sleep ends.
        let duration = duration * TRUE_RATE / self.host.rate + Duration::from_nanos(1);
        Box::pin(self.world.executor.sleep(duration))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        if !self.host.has_crashed() {
            self.world.executor.spawn(Place::Background(self.host.clone()), task);
        }
    }

    fn random(&self) -> u128 {
        self.world.random()
    }
}
