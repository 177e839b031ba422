//! The base workload: a UUID key, a 200-byte JSON request and a 200-byte response.

use std::{sync::Arc, time::Duration};

pub const SCOPE: &str = "acct_1nx7kq2b";
pub const LEASE: Duration = Duration::from_secs(30);
pub const RETENTION: Duration = Duration::from_hours(24);

pub const REQUEST: &[u8; 200] = br#"{"amount":120000,"currency":"eur","customer":"cus_9s6XKzkNRiz8i3","payment_method":"pm_1Q0PsIJvEtkwdCNYMSaVuRz6","description":"Invoice 2027-0042","capture":true,"metadata":{"order_id":"6735-112233"}}"#;

pub const RESPONSE: &[u8; 200] = br#"{"id":"pay_3MtwBwLkdIwHu7ix28a3tqPa","object":"payment","amount":120000,"currency":"eur","customer":"cus_9s6XKzkNRiz8i3","status":"succeeded","created":1798914392,"receipt":"2027-0042-7f3a9c1e5b2d86"}"#;

/// Keys that nobody has used.
pub fn fresh_keys(count: usize) -> Arc<[String]> {
    (0..count).map(|_| idem_core::keys::random()).collect()
}
