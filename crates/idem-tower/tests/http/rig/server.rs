//! The ways to reach a guarded handler. A server ends with its test's runtime.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{Router, body::Body, extract::Request, response::Response, routing::any};
use hyper::body::Incoming;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use idem_core::runtime::BoxFuture;
use idem_tower::IdempotencyLayer;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, util::MapFutureLayer};

use super::Client;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wire {
    /// An axum router, called with no socket.
    Direct,
    AxumHttp1,
    AxumHttp2,
    HyperHttp1,
    HyperHttp2,
}

impl Wire {
    /// Each wire with a socket. A failing test's output names the one that it was on.
    pub(crate) fn sockets() -> impl Iterator<Item = Self> {
        [Self::AxumHttp1, Self::AxumHttp2, Self::HyperHttp1, Self::HyperHttp2]
            .into_iter()
            .inspect(|wire| println!("on {wire:?}"))
    }

    pub(crate) fn is_http2(self) -> bool {
        matches!(self, Self::AxumHttp2 | Self::HyperHttp2)
    }

    /// Serves `app` with axum.
    pub(crate) fn serve(self, app: Router) -> Client {
        if self == Self::Direct {
            return Client::Direct(app);
        }
        let (listener, addr) = listen();
        tokio::spawn(axum::serve(listener, app).into_future());
        Client::Socket(addr, self)
    }
}

pub(super) fn start(
    wire: Wire,
    layer: IdempotencyLayer,
    callers: Arc<AtomicUsize>,
    handler: impl Fn(Request) -> BoxFuture<'static, Response> + Clone + Send + Sync + 'static,
) -> Client {
    if !matches!(wire, Wire::HyperHttp1 | Wire::HyperHttp2) {
        let count = MapFutureLayer::new(move |future| counted(&callers, future));
        let route = any(handler).layer(layer);
        let app = Router::new().route("/", route.clone()).route("/{*path}", route);
        return wire.serve(app.layer(count));
    }

    let service = ServiceBuilder::new()
        .boxed_clone()
        .map_future(move |future| counted(&callers, future))
        .layer(layer)
        .service_fn(move |request: Request<idem_tower::Body<Incoming>>| {
            let response = handler(request.map(Body::new));
            async { Ok::<_, !>(response.await) }
        });
    let (listener, addr) = listen();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(async move {
                let server = auto::Builder::new(TokioExecutor::new());
                _ = server.serve_connection(TokioIo::new(stream), service).await;
            });
        }
    });
    Client::Socket(addr, wire)
}

fn listen() -> (TcpListener, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_nodelay(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let addr = socket.local_addr().unwrap();
    (socket.listen(1024).unwrap(), addr)
}

/// Counts `future` among `callers` until it ends or is dropped.
fn counted<F: Future + Send + 'static>(
    callers: &Arc<AtomicUsize>,
    future: F,
) -> BoxFuture<'static, F::Output> {
    struct Caller(Arc<AtomicUsize>);
    impl Drop for Caller {
        fn drop(&mut self) {
            self.0.fetch_sub(1, SeqCst);
        }
    }

    callers.fetch_add(1, SeqCst);
    let caller = Caller(callers.clone());
    Box::pin(async move {
        let _caller = caller;
        future.await
    })
}
