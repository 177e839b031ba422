//! Streams a response to its first caller, and records it on the way.
//!
//! A task reads the handler's body to its end whether or not the caller stays. It runs ahead of a
//! slow caller by as much as can be kept, so that such a caller does not hold up the record.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
};

use bytes::Bytes;
use futures_util::future::{Either, join, select};
use http::response::Parts;
use http_body::Frame;
use idem_core::{BoxError, Claim, Ending};

use super::{
    DeclaredLength, ending,
    pipe::{Inlet, Outlet, pipe},
};
use crate::{buffer::Buffer, config::Config};

/// A body that is always ready lets other tasks run after this many frames.
const FRAMES_PER_TURN: u32 = 64;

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
    let (inlet, outlet) = pipe();
    let (status, headers) = (head.status, head.headers.clone());
    let limit = config.operation.settings().max_result_bytes();
    let length = DeclaredLength::of(head);
    let mut relay = Relay { kept: Buffer::default(), seen: 0, limit, length, last_chunk: None };

    let task_config = config.clone();
    config.operation.guard().runtime().spawn(Box::pin(async move {
        let attempt = claim.attempt().clone();
        let relayed = claim.keep_alive(async {
            // An endless body would otherwise be read for ever, for nobody.
            let abandoned = join(inlet.reader_left(), attempt.cancellation().cancelled());
            match select(pin!(relay.run(start, body, &inlet)), pin!(abandoned)).await {
                Either::Left((relayed, _)) => relayed,
                Either::Right(_) => Err("the lease ran out after the caller left".into()),
            }
        });
        if let Err(error) = relayed.await {
            claim.finish(Ending::Unknown).await;
            return inlet.end(Err(error));
        }

        let (data, trailers) = (relay.kept.take_data(), relay.kept.trailers);
        let kept = (relay.seen <= limit).then_some((&data, trailers.as_deref()));
        claim.finish(ending(&task_config, status, &headers, kept)).await;
        inlet.send(relay.last_chunk.unwrap_or_default());
        inlet.end(Ok(trailers));
    }));
    outlet
}

/// Copies a body to the caller, all but the part that would complete it.
struct Relay {
    /// The data while it fits the limit, and the trailers.
    kept: Buffer,
    seen: usize,
    limit: usize,
    length: DeclaredLength,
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
        self.pass(start.take_data(), false, inlet);
        self.kept.trailers = start.trailers;
        let mut polls = 0u32;
        loop {
            inlet.catch_up(self.limit).await;
            let next = poll_fn(|cx| {
                polls = polls.wrapping_add(1);
                if polls.is_multiple_of(FRAMES_PER_TURN) {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                body.as_mut().poll_frame(cx).map_err(Into::into)
            });
            match next.await.transpose()?.map(Frame::into_data) {
                Some(Ok(chunk)) => self.pass(chunk, body.is_end_stream(), inlet),
                Some(Err(trailers)) => self.kept.push(trailers),
                None => return self.length.check(self.seen),
            }
        }
    }

    fn pass(&mut self, chunk: Bytes, is_last: bool, inlet: &Inlet) {
        if chunk.is_empty() {
            return;
        }
        self.seen = self.seen.saturating_add(chunk.len());
        if self.seen <= self.limit {
            self.kept.push(Frame::data(chunk.clone()));
        } else {
            self.kept.take_data();
        }
        let completes = is_last || self.length.is_reached_at(self.seen);
        let ready = if completes { self.last_chunk.replace(chunk) } else { Some(chunk) };
        if let Some(chunk) = ready {
            inlet.send(chunk);
        }
    }
}
