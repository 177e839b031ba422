//! The command line.

use clap::{Parser, Subcommand};

use crate::{
    list::List,
    resolve::Resolve,
    show::Show,
    store::{Schema, StoreArgs},
    text::lines,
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
    /// Exits on a bad command line. clap quotes what it does not expect, which may be a store's URL.
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            if !error.use_stderr() {
                error.exit();
            }
            let args = std::env::args_os().map(|arg| arg.to_string_lossy().into_owned());
            let message =
                args.fold(error.to_string(), |message, arg| match arg.split_once("://") {
                    Some((_, rest)) if !rest.is_empty() => {
                        message.replace(&format!("://{rest}"), "://…")
                    }
                    _ => message,
                });
            eprint!("{}", lines(&message));
            std::process::exit(error.exit_code())
        })
    }
}
