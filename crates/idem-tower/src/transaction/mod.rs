//! Transaction mode: the response commits with the handler's writes.

mod slot;

use std::{future::poll_fn, panic::AssertUnwindSafe, sync::Arc};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response};
use idem_core::{BoxError, Ending, Error};
use tower::Service;

pub use self::slot::{NoTransaction, Tx};
pub(crate) use self::slot::{Open, Source};
use crate::{
    Body, Mark,
    buffer::{Buffer, Filled},
    config::Config,
    exchange::refuse,
    response::{self, DeclaredLength},
};

/// Runs the handler in its transaction, and answers once that has ended.
pub(crate) async fn handle<S, R, B>(
    config: Arc<Config>,
    Open { attempt, time_limit, loan }: Open,
    mut inner: S,
    mut request: Request<R>,
) -> Result<Response<Body<B>>, S::Error>
where
    S: Service<Request<R>, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let id = attempt.record_id();
    request.extensions_mut().insert(attempt);
    loan.lend(request.extensions_mut());
    let handler = async {
        let response = match inner.call(request).await {
            Ok(response) => response,
            Err(error) => return Ok((Ending::NotExecuted, Err(error))),
        };
        decide(&config, response).await.map(|(ending, response)| (ending, Ok(response)))
    };

    let not_executed = |source| (Ending::NotExecuted, Err(Error::NotExecuted { id, source }));
    let (ending, answer) = match time_limit.run(AssertUnwindSafe(handler).catch_unwind()).await {
        Ok(Ok(Ok((ending, answer)))) => (ending, Ok(answer)),
        Ok(Ok(Err(broken_body))) => not_executed(broken_body),
        Ok(Err(_)) => not_executed("the handler panicked".into()),
        Err(too_slow) => return Ok(withhold(&config, too_slow)),
    };
    loan.finish(id, ending).await.and(answer).unwrap_or_else(|error| Ok(withhold(&config, error)))
}

/// Reads as much of the body as can be kept, and says how the transaction is to end.
async fn decide<B>(
    config: &Config,
    response: Response<B>,
) -> Result<(Ending, Response<Body<B>>), BoxError>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let (head, body) = response.into_parts();
    if head.status.as_u16() >= 500 || Mark::of(config, &head).is_some() {
        return Ok((Ending::NotExecuted, Response::from_parts(head, Body::passthrough(body))));
    }

    let limit = config.operation.settings().max_result_bytes();
    let (mut body, mut buffer) = (Box::pin(body), Buffer::default());
    let filled = poll_fn(|cx| buffer.poll_fill(body.as_mut(), limit, cx)).await?;
    let data = buffer.take_data();
    let kept = (data.len() <= limit).then_some((&data, buffer.trailers.as_deref()));
    // The handler's own status decides, also if a transform stores another.
    let ending = match response::ending(config, head.status, &head.headers, kept) {
        Ending::Succeeded(stored) | Ending::Failed(stored) => response::end(head.status, stored),
        other => other,
    };
    let body = match filled {
        Filled::Whole => {
            DeclaredLength::of(&head).check(data.len())?;
            Body::buffered(data, buffer.trailers)
        }
        Filled::OverLimit => Body::resumed(data, body),
    };
    Ok((ending, Response::from_parts(head, body)))
}

/// The handler's response is not true unless it commits, so the client gets this in its place.
fn withhold<B>(config: &Config, error: Error) -> Response<Body<B>> {
    tracing::warn!(error = &error as &dyn std::error::Error, "a response was withheld");
    refuse(config, &error.into())
}
