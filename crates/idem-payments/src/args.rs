//! The command line.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::Parser;
use humantime::parse_duration;
use idem_core::{Settings, settings::SettingsError};

use crate::telemetry::Collector;

/// A payments API that charges once, however often a request is retried.
#[derive(Parser)]
#[command(version)]
pub(crate) struct Args {
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:3000")]
    pub(crate) listen: SocketAddr,

    /// Where records are kept: `memory`, or a `sqlite://`, `redis://`, `postgres://` or `mysql://` URL
    #[arg(long, value_name = "URL", default_value = "sqlite://payments.db")]
    pub(crate) store: String,

    /// The file that stands in for the card network: one line for each charge
    #[arg(long, value_name = "FILE", default_value = "ledger.jsonl")]
    pub(crate) ledger: PathBuf,

    /// How long after a crash a request still counts as in progress
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    lease: Duration,

    /// How long a response is replayed
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = parse_duration)]
    retention: Duration,

    /// How long a duplicate waits for the first response
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    wait: Duration,

    /// Settle unknown outcomes by looking in the ledger
    #[arg(long)]
    pub(crate) reconcile: bool,

    /// Export metrics and traces to this OTLP/HTTP collector, given as `http://HOST:PORT`
    #[arg(long, value_name = "URL")]
    pub(crate) otlp: Option<Collector>,
}

impl Args {
    pub(crate) fn settings(&self) -> Result<Settings, SettingsError> {
        Settings::builder().lease(self.lease).retention(self.retention).wait(self.wait).build()
    }

    pub(crate) fn print_welcome(&self, addr: SocketAddr) {
        println!(
            r#"Listening on http://{addr}

Send this twice. The second response is a replay, and {ledger} gains one line:

  curl -i http://{addr}/payments -H 'Authorization: Bearer alice' -H 'Idempotency-Key: order-1' -H 'Content-Type: application/json' -d '{{"amount": 1200}}'

The same key with another amount is refused:

  curl -i http://{addr}/payments -H 'Authorization: Bearer alice' -H 'Idempotency-Key: order-1' -H 'Content-Type: application/json' -d '{{"amount": 9900}}'

With a new key, try a "card" of declined, busy, slow, error, panic, large or stream."#,
            ledger = self.ledger.display(),
        );
    }
}
