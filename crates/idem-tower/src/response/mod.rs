//! Records a handler's response before its last byte leaves.

mod headers;
mod length;
mod mark;
mod pipe;
mod stored;
mod stream;

use std::{future::poll_fn, panic::AssertUnwindSafe, sync::Arc, task::Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header::LOCATION, response::Parts};
use idem_core::{BoxError, Claim, Ending, Payload, Recording};

pub(crate) use self::{length::DeclaredLength, pipe::Outlet, stored::end};
pub use self::{
    mark::Mark,
    stored::{NotAResponse, StoredResponse},
};
use crate::{
    Body, IDEMPOTENT_RECORDED,
    buffer::{Buffer, Filled},
    config::Config,
    exchange::give_up,
};

pub(crate) async fn record<B>(
    config: &Arc<Config>,
    mut claim: Claim,
    response: Response<B>,
) -> Response<Body<B>>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (mut head, body) = response.into_parts();
    let (ending, body) = if let Some(mark) = Mark::of(config, &head) {
        (mark.into(), Body::passthrough(body))
    } else {
        let limit = config.operation.settings().max_result_bytes();
        let (mut body, mut buffer) = (Box::pin(body), Buffer::default());
        let length = DeclaredLength::of(&head);
        // Where the head is all that a client waits for, it holds the last byte.
        let head_is_last = length.is_reached_at(0);
        let fill = poll_fn(|cx| match buffer.poll_fill(body.as_mut(), limit, cx) {
            Poll::Pending if !head_is_last => Poll::Ready(Ok(None)),
            poll => poll.map_ok(Some),
        });
        match claim.keep_alive(AssertUnwindSafe(fill).catch_unwind()).await {
            Ok(Ok(Some(Filled::Whole))) if length.check(buffer.len()).is_ok() => {}
            Ok(Ok(None | Some(Filled::OverLimit))) => {
                let outlet = stream::spawn(config, claim, &head, buffer, body);
                return Response::from_parts(head, Body::streamed(outlet));
            }
            _ => return Box::pin(give_up(config, claim)).await,
        }
        let data = buffer.take_data();
        let kept = (data.len() <= limit).then_some((&data, buffer.trailers.as_deref()));
        (ending(config, head.status, &head.headers, kept), Body::buffered(data, buffer.trailers))
    };

    if claim.finish(ending).await != Recording::Recorded {
        head.headers.insert(IDEMPOTENT_RECORDED, HeaderValue::from_static("false"));
    }
    Response::from_parts(head, body)
}

/// The ending that records a whole response. `body` is `None` if it is too large to keep.
pub(crate) fn ending(
    config: &Config,
    status: StatusCode,
    headers: &HeaderMap,
    body: Option<(&Bytes, Option<&HeaderMap>)>,
) -> Ending {
    let omitted = &config.omitted_headers;
    if let (Some((data, trailers)), None) = (body, &config.transform) {
        return stored::end(
            status,
            Payload::raw(stored::encode(status, headers, data, trailers, omitted)),
        );
    }

    let (data, trailers) = body.unzip();
    let mut copy = StoredResponse::new(status, data.cloned().unwrap_or_default());
    copy.headers = headers.clone();
    copy.trailers = trailers.flatten().cloned().unwrap_or_default();
    if let Some(transform) = &config.transform {
        transform(&mut copy);
    }
    if body.is_some() {
        return stored::end(copy.status, Payload::raw(copy.encode(omitted)));
    }

    // Enough for a duplicate to find what the first request made.
    let mut summary = StoredResponse::new(copy.status, Bytes::new());
    summary.headers.extend(copy.headers.remove(LOCATION).map(|location| (LOCATION, location)));
    stored::end(summary.status, Payload::not_kept(summary.encode(omitted)))
}

impl Mark {
    pub(crate) fn of(config: &Config, head: &Parts) -> Option<Self> {
        head.extensions.get().copied().or_else(|| config.classify.as_ref()?(head))
    }
}
