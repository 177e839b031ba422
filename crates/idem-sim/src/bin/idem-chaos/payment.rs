//! One payment, all that its client was told, and what that must agree with.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

/// The amount is the payment's number, which ties it to its lines in the ledger.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Payment(pub(crate) usize);

/// Every account uses the same keys.
const ACCOUNTS: [&str; 3] = ["ann", "bob", "cy"];

/// A response after which a client does not retry.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    /// The status, the headers that a replay must repeat, and the body.
    pub(crate) text: String,
    pub(crate) is_replay: bool,
    pub(crate) is_recorded: bool,
}

/// A line of the ledger.
#[derive(Debug, Deserialize)]
pub(crate) struct Charge {
    /// An upload has none.
    pub(crate) amount: Option<usize>,
    pub(crate) id: String,
    account: String,
}

impl Payment {
    pub(crate) fn account(self) -> &'static str {
        ACCOUNTS[self.0 % ACCOUNTS.len()]
    }

    pub(crate) fn key(self) -> String {
        format!("order-{}", self.0 / ACCOUNTS.len())
    }

    pub(crate) fn body(self) -> String {
        format!(r#"{{"amount": {}, "card": "{}"}}"#, self.0, self.card())
    }

    /// Its client sends it once and leaves, so only a sweeper can settle it. One `panic` card in
    /// seven is, from the first on.
    pub(crate) fn is_abandoned(self) -> bool {
        self.0 % 7 == 4
    }

    fn card(self) -> &'static str {
        match (self.0 % 50, self.0 % 1000) {
            (_, 100) => "slow",
            (_, 200 | 700) => "panic",
            (10, _) => "declined",
            (20, _) => "error",
            _ => "ok",
        }
    }

    /// Checks the payment's answers, in the order they came, against each other and the ledger.
    pub(crate) fn judge(self, answers: &[Answer], charges: &[Charge]) -> Result<()> {
        let expected = usize::from(self.card() != "declined");
        ensure!(charges.len() == expected, "it was charged {} times", charges.len());

        let last = answers.last().context("it got no answer")?;
        let runs = answers.iter().filter(|answer| answer.is_recorded && !answer.is_replay);
        ensure!(runs.count() <= 1, "it was recorded twice");
        // The ledger shows a reconciler the charge, and not the error that came after it.
        let binds = |answer: &&Answer| answer.is_recorded || self.card() != "error";
        ensure!(answers.iter().filter(binds).all(|a| a.text == last.text), "its answers differ");

        let is_true = match charges {
            [] => last.text.starts_with("402"),
            [charge, ..] => {
                let failed = self.card() == "error" && last.text.contains("failed after charging");
                charge.account == self.account() && (failed || last.text.contains(&charge.id))
            }
        };
        ensure!(is_true, "its answer is not what the ledger says");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(answers: &[(&str, bool)], ids: &[&str]) -> Result<(), String> {
        let answer = |&(text, is_replay): &(&str, _)| Answer {
            text: text.into(),
            is_replay,
            is_recorded: true,
        };
        let charge = |&id: &&str| Charge { amount: Some(0), id: id.into(), account: "ann".into() };
        let answers: Vec<_> = answers.iter().map(answer).collect();
        let charges: Vec<_> = ids.iter().map(charge).collect();
        Payment(0).judge(&answers, &charges).map_err(|error| error.to_string())
    }

    #[test]
    fn only_one_charge_with_one_true_answer_passes() {
        let replayed = [("201 x", false), ("201 x", true)];
        assert_eq!(verdict(&replayed, &["x"]), Ok(()));
        for (answers, ids, reason) in [
            (&replayed, &["x", "y"][..], "it was charged 2 times"),
            (&replayed, &[], "it was charged 0 times"),
            (&replayed, &["y"], "its answer is not what the ledger says"),
            (&[("201 y", false), ("201 x", true)], &["x"], "its answers differ"),
            (&[("201 x", false), ("201 x", false)], &["x"], "it was recorded twice"),
        ] {
            assert_eq!(verdict(answers, ids), Err(reason.into()));
        }
    }
}
