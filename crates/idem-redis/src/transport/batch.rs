//! Calls that are ready together, as one round trip.

use idem_core::store::StoreErrorKind::TimedOut;
use redis::{Cmd, Pipeline, RedisWrite, Value};
use tokio::sync::{mpsc, oneshot};

use super::link::Link;
use crate::{
    fault::Fault,
    programs::{
        Request, Verb,
        catalog::{Program, TOUCH},
    },
};

/// A batch closes at either bound. One script may run all its calls, and blocks the server meanwhile.
const MAX_CALLS: usize = 128;
const MAX_BYTES: usize = 256 << 10;

type Reply = Result<Value, Fault>;

/// How one copy of a request goes out.
#[derive(Clone, Copy, Default)]
pub(super) struct Sending {
    /// With the program's text, for a server that lacks it.
    pub(super) in_full: bool,
    /// After `ASKING`, for a server that is importing the slot.
    pub(super) asking: bool,
}

/// One copy of a request, and the way back to its caller.
pub(super) struct Call {
    cmd: Cmd,
    verb: Verb,
    has_key: bool,
    size: usize,
    sending: Sending,
    caller: oneshot::Sender<Reply>,
}

impl Call {
    pub(super) fn new(request: &Request<'_>, sending: Sending) -> (Self, oneshot::Receiver<Reply>) {
        let (caller, reply) = oneshot::channel();
        let (cmd, has_key) = (request.encode(sending.in_full), request.key().is_some());
        (Self { cmd, verb: request.verb(), has_key, size: request.size(), sending, caller }, reply)
    }

    pub(super) fn answer(self, reply: Reply) {
        // A caller that has left needs no answer.
        let _ = self.caller.send(reply);
    }

    /// The keys, then the arguments.
    fn operands(&self) -> impl Iterator<Item = &[u8]> {
        let start = match self.verb {
            Verb::Command(_) => 1,
            Verb::Program(_) => Program::WORDS_BEFORE_KEYS,
        };
        self.cmd.args_iter().skip(start).filter_map(|word| match word {
            redis::Arg::Simple(bytes) => Some(bytes),
            _ => None,
        })
    }

    /// A write to the call's key that changes nothing.
    ///
    /// `WAIT` covers only this connection's writes. A call that wrote nothing may have seen
    /// another's that no replica has yet: a result, or its own copy from a lost connection.
    fn touch(&self) -> Option<Cmd> {
        let key = self.operands().next().filter(|_| self.has_key)?;
        let mut touch = Cmd::new();
        // In full, since a server that lacks the script would leave the call in doubt.
        TOUCH.start(&mut touch, 1, true).write_arg(key);
        Some(touch)
    }

    fn variadic_program(&self) -> Option<&'static Program> {
        match self.verb {
            Verb::Program(program) if program.is_variadic => Some(program),
            _ => None,
        }
    }
}

pub(super) struct Batch(Vec<Call>);

/// Where in a pipeline's replies a call finds its own.
struct Place {
    command: usize,
    /// Its index in the list that a variadic program replies with.
    item: Option<usize>,
    /// The write that makes `WAIT` cover it.
    touch: Option<usize>,
}

