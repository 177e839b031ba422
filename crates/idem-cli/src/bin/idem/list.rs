//! `idem list`

use std::{
    cmp::Reverse,
    collections::HashMap,
    io::{BufWriter, Write, stdout},
};

use idem_core::{Error, Guard, reconcile::Status};

use crate::{
    record::{Facts, state},
    stop::{Stop, explain},
    text,
};

#[derive(clap::Args)]
pub(crate) struct List {
    /// Also list the attempts and reconcilers that are still running
    #[arg(long)]
    all: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
}

impl List {
    pub(crate) async fn run(self, guard: &Guard) -> Result<(), Stop> {
        // By id, since a store may list a record twice.
        let (mut found, mut unreadable, mut has_live) = (HashMap::new(), 0, false);
        let mut listing = guard.unresolved();
        while let Some(record) = listing.next().await {
            match record {
                Ok(record) if self.all || record.status == Status::Unknown => {
                    found.insert(record.id, record);
                }
                Ok(_) => has_live = true,
                Err(error @ Error::Unreadable { .. }) => {
                    text::tell(&format!("warning: {}", explain(&error)));
                    unreadable += 1;
                }
                Err(error) => return Err(error.into()),
            }
        }
        let mut records: Vec<_> = found.into_values().collect();
        records.sort_unstable_by_key(|record| (Reverse(record.age), record.id));

        let mut out = BufWriter::new(stdout().lock());
        if self.json {
            records.iter().try_for_each(|record| Facts::of(record).write_json(&mut out))?;
        } else if records.is_empty() {
            text::tell(if self.all { "No unresolved records." } else { "No unknown outcomes." });
            // Just after a crash, the line above would pass for an all-clear.
            if has_live {
                text::tell("Some leases are live, and may yet lapse: --all lists them.");
            }
        } else {
            let mut rows = vec![["ID", "STATE", "OPERATION", "AGE", "NOTE"].map(String::from)];
            rows.extend(records.into_iter().map(|record| {
                let (id, state) = (record.id.to_string(), state(&record).into());
                [id, state, record.operation, text::duration(record.age), record.note]
            }));
            text::table(&mut out, &rows)?;
        }
        out.flush()?;
        match unreadable {
            0 => Ok(()),
            _ => Err(Stop::Failed(format!("the list lacks {unreadable} that cannot be read"))),
        }
    }
}
