//! Compiles and runs the Rust examples of `README.md` and `docs/` as doctests.
//!
//! Each page has a module here. What its examples use goes into this crate's dev-dependencies.

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/custom-store.md")]
mod custom_store {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/functions.md")]
mod functions {}

#[cfg(doctest)]
#[doc = include_str!("../../idem-core/README.md")]
mod core_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../idem-tower/README.md")]
mod tower_readme {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/cache.md")]
mod cache {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/locks.md")]
mod locks {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/middleware.md")]
mod middleware {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/observability.md")]
mod observability {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/rabbitmq.md")]
mod rabbitmq {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/transports.md")]
mod transports {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/versions.md")]
mod versions {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/redis.md")]
mod redis {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/http.md")]
mod http {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/layer-order.md")]
mod layer_order {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sql.md")]
mod sql {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/transactions.md")]
mod transactions {}

#[cfg(doctest)]
#[doc = include_str!("../../idem-sql/README.md")]
mod sql_readme {}
