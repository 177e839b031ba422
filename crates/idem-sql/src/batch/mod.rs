//! Group commit: calls that are ready together share one statement.
//!
//! A call joins a queue, and a free worker takes its share of what is there. So batches
//! grow with the load and no timer forms them.

mod queue;
mod request;
mod worker;

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};

pub(crate) use self::request::Request;
use self::{queue::Queue, worker::Worker};
use crate::{
    Dialect,
    database::Database,
    fault::{Cause, Fault},
    records::Reply,
};

/// Callers past this many wait for a place, and hold their own requests meanwhile.
const MAX_QUEUED: usize = 1024;

struct Job<R> {
    request: R,
    reply: oneshot::Sender<Result<Reply, Fault>>,
}

/// A queue for one kind of request. Its workers end when it is dropped.
pub(crate) struct Lane<R>(mpsc::Sender<Job<R>>);

impl<R: Request> Lane<R> {
    pub(crate) fn start<DB: Dialect>(database: &Arc<Database<DB>>, workers: usize) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        let queue = Arc::new(Queue::new(receiver, workers));
        for _ in 0..workers {
            tokio::spawn(Worker::new(Arc::clone(database)).run(Arc::clone(&queue)));
        }
        Self(sender)
    }

    pub(crate) async fn submit(&self, request: R) -> Result<Reply, Fault> {
        let stopped = |cause| Fault::new(cause, "the runtime that opened the store has shut down");
        let (reply, answer) = oneshot::channel();
        self.0.send(Job { request, reply }).await.map_err(|_| stopped(Cause::Unavailable))?;
        answer.await.map_err(|_| stopped(Cause::Interrupted))?
    }
}
