//! `idem purge`

use std::{
    io::{IsTerminal, Write, stderr, stdout},
    num::NonZeroUsize,
};

use idem_core::Guard;

use crate::stop::Stop;

/// Small enough for one store call's deadline, and to keep no lock for long.
const BATCH: NonZeroUsize = NonZeroUsize::new(1000).unwrap();

pub(crate) async fn run(guard: &Guard) -> Result<(), Stop> {
    let line_end = if stderr().is_terminal() { '\r' } else { '\n' };
    let mut total = 0;
    loop {
        let purged = guard.purge(BATCH).await?;
        total += purged;
        // Waiting for an empty batch would never end on a store whose records keep expiring.
        if purged < BATCH.get() {
            return Ok(writeln!(stdout(), "Purged {total} expired records.")?);
        }
        _ = write!(stderr(), "{total} so far{line_end}");
    }
}
