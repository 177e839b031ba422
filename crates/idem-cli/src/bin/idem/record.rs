//! What is shown of a record, to people and to programs.

use std::io::{self, Write};

use idem_core::{
    Guard, RecordId,
    reconcile::{Snapshot, Status, Unresolved},
};
use serde_json::Value;

use crate::{stop::Stop, text};

/// Named facts, in the order in which they are shown.
#[derive(Default)]
pub(crate) struct Facts(Vec<(&'static str, Value)>);

impl Facts {
    pub(crate) fn of(record: &Unresolved) -> Self {
        let mut facts = Self::default();
        facts
            .add("id", record.id.to_string())
            .add("state", state(record))
            .add("operation", &*record.operation)
            .add("age_seconds", record.age.as_secs())
            .add("note", &*record.note)
            .add("attempt", record.attempt.to_string())
            .add("fence", record.fence.get())
            .add("reconciles", record.reconciles);
        facts
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl Into<Value>) -> &mut Self {
        self.0.push((name, value.into()));
        self
    }

    pub(crate) fn write_json(self, mut out: impl Write) -> io::Result<()> {
        writeln!(out, "{}", text::json(&self.0.into_iter().collect()))
    }

    /// A list takes a row for each item.
    pub(crate) fn write_table(self, out: impl Write) -> io::Result<()> {
        let mut rows = Vec::new();
        let mut row = |name: &str, shown| rows.push([name.replace('_', " "), shown]);
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
        for (name, value) in self.0 {
            match (name, &value, value.as_u64()) {
                ("age_seconds", _, Some(age)) => {
                    row("age", text::duration(std::time::Duration::from_secs(age)));
                }
                ("value", ..) => row(name, value.to_string()),
                (_, Value::Array(items), _) => items.iter().for_each(|item| row(name, plain(item))),
                _ => row(name, plain(&value)),
            }
        }
        text::table(out, &rows)
    }
}

pub(crate) fn state(record: &Unresolved) -> &'static str {
    match record.status {
        Status::Running => "running",
        Status::Reconciling => "reconciling",
        Status::Unknown => "unknown",
    }
}

pub(crate) async fn fetch(guard: &Guard, id: RecordId) -> Result<Snapshot, Stop> {
    guard.inspect(&id).await?.ok_or_else(|| {
        Stop::NotFound(format!("there is no record {id}: it never was, or its retention has ended"))
    })
}
