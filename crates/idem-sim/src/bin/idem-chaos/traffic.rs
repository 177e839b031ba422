//! Clients that retry each payment, at either service, until it has an answer.

use std::{
    collections::{BTreeSet, VecDeque},
    net::SocketAddr,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use crate::{
    client::{Client, Reply},
    payment::{Answer, Payment},
};

const CLIENTS_PER_SERVICE: usize = 16;

/// A payment is sent again after this long, whether or not its last request has returned. So a
/// paused service's keys get duplicates at the other.
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// New payments wait while this many have no answer, as in an outage.
const MAX_OPEN: usize = 128;

/// The time in which every payment must have its answer once the faults have stopped.
const STALL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Traffic(pub(crate) Mutex<State>);

#[derive(Default)]
pub(crate) struct State {
    /// By payment.
    pub(crate) answers: Vec<Vec<Answer>>,
    /// Requests that got a whole response, and those that did not.
    pub(crate) answered: usize,
    pub(crate) lost: usize,
    /// Each entry comes due later than the one before.
    queue: VecDeque<(Instant, Payment)>,
    /// The payments that are retried until they get an answer.
    open: BTreeSet<usize>,
    /// Present once no new payments are made: when one last got its answer.
    progress: Option<Instant>,
}

impl Traffic {
    /// Makes payments while `faults` runs, and then retries until each has an answer.
    pub(crate) fn pay_during(
        &self,
        services: [SocketAddr; 2],
        faults: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        thread::scope(|scope| {
            let services = services.into_iter().cycle().take(2 * CLIENTS_PER_SERVICE);
            let clients: Vec<_> = services.map(|at| scope.spawn(move || self.work(at))).collect();
            let faults = faults();
            self.0.lock().progress = Some(Instant::now());
            let ends = clients.into_iter().map(|client| client.join().expect("a client panicked"));
            ends.fold(faults, Result::and)
        })
    }

    /// Gets one more answer for every payment.
    pub(crate) fn repeat_all(&self, services: [SocketAddr; 2]) -> Result<()> {
        let mut state = self.0.lock();
        let (now, all) = (Instant::now(), 0..state.answers.len());
        state.queue = all.clone().map(|number| (now, Payment(number))).collect();
        state.open = all.collect();
        state.progress = Some(now);
        drop(state);
        self.pay_during(services, || Ok(()))
    }

    fn work(&self, service: SocketAddr) -> Result<()> {
        let client = Client::new(service);
        loop {
            let mut state = self.0.lock();
            if let Some(progress) = state.progress {
                if state.open.is_empty() {
                    return Ok(());
                }
                ensure!(progress.elapsed() < STALL, "these never settle: {:?}", state.open);
            }
            let next = state.next();
            drop(state);

            let is_busy = match next {
                Some(payment) => {
                    let reply = client.send(payment)?;
                    self.0.lock().note(payment, reply)
                }
                None => false,
            };
            if !is_busy {
                sleep(Duration::from_millis(10));
            }
        }
    }
}

impl State {
    fn next(&mut self) -> Option<Payment> {
        let now = Instant::now();
        while let Some((_, payment)) = self.queue.pop_front_if(|(due, _)| *due <= now) {
            if self.open.contains(&payment.0) {
                self.queue.push_back((now + RETRY_AFTER, payment));
                return Some(payment);
            }
            // Some are repeated after their answer too, so that replays meet the faults.
            if self.progress.is_none() && payment.0 % 4 == 0 {
                return Some(payment);
            }
        }
        if self.progress.is_some() || self.open.len() >= MAX_OPEN {
            return None;
        }
        let payment = Payment(self.answers.len());
        self.answers.push(Vec::new());
        if !payment.is_abandoned() {
            self.open.insert(payment.0);
            self.queue.push_back((now + RETRY_AFTER, payment));
        }
        Some(payment)
    }

    /// Returns whether the service is there.
    fn note(&mut self, payment: Payment, reply: Reply) -> bool {
        match reply {
            Reply::Lost => {
                self.lost += 1;
                return false;
            }
            Reply::Refused => {}
            Reply::Final(answer) => {
                if self.open.remove(&payment.0) {
                    self.progress = self.progress.map(|_| Instant::now());
                }
                self.answers[payment.0].push(answer);
            }
        }
        self.answered += 1;
        true
    }
}
