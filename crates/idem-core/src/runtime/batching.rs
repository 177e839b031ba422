//! Larger batches without a timer.

use tokio::task::yield_now;

/// How often a task may stand aside before it takes its batch.
const MAX_YIELDS: usize = 3;

/// Lets the tasks that are ready run first, for as long as they add to `queued`.
///
/// It is for a store that sends calls in batches. Tokio runs the sender as soon as one call wakes
/// it, ahead of the callers that are about to queue theirs. It sets no timer, but skip it for a
/// lone caller, who has nobody to wait for.
///
/// ```
/// use idem_core::runtime::let_others_join;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let (queue, calls) = tokio::sync::mpsc::channel(8);
/// tokio::spawn(async move { queue.send("a call").await });
/// let_others_join(|| calls.len()).await;
/// assert_eq!(calls.len(), 1);
/// # }
/// ```
pub async fn let_others_join(queued: impl Fn() -> usize) {
    for _ in 0..MAX_YIELDS {
        let before = queued();
        yield_now().await;
        if queued() == before {
            break;
        }
    }
}
