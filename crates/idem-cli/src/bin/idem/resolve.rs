//! `idem resolve`

use std::io::{self, Write, stderr, stdout};

use clap::ArgGroup;
use idem_core::{
    Ending, Error, RecordId,
    reconcile::{Snapshot, Status, Unresolved},
};

use crate::{
    record::{Facts, fetch, parse_id, state},
    result::ResultArgs,
    show::describe,
    stop::{Stop, explain},
    store::StoreArgs,
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("ending").required(true))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(crate) struct Resolve {
    /// The record's id
    #[arg(value_parser = parse_id)]
    id: RecordId,
    /// The work did not take effect and no longer can: a retry will run it
    #[arg(long, group = "ending")]
    not_executed: bool,
    /// The work took effect
    #[arg(long, group = "ending")]
    succeeded: bool,
    /// The work failed for good
    #[arg(long, group = "ending")]
    failed: bool,
    /// Refuse unless the record is still at this fence, and so holds the attempt that you looked into
    #[arg(long)]
    fence: Option<u64>,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    result: ResultArgs,
}

impl Resolve {
    pub(crate) async fn run(self, store: &StoreArgs) -> Result<(), Stop> {
        let (ending, name) = match (self.not_executed, self.succeeded) {
            (true, _) => (Ending::NotExecuted, "not executed"),
            (_, true) => (Ending::Succeeded(self.result.payload(true)?), "succeeded"),
            _ => (Ending::Failed(self.result.payload(false)?), "failed"),
        };
        let guard = store.open().await?;
        let record = self.admit(fetch(&guard, self.id).await?)?;
        self.result.check_for(&record.operation)?;

        if !self.yes {
            confirm(&record, &ending, name)?;
        }
        guard.resolve(&record, ending).await.map_err(|error| match error {
            Error::Store(error) if error.may_have_applied() => Stop::Failed(format!(
                "{}; the record may be resolved all the same, as `idem show` will tell",
                explain(&error)
            )),
            error => error.into(),
        })?;
        Ok(writeln!(stdout(), "Resolved {} as {name}.", self.id)?)
    }

    fn admit(&self, snapshot: Snapshot) -> Result<Unresolved, Stop> {
        let refusal = match snapshot {
            Snapshot::Released(_) => "is already settled as not executed".into(),
            Snapshot::Finished(replay) if replay.succeeded => "has already succeeded".into(),
            Snapshot::Finished(_) => "has already failed".into(),
            Snapshot::Unresolved(record) if record.status != Status::Unknown => {
                format!("is {}, and its lease is live", state(&record))
            }
            Snapshot::Unresolved(record) if self.fence.is_some_and(|f| f != record.fence.get()) => {
                format!("holds another attempt, with fence {}", record.fence)
            }
            Snapshot::Unresolved(record) => return Ok(record),
        };
        Err(Stop::Refused(format!("record {} {refusal}", self.id)))
    }
}

fn confirm(record: &Unresolved, ending: &Ending, name: &str) -> Result<(), Stop> {
    let mut facts = Facts::of(record);
    let consequence = match ending {
        Ending::Succeeded(payload) | Ending::Failed(payload) if payload.is_kept() => {
            describe(&mut facts, payload, true)?;
            "Retries will get this result, and the work will not run again."
        }
        Ending::NotExecuted => "A retry will run the work. If it did happen, it will happen twice.",
        _ => "Retries will get no result, and the work will not run again.",
    };
    let ask = || -> io::Result<String> {
        facts.write_table(stderr())?;
        write!(stderr(), "\n{consequence}\nResolve it as {name}? This cannot be undone. [y/N] ")?;
        io::stdin().lines().next().unwrap_or(Ok(String::new()))
    };
    match ask() {
        Ok(answer) if matches!(&*answer.trim().to_ascii_lowercase(), "y" | "yes") => Ok(()),
        // A question that cannot be put has not been answered.
        _ => Err(Stop::NotConfirmed),
    }
}
