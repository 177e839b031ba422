//! One guarded request, from its head to its response.

use std::{future::ready, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use http::{Request, Response, header::RETRY_AFTER, request::Parts};
use idem_core::{
    Attempt, BoxError, Call, Claim, Claimed, Ending, Error, ErrorCode, Replay, observe::Event,
};
use tower::Service;

use crate::{Body, Problem, StoredResponse, config::Config, request, response, transaction};

pub(crate) async fn serve<S, ReqBody, ResBody>(
    config: Arc<Config>,
    inner: S,
    request: Request<ReqBody>,
) -> Result<Response<Body<ResBody>>, S::Error>
where
    S: Service<Request<Body<ReqBody>>, Response = Response<ResBody>, Error: Send, Future: Send>,
    S: Send + 'static,
    ReqBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (mut parts, body) = request.into_parts();
    // The outer layer would record the response by its own retention and with nothing redacted.
    if parts.extensions.get::<Attempt>().is_some() {
        return Ok(turn_away(&config, &nested()));
    }
    let scope = match config.scope.resolve(&mut parts).await {
        Ok(Some(scope)) => scope,
        Ok(None) => return Ok(turn_away(&config, &Error::ScopeMissing.into())),
        Err(rejection) => return Ok(rejection.map(Body::from)),
    };
    let key = match request::key(&parts.headers, &config.header) {
        Ok(key) => key,
        Err(problem) => return Ok(turn_away(&config, &problem)),
    };
    let (data, trailers) = match request::read(&config, pin!(body)).await {
        Ok(whole) => whole,
        Err(problem) => return Ok(turn_away(&config, &problem)),
    };

    let fingerprint = request::fingerprint(&config, &parts, &data);
    let mut call = config.operation.call_fingerprinted(scope, key, fingerprint);
    if let Some(note) = &config.note {
        call = call.note(note(&parts, &data));
    }
    let call = authorized(&config, &parts, call);

    let guard = config.operation.guard();
    let handler = if let Some(store) = &config.transactional {
        let open = match store.claim(call).await {
            Ok(Claimed::Won(open)) => open,
            Ok(Claimed::Replay(replay)) => return Ok(replayed(&config, replay)),
            Err(error) => return Ok(refuse(&config, &error.into())),
        };
        let request = Request::from_parts(parts, Body::buffered(data, trailers));
        guard.detach(transaction::handle(config.clone(), open, inner, request))
    } else {
        let claim = match call.claim().await {
            Ok(Claimed::Won(claim)) => claim,
            Ok(Claimed::Replay(replay)) => return Ok(replayed(&config, replay)),
            Err(error) => return Ok(refuse(&config, &error.into())),
        };
        parts.extensions.insert(claim.attempt().clone());
        let request = Request::from_parts(parts, Body::buffered(data, trailers));
        guard.detach(handle(config.clone(), claim, inner, request))
    };
    handler.await
}

fn nested() -> Problem {
    tracing::error!("a route has two idempotency layers, one inside the other: give it only one");
    Problem::new(ErrorCode::GuardedTwice, ErrorCode::GuardedTwice.meaning())
}

/// Refuses a request before it becomes a call, so that the guard has not counted it.
fn turn_away<B>(config: &Config, problem: &Problem) -> Response<Body<B>> {
    let (operation, outcome) = (&config.operation, problem.code.into());
    operation.guard().notify(|| Event::Called { operation: operation.name(), outcome });
    refuse(config, problem)
}

fn authorized<'a>(config: &'a Config, parts: &'a Parts, call: Call<'a>) -> Call<'a> {
    let Some(allow) = &config.authorize else { return call };
    call.authorize_replay(move |replay| match StoredResponse::from_payload(replay.payload) {
        Ok(stored) => Either::Left(allow(parts, &stored)),
        // There is no response to show, so the caller gets an error either way.
        Err(_) => Either::Right(ready(true)),
    })
}

/// Runs the handler under its claim, and records what comes of it.
async fn handle<S, R, B>(
    config: Arc<Config>,
    mut claim: Claim,
    mut inner: S,
    request: R,
) -> Result<Response<Body<B>>, S::Error>
where
    S: Service<R, Response = Response<B>>,
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let handler = AssertUnwindSafe(async move { inner.call(request).await }).catch_unwind();
    match claim.keep_alive(handler).await {
        Ok(Ok(response)) => Ok(response::record(&config, claim, response).await),
        Ok(Err(error)) => {
            claim.finish(Ending::Unknown).await;
            Err(error)
        }
        // The panic hook has reported it. The client is told what a retry would be told.
        Err(_) => Ok(Box::pin(give_up(&config, claim)).await),
    }
}

/// Ends a claim whose handler left no response.
pub(crate) async fn give_up<B>(config: &Config, claim: Claim) -> Response<Body<B>> {
    let id = claim.attempt().record_id();
    claim.finish(Ending::Unknown).await;
    refuse(config, &Problem::about(ErrorCode::OutcomeUnknown, id))
}

fn replayed<B>(config: &Config, replay: Replay) -> Response<Body<B>> {
    match StoredResponse::from_payload(replay.payload) {
        Ok(stored) => stored.into_replay(),
        Err(error) => {
            tracing::warn!(id = %replay.id, %error, "refused a request");
            refuse(config, &Problem::about(ErrorCode::RecordUnreadable, replay.id))
        }
    }
}

pub(crate) fn refuse<B>(config: &Config, problem: &Problem) -> Response<Body<B>> {
    let mut plain = problem.to_response();
    let Some(restyle) = &config.restyle else { return plain.map(Body::from) };
    let mut response = restyle(problem);
    if let Some(delay) = plain.headers_mut().remove(RETRY_AFTER) {
        response.headers_mut().entry(RETRY_AFTER).or_insert(delay);
    }
    response.map(Body::from)
}
