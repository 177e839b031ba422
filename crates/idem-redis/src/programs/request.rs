//! One command, within its bounds, and its form on the wire.

use std::io::Write;

use idem_core::store::StoreErrorKind;
use redis::{Cmd, RedisWrite};

use super::catalog::{MAX_VALUE, Program};
use crate::{fault::Fault, keys::Key};

/// What to run.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verb {
    Command(&'static str),
    Program(&'static Program),
}

/// An argument.
#[derive(Clone, Copy)]
pub(crate) enum Arg<'a> {
    Bytes(&'a [u8]),
    /// Two parts end to end, which spares a record one copy.
    Joined(&'a [u8], &'a [u8]),
    Number(u64),
}

impl Arg<'_> {
    /// The length on the wire, or for a number the longest.
    fn len(self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Joined(head, tail) => head.len() + tail.len(),
            Self::Number(_) => 20,
        }
    }
}

/// A command that is safe to send twice. Only the facade makes one.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    verb: Verb,
    keys: &'a [&'a Key],
    args: &'a [Arg<'a>],
}

impl<'a> Request<'a> {
    pub(super) fn new(verb: Verb, keys: &'a [&'a Key], args: &'a [Arg<'a>]) -> Result<Self, Fault> {
        if let Some(len) = args.iter().map(|arg| arg.len()).find(|&len| len > MAX_VALUE) {
            let cause = format!("the value has {len} bytes, and the limit is {MAX_VALUE}");
            return Err(Fault::new(StoreErrorKind::TooLarge, cause));
        }
        if let Verb::Program(program) = verb {
            let fits = keys.len() == program.keys
                && args.len() == program.args.len()
                && args.iter().zip(program.args).all(|(arg, bounds)| bounds.contains(&arg.len()));
            if !fits {
                return Err(Fault::misconfigured(format!(
                    "a call is out of {}'s bounds",
                    program.id
                )));
            }
        }
        Ok(Self { verb, keys, args })
    }

    pub(crate) fn verb(&self) -> Verb {
        self.verb
    }

    /// The first key. Any other has the same hash tag.
    pub(crate) fn key(&self) -> Option<&'a Key> {
        self.keys.first().copied()
    }

    /// About how many bytes it takes to send.
    pub(crate) fn size(&self) -> usize {
        let keys = self.keys.iter().map(|key| key.as_bytes().len());
        keys.chain(self.args.iter().map(|arg| arg.len())).sum::<usize>() + 64
    }

    /// The command. A program goes by its digest, or `in_full` to a server that lacks it.
    pub(crate) fn encode(&self, in_full: bool) -> Cmd {
        let mut cmd = Cmd::with_capacity(3 + self.keys.len() + self.args.len(), self.size());
        match self.verb {
            Verb::Command(name) => cmd.arg(name),
            Verb::Program(program) => program.start(&mut cmd, self.keys.len(), in_full),
        };
        for key in self.keys {
            cmd.write_arg(key.as_bytes());
        }
        for arg in self.args {
            match *arg {
                Arg::Bytes(bytes) => cmd.write_arg(bytes),
                Arg::Number(number) => drop(cmd.arg(number)),
                Arg::Joined(head, tail) => {
                    let mut arg = cmd.writer_for_next_arg();
                    let written = arg.write_all(head).and_then(|()| arg.write_all(tail));
                    written.expect("a command is built in memory");
                }
            }
        }
        cmd
    }
}

impl Program {
    /// How many words [`start`](Self::start) writes.
    pub(crate) const WORDS_BEFORE_KEYS: usize = 3;

    /// Writes the words of a call that come before its keys.
    pub(crate) fn start<'c>(&self, cmd: &'c mut Cmd, keys: usize, in_full: bool) -> &'c mut Cmd {
        let (name, program) = if in_full { ("EVAL", self.text) } else { ("EVALSHA", self.digest) };
        cmd.arg(name).arg(program).arg(keys)
    }
}
