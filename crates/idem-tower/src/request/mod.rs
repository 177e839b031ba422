//! What the layer needs from a request: its key, its whole body and its fingerprint.

mod fingerprint;
mod key;
mod media_type;
mod multipart;

use std::{future::poll_fn, pin::Pin};

use bytes::Bytes;
use http::StatusCode;
use idem_core::{BoxError, ErrorCode, runtime::timeout};

pub(crate) use self::{fingerprint::fingerprint, key::key};
use crate::{Problem, buffer::Buffer, config::Config};

/// Reads the whole body. No key is claimed before that, so a half-sent request binds nothing.
pub(crate) async fn read<B>(config: &Config, mut body: Pin<&mut B>) -> Result<Buffer, Problem>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let (limit, patience) = (config.max_request_bytes, config.body_timeout);
    let too_large = || {
        let detail = format!("The request's body is over the limit of {limit} bytes.");
        Problem::new(ErrorCode::BodyTooLarge, detail)
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }

    let mut buffer = Buffer::default();
    let fill = poll_fn(|cx| buffer.poll_fill(body.as_mut(), limit, cx));
    match timeout(config.operation.guard().runtime(), patience, fill).await {
        Some(Ok(_)) if buffer.len() > limit => Err(too_large()),
        Some(Ok(_)) => Ok(buffer),
        Some(Err(_)) => {
            Err(Problem::new(ErrorCode::BodyIncomplete, ErrorCode::BodyIncomplete.meaning()))
        }
        None => {
            let detail = format!("The request's body did not arrive in {patience:?}. Nothing ran.");
            let problem = Problem::new(ErrorCode::BodyIncomplete, detail);
            Err(Problem { status: StatusCode::REQUEST_TIMEOUT, ..problem })
        }
    }
}
