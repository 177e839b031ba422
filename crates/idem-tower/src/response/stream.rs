//! Streams a response to its first caller, and records it on the way.
//!
//! A task reads the handler's body to its end whether or not the caller stays. It runs ahead of a
//! slow caller by as much as can be kept, so that such a caller does not hold up the record.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::future::{Either, join, select};
use http::{StatusCode, header::CONTENT_LENGTH, response::Parts};
use http_body::Frame;
use idem_core::{BoxError, Claim, Ending};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::ending;
use crate::{buffer::Buffer, config::Config};

/// About what a queued chunk costs beside its bytes.
const CHUNK_OVERHEAD: usize = 128;

/// What the caller polls: a frame, an error, or `None` at the end.
type Item = Option<Result<Frame<Bytes>, BoxError>>;

/// The caller's end of a stream.
pub(crate) struct Outlet {
    items: mpsc::UnboundedReceiver<(Item, Option<OwnedSemaphorePermit>)>,
    has_ended: bool,
}

/// The task's end. Each queued chunk holds a share of `window`, which bounds the queue.
struct Inlet {
    items: mpsc::UnboundedSender<(Item, Option<OwnedSemaphorePermit>)>,
    window: Arc<Semaphore>,
    window_size: usize,
}

impl Outlet {
    pub(crate) fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Item> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        // A task that died must not pass for a body that ended.
        let cut_short = || Some(Err("the response was cut short".into()));
        let item = ready!(self.items.poll_recv(cx)).map_or_else(cut_short, |(item, _)| item);
        self.has_ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl Inlet {
    async fn send_chunk(&self, chunk: Bytes) {
        let share = (chunk.len() + CHUNK_OVERHEAD).min(self.window_size);
        let permit =
            self.window.clone().acquire_many_owned(u32::try_from(share).unwrap_or(u32::MAX));
        _ = self.items.send((Some(Ok(Frame::data(chunk))), permit.await.ok()));
    }

    fn send(&self, item: Item) {
        _ = self.items.send((item, None));
    }
}

/// How many bytes tell the client that the body is complete, if it does not wait for an end mark.
pub(super) fn declared_length(head: &Parts) -> Option<usize> {
    if matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return Some(0);
    }
    head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Hands the claim and the rest of `body` to a task. `start` is what was read so far.
pub(super) fn spawn<B>(
    config: &Arc<Config>,
    mut claim: Claim,
    head: &Parts,
    start: Buffer,
    body: Pin<Box<B>>,
) -> Outlet
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let limit = config.operation.settings().max_result_bytes();
    let window_size = 2 * limit.max(32 << 10);
    let (items, outlet) = mpsc::unbounded_channel();
    let inlet = Inlet { items, window: Arc::new(Semaphore::new(window_size)), window_size };
    let (status, headers, length) = (head.status, head.headers.clone(), declared_length(head));

    let task_config = config.clone();
    config.operation.guard().runtime().spawn(Box::pin(async move {
        let mut relay = Relay { kept: Buffer::default(), seen: 0, limit, length, last_chunk: None };
        let attempt = claim.attempt().clone();
        let copied = claim.keep_alive(async {
            // An endless body would otherwise be read for ever, for nobody.
            let abandoned = join(inlet.items.closed(), attempt.cancellation().cancelled());
            match select(pin!(relay.run(start, body, &inlet)), pin!(abandoned)).await {
                Either::Left((copied, _)) => copied,
                Either::Right(_) => Err("the lease ran out after the caller left".into()),
            }
        });
        if let Err(error) = copied.await {
            claim.finish(Ending::Unknown).await;
            return inlet.send(Some(Err(error)));
        }

        let (data, trailers) = (relay.kept.take_data(), relay.kept.trailers);
        let kept = (relay.seen <= limit).then_some((&data, trailers.as_deref()));
        claim.finish(ending(&task_config, status, &headers, kept)).await;
        let last = relay
            .last_chunk
            .map(Frame::data)
            .into_iter()
            .chain(trailers.map(|t| Frame::trailers(*t)));
        last.for_each(|frame| inlet.send(Some(Ok(frame))));
        inlet.send(None);
    }));
    Outlet { items: outlet, has_ended: false }
}

/// Copies a body to the caller, all but the part that would complete it.
struct Relay {
    /// The data while it fits the limit, and the trailers.
    kept: Buffer,
    seen: usize,
    limit: usize,
    length: Option<usize>,
    last_chunk: Option<Bytes>,
}

impl Relay {
    async fn run<B>(
        &mut self,
        mut start: Buffer,
        mut body: Pin<Box<B>>,
        inlet: &Inlet,
    ) -> Result<(), BoxError>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        self.pass(start.take_data(), false, inlet).await;
        self.kept.trailers = start.trailers;
        while let Some(frame) = poll_fn(|cx| body.as_mut().poll_frame(cx).map_err(Into::into)).await
        {
            match frame?.into_data() {
                Ok(chunk) => self.pass(chunk, body.is_end_stream(), inlet).await,
                Err(trailers) => self.kept.push(trailers),
            }
        }
        Ok(())
    }

    async fn pass(&mut self, chunk: Bytes, is_last: bool, inlet: &Inlet) {
        if chunk.is_empty() {
            return;
        }
        self.seen = self.seen.saturating_add(chunk.len());
        if self.seen <= self.limit {
            self.kept.push(Frame::data(chunk.clone()));
        } else {
            self.kept.take_data();
        }
        let completes = is_last || self.length.is_some_and(|length| self.seen >= length);
        let ready = if completes { self.last_chunk.replace(chunk) } else { Some(chunk) };
        if let Some(chunk) = ready {
            inlet.send_chunk(chunk).await;
        }
    }
}
