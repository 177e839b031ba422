//! From a message to a guarded call.

mod key;

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::FutureExt;
use idem_core::{
    Attempt, Call, Error, ErrorCode, Failure, Fingerprint, Operation, Outcome,
    disposition::{Disposition, Reason},
    fingerprint::FingerprintBuilder,
    runtime::BoxFuture,
    transaction::Transactional,
};
use serde::{Serialize, de::DeserializeOwned};

pub use self::key::Key;
use crate::Message;

/// Makes a handler for a [`Consumer`](crate::Consumer) that runs your function once for each key.
#[must_use]
pub struct Inbox {
    operation: Operation,
    scope: String,
    key: Key,
    fingerprint: Reader<Fingerprint>,
    note: Reader<String>,
}

const NO_CALL: &str = "the key, fingerprint or note function panicked, and nothing ran";

type Reader<T> = Box<dyn Fn(&Message) -> T + Send + Sync>;

impl Inbox {
    /// An inbox for `subscriber`, which is the scope of its calls.
    ///
    /// Give all replicas of a service one name, and each service its own, so that each service
    /// handles an event once. After a rename, redelivered messages run again.
    ///
    /// # Panics
    ///
    /// If `subscriber` is empty.
    #[track_caller]
    pub fn new(operation: Operation, subscriber: impl Into<String>) -> Self {
        let scope = subscriber.into();
        assert!(!scope.is_empty(), "a subscriber's name must not be empty");
        Self {
            operation,
            scope,
            key: Key::message_id(),
            fingerprint: Box::new(fingerprint),
            note: Box::new(|_| String::new()),
        }
    }

    /// Where the key is. A message without one is dead-lettered.
    pub fn key(mut self, key: Key) -> Self {
        self.key = key;
        self
    }

    /// What must be equal in two messages with one key; if it is not, the second is dead-lettered.
    /// The default is the routing key, the `type` property and the body, by its meaning if it is
    /// JSON.
    pub fn fingerprint(
        mut self,
        of: impl Fn(&Message) -> Fingerprint + Send + Sync + 'static,
    ) -> Self {
        self.fingerprint = Box::new(of);
        self
    }

    /// What to save with each claim, for whoever must settle an unknown outcome. It is cut to the
    /// length of a [note](Call::note).
    pub fn note(mut self, of: impl Fn(&Message) -> String + Send + Sync + 'static) -> Self {
        self.note = Box::new(of);
        self
    }

    /// The handler that guards `work`. If `work` panics, its outcome is unknown.
    pub fn handler<T, E, W, F>(
        self,
        work: W,
    ) -> impl Fn(Message) -> BoxFuture<'static, Disposition> + Send + Sync + 'static
    where
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Serialize + DeserializeOwned + fmt::Debug + Send + 'static,
        W: Fn(Message, Attempt) -> F + Send + Sync + 'static,
        F: Future<Output = Result<T, Failure<E>>> + Send + 'static,
    {
        self.guard(work, |call, message, work| {
            let run = |attempt| {
                AssertUnwindSafe(async { work(message, attempt).await })
                    .catch_unwind()
                    .map(|ended| ended.unwrap_or_else(|_| Err("the handler panicked".into())))
            };
            Box::pin(async { dispose(&call.run_fallible(run).await) })
        })
    }

