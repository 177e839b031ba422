//! Collects a body, up to a limit.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use idem_core::BoxError;

/// The frames of a body so far. A body of one chunk, which is the usual kind, is not copied.
#[derive(Default)]
pub(crate) struct Buffer {
    only_chunk: Bytes,
    joined: Vec<u8>,
    pub(crate) trailers: Option<Box<HeaderMap>>,
}

/// Why a buffer stopped filling.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Filled {
    /// The body ended. Its last chunk may have taken it over the limit.
    Whole,
    OverLimit,
}

impl Buffer {
    pub(crate) fn len(&self) -> usize {
        self.only_chunk.len() + self.joined.len()
    }

    pub(crate) fn push(&mut self, frame: Frame<Bytes>) {
        match frame.into_data().map_err(Frame::into_trailers) {
            Ok(chunk) if self.len() == 0 => self.only_chunk = chunk,
            Ok(chunk) => {
                self.joined.extend_from_slice(&mem::take(&mut self.only_chunk));
                self.joined.extend_from_slice(&chunk);
            }
            Err(Ok(trailers)) => self.trailers.get_or_insert_default().extend(trailers),
            Err(Err(_)) => {}
        }
    }

    /// Takes frames from `body` until it ends or the buffer holds more than `limit` bytes.
    pub(crate) fn poll_fill<B>(
        &mut self,
        mut body: Pin<&mut B>,
        limit: usize,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Filled, BoxError>>
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        while !body.is_end_stream() {
            if self.len() > limit {
                return Poll::Ready(Ok(Filled::OverLimit));
            }
            match ready!(body.as_mut().poll_frame(cx)) {
                Some(frame) => self.push(frame.map_err(Into::into)?),
                None => break,
            }
        }
        Poll::Ready(Ok(Filled::Whole))
    }

    pub(crate) fn take_data(&mut self) -> Bytes {
        if self.joined.is_empty() {
            mem::take(&mut self.only_chunk)
        } else {
            mem::take(&mut self.joined).into()
        }
    }
}
