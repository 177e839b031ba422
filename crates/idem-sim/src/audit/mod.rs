//! The truth about every attempt, kept apart from the guard, and the rules that follow from it.
//!
//! It also plays the card network, which charges whenever it is asked unless the attempt was voided.

mod change;

use std::{sync::Arc, time::Duration};

use idem_core::{Attempt, AttemptId, RecordId, reconcile::Unresolved};

pub(crate) use self::change::Change;
use crate::{Rule, Violation, clock::Host, payment::Payment};

/// What the card network answers: a receipt or a refusal, each with a number of its own.
pub(crate) type Charge = Result<usize, usize>;

#[derive(Default)]
pub(crate) struct Audit {
    /// How long a result must be kept, by the store's clock.
    pub(crate) retention: Duration,
    asked: Vec<Payment>,
    /// An attempt's place in here is the number of its charge.
    attempts: Vec<Facts>,
}

#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
struct Facts {
    id: AttemptId,
    /// The node that sent its claim.
    claimant: Option<Arc<Host>>,
    /// What its work started on, and under which record.
    work: Option<(Payment, RecordId)>,
    charge: Option<Charge>,
    /// The work or a reconciler stated that it did not happen, and now it never can.
    is_void: bool,
    /// Its work returned, and knew how it had ended.
    knows_ending: bool,
    /// Its record was freed.
    is_released: bool,
    /// Its record was resolved, expired, and was then written again by a late call.
    is_revived: bool,
    /// A caller got its charge as an outcome.
    is_seen: bool,
    /// When its charge was first recorded, by the store's clock.
    recorded_at: Option<Duration>,
}

impl Audit {
    pub(crate) fn asked(&mut self, payment: Payment) {
        self.asked.push(payment);
    }

    /// Judges a start of the work, at `now` by the store's clock.
    pub(crate) fn started(
        &mut self,
        attempt: &Attempt,
        payment: Payment,
        now: Duration,
    ) -> Result<(), Violation> {
        let rival = self.attempts_at(payment).find(|facts| self.stands(facts, now)).map(|f| f.id);
        let facts = self.facts(attempt.id());
        facts.work = Some((payment, attempt.record_id()));
        match rival {
            // It was paused between its claim and its work, and a reconciler has spoken for it.
            _ if facts.is_void => Ok(()),
            Some(rival) => Err(Rule::AtMostOnce
                .broken(format_args!("work on {payment} started while attempt {rival} stood"))),
            None => Rule::AtMostOnce
                .require(!facts.is_released, "work started after its claim was withdrawn"),
        }
    }

    /// Charges the card or declines it, unless the attempt is void.
    pub(crate) fn charge(&mut self, attempt: AttemptId, is_declined: bool) -> Option<Charge> {
        let number = self.number(attempt);
        let facts = &mut self.attempts[number];
        if !facts.is_void {
            facts.charge = Some(if is_declined { Err(number) } else { Ok(number) });
        }
        facts.charge
    }

    /// The attempt's charge. If it has none, it never will.
    pub(crate) fn find_or_void(&mut self, attempt: AttemptId) -> Option<Charge> {
        let facts = self.facts(attempt);
        facts.is_void = facts.charge.is_none();
        facts.charge
    }

    pub(crate) fn ended(&mut self, attempt: AttemptId) {
        self.facts(attempt).knows_ending = true;
    }

    /// Judges the outcome that a caller got.
    pub(crate) fn answered(
        &mut self,
        payment: Payment,
        charge: Charge,
        is_recorded: bool,
        now: Duration,
    ) -> Result<(), Violation> {
        let number = self.maker_of(charge)?;
        self.attempts[number].is_seen = true;
        let facts = &self.attempts[number];
        let (made_for, _) = facts.work.expect("only work charges");
        let wrong = format_args!("{payment} got the outcome of {made_for}");
        Rule::ScopesApart.require(made_for.identity == payment.identity, wrong)?;
        Rule::OneOutcome.require(made_for == payment, wrong)?;
        Rule::OneOutcome.require(
            !is_recorded || facts.recorded_at.is_some(),
            format_args!("{payment} was called recorded, and is not"),
        )?;
        let seen = self.attempts_at(payment).filter(|f| f.is_seen && self.stands(f, now)).count();
        Rule::OneOutcome.require(seen <= 1, format_args!("{payment} has {seen} outcomes"))
    }

    /// Judges a caller's being told that the key belongs to another request.
    pub(crate) fn mismatched(&self, payment: Payment) -> Result<(), Violation> {
        Rule::ScopesApart.require(
            self.asked.iter().any(|other| other.identity == payment.identity && *other != payment),
            format_args!("{payment} was refused for a request under another identity"),
        )
    }

    /// Judges a record that is still open when all is quiet, before any sweep.
    ///
    /// A node that lives on must have withdrawn its claim, or saved the ending that it knew.
    pub(crate) fn left_open(&mut self, record: &Unresolved) -> Result<(), Violation> {
        let facts = self.facts(record.attempt);
        let has_crashed = facts.claimant.as_ref().is_some_and(|host| host.has_crashed());
        let is_excused = match facts.work {
            Some(_) => !facts.knows_ending,
            // The reply to a repeated claim shows a reconciler's record, and not the claim's own.
            None => record.reconciles > 0,
        };
        Rule::Settles.require(
            has_crashed || is_excused,
            format_args!("a live node left the record of attempt {} open", record.attempt),
        )
    }

    /// Whether the attempt still forbids another.
    fn stands(&self, facts: &Facts, now: Duration) -> bool {
        !facts.is_void && facts.recorded_at.is_none_or(|at| now < at + self.retention)
    }

    fn attempts_at(&self, payment: Payment) -> impl Iterator<Item = &Facts> {
        let is_at = move |(other, _): (Payment, _)| other.identity == payment.identity;
        self.attempts.iter().filter(move |facts| facts.work.is_some_and(is_at))
    }

    fn maker_of(&self, charge: Charge) -> Result<usize, Violation> {
        let maker = self.attempts.iter().position(|facts| facts.charge == Some(charge));
        maker.ok_or_else(|| Rule::OneOutcome.broken(format_args!("nothing made {charge:?}")))
    }

    fn facts(&mut self, attempt: AttemptId) -> &mut Facts {
        let number = self.number(attempt);
        &mut self.attempts[number]
    }

    fn number(&mut self, id: AttemptId) -> usize {
        self.attempts.iter().position(|facts| facts.id == id).unwrap_or_else(|| {
            self.attempts.push(Facts {
                id,
                claimant: None,
                work: None,
                charge: None,
                is_void: false,
                knows_ending: false,
                is_released: false,
                is_revived: false,
                is_seen: false,
                recorded_at: None,
            });
            self.attempts.len() - 1
        })
    }
}
