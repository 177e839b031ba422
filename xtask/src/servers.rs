//! The servers that all tests of a run share.

use std::any::Any;

use anyhow::{Context, Result};
use idem_harness::{MySql, Postgres, RabbitMq, Redis, Service};

use crate::shell;

/// Throwaway servers, which run until this is dropped.
#[derive(Debug, Default)]
pub(crate) struct Servers {
    urls: Vec<(&'static str, String)>,
    running: Vec<Box<dyn Any>>,
}

impl Servers {
    /// Starts a server for each of `services` whose URL the user has not set.
    pub(crate) fn start(services: &[Service]) -> Result<Self> {
        shell::catch_interrupts()?;
        let mut servers = Self::default();
        for &service in services {
            let variable = service.url_variable();
            if service.configured_url().is_some() {
                eprintln!("Using the server in {variable}");
                continue;
            }
            let url = servers.add(service).with_context(|| format!("cannot start {service}"))?;
            eprintln!("Started {service}: {variable}={url}");
            servers.urls.push((variable, url));
        }
        Ok(servers)
    }

    /// The environment variables that lead a child process to these servers.
    pub(crate) fn environment(&self) -> impl Iterator<Item = (&str, &str)> {
        self.urls.iter().map(|(variable, url)| (*variable, url.as_str()))
    }

    fn add(&mut self, service: Service) -> Result<String> {
        Ok(match service {
            Service::Redis => self.keep(Redis::start()?, Redis::url),
            Service::Postgres => self.keep(Postgres::start()?, Postgres::url),
            Service::MySql => self.keep(MySql::start()?, MySql::url),
            Service::RabbitMq => self.keep(RabbitMq::start()?, RabbitMq::url),
        })
    }

    fn keep<S: Any>(&mut self, server: S, url_of: fn(&S) -> String) -> String {
        let url = url_of(&server);
        self.running.push(Box::new(server));
        url
    }
}
