use std::sync::{Arc, Weak};

use parking_lot::{Condvar, Mutex};

use super::link::Link;

/// The faults in force, shared between the test and the proxy's threads.
#[derive(Debug, Default)]
pub(super) struct Faults {
    state: Mutex<State>,
    resumed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    links: Vec<Weak<Link>>,
    stalled: bool,
    /// The next request that contains this loses its reply.
    trigger: Option<Vec<u8>>,
    dropped_replies: usize,
}

impl Faults {
    pub(super) fn register(&self, link: &Arc<Link>) {
        let links = &mut self.state.lock().links;
        links.retain(|link| link.strong_count() > 0);
        links.push(Arc::downgrade(link));
    }

    pub(super) fn cut(&self) {
        for link in self.state.lock().links.iter().filter_map(Weak::upgrade) {
            link.cut();
        }
    }

    pub(super) fn set_stalled(&self, stalled: bool) {
        self.state.lock().stalled = stalled;
        self.resumed.notify_all();
    }

    pub(super) fn wait_out_stall(&self) {
        self.resumed.wait_while(&mut self.state.lock(), |state| state.stalled);
    }

    pub(super) fn arm(&self, pattern: &[u8]) {
        self.state.lock().trigger = Some(pattern.to_vec());
    }

    /// Whether `chunk` sets off the trigger. `unmatched` carries a connection's last bytes from
    /// call to call, since a pattern may straddle two reads.
    pub(super) fn is_triggered_by(&self, chunk: &[u8], unmatched: &mut Vec<u8>) -> bool {
        let trigger = &mut self.state.lock().trigger;
        let Some(pattern) = trigger else {
            unmatched.clear();
            return false;
        };
        unmatched.extend_from_slice(chunk);
        if pattern.is_empty() || unmatched.windows(pattern.len()).any(|bytes| bytes == pattern) {
            *trigger = None;
            return true;
        }
        unmatched.drain(..unmatched.len().saturating_sub(pattern.len()));
        false
    }

    pub(super) fn count_dropped_reply(&self) {
        self.state.lock().dropped_replies += 1;
    }

    pub(super) fn dropped_replies(&self) -> usize {
        self.state.lock().dropped_replies
    }
}
