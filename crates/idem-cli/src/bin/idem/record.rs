//! What is shown of a record, to people and to programs.

use std::{
    io::{self, Write},
    str::FromStr,
    time::Duration,
};

use idem_core::{
    Guard, RecordId,
    reconcile::{Snapshot, Status, Unresolved},
};

use crate::{stop::Stop, text, value::Value};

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
            .add("reconciles", u64::from(record.reconciles));
        facts
    }

    pub(crate) fn add(&mut self, name: &'static str, value: impl Into<Value>) -> &mut Self {
        self.0.push((name, value.into()));
        self
    }

    pub(crate) fn write_json(self, mut out: impl Write) -> io::Result<()> {
        let members = self.0.into_iter().map(|(name, value)| (name.into(), value));
        writeln!(out, "{}", text::json(&Value::Map(members.collect())))
    }

    /// A list takes a row for each item.
    pub(crate) fn write_table(self, out: impl Write) -> io::Result<()> {
        let mut rows = Vec::new();
        let mut row = |name: &str, shown| rows.push([name.replace('_', " "), shown]);
        let plain = |value| match value {
            Value::Text(text) => text,
            value => text::json(&value),
        };
        for (name, value) in self.0 {
            match (name, value) {
                ("age_seconds", Value::Unsigned(age)) => {
                    let age = Duration::from_secs(age.try_into().unwrap_or(u64::MAX));
                    row("age", text::duration(age));
                }
                ("value", value) => row(name, text::json(&value)),
                (_, Value::List(items)) => {
                    for item in items {
                        row(name, plain(item));
                    }
                }
                (_, value) => row(name, plain(value)),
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

/// An id as it is pasted, which from JSON is with its quotes.
pub(crate) fn parse_id(text: &str) -> Result<RecordId, <RecordId as FromStr>::Err> {
    text.trim().trim_matches('"').parse()
}

pub(crate) async fn fetch(guard: &Guard, id: RecordId) -> Result<Snapshot, Stop> {
    guard.inspect(&id).await?.ok_or_else(|| {
        Stop::NotFound(format!("there is no record {id}: it never was, or its retention has ended"))
    })
}
