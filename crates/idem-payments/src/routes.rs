//! The handlers. They charge every time that they run.

use std::time::Duration;

use axum::{
    Extension, Json,
    body::{Body, Bytes},
    extract::State,
    http::{
        StatusCode,
        header::{LOCATION, SET_COOKIE},
    },
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use idem_core::{Attempt, keys};
use idem_tower::Mark;
use serde::Deserialize;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    account::Account,
    ledger::{Charge, Ledger, Receipt, reference},
};

#[derive(Deserialize)]
struct Payment {
    amount: u64,
    card: Option<Card>,
}

/// The test cards.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Card {
    Ok,
    Declined,
    Busy,
    Slow,
    Error,
    Panic,
    Large,
    Stream,
}

pub(crate) async fn pay(
    State(ledger): State<Ledger>,
    account: Account,
    Extension(attempt): Extension<Attempt>,
    body: Bytes,
) -> Result<Response, Response> {
    // Not axum's `Json`, which would refuse the media type of a plain `curl -d`.
    let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
    let Payment { amount, card } = serde_json::from_slice(json)
        .map_err(|error| failure(StatusCode::BAD_REQUEST, &format!("not a payment: {error}")))?;
    let card = card.unwrap_or(Card::Ok);
    match card {
        Card::Declined => {
            return Err(failure(StatusCode::PAYMENT_REQUIRED, "the card was declined"));
        }
        Card::Busy => return Err(not_charged("the card network is busy")),
        _ => {}
    }

    let receipt = charge(&ledger, account, Some(&attempt), Some(amount)).await?;
    let mut response = created(&receipt);
    match card {
        Card::Slow => sleep(Duration::from_secs(3)).await,
        Card::Error => {
            return Err(failure(StatusCode::INTERNAL_SERVER_ERROR, "failed after charging"));
        }
        Card::Panic => panic!("the test card panics after charging"),
        Card::Large => *response.body_mut() = padded(&receipt, 2 << 20).into(),
        Card::Stream => *response.body_mut() = trickled(&padded(&receipt, 250)),
        _ => {}
    }
    Ok(([(SET_COOKIE, format!("last_payment={}; HttpOnly", receipt.id))], response).into_response())
}

pub(crate) async fn upload(
    State(ledger): State<Ledger>,
    account: Account,
    attempt: Option<Extension<Attempt>>,
    body: Body,
) -> Result<Response, Response> {
    let read = body.into_data_stream().try_for_each(|_| async { Ok(()) }).await;
    read.map_err(|_| failure(StatusCode::BAD_REQUEST, "the upload broke off"))?;
    Ok(created(&charge(&ledger, account, attempt.as_deref(), None).await?))
}

pub(crate) fn created(receipt: &Receipt) -> Response {
    let collection = if receipt.amount.is_some() { "payments" } else { "uploads" };
    let location = [(LOCATION, format!("/{collection}/{}", receipt.id))];
    (StatusCode::CREATED, location, Json(receipt)).into_response()
}

async fn charge(
    ledger: &Ledger,
    Account(account): Account,
    attempt: Option<&Attempt>,
    amount: Option<u64>,
) -> Result<Receipt, Response> {
    let receipt = Receipt { id: keys::random(), amount };
    let reference = attempt.map(|attempt| reference(attempt.id(), attempt.fence()));
    match ledger.charge(Charge { receipt: receipt.clone(), account, reference }).await {
        Ok(true) => Ok(receipt),
        Ok(false) => Err(not_charged("this attempt was voided")),
        Err(error) => {
            tracing::error!(%error, "the ledger failed");
            let response = failure(StatusCode::BAD_GATEWAY, "the card network did not answer");
            Err((Mark::Unknown, response).into_response())
        }
    }
}

fn not_charged(reason: &str) -> Response {
    (Mark::NotExecuted, failure(StatusCode::SERVICE_UNAVAILABLE, reason)).into_response()
}

fn failure(status: StatusCode, reason: &str) -> Response {
    (status, Json(json!({ "error": reason }))).into_response()
}

/// The receipt as JSON of `size` bytes.
fn padded(receipt: &Receipt, size: usize) -> Bytes {
    let with = |padding| {
        json!({ "id": receipt.id, "amount": receipt.amount, "padding": padding }).to_string()
    };
    with(".".repeat(size - with(String::new()).len())).into()
}

/// `json` in six chunks, spread over a second.
fn trickled(json: &Bytes) -> Body {
    let chunks: Vec<_> =
        json.chunks(json.len().div_ceil(6)).map(|chunk| json.slice_ref(chunk)).collect();
    Body::from_stream(stream::iter(chunks).enumerate().then(|(index, chunk)| async move {
        if index > 0 {
            sleep(Duration::from_millis(200)).await;
        }
        Ok::<_, !>(chunk)
    }))
}
