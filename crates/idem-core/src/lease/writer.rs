//! A holder's writes, each safe to repeat.

use std::time::{Duration, Instant};

use tracing::Span;

use crate::{
    Ending, EndingKind, Operation, Payload, RecordId,
    guard::Ticket,
    runtime::{Backoff, Runtime},
    state::{self, Holder, Intent, Next, Open, Record, Terms},
    store::{Entry, Lifetime, Replaced, Revision, StoreError, StoreErrorKind},
};

pub(crate) const RETRIES: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));

/// Each lost write means that someone else made progress, so this many is a faulty store.
const MAX_LOST_WRITES: usize = 16;

/// What a holder knows about its record.
#[derive(Clone)]
pub(crate) struct Writer {
    pub(crate) ticket: Ticket,
    pub(crate) id: RecordId,
    pub(crate) holder: Holder,
    pub(crate) terms: Terms,
    pub(crate) note: Box<str>,
    /// The revision that the store is believed to have.
    pub(crate) revision: Option<Revision>,
    /// When the lease was taken.
    pub(crate) since: Instant,
    /// When the latest renewal that landed was sent.
    pub(crate) renewed: Instant,
    pub(crate) span: Span,
}

/// One write. Its revision stays the same across tries, so a try can tell that an earlier one landed.
pub(crate) struct Write {
    intent: Intent,
    revision: Revision,
    bytes: Vec<u8>,
    lifetime: Lifetime,
}

impl Write {
    pub(crate) fn entry(&self) -> Entry<'_> {
        Entry { revision: self.revision, bytes: &self.bytes, lifetime: self.lifetime }
    }
}

impl Writer {
    pub(crate) fn operation(&self) -> &Operation {
        self.ticket.operation()
    }

    pub(crate) fn runtime(&self) -> &dyn Runtime {
        self.operation().guard().runtime()
    }

    pub(crate) fn held_for(&self) -> Duration {
        self.runtime().now().saturating_duration_since(self.since)
    }

    pub(crate) fn renewal(&self) -> Write {
        self.write(Intent::Renew, &Record::Open(self.open(self.held_for())))
    }

    pub(crate) fn ending(&self, ending: &Ending) -> Write {
        // Only an open record says how old it is, so the others need no clock.
        let held_for = if *ending == Ending::Unknown { self.held_for() } else { Duration::ZERO };
        self.write(Intent::End(ending.kind()), &self.open(held_for).end(ending))
    }

    /// Tries `write` once, and returns whether the record now says what it meant to.
    pub(crate) async fn apply(&mut self, write: &mut Write) -> Result<bool, StoreError> {
        for _ in 0..MAX_LOST_WRITES {
            let store = self.ticket.operation().store();
            let (next, revision) = match store.write(&self.id, self.revision, write.entry()).await {
                Ok(Replaced::Applied) => {
                    self.revision = Some(write.revision);
                    return Ok(true);
                }
                Ok(Replaced::Changed(stored)) => {
                    let decide = |record| state::on_changed(self.holder, write.intent, &record);
                    let next = Record::decode(&stored.bytes).map_or(Next::Refused, decide);
                    (next, Some(stored.revision))
                }
                Ok(Replaced::Absent) => {
                    (state::on_missing(self.holder, self.held_for(), self.terms.retention), None)
                }
                Err(error) => {
                    self.shrink(write, error)?;
                    continue;
                }
            };
            match next {
                Next::Write => self.revision = revision,
                Next::Done => return Ok(true),
                Next::Refused => return Ok(false),
            }
        }
        Err(StoreError::interrupted("the record changed under every try"))
    }

    /// Tries `write` until it lands or is refused, or for as long as its result would be kept.
    pub(crate) async fn apply_until_settled(&mut self, write: &mut Write) -> bool {
        let patience = self.held_for() + self.terms.retention.max(Duration::from_hours(1));
        let mut tries = 0;
        loop {
            match self.apply(write).await {
                Ok(recorded) => return recorded,
                Err(error) if self.held_for() >= patience => {
                    let error = &error as &dyn std::error::Error;
                    tracing::error!(id = %self.id, error, "gave up on recording an ending");
                    return false;
                }
                Err(_) => self.runtime().sleep(RETRIES.delay(tries, self.runtime())).await,
            }
            tries = tries.saturating_add(1);
        }
    }

    /// Leaves out a result that the store can never take, so that the record still ends.
    fn shrink(&self, write: &mut Write, error: StoreError) -> Result<(), StoreError> {
        let ending = match (error.kind(), write.intent) {
            (StoreErrorKind::TooLarge, Intent::End(EndingKind::Succeeded)) => Ending::Succeeded,
            (StoreErrorKind::TooLarge, Intent::End(EndingKind::Failed)) => Ending::Failed,
            _ => return Err(error),
        };
        *write = Write { revision: write.revision, ..self.ending(&ending(Payload::not_kept(""))) };
        Ok(())
    }

    fn open(&self, held_for: Duration) -> Open<'_> {
        Open {
            phase: self.holder.phase(),
            terms: Terms { elapsed: self.terms.elapsed.saturating_add(held_for), ..self.terms },
            operation: self.operation().name(),
            note: &self.note,
        }
    }

    fn write(&self, intent: Intent, record: &Record<'_>) -> Write {
        Write {
            intent,
            revision: Revision::draw(self.runtime()),
            bytes: record.encode(),
            lifetime: record.lifetime(self.terms.retention),
        }
    }
}
