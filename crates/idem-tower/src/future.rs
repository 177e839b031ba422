//! The future of the service.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use http::Response;
use idem_core::runtime::BoxFuture;
use pin_project_lite::pin_project;

use crate::Body;

pin_project! {
    /// The response of [`Idempotency`](crate::Idempotency). If it is dropped after a guarded
    /// handler began, the handler goes on in the background.
    pub struct ResponseFuture<F, B, E> {
        #[pin]
        kind: Kind<F, B, E>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, B, E> {
        Passthrough { #[pin] future: F },
        Guarded { future: BoxFuture<'static, Result<Response<Body<B>>, E>> },
    }
}

impl<F, B, E> ResponseFuture<F, B, E> {
    pub(crate) fn passthrough(future: F) -> Self {
        Self { kind: Kind::Passthrough { future } }
    }

    pub(crate) fn guarded(future: BoxFuture<'static, Result<Response<Body<B>>, E>>) -> Self {
        Self { kind: Kind::Guarded { future } }
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for ResponseFuture<F, B, E> {
    type Output = Result<Response<Body<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Passthrough { future } => {
                future.poll(cx).map_ok(|response| response.map(Body::passthrough))
            }
            KindProjection::Guarded { future } => future.as_mut().poll(cx),
        }
    }
}

impl<F, B, E> fmt::Debug for ResponseFuture<F, B, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
