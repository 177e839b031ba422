//! A cache in which an outage never looks like a miss.

mod provider;

pub use self::provider::CacheProvider;
