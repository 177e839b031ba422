//! One store's run: faults under traffic, a last crash of everything, and the verdict.

use std::{
    collections::BTreeMap,
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use idem_core::Guard;
use idem_harness::wait_for;
use rand::seq::SliceRandom;

use crate::{
    backend::{Backend, Kind},
    fleet::{Fault, Fleet},
    payment::{Charge, Payment},
    traffic::Traffic,
};

/// The faults come in shuffled rounds, so even the shortest run has them all.
const ROUND: [(Fault, usize); 7] = [
    (Fault::Kill, 5),
    (Fault::Pause, 1),
    (Fault::PauseStore, 1),
    (Fault::CutClients, 1),
    (Fault::CutStore, 1),
    (Fault::DropStoreReply, 1),
    (Fault::RestartStore, 1),
];

/// New payments between two faults, so that each strikes work in flight.
const PAYMENTS_BETWEEN_FAULTS: usize = 100;

type Struck = BTreeMap<Fault, usize>;

/// Crash two `idem-payments` processes and their store under retrying clients
#[derive(clap::Args)]
pub(crate) struct Crash {
    /// Go on until this many requests were answered
    #[arg(long, default_value_t = 100_000)]
    requests: usize,
    /// Go on until this many services were killed
    #[arg(long, default_value_t = 100)]
    kills: usize,
    /// The stores to run on, one after the other. `memory` forgets, so it fails
    #[arg(default_values = ["redis", "postgres", "mysql", "sqlite"])]
    stores: Vec<Kind>,
}

impl Crash {
    pub(crate) fn run(&self) -> Result<()> {
        expect_forgetting_to_show()?;
        let run_on = |&kind| self.run_on(kind).with_context(|| format!("on {kind:?}"));
        self.stores.iter().try_for_each(run_on)
    }

    fn run_on(&self, kind: Kind) -> Result<()> {
        let started = Instant::now();
        let (mut fleet, traffic) = (Fleet::start(kind)?, Traffic::default());
        let mut struck = Struck::new();
        traffic.pay_during(fleet.fronts(), || {
            while traffic.0.lock().answered < self.requests
                || struck.get(&Fault::Kill) < Some(&self.kills)
            {
                strike_a_round(&mut fleet, &traffic, &mut struck)?;
            }
            Ok(())
        })?;
        let state = traffic.0.lock();
        let (answered, lost, payments) = (state.answered, state.lost, state.answers.len());
        let firsts = || state.answers.iter().filter_map(|answers| answers.first());
        let recovered = firsts().filter(|first| first.is_replay).count();
        let unrecorded = firsts().filter(|first| !first.is_recorded).count();
        drop(state);

        wait_until_all_is_resolved(&fleet.backend)?;
        let charges = judge(&mut fleet, traffic)?;

        let voids = fs::read_dir(fleet.backend.ledger().with_added_extension("voids"));
        println!(
            "{kind:?} kept the promise ({:.0?})
  faults:   {struck:?}
  requests: {answered} answered, {lost} lost
  payments: {payments}, with {charges} charges and {} attempts voided
  first answers: {recovered} replays, {unrecorded} not yet recorded",
            started.elapsed(),
            voids.map_or(0, Iterator::count),
        );
        Ok(())
    }
}

/// Shows that the verdict can fail: the memory store charges again after a crash.
fn expect_forgetting_to_show() -> Result<()> {
    let (mut fleet, traffic) = (Fleet::start(Kind::Memory)?, Traffic::default());
    traffic.pay_during(fleet.fronts(), || wait_for_payments(&traffic, 1))?;
    let Err(error) = judge(&mut fleet, traffic) else { bail!("a store that forgets passed") };
    ensure!(error.to_string().contains("it was charged"), error);
    println!("Memory forgot, and the doubled charges were found");
    Ok(())
}

fn wait_for_payments(traffic: &Traffic, count: usize) -> Result<()> {
    let enough = traffic.0.lock().answers.len() + count;
    wait_for("payments to go on", || Ok((traffic.0.lock().answers.len() >= enough).then_some(())))
}

fn strike_a_round(fleet: &mut Fleet, traffic: &Traffic, struck: &mut Struck) -> Result<()> {
    let mut round: Vec<_> = ROUND.iter().flat_map(|&(fault, times)| vec![fault; times]).collect();
    round.shuffle(&mut rand::rng());
    for fault in round {
        wait_for_payments(traffic, PAYMENTS_BETWEEN_FAULTS)?;
        sleep(Duration::from_millis(rand::random_range(0..200)));
        if fleet.inflict(fault).with_context(|| format!("cannot inflict {fault:?}"))? {
            *struck.entry(fault).or_default() += 1;
        }
    }
    Ok(())
}

/// Kills everything, sends every payment again, and checks all its answers against the ledger.
/// Returns the number of charges.
fn judge(fleet: &mut Fleet, traffic: Traffic) -> Result<usize> {
    fleet.restart_all()?;
    traffic.repeat_all(fleet.addrs())?;
    let answers = traffic.0.into_inner().answers;

    let mut charges: Vec<Vec<Charge>> = answers.iter().map(|_| Vec::new()).collect();
    for charge in fleet.backend.charges()? {
        let payment = charge.amount.and_then(|number| charges.get_mut(number));
        payment.with_context(|| format!("nobody asked for {charge:?}"))?.push(charge);
    }
    for (number, (answers, charges)) in answers.iter().zip(&charges).enumerate() {
        if let Err(error) = Payment(number).judge(answers, charges) {
            bail!("payment {number} is wrong: {error}\n{answers:#?}\n{charges:#?}");
        }
    }
    Ok(charges.iter().map(Vec::len).sum())
}

/// No client asks any more, so this is the work of the services' sweepers.
fn wait_until_all_is_resolved(backend: &Backend) -> Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let guard = Guard::new(runtime.block_on(backend.open())?);
    let mut left = None;
    wait_for("every record to be resolved", || {
        left = runtime.block_on(guard.unresolved().next()).transpose()?;
        Ok(left.is_none().then_some(()))
    })
    .with_context(|| format!("this is left: {left:?}"))
}
