//! `idem show`

use std::{ffi::OsString, io::stdout};

use clap::ArgGroup;
use http::HeaderMap;
use idem_core::{Guard, Payload, RecordId, Scope, reconcile::Snapshot};
use idem_tower::StoredResponse;
use serde_json::Value;

use crate::{
    record::{Facts, fetch},
    stop::Stop,
    store::StoreArgs,
    text,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("whose").args(["scope", "shared_scope"]).conflicts_with("id"))]
pub(crate) struct Show {
    /// The record's id, from `list`, a log or a dead letter
    #[arg(required_unless_present = "key")]
    id: Option<RecordId>,
    /// Find the record by its operation, scope and key (the HTTP layer's default is `http`)
    #[arg(long, conflicts_with = "id", value_parser = operation)]
    operation: Option<String>,
    /// The account or subscriber
    #[arg(long)]
    scope: Option<String>,
    /// The key is shared by all callers
    #[arg(long)]
    shared_scope: bool,
    /// The idempotency key or message id
    #[arg(long, conflicts_with = "id", requires_all = ["operation", "whose"], allow_hyphen_values = true)]
    key: Option<OsString>,
    /// Also show the stored result, which may hold customers' data
    #[arg(long)]
    body: bool,
    /// Also show the key that the work derived with this label, to look up at a provider
    #[arg(long, value_name = "LABEL")]
    derived_key: Option<String>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

impl Show {
    pub(crate) async fn run(self, store: &StoreArgs) -> Result<(), Stop> {
        let guard = store.open().await?;
        let id = match self.id {
            Some(id) => id,
            None => self.look_up(&guard).await?,
        };
        let mut facts = Facts::default();
        match fetch(&guard, id).await? {
            Snapshot::Unresolved(record) => facts = Facts::of(&record),
            Snapshot::Released(fence) => {
                facts.add("id", id.to_string()).add("state", "released").add("fence", fence.get());
            }
            Snapshot::Finished(replay) => {
                let state = if replay.succeeded { "succeeded" } else { "failed" };
                facts.add("id", id.to_string()).add("state", state);
                describe(&mut facts, &replay.payload, self.body);
            }
        }
        if let Some(label) = &self.derived_key {
            facts.add("derived_key", id.derived_key(label).to_string());
        }
        Ok(if self.json { facts.write_json(stdout()) } else { facts.write_table(stdout()) }?)
    }

    async fn look_up(&self, guard: &Guard) -> Result<RecordId, Stop> {
        let (operation, key) = self.operation.as_ref().zip(self.key.as_ref()).expect("clap checks");
        // With another secret the id would be another, and the record would seem not to exist.
        guard.verify_secret().await?;
        let scope = self.scope.as_ref().map_or(Scope::shared_by_all_callers(), Scope::from);
        Ok(guard.operation(operation).record_id(scope, key.as_encoded_bytes())?)
    }
}

fn operation(name: &str) -> Result<String, &'static str> {
    (1..=255).contains(&name.len()).then(|| name.into()).ok_or("a name has 1 to 255 bytes")
}

/// Says what kind of result `payload` is, and what it holds if `reveal`.
pub(crate) fn describe(facts: &mut Facts, payload: &Payload, reveal: bool) {
    let (is_kept, size) = (payload.is_kept(), payload.size());
    let kind = |kind| if is_kept { kind } else { "not kept" };
    if let Ok(response) = StoredResponse::from_payload(payload.clone()) {
        facts.add("result", kind("http")).add("status", response.status.as_u16());
        if is_kept {
            facts.add("bytes", response.body.len());
        }
        if reveal {
            facts.add("headers", fields(&response.headers));
            add_body(facts, &response.body);
            facts.add("trailers", fields(&response.trailers));
        }
    } else if let Some(bytes) = payload.clone().into_raw() {
        facts.add("result", kind("bytes")).add("bytes", size);
        if reveal {
            add_body(facts, &bytes);
        }
    } else {
        facts.add("result", "value").add("bytes", size);
        if reveal {
            add_value(facts, payload);
        }
    }
}

fn fields(fields: &HeaderMap) -> Value {
    fields
        .iter()
        .map(|(name, value)| format!("{name}: {}", text::lossless(value.as_ref())))
        .collect()
}

fn add_body(facts: &mut Facts, body: &[u8]) {
    match str::from_utf8(body) {
        Ok(text) => facts.add("body", text),
        Err(_) => facts.add("body_hex", hex::encode(body)),
    };
}

fn add_value(facts: &mut Facts, payload: &Payload) {
    // JSON has no bytes, and no maps with keys other than strings.
    let ron = || ron::to_string(&payload.decode::<ron::Value>().ok()?).ok();
    match payload.decode::<Value>() {
        Ok(value) => facts.add("value", value),
        Err(_) => facts.add("value_ron", ron()),
    };
}
