//! A deadline for any future.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use pin_project_lite::pin_project;

use super::{BoxFuture, Runtime};

/// Runs `future` for at most `limit`, and returns `None` if that was not enough.
///
/// A future that is ready at once costs no timer.
#[inline]
pub fn timeout<F: Future>(runtime: &dyn Runtime, limit: Duration, future: F) -> Timeout<'_, F> {
    Timeout { future, runtime, limit, timer: None }
}

pin_project! {
    /// The future of [`timeout()`].
    #[must_use = "futures do nothing unless they are awaited"]
    pub struct Timeout<'a, F> {
        #[pin]
        future: F,
        runtime: &'a dyn Runtime,
        limit: Duration,
        timer: Option<BoxFuture<'static, ()>>,
    }
}

impl<F: Future> Future for Timeout<'_, F> {
    type Output = Option<F::Output>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // The timer goes first: a busy future would use up the task's budget and starve it.
        let timer = this.timer.as_mut().map(|timer| timer.as_mut().poll(cx));
        if let Poll::Ready(output) = this.future.poll(cx) {
            return Poll::Ready(Some(output));
        }
        let start = || this.timer.insert(this.runtime.sleep(*this.limit)).as_mut().poll(cx);
        timer.unwrap_or_else(start).map(|()| None)
    }
}

impl<F> fmt::Debug for Timeout<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timeout").field("limit", &self.limit).finish_non_exhaustive()
    }
}