impl Batch {
    /// Takes `first` and the calls that are queued behind it. It waits for none.
    pub(super) fn gather(first: Call, queue: &mut mpsc::Receiver<Call>) -> Self {
        let mut calls = Vec::with_capacity(MAX_CALLS.min(1 + queue.len()));
        let (mut next, mut size) = (Some(first), 0);
        while let Some(call) = next {
            if !call.caller.is_closed() {
                size += call.size;
                calls.push(call);
            }
            let has_room = calls.len() < MAX_CALLS && size < MAX_BYTES;
            next = if has_room { queue.try_recv().ok() } else { None };
        }
        Self(calls)
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// Answers every call. An error means that the link is no use any more.
    pub(super) async fn send(mut self, link: &Link) -> Result<(), Fault> {
        if self.0.is_empty() {
            return Ok(());
        }
        let (pipeline, places) = self.lay_out(link);
        let mut replies = match round_trip(link, &pipeline).await {
            Ok(replies) => replies,
            Err(fault) => {
                self.0.into_iter().for_each(|call| call.answer(Err(fault.clone())));
                return Err(fault);
            }
        };
        let replicated = link.terms.replicas().map_or(Ok(()), |n| acknowledged(n, replies.last()));
        let mut health = replicated.clone();
        for (call, place) in self.0.into_iter().zip(places) {
            call.answer(match (place.take(&mut replies), &replicated) {
                (Ok(Value::ServerError(error)), _) => {
                    if error.code() == "READONLY" {
                        health = Err(Fault::refusal(&error));
                    }
                    Ok(Value::ServerError(error))
                }
                (Ok(_), Err(fault)) => Err(fault.clone()),
                (reply, _) => reply.and_then(|reply| place.check_touch(&replies).map(|()| reply)),
            });
        }
        health
    }

    /// The commands, and each call's place among their replies.
    fn lay_out(&mut self, link: &Link) -> (Pipeline, Vec<Place>) {
        // A cluster refuses a script whose keys are in several slots.
        let program = self.0.iter().find_map(Call::variadic_program).filter(|_| !link.in_cluster);
        let is_merged = |call: &Call| {
            program.zip(call.variadic_program()).is_some_and(|(a, b)| std::ptr::eq(a, b))
        };
        let mut pipeline = Pipeline::with_capacity(self.0.len());
        if let Some(program) = program {
            pipeline.add_command(merge(program, self.0.iter().filter(|call| is_merged(call))));
        }

        let mut merged = 0..;
        let places = self.0.iter_mut().map(|call| {
            let touch = link.terms.replicas().and_then(|_| call.touch());
            let (is_merged, item) = (is_merged(call), call.variadic_program().map(|_| 0));
            let mut add = |cmd| {
                if call.sending.asking {
                    pipeline.cmd("ASKING");
                }
                pipeline.add_command(cmd).len() - 1
            };
            let (command, item) = if is_merged {
                (0, merged.next())
            } else {
                (add(std::mem::take(&mut call.cmd)), item)
            };
            Place { command, item, touch: touch.map(add) }
        });
        let places = places.collect();
        if let Some(replicas) = link.terms.replicas() {
            pipeline.cmd("WAIT").arg(replicas).arg((link.terms.timeout / 2).as_millis());
        }
        (pipeline, places)
    }
}

/// One run of a variadic program for all of `calls`: their keys, then their arguments.
fn merge<'a>(program: &Program, calls: impl Iterator<Item = &'a Call> + Clone) -> Cmd {
    let (count, size) = (calls.clone().count(), calls.clone().map(|call| call.size).sum());
    let words = Program::WORDS_BEFORE_KEYS + count * (1 + program.args.len());
    let mut cmd = Cmd::with_capacity(words, size);
    program.start(&mut cmd, count, calls.clone().any(|call| call.sending.in_full));
    let keys = calls.clone().flat_map(|call| call.operands().take(1));
    keys.chain(calls.flat_map(|call| call.operands().skip(1))).for_each(|word| cmd.write_arg(word));
    cmd
}

async fn round_trip(link: &Link, pipeline: &Pipeline) -> Result<Vec<Value>, Fault> {
    let timeout = link.terms.timeout;
    match tokio::time::timeout(timeout, link.exchange(pipeline)).await {
        Ok(replies) => replies.map_err(Fault::in_transit),
        Err(_) => Err(Fault::new(TimedOut, format!("Redis did not answer in {timeout:?}"))),
    }
}

/// Reads the reply to `WAIT`.
fn acknowledged(needed: u8, reply: Option<&Value>) -> Result<(), Fault> {
    match reply {
        Some(&Value::Int(count)) if count >= needed.into() => Ok(()),
        Some(Value::Int(count)) => {
            Err(Fault::new(TimedOut, format!("{count} of {needed} replicas acknowledged in time")))
        }
        Some(Value::ServerError(error)) => Err(Fault::refusal(error).in_doubt()),
        _ => Err(Fault::unexpected("WAIT")),
    }
}

impl Place {
    fn take(&self, replies: &mut [Value]) -> Reply {
        let reply = match (replies.get_mut(self.command), self.item) {
            (Some(Value::ServerError(error)), _) => return Ok(Value::ServerError(error.clone())),
            (Some(Value::Array(items)), Some(item)) => items.get_mut(item),
            (reply, None) => reply,
            _ => None,
        };
        let reply = reply.map(|reply| std::mem::replace(reply, Value::Nil));
        reply.ok_or_else(|| Fault::unexpected("a batch"))
    }

    fn check_touch(&self, replies: &[Value]) -> Result<(), Fault> {
        match self.touch.map(|touch| replies.get(touch)) {
            None | Some(Some(Value::Int(1))) => Ok(()),
            Some(Some(Value::ServerError(error))) => Err(Fault::refusal(error).in_doubt()),
            Some(_) => Err(Fault::unexpected(TOUCH.id)),
        }
    }
}
