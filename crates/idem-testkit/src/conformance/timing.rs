//! Waits that hold on a slow machine.

use std::{
    future::poll_fn,
    pin::pin,
    task::Poll,
    time::{Duration, Instant},
};

use super::SLACK;

/// A lifetime that a check can wait out.
pub(super) const BRIEF: Duration = Duration::from_millis(100);

/// A lifetime that ends after the check does.
pub(super) const HOUR: Duration = Duration::from_hours(1);

/// A call is dropped at each of its first so many waits.
pub(super) const WAITS: usize = 12;

/// Waits until whatever was acknowledged with this lifetime has certainly expired.
pub(super) async fn outlive(lifetime: Duration) {
    tokio::time::sleep(lifetime + SLACK).await;
}

/// Asks `is_gone` until it says yes, which must be `lifetime` after a write that was `sent` then
/// and has just been acknowledged.
pub(super) async fn watch_end(lifetime: Duration, sent: Instant, is_gone: impl AsyncFn() -> bool) {
    let acknowledged = Instant::now();
    loop {
        let least = acknowledged.elapsed();
        if is_gone().await {
            break;
        }
        assert!(least <= lifetime + SLACK, "a lifetime of {lifetime:?} lasted over {least:?}");
        tokio::time::sleep(SLACK / 2).await;
    }
    let most = sent.elapsed();
    assert!(most + SLACK >= lifetime, "a lifetime of {lifetime:?} ended within {most:?}");
}

/// Drives `call` until it has had to wait `waits` times, or is done.
pub(super) async fn drop_after(mut waits: usize, call: impl Future) {
    let mut call = pin!(call);
    poll_fn(|cx| {
        waits -= 1;
        if call.as_mut().poll(cx).is_ready() || waits == 0 {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    })
    .await;
}
