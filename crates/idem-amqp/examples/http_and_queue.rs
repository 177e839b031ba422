//! One refund, whether it is asked for over HTTP, through a queue, or both.
//!
//! `cargo run -p idem-amqp --example http_and_queue -- AMQP_URL QUEUE`

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use anyhow::Context;
use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, HeaderValue, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use idem_amqp::{Consumer, Key, Message};
use idem_core::{
    CancellationToken, Error, ErrorCode, Failure, Guard, Operation, Outcome,
    disposition::{Disposition, Reason},
    memory::MemoryStore,
};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

/// Both transports parse into this, so the fingerprint does not depend on which one it came by.
#[derive(Serialize, Deserialize)]
struct Refund {
    order: u64,
    cents: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct NothingToRefund;

#[derive(Clone)]
struct Refunds {
    operation: Operation,
    /// Stands in for a bank.
    paid_out: Arc<AtomicU64>,
}

impl Refunds {
    fn new(guard: &Guard) -> Self {
        Self { operation: guard.operation("refund"), paid_out: Arc::default() }
    }

    /// The one guarded function. Its scope is the account, and not the transport or the consumer.
    async fn refund(
        &self,
        account: &str,
        key: &[u8],
        refund: &Refund,
    ) -> Result<Outcome<Result<String, NothingToRefund>>, Error> {
        let call =
            self.operation.call(account, key, refund).note(format!("order {}", refund.order));
        let pay_out = async |_| {
            if refund.cents == 0 {
                return Err(Failure::Final(NothingToRefund));
            }
            self.paid_out.fetch_add(refund.cents, SeqCst);
            Ok(idem_core::keys::random())
        };
        call.run_fallible(pay_out).await
    }
}

/// A real service takes the account from its authentication.
async fn by_http(
    State(refunds): State<Refunds>,
    Path(account): Path<String>,
    headers: HeaderMap,
    Json(refund): Json<Refund>,
) -> Response {
    let Some(key) = headers.get("idempotency-key").map(unquoted) else {
        return (StatusCode::BAD_REQUEST, ErrorCode::KeyMissing.meaning()).into_response();
    };
    // Detached, so that a client who hangs up does not leave the outcome unknown.
    let guard = refunds.operation.guard().clone();
    let work = async move { refunds.refund(&account, &key, &refund).await };
    match guard.detach(work).await.map(|outcome| outcome.value).map_err(|error| error.code()) {
        Ok(Ok(receipt)) => (StatusCode::CREATED, receipt).into_response(),
        Ok(Err(NothingToRefund)) => (StatusCode::BAD_REQUEST, "nothing to refund").into_response(),
        Err(code) => (status(code), code.meaning()).into_response(),
    }
}

/// Clients send the header quoted or bare, and both must equal the message's id.
fn unquoted(header: &HeaderValue) -> Vec<u8> {
    match sfv::Parser::new(header).parse() {
        Ok(sfv::Item { bare_item: sfv::BareItem::String(key), .. }) => String::from(key).into(),
        _ => header.as_bytes().into(),
    }
}

fn status(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::KeyInvalid => StatusCode::BAD_REQUEST,
        ErrorCode::KeyConflict => StatusCode::CONFLICT,
        ErrorCode::ResponseMismatch => StatusCode::UNPROCESSABLE_ENTITY,
        _ if code.is_retryable() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

async fn by_queue(refunds: Refunds, message: Message) -> Disposition {
    let key = match Key::message_id().of(&message) {
        Ok(key) => key,
        Err(reason) => return Disposition::DeadLetter(reason),
    };
    let Ok(refund) = serde_json::from_slice(message.body()) else {
        return Disposition::DeadLetter(Reason::new(ErrorCode::RequestInvalid, "not a refund"));
    };
    // The publisher is trusted to name the account. With none the scope is empty, which the guard refuses.
    let account = message.header_text("account").unwrap_or_default();
    Disposition::of(&refunds.refund(account, &key, &refund).await)
}

async fn serve(
    refunds: Refunds,
    listener: TcpListener,
    consumer: Consumer,
    stop: CancellationToken,
) -> std::io::Result<()> {
    let app = Router::new().route("/accounts/{account}/refunds", post(by_http));
    let http = axum::serve(listener, app.with_state(refunds.clone()))
        .with_graceful_shutdown(stop.clone().cancelled_owned());
    let queue = consumer.run(move |message| by_queue(refunds.clone(), message), stop.cancelled());
    tokio::join!(http, queue).0
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (url, queue) = args.next().zip(args.next()).context("give an AMQP URL and a queue")?;
    let consumer = Consumer::builder(&url, &queue).connect().await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!(
        "POST http://{}/accounts/ACCOUNT/refunds, or publish to {queue}",
        listener.local_addr()?
    );

    let (guard, stop) = (Guard::new(MemoryStore::new()), CancellationToken::new());
    let serving = tokio::spawn(serve(Refunds::new(&guard), listener, consumer, stop.clone()));
    tokio::signal::ctrl_c().await?;
    stop.cancel();
    serving.await??;
    Ok(guard.drain(guard.settings().lease()).await?)
}

#[cfg(test)]
mod tests {
    use idem_amqp::lapin::{
        BasicProperties, Connection,
        options::QueueDeclareOptions,
        types::{AMQPValue, FieldTable},
    };
    use idem_core::observe::Event;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs RabbitMQ"]
    async fn a_refund_that_comes_both_ways_in_either_order_is_paid_once() -> anyhow::Result<()> {
        let (url, queue) = (idem_harness::Service::RabbitMq.url(), idem_core::keys::random());
        let channel = Connection::connect(&url, <_>::default()).await?.create_channel().await?;
        let durable = QueueDeclareOptions { durable: true, ..<_>::default() };
        channel.queue_declare((*queue).into(), durable, <_>::default()).await?;

        let (called, mut calls) = tokio::sync::mpsc::unbounded_channel();
        let guard =
            Guard::builder(MemoryStore::new()).observer(move |event: &Event<'_>| match event {
                Event::Called { outcome, .. } => _ = called.send(outcome.as_str()),
                Event::Executed { .. } => _ = called.send("ran"),
                _ => {}
            });
        let (refunds, stop) = (Refunds::new(&guard.build()), CancellationToken::new());
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let endpoint = format!("http://{}/accounts/ada/refunds", listener.local_addr()?);
        let consumer = Consumer::builder(&url, &queue).connect().await?;
        let serving = tokio::spawn(serve(refunds.clone(), listener, consumer, stop.clone()));

        let post = |key: &str| {
            let client = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
            let request = client.post(&endpoint).header("idempotency-key", key);
            let sent = request.content_type("application/json").send(r#"{"order":7,"cents":500}"#);
            sent?.body_mut().read_to_string()
        };
        let publish = async |key: &str| {
            let mut headers = FieldTable::default();
            headers.insert("account".into(), AMQPValue::LongString("ada".into()));
            let properties = BasicProperties::default().with_message_id(key.into());
            let (body, properties) =
                (br#"{"cents":500,"order":7}"#, properties.with_headers(headers));
            channel
                .basic_publish("".into(), (*queue).into(), <_>::default(), body, properties)
                .await
        };
        let mut expect = async |expected: &[&str]| {
            for expected in expected {
                let next = tokio::time::timeout(std::time::Duration::from_mins(2), calls.recv());
                assert_eq!(next.await, Ok(Some(*expected)));
            }
        };

        let receipt = post("first")?;
        publish("first").await?;
        expect(&["miss", "ran", "hit"]).await;
        assert_eq!(post(r#""first""#)?, receipt);
        publish("second").await?;
        expect(&["hit", "miss", "ran"]).await;
        idem_harness::wait_for("the queue's result", || Ok(post("second").ok()))?;

        stop.cancel();
        serving.await??;
        assert_eq!(refunds.paid_out.load(SeqCst), 1000);
        Ok(())
    }
}
