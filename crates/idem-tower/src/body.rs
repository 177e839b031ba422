//! The body of the requests and responses that leave the layer.

use std::{
    fmt, mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use idem_core::BoxError;
use pin_project_lite::pin_project;

use crate::response::Outlet;

pin_project! {
    /// The body `B` as it was, or the layer's copy of it.
    pub struct Body<B> {
        #[pin]
        kind: Kind<B>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<B> {
        Passthrough { #[pin] body: B },
        Buffered { data: Bytes, trailers: Option<Box<HeaderMap>> },
        Streamed { outlet: Outlet },
        Resumed { data: Bytes, rest: Pin<Box<B>> },
    }
}

impl<B> Body<B> {
    pub(crate) fn passthrough(body: B) -> Self {
        Self { kind: Kind::Passthrough { body } }
    }

    pub(crate) fn buffered(data: Bytes, trailers: Option<Box<HeaderMap>>) -> Self {
        Self { kind: Kind::Buffered { data, trailers } }
    }

    /// A body of which `data` was already read.
    pub(crate) fn resumed(data: Bytes, rest: Pin<Box<B>>) -> Self {
        Self { kind: Kind::Resumed { data, rest } }
    }

    pub(crate) fn streamed(outlet: Outlet) -> Self {
        Self { kind: Kind::Streamed { outlet } }
    }
}

impl<B> From<Bytes> for Body<B> {
    fn from(data: Bytes) -> Self {
        Self::buffered(data, None)
    }
}

/// The empty body, which outer layers use for responses of their own.
impl<B> Default for Body<B> {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl<B: http_body::Body<Data = Bytes, Error: Into<BoxError>>> http_body::Body for Body<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.project().kind.project() {
            KindProjection::Passthrough { body } => body.poll_frame(cx).map_err(Into::into),
            KindProjection::Buffered { data, trailers } if data.is_empty() => {
                Poll::Ready(trailers.take().map(|trailers| Ok(Frame::trailers(*trailers))))
            }
            KindProjection::Resumed { data, rest } if data.is_empty() => {
                rest.as_mut().poll_frame(cx).map_err(Into::into)
            }
            KindProjection::Buffered { data, .. } | KindProjection::Resumed { data, .. } => {
                Poll::Ready(Some(Ok(Frame::data(mem::take(data)))))
            }
            KindProjection::Streamed { outlet } => outlet.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.kind {
            Kind::Passthrough { body } => body.is_end_stream(),
            Kind::Buffered { data, trailers } => data.is_empty() && trailers.is_none(),
            Kind::Streamed { .. } | Kind::Resumed { .. } => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.kind {
            Kind::Passthrough { body } => body.size_hint(),
            Kind::Buffered { data, trailers: None } => SizeHint::with_exact(data.len() as u64),
            // With an exact size, HTTP/1 would not use chunks, and only chunks carry trailers.
            Kind::Buffered { .. } | Kind::Streamed { .. } | Kind::Resumed { .. } => SizeHint::new(),
        }
    }
}

impl<B> fmt::Debug for Body<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Body").finish_non_exhaustive()
    }
}
