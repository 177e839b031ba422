//! The command line.

use clap::{
    Parser, Subcommand,
    error::{ContextKind, ContextValue, ErrorKind},
};

use crate::{
    list::List,
    resolve::Resolve,
    show::Show,
    store::{Schema, StoreArgs},
};

/// Find and settle the unknown outcomes in an idem store
#[derive(Parser)]
#[command(
    name = "idem",
    version,
    after_help = "\
Exit codes:
  0  done
  1  the store failed, or a record cannot be read
  2  the command line or the secret is wrong
  3  there is no such record
  4  refused: the record is in progress, has changed or is already settled
  5  not confirmed"
)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) store: StoreArgs,
    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the unknown outcomes, oldest first
    List(List),
    /// Show one record
    Show(Show),
    /// State how the attempt in a record ended
    Resolve(Resolve),
    /// Delete the records whose retention has ended
    Purge,
    /// Print the SQL that creates the tables
    Schema(Schema),
}

impl Args {
    /// Exits on a bad command line. clap would quote what it did not expect, which may be a
    /// password or a secret in the wrong place, so only the name of an option is quoted.
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|mut error| {
            let quoted = match error.kind() {
                ErrorKind::UnknownArgument => ContextKind::InvalidArg,
                ErrorKind::InvalidSubcommand => ContextKind::InvalidSubcommand,
                _ => ContextKind::InvalidValue,
            };
            if matches!(error.get(quoted), Some(ContextValue::String(text)) if !is_harmless(text)) {
                error.insert(quoted, ContextValue::String("…".into()));
                error.remove(ContextKind::Suggested);
            }
            error.exit()
        })
    }
}

fn is_harmless(text: &str) -> bool {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
    text.is_empty() || text.strip_prefix('-').is_some_and(is_name)
}
