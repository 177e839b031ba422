//! Throwaway servers.
//!
//! Each struct lists its process first, so that it is dead before its port and data are given up.

mod mysql;
mod postgres;
mod rabbitmq;
mod redis;
mod redis_cluster;
mod redis_sentinel;

use anyhow::{Context, Result};
pub use mysql::MySql;
pub use postgres::Postgres;
pub use rabbitmq::RabbitMq;
pub use redis::Redis;
pub use redis_cluster::RedisCluster;
pub use redis_sentinel::RedisSentinel;
use tempfile::TempDir;

fn data_dir(server: &str) -> Result<TempDir> {
    TempDir::with_prefix(format!("idem-{server}-")).context("cannot create a data directory")
}
