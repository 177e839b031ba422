//! One guarded call, and the work inside it.

use std::{
    fmt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use idem_core::{
    Attempt, CancellationToken, Error, Failure, Origin, Outcome, Recording, runtime::BoxFuture,
};

use crate::{Fault, Rule, audit::Charge, node::Node};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) operation: &'static str,
    pub(crate) scope: &'static str,
    pub(crate) key: &'static str,
}

/// Each differs from the first in one part, or only in where its scope ends and its key begins.
pub(crate) const IDENTITIES: [Identity; 5] = [
    Identity { operation: "charge", scope: "ann", key: "a1" },
    Identity { operation: "charge", scope: "bob", key: "a1" },
    Identity { operation: "charge", scope: "anna", key: "1" },
    Identity { operation: "refund", scope: "ann", key: "a1" },
    Identity { operation: "charge", scope: "ann", key: "a2" },
];

/// The usual amount, and the one that a careless caller sends under the same key.
pub(crate) const AMOUNTS: [u32; 2] = [1200, 9900];

/// Tells the work's own error from a reconciler's.
const TIMED_OUT: &str = "the charge timed out";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Payment {
    pub(crate) identity: Identity,
    pub(crate) amount: u32,
}

impl Node {
    /// Makes the call, and has the audit judge its answer.
    pub(crate) async fn pay(&self, payment: Payment) -> Result<Outcome<Charge>, Error> {
        let (world, name) = (self.world(), self.name());
        world.note("call", format_args!("{name}, {payment}"));
        world.audit.lock().asked(payment);

        let token = CancellationToken::new();
        let Identity { operation, scope, key } = payment.identity;
        let operation = self.guard.operation(operation);
        let mut call = operation.call(scope, key, &payment.amount);
        if world.strikes(Fault::Cancel, name) {
            call = call.cancel_on(&token);
            let (delay, token) = (world.linger(), token.clone());
            world.spawn_outside(async move {
                delay.await;
                token.cancel();
            });
        }
        let has_run = AtomicBool::new(false);
        let work = |attempt| -> BoxFuture<'_, _> {
            has_run.store(true, Relaxed);
            Box::pin(self.work(attempt, payment))
        };
        let answer = call.run_fallible(work).await;

        let (kind, says_it_ran) = classify(&answer);
        let value = answer.as_ref().map(|outcome| outcome.value).map_err(Error::code);
        world.note(kind, format_args!("{name}, {payment}, {value:?}"));
        let is_true = says_it_ran == Some(has_run.into_inner());
        world.report(Rule::OneOutcome.require(is_true, format_args!("{payment} got {answer:?}")));
        let now = self.database.clock.elapsed();
        let verdict = match &answer {
            Ok(got) => world.audit.lock().answered(payment, got.value, got.is_recorded(), now),
            Err(Error::Mismatch { .. }) => world.audit.lock().mismatched(payment),
            Err(_) => Ok(()),
        };
        world.report(verdict);
        answer
    }

    async fn work(&self, attempt: Attempt, payment: Payment) -> Result<usize, Failure<usize>> {
        let (world, name, id) = (self.world(), self.name(), attempt.id());
        world.note("work started", format_args!("{name}, {payment}, attempt {id}"));
        let verdict = world.audit.lock().started(&attempt, payment, self.database.clock.elapsed());
        world.report(verdict);

        world.linger().await;
        world.maybe_panic(name);
        let is_declined = world.one_in(5);
        let charge = if attempt.cancellation().is_cancelled() && world.one_in(2) || world.one_in(4)
        {
            world.audit.lock().find_or_void(id)
        } else if world.strikes(Fault::Timeout, name) {
            // The request is still on its way, and races with any reconciler.
            let (delay, late) = (world.linger(), world.clone());
            world.spawn_outside(async move {
                delay.await;
                late.audit.lock().charge(id, is_declined);
            });
            return Err(TIMED_OUT.into());
        } else {
            world.audit.lock().charge(id, is_declined)
        };
        world.linger().await;
        world.maybe_panic(name);

        world.audit.lock().ended(id);
        charge.ok_or_else(|| Failure::not_executed("not charged"))?.map_err(Failure::Final)
    }
}

/// The answer's name in a tally, and whether it says that the work ran in this call.
fn classify(answer: &Result<Outcome<Charge>, Error>) -> (&'static str, Option<bool>) {
    let (kind, ran) = match answer.as_ref().map(|outcome| outcome.origin) {
        Ok(Origin::Replayed) => ("answer: replay", false),
        Ok(Origin::Executed(Recording::Recorded)) => ("answer: recorded", true),
        Ok(Origin::Executed(Recording::Pending)) => ("answer: not yet recorded", true),
        Ok(Origin::Executed(Recording::Refused)) => ("answer: too late to record", true),
        Err(Error::NotExecuted { .. }) => ("answer: not executed", true),
        Err(Error::OutcomeUnknown { source, .. }) => {
            ("answer: unknown", source.as_ref().is_some_and(|e| e.to_string() == TIMED_OUT))
        }
        Err(Error::InProgress { .. }) => ("answer: in progress", false),
        Err(Error::Mismatch { .. }) => ("answer: mismatch", false),
        Err(Error::Cancelled) => ("answer: cancelled", false),
        Err(Error::Overloaded { .. }) => ("answer: overloaded", false),
        Err(Error::Store(_)) => ("answer: store error", false),
        Err(_) => return ("answer: impossible", None),
    };
    (kind, Some(ran))
}

impl fmt::Display for Payment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { operation, scope, key } = self.identity;
        write!(f, "{operation}/{scope}/{key} for {}", self.amount)
    }
}
