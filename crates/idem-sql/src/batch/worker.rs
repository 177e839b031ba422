//! Runs batches on a connection, and answers their callers.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use idem_core::runtime::let_others_join;
use tokio::time::{sleep, timeout};

use super::{Job, Request, queue::Queue};
use crate::{
    Dialect,
    checkout::Checkout,
    database::{Database, Turn},
    dialect::Replies,
    fault::{Cause, Fault},
    records::Reply,
};

/// How long an idle worker keeps its connection, which spares the next call the pool's two pings.
const LINGER: Duration = Duration::from_millis(5);

/// How long a busy worker keeps it, so that the pool can still retire connections and close.
const MAX_HOLD: Duration = Duration::from_secs(1);

/// How long a batch may go on after all its callers have left. The server may never answer.
const MAX_UNATTENDED: Duration = Duration::from_secs(1);

pub(super) struct Worker<DB: Dialect> {
    database: Arc<Database<DB>>,
    /// A connection, and when it was taken.
    held: Option<(Checkout<DB>, Instant)>,
}

impl<DB: Dialect> Worker<DB> {
    pub(super) fn new(database: Arc<Database<DB>>) -> Self {
        Self { database, held: None }
    }

    pub(super) async fn run<R: Request>(mut self, queue: Arc<Queue<R>>) {
        let mut count = 0;
        loop {
            let head = queue.head();
            let head =
                if self.held.is_some() { timeout(LINGER, head).await } else { Ok(head.await) };
            match head {
                Ok(Some(head)) => {
                    // A lone call goes at once.
                    if count > 1 {
                        let_others_join(|| head.queued()).await;
                    }
                    let jobs = head.into_batch();
                    count = jobs.len();
                    self.serve(jobs).await;
                    queue.done(count);
                }
                Ok(None) => return self.release(),
                Err(_) => self.release(),
            }
        }
    }

    /// Answers `jobs`. If one of them makes the statement fail, each gets a statement of its own.
    async fn serve<R: Request>(&mut self, mut jobs: Vec<Job<R>>) {
        let replies = self.attempt(&mut jobs).await;
        let blames_one =
            |fault: &Fault| matches!(fault.cause, Cause::Rejected | Cause::TooLarge | Cause::Full);
        if jobs.len() == 1 || !replies.as_ref().is_err_and(blames_one) {
            return answer(jobs, replies);
        }
        for job in jobs {
            let mut alone = vec![job];
            let replies = self.attempt(&mut alone).await;
            answer(alone, replies);
        }
    }

    async fn attempt<R: Request>(&mut self, jobs: &mut Vec<Job<R>>) -> Result<Replies, Fault> {
        let database = Arc::clone(&self.database);
        let _turn = if R::WRITES { self.turn_to_write().await } else { None };
        let (mut connection, since) = match self.held.take() {
            Some(held) => held,
            None => (database.connection().await?, Instant::now()),
        };

        jobs.retain(|job| !job.reply.is_closed());
        let mut ids = HashSet::with_capacity(jobs.len());
        let (requests, mut callers): (Vec<_>, Vec<_>) =
            jobs.iter_mut().map(|Job { request, reply }| (&*request, reply)).unzip();
        let firsts: Vec<_> =
            requests.into_iter().filter(|request| ids.insert(request.id())).collect();
        let unattended = async {
            sleep(MAX_UNATTENDED).await;
            for caller in &mut callers {
                caller.closed().await;
            }
        };
        let replies = if firsts.is_empty() {
            Replies::new()
        } else {
            tokio::select! {
                biased;
                replies = R::run(&mut *connection, &database.records, &firsts) => replies?,
                () = unattended => return Err(Fault::new(Cause::Interrupted, "nobody waits")),
            }
        };

        self.held = Some((connection, since));
        let pool = &database.pool;
        let has_spare = pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections();
        if !has_spare || since.elapsed() > MAX_HOLD {
            self.release();
        }
        Ok(replies)
    }

    async fn turn_to_write(&mut self) -> Turn {
        if let Some(turn) = self.database.free_turn() {
            return turn;
        }
        self.release();
        self.database.turn_to_write().await
    }

    fn release(&mut self) {
        if let Some((connection, _)) = self.held.take() {
            connection.release();
        }
    }
}

/// Only the first job under each id was sent. The others learn what it found, or else nothing.
fn answer<R: Request>(jobs: Vec<Job<R>>, mut replies: Result<Replies, Fault>) {
    for Job { request, reply } in jobs {
        _ = reply.send(match &mut replies {
            Ok(replies) => Ok(match replies.get_mut(request.id()) {
                Some(written @ Reply::Written) => std::mem::replace(written, Reply::Nothing),
                Some(found) => found.clone(),
                None => Reply::Nothing,
            }),
            Err(fault) => Err(fault.clone()),
        });
    }
}
