//! A cache in which an outage never looks like a miss.
//!
//! A [`Region`] holds values of one type on any [`CacheProvider`]. A lookup is a hit, a negative
//! hit, a miss or unavailable. A write says whether it may overwrite, and learns whether it
//! applied, did not, or may have.
//!
//! A cache may evict, so never let it decide whether work has run: that is the guard's job. A slow
//! reader can also put back a value that was just invalidated, so choose a TTL for which you can
//! bear a stale one.
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{cache::{Lookup, Put, Region}, memory::MemoryCache};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let rates: Region<u32> = Region::new("rates", MemoryCache::new(64 << 20));
//! assert!(rates.put("EUR/USD", &10_845, Put::upsert(Duration::from_mins(1))).await.is_applied());
//!
//! assert!(matches!(rates.get("EUR/USD").await, Lookup::Hit(rate) if rate.value == 10_845));
//! # }
//! ```
//!
//! Read through to a source, remember what it lacks, and spare it during an outage:
//!
//! ```
//! use std::time::Duration;
//! use idem_core::{BoxError, cache::{Lookup, Put, Region}};
//! # async fn load(_: &str) -> Result<Option<(String, String)>, BoxError> { Ok(None) }
//!
//! async fn plan(plans: &Region<String>, account: &str) -> Result<Option<String>, BoxError> {
//!     match plans.get(account).await {
//!         Lookup::Hit(plan) => return Ok(Some(plan.value)),
//!         Lookup::Negative(_) => return Ok(None),
//!         Lookup::Unavailable(error) => return Err(error.into()),
//!         Lookup::Miss => {}
//!     }
//!     // Only if absent: what a writer has put there since is newer than what we loaded.
//!     let fill = Put::if_absent(Duration::from_mins(5));
//!     let found = load(account).await?;
//!     let _ = match &found {
//!         Some((plan, etag)) => plans.put(account, plan, fill.revision(etag)).await,
//!         None => plans.put_negative(account, "no such account", fill).await,
//!     };
//!     Ok(found.map(|(plan, _)| plan))
//! }
//! ```

mod codec;
mod outcome;
mod provider;
mod put;
mod region;

pub use self::{
    outcome::{CacheError, Cached, Invalidated, Lookup, Metadata, Written},
    provider::CacheProvider,
    put::Put,
    region::Region,
};
