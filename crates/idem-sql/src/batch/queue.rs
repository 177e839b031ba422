//! Cuts a lane's jobs into batches.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::{Mutex, MutexGuard, mpsc};

use super::{Job, Request};

/// Each write takes a lock, and PostgreSQL makes room for 64 for each connection.
const MAX_COUNT: usize = 64;

/// Fewer jobs than this are not worth a second statement.
const MIN_SHARE: usize = 8;

/// A batch is closed once it has this many bytes.
const MAX_BYTES: usize = 1 << 20;

/// The jobs that a lane's workers share.
pub(super) struct Queue<R> {
    jobs: Mutex<mpsc::Receiver<Job<R>>>,
    workers: usize,
    /// The jobs in workers' hands.
    taken: AtomicUsize,
}

/// The first job of a batch, and sole access to those behind it.
pub(super) struct Head<'a, R> {
    queue: &'a Queue<R>,
    first: Job<R>,
    rest: MutexGuard<'a, mpsc::Receiver<Job<R>>>,
}

impl<R: Request> Queue<R> {
    pub(super) fn new(jobs: mpsc::Receiver<Job<R>>, workers: usize) -> Self {
        Self { jobs: Mutex::new(jobs), workers, taken: AtomicUsize::new(0) }
    }

    /// Waits for a job, or returns `None` once the store is gone. It is safe to cancel.
    pub(super) async fn head(&self) -> Option<Head<'_, R>> {
        let mut rest = self.jobs.lock().await;
        Some(Head { queue: self, first: rest.recv().await?, rest })
    }

    /// Notes that a batch of `count` jobs was answered.
    pub(super) fn done(&self, count: usize) {
        self.taken.fetch_sub(count, Relaxed);
    }
}

impl<R: Request> Head<'_, R> {
    /// How many jobs wait behind the first.
    pub(super) fn queued(&self) -> usize {
        self.rest.len()
    }

    /// Takes one worker's share of the load, so that one batch runs while another commits.
    pub(super) fn into_batch(self) -> Vec<Job<R>> {
        let Self { queue, first, mut rest } = self;
        let load = 1 + rest.len() + queue.taken.load(Relaxed);
        let share = load.div_ceil(queue.workers).clamp(MIN_SHARE, MAX_COUNT);

        let mut bytes = first.request.size();
        let mut jobs = vec![first];
        while jobs.len() < share
            && bytes < MAX_BYTES
            && let Ok(job) = rest.try_recv()
        {
            bytes += job.request.size();
            jobs.push(job);
        }
        queue.taken.fetch_add(jobs.len(), Relaxed);
        jobs
    }
}
