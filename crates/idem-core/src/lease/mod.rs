//! The right to write an open record, held by an attempt or by a reconciler.

mod renew;
mod schedule;
mod writer;

use tracing::Instrument;

pub(crate) use self::{
    schedule::Schedule,
    writer::{RETRIES, Write, Writer},
};
use crate::{
    Ending, EndingKind, call::report_ending, guard::LocalHolder, observe::Event, state::Holder,
    store::StoreErrorKind,
};

/// Whether an ending reached the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recording {
    /// Duplicates now get this ending.
    Recorded,
    /// The store failed, and the save is retried in the background. Until it lands, duplicates
    /// get "in progress" or "outcome unknown"; the work does not run again.
    Pending,
    /// The lease had lapsed, and someone else resolved the record or took it over.
    Refused,
}

/// Makes sure that an open record gets an ending. If it is dropped first, the ending that it was
/// saving, or else "unknown", is saved in the background.
pub(crate) struct Lease {
    pub(crate) writer: Writer,
    state: State,
    local: Option<LocalHolder>,
}

enum State {
    Held,
    /// It can no longer be renewed, but a late ending may still be accepted.
    Lost,
    Saving(Write),
    Over,
}

impl Lease {
    pub(crate) fn new(writer: Writer) -> Self {
        Self { writer, state: State::Held, local: None }
    }

    /// Tells the span and the observers how an attempt's work ended.
    pub(crate) fn report(&self, ending: EndingKind) {
        report_ending(self.writer.operation(), &self.writer.span, ending, self.writer.since);
    }

    /// Fixes the ending. From here on it is saved, one way or another.
    pub(crate) fn decide(&mut self, ending: &Ending) {
        self.state = State::Saving(self.writer.ending(ending));
    }

    /// Saves the ending that was decided.
    pub(crate) async fn save(&mut self) -> Recording {
        let State::Saving(write) = &mut self.state else { return Recording::Refused };
        let mut saved = self.writer.apply(write).await;
        // A connection that broke while the work ran fails fast, and the next one is likely good.
        if saved.as_ref().is_err_and(|error| error.kind() != StoreErrorKind::TimedOut) {
            saved = self.writer.apply(write).await;
        }

        let (operation, id) = (self.writer.operation(), self.writer.id);
        match saved {
            Ok(true) => {
                self.state = State::Over;
                Recording::Recorded
            }
            Ok(false) => {
                self.state = State::Over;
                tracing::warn!(parent: &self.writer.span, %id, "an ending came too late to be recorded");
                operation.guard().notify(|| Event::SaveRefused { operation: operation.name(), id });
                Recording::Refused
            }
            Err(error) => {
                let error = &error as &dyn std::error::Error;
                tracing::warn!(parent: &self.writer.span, %id, error, "an ending is not yet recorded");
                Recording::Pending
            }
        }
    }

    /// Ends a lease that turned out not to be held, without a write.
    pub(crate) fn forget(mut self) {
        self.state = State::Over;
    }

    fn wake_waiters(&mut self) {
        if let Some(local) = self.local.take() {
            self.writer.operation().guard().0.waiters.wake(&self.writer.id, local);
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.wake_waiters();
        match std::mem::replace(&mut self.state, State::Over) {
            State::Over => {}
            State::Held | State::Lost => {
                if let Holder::Owner(_) = self.writer.holder {
                    self.report(EndingKind::Unknown);
                }
                let write = self.writer.ending(&Ending::Unknown);
                save_in_background(self.writer.clone(), write, false);
            }
            State::Saving(write) => save_in_background(self.writer.clone(), write, true),
        }
    }
}

/// Retries `write` until it lands. `is_deferred` tells observers that a known ending is at risk.
pub(crate) fn save_in_background(mut writer: Writer, mut write: Write, is_deferred: bool) {
    let (operation, id, span) = (writer.operation().clone(), writer.id, writer.span.clone());
    let guard = operation.guard().clone();
    if is_deferred {
        guard.notify(|| Event::SaveDeferred { operation: operation.name(), id });
    }
    let save = async move {
        let recorded = writer.apply_until_settled(&mut write).await;
        if is_deferred {
            let name = operation.name();
            operation.guard().notify(|| Event::SaveSettled { operation: name, id, recorded });
        }
    };
    guard.runtime().spawn(Box::pin(save.instrument(span)));
}
