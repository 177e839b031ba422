//! Runs the `idem` binary on records that a guard wrote.

mod input;
mod output;
mod queue;
mod site;
mod stores;
mod values;
