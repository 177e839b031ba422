use std::cmp::Reverse;
use std::path::PathBuf;
use std::{env, fmt, fs};

use anyhow::{Context, Result};

use crate::program;

/// A kind of server that tests need.
///
/// | service | shared server's URL | another server program |
/// |---|---|---|
/// | Redis, Valkey | `TEST_REDIS_URL` | `TEST_REDIS_SERVER` |
/// | PostgreSQL | `TEST_DATABASE_URL` | `TEST_POSTGRES_SERVER` |
/// | MariaDB, MySQL | `TEST_MYSQL_URL` | `TEST_MYSQL_SERVER` |
/// | RabbitMQ | `TEST_AMQP_URL` | `TEST_AMQP_SERVER` |
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    /// Redis or Valkey.
    Redis,
    /// PostgreSQL.
    Postgres,
    /// MariaDB or MySQL.
    MySql,
    /// RabbitMQ.
    RabbitMq,
}

impl Service {
    /// Every service.
    pub const ALL: [Self; 4] = [Self::Redis, Self::Postgres, Self::MySql, Self::RabbitMq];

    /// The URL of the server that all tests share.
    ///
    /// # Panics
    ///
    /// If its variable is unset, so that a test without its server fails.
    #[track_caller]
    pub fn url(self) -> String {
        let Some(url) = self.configured_url() else {
            panic!(
                "this test needs {self}: run `cargo xtask test`, or set {} to a server's URL",
                self.url_variable()
            );
        };
        url
    }

    /// The shared server's URL, if its variable is set and not empty.
    pub fn configured_url(self) -> Option<String> {
        env::var(self.url_variable()).ok().filter(|url| !url.is_empty())
    }

    /// The environment variable that holds the shared server's URL.
    pub fn url_variable(self) -> &'static str {
        match self {
            Self::Redis => "TEST_REDIS_URL",
            Self::Postgres => "TEST_DATABASE_URL",
            Self::MySql => "TEST_MYSQL_URL",
            Self::RabbitMq => "TEST_AMQP_URL",
        }
    }

    /// The Debian package that holds the server.
    pub fn package(self) -> &'static str {
        match self {
            Self::Redis => "redis-server",
            Self::Postgres => "postgresql",
            Self::MySql => "mariadb-server",
            Self::RabbitMq => "rabbitmq-server",
        }
    }

    /// The server program that the environment names, or else the installed one.
    pub fn program(self) -> Result<PathBuf> {
        self.find_program()?
            .with_context(|| format!("{self} is not installed: run `cargo xtask test --install`"))
    }

    /// Like [`program`](Self::program), but `None` if installing the package would help.
    pub fn find_program(self) -> Result<Option<PathBuf>> {
        let (variable, name, dirs) = match self {
            Self::Redis => ("TEST_REDIS_SERVER", "redis-server", vec![]),
            Self::Postgres => ("TEST_POSTGRES_SERVER", "postgres", postgres_dirs()),
            Self::MySql => ("TEST_MYSQL_SERVER", "mysqld", vec!["/usr/sbin".into()]),
            // The script of that name on Debian's `PATH` runs the system's own node.
            Self::RabbitMq => {
                ("TEST_AMQP_SERVER", "rabbitmq-server", vec!["/usr/lib/rabbitmq/bin".into()])
            }
        };
        match env::var_os(variable).filter(|chosen| !chosen.is_empty()) {
            Some(chosen) => program::find(&chosen, vec![]).map(Some).with_context(|| {
                format!(
                    "{variable} is {}, which is no program's name or full path",
                    chosen.display()
                )
            }),
            None => Ok(program::find(name, dirs)),
        }
    }
}

/// Debian keeps each major version in its own directory, off the `PATH`. Newest first.
fn postgres_dirs() -> Vec<PathBuf> {
    let mut versions: Vec<_> =
        fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().collect();
    versions.sort_by_key(|dir| Reverse(dir.file_name().to_string_lossy().parse::<u32>().ok()));
    versions.iter().map(|dir| dir.path().join("bin")).collect()
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Redis => "Redis",
            Self::Postgres => "PostgreSQL",
            Self::MySql => "MariaDB or MySQL",
            Self::RabbitMq => "RabbitMQ",
        })
    }
}
