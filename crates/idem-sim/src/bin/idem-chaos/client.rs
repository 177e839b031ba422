//! Sends one payment once, and sorts out what came back.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Result, bail};
use ureq::{Agent, http::Response};

use crate::payment::{Answer, Payment};

/// Shorter than the `slow` card takes, so that clients also leave while the work runs.
const PATIENCE: Duration = Duration::from_secs(2);

/// The headers that may differ between a response and its replay.
const PER_EXCHANGE: [&str; 4] =
    ["date", "set-cookie", "idempotent-replayed", "idempotent-recorded"];

pub(crate) struct Client {
    agent: Agent,
    url: String,
}

pub(crate) enum Reply {
    /// No whole response came.
    Lost,
    /// In progress, unknown, or not executed: worth a retry.
    Refused,
    Final(Answer),
}

impl Client {
    pub(crate) fn new(service: SocketAddr) -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false)
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_recv_body(Some(PATIENCE));
        Self { agent: config.build().into(), url: format!("http://{service}/payments") }
    }

    /// Fails for a response that no fault excuses, such as a mismatch.
    pub(crate) fn send(&self, payment: Payment) -> Result<Reply> {
        let Ok(response) = self.exchange(payment) else { return Ok(Reply::Lost) };
        let (status, headers) = (response.status().as_u16(), response.headers());
        match status {
            409 | 503 => return Ok(Reply::Refused),
            500 if response.body().contains("OUTCOME_UNKNOWN") => return Ok(Reply::Refused),
            201 | 402 | 500 => {}
            _ => bail!("{payment:?} got {response:?}"),
        }
        let kept = headers.iter().filter(|(name, _)| !PER_EXCHANGE.contains(&name.as_str()));
        let mut lines: Vec<_> = kept.map(|(name, value)| format!("{name}: {value:?}")).collect();
        lines.sort();
        Ok(Reply::Final(Answer {
            text: format!("{status}\n{}\n{}", lines.join("\n"), response.body()),
            is_replay: headers.contains_key("idempotent-replayed"),
            is_recorded: !headers.contains_key("idempotent-recorded"),
        }))
    }

    fn exchange(&self, payment: Payment) -> Result<Response<String>, ureq::Error> {
        let request = self
            .agent
            .post(&self.url)
            .header("authorization", format!("Bearer {}", payment.account()))
            .header("idempotency-key", payment.key())
            .content_type("application/json");
        let (head, mut body) = request.send(payment.body())?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    }
}
