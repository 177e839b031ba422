//! All that one schedule shares, and the loop that runs its tasks and strikes them.

use std::{
    fmt::{Arguments, Display},
    mem,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use crate::{
    Fault, Rule, Run, Violation,
    audit::Audit,
    clock::Host,
    executor::{Executor, Place, Sleep, Task},
};

/// Far more than any schedule needs, so a guard that spins is caught.
const MAX_POLLS: usize = 100_000;

pub(crate) struct World {
    pub(crate) executor: Executor,
    pub(crate) audit: Mutex<Audit>,
    rng: Mutex<Xoshiro256PlusPlus>,
    /// By fault. It is empty once the faults have stopped.
    chances: Mutex<Vec<f64>>,
    run: Mutex<Run>,
    is_traced: bool,
}

/// The payload of a panic that the schedule asked for.
struct Planned;

impl World {
    pub(crate) fn new(seed: u64, is_traced: bool) -> Arc<Self> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        // With every fault on at once, the common ones would cut short the paths to the rare ones.
        let chances = Fault::ALL.iter().map(|fault| {
            if rng.random() { fault.highest_chance() * rng.random::<f64>() } else { 0.0 }
        });
        Arc::new(Self {
            chances: Mutex::new(chances.collect()),
            executor: Executor::default(),
            audit: Mutex::default(),
            rng: Mutex::new(rng),
            run: Mutex::default(),
            is_traced,
        })
    }

    pub(crate) fn random(&self) -> u128 {
        self.rng.lock().random()
    }

    pub(crate) fn below(&self, limit: usize) -> usize {
        self.rng.lock().random_range(0..limit)
    }

    pub(crate) fn one_in(&self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(crate) fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// From no time to eight seconds, with each order of magnitude as likely as the next.
    pub(crate) fn span(&self) -> Duration {
        Duration::from_millis(self.below(2 << self.below(13)) as u64)
    }

    /// Up to eight seconds, and so mostly longer than a lease or a deadline.
    pub(crate) fn long_span(&self) -> Duration {
        Duration::from_millis(self.below(8000) as u64)
    }

    /// Lets a [`span`](Self::span) pass.
    pub(crate) fn linger(&self) -> Sleep {
        self.executor.sleep(self.span())
    }

    pub(crate) fn spawn_outside(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.executor.spawn(Place::Outside, Box::pin(task));
    }

    pub(crate) fn strikes(&self, fault: Fault, victim: impl Display) -> bool {
        let chance = self.chances.lock().get(fault as usize).copied().unwrap_or_default();
        let strikes = chance > 0.0 && self.rng.lock().random_bool(chance);
        if strikes {
            self.note(fault.name(), format_args!("{victim}"));
        }
        strikes
    }

    pub(crate) fn maybe_panic(&self, victim: impl Display) {
        if self.strikes(Fault::Panic, victim) {
            // Unlike `panic!`, this prints nothing.
            resume_unwind(Box::new(Planned));
        }
    }

    pub(crate) fn stop_faults(&self) {
        self.chances.lock().clear();
        self.log(format_args!("the faults stop"));
    }

    /// Counts an event, and traces it.
    pub(crate) fn note(&self, event: &'static str, detail: Arguments<'_>) {
        self.run.lock().tally.add(event, 1);
        self.log(format_args!("{event} ({detail})"));
    }

    pub(crate) fn log(&self, line: Arguments<'_>) {
        if self.is_traced {
            let now = self.executor.now().as_secs_f64();
            self.run.lock().trace.push(format!("{now:9.3}  {line}"));
        }
    }

    /// Keeps the first violation.
    pub(crate) fn report(&self, verdict: Result<(), Violation>) {
        if let Err(violation) = verdict {
            self.run.lock().violation.get_or_insert(violation);
        }
    }

    pub(crate) fn take_run(&self) -> Run {
        mem::take(&mut self.run.lock())
    }

    /// Runs tasks for `duration`.
    pub(crate) fn run_for(&self, duration: Duration) {
        self.spawn_outside(self.executor.sleep(duration));
        let limit = self.executor.now() + duration;
        for _ in 0..MAX_POLLS {
            if self.run.lock().violation.is_some() {
                return;
            }
            let Some(task) = self.executor.next(limit, |ready| self.below(ready)) else { return };
            self.step(task);
        }
        self.report(Err(Rule::Settles.broken("a task spins")));
    }

    /// Runs `task` to its next await, where any fault of its node may strike.
    fn step(&self, mut task: Task) {
        let host = task.place.host().cloned();
        let paused_until = host.as_ref().map(|host| host.state.lock().paused_until);
        let pause = paused_until.unwrap_or_default().saturating_sub(self.executor.now());
        if !pause.is_zero() {
            self.executor.wake_after(pause, task.waker.clone());
            return self.executor.put_back(task);
        }

        match catch_unwind(AssertUnwindSafe(|| task.poll())) {
            Ok(Poll::Pending) => {}
            Ok(Poll::Ready(())) => return,
            Err(panic) => {
                return self
                    .report(Rule::NoPanic.require(panic.is::<Planned>(), "a task panicked"));
            }
        }
        if let Place::Foreground(host) = &task.place
            && self.strikes(Fault::Drop, &host.name)
        {
            return;
        }
        self.executor.put_back(task);
        let Some(host) = host else { return };
        if self.strikes(Fault::Crash, &host.name) {
            self.crash(&host);
        } else if self.strikes(Fault::Pause, &host.name) {
            host.state.lock().paused_until = self.executor.now() + self.long_span();
        }
    }

    /// Drops a node's tasks, and returns how many it had. What their destructors spawn is lost.
    pub(crate) fn crash(&self, host: &Arc<Host>) -> usize {
        host.state.lock().has_crashed = true;
        self.executor.abort(|place| place.host().is_some_and(|other| Arc::ptr_eq(other, host)))
    }
}
