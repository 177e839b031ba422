//! A real retrying client, whose responses get lost.

use std::{path::PathBuf, process::Command, thread};

use anyhow::{Result, ensure};
use idem_harness::{output_of, wait_for};

use crate::{
    backend::{Backend, Kind},
    fleet::Service,
};

const LOST_RESPONSES: usize = 3;

/// The package chooses the key, and when to retry.
const SCRIPT: &str = r#"
import sys, stripe

stripe.enable_telemetry = False
client = stripe.StripeClient("ann", base_addresses={"api": sys.argv[1]}, max_network_retries=5)
response = client.raw_request("post", "/uploads", amount=1200, currency="eur")
print(stripe.VERSION, response.code, response.headers.get("Idempotent-Replayed"), response.data["id"])
"#;

/// Pay with Python's `stripe` package through a proxy that drops responses
#[derive(clap::Args)]
pub(crate) struct Stripe {
    /// A Python that has the package
    python: PathBuf,
}

impl Stripe {
    pub(crate) fn run(&self) -> Result<()> {
        let backend = Backend::start(Kind::Sqlite)?;
        let front = &Service::start(&backend)?.front;
        let mut python = Command::new(&self.python);
        python.args(["-c", SCRIPT, &format!("http://{}", front.addr())]).env("no_proxy", "*");

        front.drop_next_reply();
        let client = thread::spawn(move || output_of(&mut python));
        for lost in 1..LOST_RESPONSES {
            // The client rests for half a second or more before each retry.
            wait_for("a request", || {
                Ok((front.dropped_replies() == lost || client.is_finished()).then_some(()))
            })?;
            front.drop_next_reply();
        }
        let said = client.join().expect("the client's thread panicked")?;

        let (lost, charges) = (front.dropped_replies(), backend.charges()?);
        ensure!(lost == LOST_RESPONSES, "{lost} responses were lost");
        ensure!(charges.len() == 1, "it was charged {} times", charges.len());
        let expected = format!(" 201 true {}", charges[0].id);
        ensure!(said.ends_with(&expected), "the client got {said:?}, not {expected:?}");
        let version = said.trim_end_matches(&expected);
        println!("stripe {version} lost {lost} responses, got a replay, and was charged once");
        Ok(())
    }
}
