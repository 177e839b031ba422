//! `idem show`

use std::{error::Error as _, ffi::OsString, io::stdout};

use clap::ArgGroup;
use http::HeaderMap;
use idem_core::{Guard, Payload, RecordId, Scope, reconcile::Snapshot};
use idem_tower::StoredResponse;

use crate::{
    record::{Facts, fetch, parse_id},
    stop::{Stop, explain},
    store::StoreArgs,
    text,
    value::Value,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("whose").args(["scope", "shared_scope"]).conflicts_with("id"))]
pub(crate) struct Show {
    /// The record's id, from `list`, a log or a dead letter
    #[arg(required_unless_present = "key", value_parser = parse_id)]
    id: Option<RecordId>,
    /// Find the record by its operation, scope and key (the HTTP layer's default is `http`)
    #[arg(long, conflicts_with = "id", value_parser = operation)]
    operation: Option<String>,
    /// The account or subscriber
    #[arg(long, allow_hyphen_values = true)]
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
                describe(&mut facts, &replay.payload, self.body)?;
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
        let id = |operation, scope: Option<&str>, key| {
            let scope = scope.map_or(Scope::shared_by_all_callers(), Scope::from);
            guard.operation(operation).record_id(scope, key)
        };
        let (scope, key) = (self.scope.as_deref(), key.as_encoded_bytes());
        if let Ok(exact) = id(operation, scope, key)
            && guard.inspect(&exact).await?.is_some()
        {
            return Ok(exact);
        }
        let key = unquoted(key.trim_ascii());
        let tidied = id(operation.trim(), scope.map(str::trim), &key)?;
        guard.inspect(&tidied).await?.map(|_| tidied).ok_or_else(|| {
            Stop::NotFound(
                "there is no record of that operation, scope and key: one of them is spelt \
                 otherwise (letter case counts), it never was, or its retention has ended"
                    .into(),
            )
        })
    }
}

fn operation(name: &str) -> Result<String, &'static str> {
    let is_valid = !name.trim().is_empty() && name.len() <= 255;
    is_valid.then(|| name.into()).ok_or("a name has 1 to 255 bytes")
}

/// The key that the HTTP layer reads from a header with this value.
fn unquoted(key: &[u8]) -> Vec<u8> {
    match sfv::Parser::new(key).parse() {
        Ok(sfv::Item { bare_item: sfv::BareItem::String(key), .. }) => String::from(key).into(),
        _ => key.into(),
    }
}

/// Says what kind of result `payload` is, and what it holds if `reveal`.
pub(crate) fn describe(facts: &mut Facts, payload: &Payload, reveal: bool) -> Result<(), Stop> {
    let is_kept = payload.is_kept();
    let kind = |kind| if is_kept { kind } else { "not kept" };
    if let Ok(response) = StoredResponse::from_payload(payload.clone()) {
        facts.add("result", kind("http")).add("status", u64::from(response.status.as_u16()));
        if reveal {
            facts.add("headers", fields(&response.headers));
            facts.add("trailers", fields(&response.trailers));
        }
        if is_kept {
            add_body(facts, &response.body, reveal);
        }
    } else if let Some(bytes) = payload.clone().into_raw() {
        facts.add("result", kind("bytes"));
        if is_kept || !bytes.is_empty() {
            add_body(facts, &bytes, reveal);
        }
    } else {
        facts.add("result", "value").add("bytes", payload.size() as u64);
        if reveal {
            let value = payload.decode::<Value>().map_err(|error| {
                let cause = error.source().map_or_default(explain);
                Stop::Failed(format!("the stored value cannot be read: {cause}"))
            })?;
            facts.add("value", value);
        }
    }
    Ok(())
}

fn fields(fields: &HeaderMap) -> Value {
    let lines =
        fields.iter().map(|(name, value)| format!("{name}: {}", text::lossless(value.as_ref())));
    Value::List(lines.map(Value::Text).collect())
}

fn add_body(facts: &mut Facts, body: &[u8], reveal: bool) {
    facts.add("bytes", body.len() as u64);
    if reveal {
        match str::from_utf8(body) {
            Ok(text) => facts.add("body", text),
            Err(_) => facts.add("body_hex", hex::encode(body)),
        };
    }
}
