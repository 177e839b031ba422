//! Work that outlives its caller.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use tracing::{Instrument, Span};

use super::{Guard, in_flight::Orphan};
use crate::runtime::BoxFuture;

impl Guard {
    /// Runs `future` to its end, even if the caller stops waiting for it.
    ///
    /// It runs on the caller's task, and moves to a task of its own only if the result is dropped.
    /// Wrap a guarded call in this where a timeout or a disconnect could drop it midway, which
    /// would leave its outcome unknown.
    pub fn detach<F>(&self, future: F) -> Detached<'_, F::Output>
    where
        F: Future<Output: 'static> + Send + 'static,
    {
        Detached { guard: self, future: Some(Box::pin(future)), span: Span::current() }
    }
}

/// The future of [`Guard::detach`].
#[must_use = "dropping it moves the work to the background"]
pub struct Detached<'a, T: 'static> {
    guard: &'a Guard,
    future: Option<BoxFuture<'static, T>>,
    /// The caller's, so that the work stays in its trace.
    span: Span,
}

impl<T> Future for Detached<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<T> {
        // Taken out for the poll, so that a future which panics is not spawned afterwards.
        let mut future = self.future.take().expect("polled after it completed");
        let poll = future.as_mut().poll(cx);
        self.future = poll.is_pending().then_some(future);
        poll
    }
}

impl<T> Drop for Detached<'_, T> {
    fn drop(&mut self) {
        if let Some(future) = self.future.take() {
            let orphan = Orphan::new(self.guard);
            let task = async move {
                future.await;
                drop(orphan);
            };
            self.guard.runtime().spawn(Box::pin(task.instrument(self.span.clone())));
        }
    }
}

impl<T> fmt::Debug for Detached<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Detached").finish_non_exhaustive()
    }
}
