//! Fencing tokens when the server forgets, or its clock is behind.

use idem_core::lock::{FencingToken, LockProvider, Owner};
use idem_harness::Redis as Server;

use crate::support::*;

#[tokio::test]
#[ignore = "needs Redis"]
async fn tokens_rise_after_the_server_has_lost_every_key() {
    let mut server = Server::start_with(&["--appendonly", "no"]).unwrap();
    let locks = connect(format!("{}?durability=none", server.url())).await.locks();
    let id = fresh_id();
    let first = locks.acquire(&id, Owner(1), HOUR).await.unwrap().unwrap();
    server.process().restart().unwrap();

    let second = eventually(async || locks.acquire(&id, Owner(2), HOUR).await).await.unwrap();
    assert!(second > first);
    assert!(!locks.renew(&id, Owner(1), HOUR).await.unwrap());
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn tokens_rise_while_the_clock_is_behind_the_last_one() {
    let server = Server::start().unwrap();
    let (locks, id) = (connect(server.url()).await.locks(), fresh_id());
    let now = locks.acquire(&id, Owner(0), HOUR).await.unwrap().unwrap();
    assert!(locks.release(&id, Owner(0)).await.unwrap());

    // As a primary whose clock was a day ahead would have left it.
    let ahead = now.0 + 86_400_000_000;
    let fence = server.cli(&["KEYS", "*"]).unwrap();
    server.cli(&["SET", &fence, &ahead.to_string()]).unwrap();
    for turn in 1..=2 {
        let token = locks.acquire(&id, Owner(turn.into()), HOUR).await.unwrap();
        assert_eq!(token, Some(FencingToken(ahead + turn)));
        assert!(locks.release(&id, Owner(turn.into())).await.unwrap());
    }
    let seconds_left: u64 = server.cli(&["TTL", &fence]).unwrap().parse().unwrap();
    assert!(seconds_left > 86_000, "it should last until the clock has caught up");
}