    /// The handler that runs `work` in a [transaction](idem_core::transaction) of `store`, which
    /// is the guard's own. Its writes take effect exactly once, and no outcome is ever unknown.
    ///
    /// An error rolls back, and the message is redelivered. A panic rolls back too, and since it
    /// would only come again, the message is dead-lettered.
    ///
    /// ```no_run
    /// use idem_amqp::{Consumer, Inbox};
    /// use idem_core::{Failure, Guard, transaction::Transactional};
    /// # async fn insert_credit<C>(_: &mut C, _: &[u8]) -> Result<(), Failure> { Ok(()) }
    ///
    /// async fn serve(store: impl Transactional, consumer: Consumer, shutdown: impl Future) {
    ///     let inbox = Inbox::new(Guard::new(store.clone()).operation("credit"), "ledger");
    ///     let handler = inbox.transactional(store, |tx, message, _| {
    ///         Box::pin(async move { insert_credit(tx, message.body()).await })
    ///     });
    ///     consumer.run(handler, shutdown).await;
    /// }
    /// ```
    pub fn transactional<S, T, E, W>(
        self,
        store: S,
        work: W,
    ) -> impl Fn(Message) -> BoxFuture<'static, Disposition> + Send + Sync + 'static
    where
        S: Transactional,
        T: Serialize + DeserializeOwned + Send + 'static,
        E: Serialize + DeserializeOwned + fmt::Debug + Send + 'static,
        W: Fn(&mut S::Connection, Message, Attempt) -> BoxFuture<'_, Result<T, Failure<E>>>,
        W: Send + Sync + 'static,
    {
        self.guard((store, work), |call, message, (store, work)| {
            Box::pin(async move {
                let run = async |tx: &mut S::Connection, attempt| work(tx, message, attempt).await;
                match AssertUnwindSafe(call.transact_fallible(store, run)).catch_unwind().await {
                    Ok(result) => dispose(&result),
                    Err(_) => Disposition::DeadLetter(Reason::new(
                        ErrorCode::NotExecuted,
                        "the handler panicked, and its transaction was rolled back",
                    )),
                }
            })
        })
    }

    /// The handler that gives each message's call to `run`, with `work`.
    fn guard<W: Send + Sync + 'static>(
        self,
        work: W,
        run: for<'a> fn(Call<'a>, Message, &'a W) -> BoxFuture<'a, Disposition>,
    ) -> impl Fn(Message) -> BoxFuture<'static, Disposition> + Send + Sync + 'static {
        let shared = Arc::new((self, work));
        move |message| {
            let shared = shared.clone();
            Box::pin(async move {
                let (inbox, work) = &*shared;
                let call = catch_unwind(AssertUnwindSafe(|| inbox.call(&message)));
                match call.unwrap_or_else(|_| Err(Reason::new(ErrorCode::RequestInvalid, NO_CALL)))
                {
                    Ok(call) => run(call, message, work).await,
                    Err(reason) => Disposition::DeadLetter(reason),
                }
            })
        }
    }

    fn call(&self, message: &Message) -> Result<Call<'_>, Reason> {
        let key = self.key.of(message)?;
        let mut note = (self.note)(message);
        note.truncate(note.floor_char_boundary(Call::MAX_NOTE_LEN));
        let fingerprint = (self.fingerprint)(message);
        Ok(self.operation.call_fingerprinted(&self.scope, key, fingerprint).note(note))
    }
}

/// Stored fingerprints were made by this, so it must not change.
fn fingerprint(message: &Message) -> Fingerprint {
    let kind = message.properties().kind().as_ref().map_or("", |kind| kind.as_str());
    let mut builder = FingerprintBuilder::new();
    // Publishers label JSON in many ways or not at all, so the content type has no say.
    builder.bytes(message.routing_key().as_bytes()).bytes(kind.as_bytes()).json(message.body());
    builder.finish()
}

/// The handler's own error reaches no caller and no header, so it is logged here.
fn dispose<T, E: fmt::Debug>(result: &Result<Outcome<Result<T, E>>, Error>) -> Disposition {
    if let Err(
        error @ (Error::NotExecuted { .. }
        | Error::OutcomeUnknown { source: Some(_), .. }
        | Error::Store(_)),
    ) = result
    {
        tracing::warn!(error = error as &dyn std::error::Error, "a message was not handled");
    }
    Disposition::of(result)
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox")
            .field("operation", &self.operation.name())
            .field("key", &self.key)
            .finish_non_exhaustive()
    }
}
