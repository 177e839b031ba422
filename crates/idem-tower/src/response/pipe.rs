//! Carries a streamed body from the task that reads it to its first caller.
//!
//! Chunks that the caller has not taken are joined, so the bound is in bytes however small they are.

use std::{
    future::poll_fn,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::task::AtomicWaker;
use http::HeaderMap;
use http_body::Frame;
use idem_core::{BoxError, CancellationToken};
use parking_lot::Mutex;

use crate::buffer::Buffer;

#[derive(Default)]
struct Pipe {
    state: Mutex<State>,
    reader: AtomicWaker,
    writer: AtomicWaker,
    reader_left: CancellationToken,
}

#[derive(Default)]
struct State {
    unread: Buffer,
    end: Option<Result<(), BoxError>>,
}

/// The task's end.
pub(super) struct Inlet(Arc<Pipe>);

/// The caller's end.
pub(crate) struct Outlet(Arc<Pipe>);

pub(super) fn pipe() -> (Inlet, Outlet) {
    let pipe = Arc::<Pipe>::default();
    (Inlet(pipe.clone()), Outlet(pipe))
}

impl Inlet {
    pub(super) fn send(&self, chunk: Bytes) {
        if !self.0.reader_left.is_cancelled() {
            self.0.state.lock().unread.push(Frame::data(chunk));
            self.0.reader.wake();
        }
    }

    /// Waits until the caller is at most `lag` bytes behind, or has left.
    pub(super) async fn catch_up(&self, lag: usize) {
        poll_fn(|cx| {
            self.0.writer.register(cx.waker());
            let is_behind = self.0.state.lock().unread.len() > lag;
            if is_behind && !self.0.reader_left.is_cancelled() {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
        .await;
    }

    pub(super) async fn reader_left(&self) {
        self.0.reader_left.cancelled().await;
    }

    /// Ends the body with its trailers, or with an error.
    pub(super) fn end(self, end: Result<Option<Box<HeaderMap>>, BoxError>) {
        let state = &mut *self.0.state.lock();
        state.end = Some(end.map(|trailers| state.unread.trailers = trailers));
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        // A task that died must not pass for a body that ended.
        self.0.state.lock().end.get_or_insert_with(|| Err("the response was cut short".into()));
        self.0.reader.wake();
    }
}

impl Outlet {
    pub(crate) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        self.0.reader.register(cx.waker());
        let State { unread, end } = &mut *self.0.state.lock();
        if unread.len() > 0 {
            self.0.writer.wake();
            return Poll::Ready(Some(Ok(Frame::data(unread.take_data()))));
        }
        let Some(end) = end else { return Poll::Pending };
        Poll::Ready(match std::mem::replace(end, Ok(())) {
            Ok(()) => unread.trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))),
            Err(error) => Some(Err(error)),
        })
    }
}

impl Drop for Outlet {
    fn drop(&mut self) {
        self.0.reader_left.cancel();
        self.0.writer.wake();
    }
}
