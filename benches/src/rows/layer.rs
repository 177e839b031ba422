//! Each library's Tower layer, in process, on its memory store.

use std::{fmt::Debug, pin::pin};

use anyhow::Result;
use bytes::Bytes;
use http::{
    HeaderName, HeaderValue, Method, Request, Response, StatusCode, Uri, header::CONTENT_TYPE,
    request::Parts,
};
use http_body_util::{BodyExt, Full};
use idem_core::{Guard, memory::MemoryStore};
use idem_tower::{IDEMPOTENCY_KEY, IdempotencyLayer, scope};
use tower::{Layer, Service, ServiceExt, service_fn};

use super::memory::idempotent_store;
use crate::{
    contest::{self, Contender, Pair, Plan, Subject},
    executions,
    report::Report,
    workload::{REQUEST, RESPONSE, SCOPE},
};

const ACCOUNT: HeaderName = HeaderName::from_static("x-account");
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub fn run(report: &mut Report) -> Result<()> {
    let target = Pair { first: 2.0, replay: 2.0 };
    for (name, callers) in [("layer-1", 1), ("layer-64", 64)] {
        if report.wants(name) {
            let contenders = [
                Contender::new("idem", async || {
                    Ok(Client(layer(&Guard::new(MemoryStore::new())).layer(service_fn(handler))))
                }),
                Contender::new("idempotent", async || {
                    let layer = idempotent::middleware::IdempotencyLayer::new(idempotent_store()?);
                    Ok(Client(layer.scope(account).layer(service_fn(handler))))
                }),
            ];
            let plan = Plan { name, target, callers, keys: 20_000, rounds: 31 };
            report.row(contest::runtime(callers)?.block_on(contest::run(plan, &contenders))?);
        }
    }
    Ok(())
}

/// Our layer with its default settings and a scope.
pub fn layer(guard: &Guard) -> IdempotencyLayer {
    IdempotencyLayer::new(guard, scope::from_fn(account))
}

fn account(parts: &Parts) -> Option<String> {
    Some(parts.headers.get(ACCOUNT)?.to_str().ok()?.to_owned())
}

pub fn request<B>(key: Option<&str>, media_type: HeaderValue, body: B) -> Request<B> {
    let mut request = Request::new(body);
    *request.method_mut() = Method::POST;
    *request.uri_mut() = Uri::from_static("/v1/payments");
    let headers = request.headers_mut();
    headers.insert(CONTENT_TYPE, media_type);
    headers.insert(ACCOUNT, const { HeaderValue::from_static(SCOPE) });
    if let Some(key) = key {
        headers.insert(IDEMPOTENCY_KEY, key.parse().unwrap());
    }
    request
}

pub async fn handler<B>(_: Request<B>) -> Result<Response<Full<Bytes>>, !> {
    executions::record();
    let mut response = Response::new(Full::from(RESPONSE.to_vec()));
    *response.status_mut() = StatusCode::CREATED;
    response.headers_mut().insert(CONTENT_TYPE, JSON);
    Ok(response)
}

/// Sends `request`, checks that it got 201, and returns the length of the body.
pub async fn send<S, A, B>(service: &mut S, request: Request<A>) -> usize
where
    S: Service<Request<A>, Response = Response<B>, Error: Debug>,
    B: http_body::Body<Data = Bytes, Error: Debug>,
{
    let response = service.ready().await.unwrap().call(request).await.unwrap();
    assert_eq!(response.status(), StatusCode::CREATED);
    let (mut body, mut len) = (pin!(response.into_body()), 0);
    while let Some(frame) = body.frame().await {
        len += frame.unwrap().data_ref().map_or(0, Bytes::len);
    }
    len
}

/// Sends the base workload to a service.
#[derive(Clone)]
pub struct Client<S>(pub S);

impl<S, B> Subject for Client<S>
where
    S: Service<Request<Full<Bytes>>, Response = Response<B>, Error: Debug + Send, Future: Send>,
    S: Clone + Send + 'static,
    B: http_body::Body<Data = Bytes, Error: Debug + Send> + Send,
{
    async fn call(&mut self, key: &str) {
        let request = request(Some(key), JSON, Full::from(&REQUEST[..]));
        assert_eq!(send(&mut self.0, request).await, RESPONSE.len());
    }
}
