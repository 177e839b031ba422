//! Throwaway servers, child processes and a fault proxy for idem's tests.
//!
//! A test that only stores and reads uses the run's shared server, through [`Service::url`]. A test
//! that harms its server starts its own: [`Redis`], [`Postgres`], [`MySql`] or [`RabbitMq`]. Each
//! listens on loopback only, and is killed and its data removed when it is dropped.
//!
//! Every call blocks. On a single-threaded runtime, other tasks stand still while a server starts.
//!
//! ```no_run
//! use idem_harness::{Proxy, Redis};
//!
//! let mut redis = Redis::start()?;
//! let (proxy, url) = Proxy::for_url(&redis.url())?;
//! // Connect the code under test to `url`, then:
//! proxy.drop_reply_to("EVALSHA");
//! redis.process().restart()?;
//! # anyhow::Ok(())
//! ```

mod certificates;
mod family;
mod port;
mod process;
mod program;
mod proxy;
mod server;
mod service;
mod wait;

pub use certificates::Certificates;
pub use port::Port;
pub use process::{Process, Ready};
pub use program::output_of;
pub use proxy::Proxy;
pub use server::{MySql, Postgres, RabbitMq, Redis, RedisCluster, RedisSentinel};
pub use service::Service;
pub use wait::wait_for;
