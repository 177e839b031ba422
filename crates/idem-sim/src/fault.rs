//! The faults that a schedule can inject.

/// Declares each fault once: its docs, its name in a tally, and its highest chance.
macro_rules! faults {
    ($($(#[doc = $doc:literal])* $fault:ident: $name:literal, $chance:literal;)*) => {
        /// Something that goes wrong. Each schedule picks some of these, and how often they strike.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fault {
            $($(#[doc = $doc])* $fault,)*
        }

        impl Fault {
            /// Every fault.
            pub const ALL: &[Self] = &[$(Self::$fault),*];

            /// Its name in a [`Tally`](crate::Tally).
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$fault => concat!("fault: ", $name),)*
                }
            }

            /// The most that a schedule may give it, at each point where it could strike.
            pub(crate) fn highest_chance(self) -> f64 {
                match self {
                    $(Self::$fault => $chance,)*
                }
            }
        }
    };
}

faults! {
    /// The store turns a call away.
    Refusal: "store call refused", 0.2;
    /// A call never reaches the store.
    LostRequest: "request lost", 0.25;
    /// A call takes effect, and its reply never comes.
    LostReply: "reply lost", 0.25;
    /// The connection breaks at once, and the call may still arrive.
    Disconnect: "connection cut", 0.2;
    /// A call reaches the store twice.
    Repeat: "store call repeated", 0.3;
    /// A call or its reply takes seconds, perhaps past its deadline.
    Delay: "message delayed", 0.2;
    /// A node dies at an await, and runs no destructor that could reach the store.
    Crash: "node crashed", 0.04;
    /// A node stands still at an await, mostly for longer than its lease.
    Pause: "node paused", 0.05;
    /// A call's future is dropped at an await.
    Drop: "future dropped", 0.1;
    /// A call's cancellation token fires.
    Cancel: "token cancelled", 0.5;
    /// The work or a reconciler panics.
    Panic: "panic", 0.15;
    /// The work or a reconciler gets no answer from the card network.
    Timeout: "card network timed out", 0.3;
    /// The clock of a node or of the store runs up to four times too fast or too slow.
    Skew: "clock skewed", 0.9;
    /// The store's clock jumps ahead.
    Jump: "store clock jumped", 0.05;
}
