//! One guarded request, from its head to its response.

use std::{
    future::ready,
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{FutureExt, future::Either};
use http::{Request, Response, header::RETRY_AFTER, request::Parts};
use idem_core::{
    Attempt, BoxError, Call, Claim, Claimed, Ending, ErrorCode, Replay, observe::Event,
};
use tower::Service;

use crate::{Body, Problem, StoredResponse, config::Config, request, response, transaction};

pub(crate) async fn serve<S, ReqBody, ResBody>(
    config: Arc<Config>,
    mut inner: S,
    request: Request<ReqBody>,
) -> Result<Response<Body<ResBody>>, S::Error>
where
    S: Service<Request<Body<ReqBody>>, Response = Response<ResBody>, Error: Send, Future: Send>,
    S: Send + 'static,
    ReqBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ResBody: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let (mut parts, body) = request.into_parts();
    let (call, body) = match prepare(&config, &mut parts, pin!(body)).await {
        Ok(prepared) => prepared,
        Err(refusal) => return Ok(refusal.map(Body::from)),
    };
    // An outer copy of this layer holds the claim, and this one would only conflict with it.
    let outer = parts.extensions.get::<Attempt>().map(Attempt::record_id);
    if outer.is_some() && outer == call.record_id() {
        let response = Box::pin(inner.call(Request::from_parts(parts, body))).await?;
        return Ok(response.map(Body::passthrough));
    }

    if let Some(store) = &config.transactional {
        let claimed = store.claim(authorized(&config, &parts, call)).await;
        return match claimed {
            Ok(Claimed::Won(open)) => {
                let request = Request::from_parts(parts, body);
                let handle = transaction::handle(config.clone(), open, inner, request);
                config.operation.guard().detach(handle).await
            }
            Ok(Claimed::Replay(replay)) => Ok(replayed(&config, replay)),
            Err(error) => Ok(refuse(&config, &error.into()).map(Body::from)),
        };
    }

    let claimed = authorized(&config, &parts, call).claim().await;
    match claimed {
        Ok(Claimed::Won(claim)) => {
            parts.extensions.insert(claim.attempt().clone());
            let handle = handle(config.clone(), claim, inner, Request::from_parts(parts, body));
            config.operation.guard().detach(handle).await
        }
        Ok(Claimed::Replay(replay)) => Ok(replayed(&config, replay)),
        Err(error) => Ok(refuse(&config, &error.into()).map(Body::from)),
    }
}

/// Works out who asks for what, and reads the body for the handler.
async fn prepare<'a, B>(
    config: &'a Config,
    parts: &mut Parts,
    body: Pin<&mut B>,
) -> Result<(Call<'a>, Body<B>), Response<Bytes>>
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>>,
{
    let operation = &config.operation;
    let turn_away = |problem: &Problem| {
        let outcome = problem.code.into();
        operation.guard().notify(|| Event::Called { operation: operation.name(), outcome });
        refuse(config, problem)
    };

    let scope = config.scope.resolve(parts).await?;
    let key =
        request::key(&parts.headers, &config.header).map_err(|problem| turn_away(&problem))?;
    let mut buffer = request::read(config, body).await.map_err(|problem| turn_away(&problem))?;
    let data = buffer.take_data();

    let mut call =
        operation.call_fingerprinted(scope, key, request::fingerprint(config, parts, &data));
    if let Some(note) = &config.note {
        call = call.note(note(parts, &data));
    }
    Ok((call, Body::buffered(data, buffer.trailers)))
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
    refuse(config, &Problem::about(ErrorCode::OutcomeUnknown, id)).map(Body::from)
}

fn replayed<B>(config: &Config, replay: Replay) -> Response<Body<B>> {
    match StoredResponse::from_payload(replay.payload) {
        Ok(stored) => stored.into_replay(),
        Err(error) => {
            tracing::warn!(id = %replay.id, %error, "refused a request");
            refuse(config, &Problem::about(ErrorCode::RecordUnreadable, replay.id)).map(Body::from)
        }
    }
}

pub(crate) fn refuse(config: &Config, problem: &Problem) -> Response<Bytes> {
    let mut plain = problem.to_response();
    let Some(restyle) = &config.restyle else { return plain };
    let mut response = restyle(problem);
    if let Some(delay) = plain.headers_mut().remove(RETRY_AFTER) {
        response.headers_mut().entry(RETRY_AFTER).or_insert(delay);
    }
    response
}
