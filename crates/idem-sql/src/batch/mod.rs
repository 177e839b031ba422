//! Group commit: calls that are ready together share one statement.
//!
//! A call joins a queue, and a worker takes all that is there as soon as it has a connection. So
//! batches grow with the load and no timer forms them.

mod request;
mod worker;

use std::sync::Arc;

use sqlx::Pool;
use tokio::sync::{Mutex, mpsc, oneshot};

pub(crate) use self::request::Request;
use self::worker::Worker;
use crate::{
    Dialect,
    fault::{Cause, Fault},
    records::{Records, Reply},
};

/// Callers past this many wait for a place, and hold their own requests meanwhile.
const MAX_QUEUED: usize = 1024;

/// What the tasks of a store share.
pub(crate) struct Database<DB: Dialect> {
    pub(crate) pool: Pool<DB>,
    pub(crate) records: Records<DB>,
    /// Where there is one writer, ours queue here. SQLite's own waiting is unfair, and sleeps.
    writer: Arc<Mutex<()>>,
}

pub(crate) type Turn = Option<tokio::sync::OwnedMutexGuard<()>>;

impl<DB: Dialect> Database<DB> {
    pub(crate) fn new(pool: Pool<DB>, records: Records<DB>) -> Self {
        Self { pool, records, writer: Arc::default() }
    }

    /// Waits until this store may write. Call it before taking a connection.
    pub(crate) async fn turn_to_write(&self) -> Turn {
        if DB::HAS_ONE_WRITER { Some(Arc::clone(&self.writer).lock_owned().await) } else { None }
    }
}

struct Job<R> {
    request: R,
    reply: oneshot::Sender<Result<Reply, Fault>>,
}

/// A queue for one kind of request. Its workers end when it is dropped.
pub(crate) struct Lane<R>(mpsc::Sender<Job<R>>);

impl<R: Request> Lane<R> {
    pub(crate) fn start<DB: Dialect>(database: &Arc<Database<DB>>, workers: usize) -> Self {
        let (sender, receiver) = mpsc::channel(MAX_QUEUED);
        let queue = Arc::new(Mutex::new(receiver));
        for _ in 0..workers {
            tokio::spawn(Worker::new(Arc::clone(database), Arc::clone(&queue)).run());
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
