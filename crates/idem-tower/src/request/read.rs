//! Reads a request's whole body. No key is claimed before that, so a half-sent request binds nothing.

use std::{
    error::Error, future::poll_fn, iter::successors, mem, pin::Pin, task::Poll, time::Duration,
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, StatusCode};
use http_body_util::LengthLimitError;
use idem_core::{BoxError, ErrorCode, runtime::timeout};

use super::budget::Share;
use crate::{Problem, buffer::Buffer, config::Config};

/// A body's data and trailers.
type Whole = (Bytes, Option<Box<HeaderMap>>);

pub(crate) fn read<B>(
    config: &Config,
    mut body: Pin<&mut B>,
) -> impl Future<Output = Result<Whole, Box<Problem>>>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let (limit, promised) = (config.max_request_bytes, body.size_hint().lower());
    let (mut buffer, mut share) = (Buffer::default(), Share::default());
    let fill = poll_fn(move |cx| {
        if promised > limit as u64 {
            return Poll::Ready(Err(too_large(limit).into()));
        }
        let filled = buffer.poll_fill(body.as_mut(), limit, cx);
        Poll::Ready(match filled {
            _ if buffer.len() > limit => Err(too_large(limit).into()),
            _ if !share.grow(
                buffer.len(),
                &config.budget,
                config.max_buffered_bytes.max(limit),
            ) =>
            {
                Err(crowded().into())
            }
            Poll::Pending => return Poll::Pending,
            Poll::Ready(Ok(_)) if buffer.len() as u64 >= promised => {
                Ok((mem::take(&mut share).attach(buffer.take_data()), buffer.trailers.take()))
            }
            Poll::Ready(filled) => Err(broken(filled.err().as_deref()).into()),
        })
    });
    timeout(config.operation.guard().runtime(), config.body_timeout, fill)
        .map(|whole| whole.unwrap_or_else(|| Err(too_slow(config).into())))
}

fn too_large(limit: usize) -> Problem {
    let detail = format!("The request's body is over the limit of {limit} bytes.");
    Problem::new(ErrorCode::BodyTooLarge, detail)
}

fn too_slow(config: &Config) -> Problem {
    let detail =
        format!("The request's body did not arrive in {:?}. Nothing ran.", config.body_timeout);
    let problem = Problem::new(ErrorCode::BodyIncomplete, detail);
    Problem { status: StatusCode::REQUEST_TIMEOUT, ..problem }
}

fn crowded() -> Problem {
    let problem =
        Problem::new(ErrorCode::Overloaded, "Too many large requests are in flight. Nothing ran.");
    Problem { retry_after: Some(Duration::from_secs(1)), ..problem }
}

/// The body failed, or ended before the length that it promised.
fn broken(error: Option<&(dyn Error + Send + Sync + 'static)>) -> Problem {
    let error = error.map(|error| error as &(dyn Error + 'static));
    let hit_outer_limit =
        successors(error, |error| (*error).source()).any(<dyn Error>::is::<LengthLimitError>);
    let code = if hit_outer_limit { ErrorCode::BodyTooLarge } else { ErrorCode::BodyIncomplete };
    Problem::new(code, code.meaning())
}
