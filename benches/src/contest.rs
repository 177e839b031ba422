//! One row: idem and its baselines take turns on the same runtime, round after round.

use std::{sync::Arc, time::Instant};

use anyhow::{Result, ensure};
use futures_util::future::LocalBoxFuture;
use tokio::{runtime::Runtime, task::JoinSet};

use crate::{executions, report::Row, timing::median, workload::fresh_keys};

/// A library, set up to guard the base workload.
pub trait Subject: Clone + Send + 'static {
    /// Makes one guarded call. Its work calls [`executions::record`]. It panics on any error.
    fn call(&mut self, key: &str) -> impl Future<Output = ()> + Send;
}

/// A number for first calls and one for replays.
#[derive(Clone, Copy, Debug)]
pub struct Pair {
    pub first: f64,
    pub replay: f64,
}

/// How a row is run.
#[derive(Clone, Copy)]
pub struct Plan {
    pub name: &'static str,
    /// The ratios to reach.
    pub target: Pair,
    pub callers: usize,
    /// The keys of one round, each called and then replayed.
    pub keys: usize,
    pub rounds: usize,
}

type Round<'a> = Box<dyn Fn(Plan) -> LocalBoxFuture<'a, Result<Pair>> + 'a>;

/// A named subject.
pub struct Contender<'a> {
    name: &'static str,
    round: Round<'a>,
}

impl<'a> Contender<'a> {
    /// `set_up` runs before each round, outside the timing.
    pub fn new<S, F>(name: &'static str, set_up: impl Fn() -> F + 'a) -> Self
    where
        S: Subject,
        F: Future<Output = Result<S>> + 'a,
    {
        let round = move |plan| -> LocalBoxFuture<'a, _> {
            let subject = set_up();
            Box::pin(async move { round(subject.await?, plan).await })
        };
        Self { name, round: Box::new(round) }
    }
}

/// One thread for a lone caller, and two for more.
pub fn runtime(callers: usize) -> Result<Runtime> {
    let mut builder = match callers {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    Ok(builder.worker_threads(2).enable_all().build()?)
}

/// Runs a row. The first contender is idem; the baseline is the fastest of the others.
pub async fn run(plan: Plan, contenders: &[Contender<'_>]) -> Result<Row> {
    for contender in contenders {
        (contender.round)(Plan { keys: plan.keys.min(2000), ..plan }).await?;
    }
    let mut rates = vec![Vec::new(); contenders.len()];
    for round in 0..plan.rounds {
        // Each round starts with another contender, so that none always follows the same one.
        for turn in 0..contenders.len() {
            let index = (round + turn) % contenders.len();
            rates[index].push((contenders[index].round)(plan).await?);
        }
    }

    let ratio = |pick: fn(&Pair) -> f64| {
        let against =
            |other: &Vec<Pair>| median(rates[0].iter().zip(other).map(|(a, b)| pick(a) / pick(b)));
        rates[1..].iter().map(against).fold(f64::INFINITY, f64::min)
    };
    let medians = contenders.iter().zip(&rates).map(|(contender, rates)| {
        let (first, replay) = (rates.iter().map(|r| r.first), rates.iter().map(|r| r.replay));
        (contender.name, Pair { first: median(first), replay: median(replay) })
    });
    Ok(Row {
        name: plan.name,
        target: plan.target,
        ratio: Pair { first: ratio(|pair| pair.first), replay: ratio(|pair| pair.replay) },
        rates: medians.collect(),
    })
}

/// Calls per second, first for fresh keys and then for the same keys again.
pub async fn round<S: Subject>(subject: S, plan: Plan) -> Result<Pair> {
    let keys = fresh_keys(plan.keys);
    executions::take();
    let first = pass(&subject, &keys, plan.callers).await?;
    let ran = executions::take();
    ensure!(ran == keys.len(), "{}: {} keys ran {ran} times", plan.name, keys.len());
    let replay = pass(&subject, &keys, plan.callers).await?;
    let ran = executions::take();
    ensure!(ran == 0, "{}: {ran} replays ran their work", plan.name);
    Ok(Pair { first, replay })
}

/// Calls each key once, and returns the calls per second.
pub async fn pass<S: Subject>(subject: &S, keys: &Arc<[String]>, callers: usize) -> Result<f64> {
    let share = keys.len().div_ceil(callers);
    let started = Instant::now();
    let mut tasks = JoinSet::new();
    for caller in 0..callers {
        let (mut subject, keys) = (subject.clone(), keys.clone());
        tasks.spawn(async move {
            for key in keys.iter().skip(caller * share).take(share) {
                subject.call(key).await;
            }
        });
    }
    while let Some(ended) = tasks.join_next().await {
        ended?;
    }
    Ok(keys.len() as f64 / started.elapsed().as_secs_f64())
}
