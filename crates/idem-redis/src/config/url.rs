//! URLs. General parsers refuse a list of hosts, so this one is our own.
//!
//! No error quotes any part of a URL: a password with a stray `/` or `&` spills into the others.

use std::{net::Ipv6Addr, num::NonZeroU8};

use idem_core::store::Namespace;
use percent_encoding::percent_decode_str;
use redis::{ConnectionAddr, IntoConnectionInfo, RedisConnectionInfo};

use super::{
    options::{Options, state},
    tls::TlsFiles,
};
use crate::{
    Durability,
    fault::Fault,
    transport::{Address, Servers, Target, Topology},
};

#[derive(Debug, PartialEq)]
pub(super) struct Url {
    shape: Shape,
    is_secure: bool,
    /// At least one.
    hosts: Vec<Address>,
    db: u16,
    login: Login,
    sentinel_login: Login,
}

#[derive(Debug, PartialEq)]
enum Shape {
    Standalone,
    Sentinel { primary: String },
    Cluster,
}

#[derive(Default, PartialEq)]
struct Login {
    username: Option<String>,
    password: Option<String>,
}

impl Url {
    pub(super) fn parse(text: &str) -> Result<(Self, Options), Fault> {
        let (scheme, rest) = text.trim().split_once("://").ok_or_else(bad_scheme)?;
        let scheme = scheme.to_ascii_lowercase();
        let (protocol, shape) = scheme.split_once('+').unwrap_or((&scheme, ""));
        let is_secure = match protocol {
            "redis" | "valkey" => false,
            "rediss" | "valkeys" => true,
            _ => return Err(bad_scheme()),
        };

        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if rest.contains('@') {
            return Err(invalid("percent-encode each `@`, `/`, `?`, `&` and `#` in its passwords"));
        }
        if rest.contains('#') {
            return Err(invalid(
                "it has a `#` part, which means nothing here; in a value, write `%23`",
            ));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let login = Login { username: decode(username)?, password: decode(password)? };

        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut path = path.split('/').filter(|segment| !segment.is_empty());
        let (shape, default_port) = match shape {
            "" => (Shape::Standalone, 6379),
            "cluster" => (Shape::Cluster, 6379),
            "sentinel" => match decode(path.next().unwrap_or_default())? {
                Some(primary) => (Shape::Sentinel { primary }, 26379),
                None => {
                    return Err(invalid("its path must give the Sentinels' name for the primary"));
                }
            },
            _ => return Err(bad_scheme()),
        };
        let (Ok(db), None) = (path.next().map_or(Ok(0), str::parse), path.next()) else {
            return Err(invalid("its path must end in a database number, or nothing"));
        };
        let hosts = hosts.split(',').map(|text| host(text.trim(), default_port));
        let hosts = hosts.collect::<Result<_, _>>()?;

        let mut url = Self { shape, is_secure, hosts, db, login, sentinel_login: Login::default() };
        let options = url.read_query(query)?;
        url.check()?;
        Ok((url, options))
    }

    fn read_query(&mut self, query: &str) -> Result<Options, Fault> {
        let (mut options, mut wait) = (Options::default(), None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let (name, given) = (name.to_ascii_lowercase(), decode(value)?);
            let value = given.clone().unwrap_or_default();
            let must_be = |what: &str| invalid(&format!("`{name}` must be {what}"));
            let as_name = || {
                let rule = "1 to 64 ASCII letters, digits, '.', '_' or '-'";
                Namespace::new(&value).map(Some).map_err(|_| must_be(rule))
            };
            match name.as_str() {
                "durability" => {
                    let durability = match value.to_ascii_lowercase().as_str() {
                        "aof" => Durability::AppendOnlyFile,
                        "replicas" => Durability::Replicas,
                        "none" => Durability::None,
                        _ => return Err(must_be("`aof`, `replicas` or `none`")),
                    };
                    state(&name, &mut options.durability, Some(durability))
                }
                "wait" => {
                    let replicas = value.parse::<NonZeroU8>();
                    let replicas = replicas.map_err(|_| must_be("a number of replicas, from 1"))?;
                    state(&name, &mut wait, Some(replicas))
                }
                "timeout" => {
                    let timeout = humantime::parse_duration(&value);
                    let timeout = timeout.map_err(|_| must_be("a time, like `500ms` or `5s`"))?;
                    state(&name, &mut options.timeout, Some(timeout))
                }
                "environment" => state(&name, &mut options.environment, as_name()?),
                "purpose" => state(&name, &mut options.purpose, as_name()?),
                "tls_ca" => state(&name, &mut options.tls.ca, Some(value.into())),
                "tls_cert" => state(&name, &mut options.tls.cert, Some(value.into())),
                "tls_key" => state(&name, &mut options.tls.key, Some(value.into())),
                "sentinel_username" => state(&name, &mut self.sentinel_login.username, given),
                "sentinel_password" => state(&name, &mut self.sentinel_login.password, given),
                _ => Err(invalid(
                    "it has an option other than durability, wait, environment, purpose, timeout, \
                     tls_ca, tls_cert, tls_key, sentinel_username and sentinel_password",
                )),
            }?;
        }
        match (wait, options.durability) {
            (None, _) => {}
            (Some(replicas), None | Some(Durability::Replicas)) => {
                options.durability = Some(Durability::Wait(replicas));
            }
            (Some(_), _) => {
                return Err(invalid("`wait` goes with `durability=replicas`, or alone"));
            }
        }
        Ok(options)
    }

    fn check(&self) -> Result<(), Fault> {
        let lacks_password = |login: &Login| login.username.is_some() && login.password.is_none();
        Err(invalid(match self.shape {
            Shape::Standalone if self.hosts.len() > 1 => {
                "several hosts need `redis+sentinel://` or `redis+cluster://`"
            }
            Shape::Cluster if self.db != 0 => "a cluster has only database 0",
            Shape::Standalone | Shape::Cluster if self.sentinel_login != Login::default() => {
                "a Sentinel login needs `redis+sentinel://`"
            }
            _ if lacks_password(&self.login) || lacks_password(&self.sentinel_login) => {
                "a user has no password: write `USER:PASSWORD@`, or `:PASSWORD@` for no user"
            }
            _ => return Ok(()),
        }))
    }

    pub(super) fn topology(self, tls: &TlsFiles) -> Result<Topology, Fault> {
        let client = |login: &Login, db: u16| {
            let Address { host, port } = self.hosts[0].clone();
            let address = if self.is_secure {
                ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
            } else {
                ConnectionAddr::Tcp(host, port)
            };
            let server = address.into_connection_info().map_err(Fault::connecting)?;
            tls.client(server.set_redis_settings(login.settings().set_db(db.into())))
        };
        let data = client(&self.login, self.db)?;
        Ok(match &self.shape {
            Shape::Standalone => Topology::Single(Target::Client(data)),
            Shape::Cluster => Topology::Cluster { nodes: Servers(data), seeds: self.hosts },
            Shape::Sentinel { primary } => Topology::Sentinel {
                nodes: Servers(data),
                sentinels: Box::new(Servers(client(&self.sentinel_login, 0)?)),
                name: primary.clone(),
                seeds: self.hosts,
            },
        })
    }
}

impl Login {
    fn settings(&self) -> RedisConnectionInfo {
        let mut settings = RedisConnectionInfo::default();
        if let Some(username) = &self.username {
            settings = settings.set_username(username);
        }
        if let Some(password) = &self.password {
            settings = settings.set_password(password);
        }
        settings
    }
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Login(..)")
    }
}

/// Reads one host strictly: it goes into errors and to DNS, where a misplaced password must not.
fn host(text: &str, default_port: u16) -> Result<Address, Fault> {
    let is_valid = |Address { host, .. }: &Address| {
        if text.starts_with('[') {
            return host.parse::<Ipv6Addr>().is_ok();
        }
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    let address = Address::parse(text, default_port).filter(is_valid);
    address.ok_or_else(|| invalid("a host is not HOST:PORT, or [ADDRESS]:PORT for IPv6"))
}

/// Undoes percent-encoding. Empty text is `None`.
fn decode(text: &str) -> Result<Option<String>, Fault> {
    let decoded = percent_decode_str(text).decode_utf8();
    let decoded = decoded.map_err(|_| invalid("a percent-encoded part is not UTF-8"))?;
    Ok((!decoded.is_empty()).then(|| decoded.into_owned()))
}

fn invalid(reason: &str) -> Fault {
    Fault::misconfigured(format!("the Redis URL is not valid: {reason}"))
}

fn bad_scheme() -> Fault {
    invalid(
        "it must start with `redis://`, `redis+sentinel://` or `redis+cluster://`, \
         with `rediss` in place of `redis` for TLS",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(url: &str) -> (Url, Options) {
        Url::parse(url).unwrap()
    }

    #[test]
    fn every_part_is_read() {
        let (url, options) = parse(
            "rediss+sentinel://app:p%40ss:w@rd@a,[::1]:7,b:8/main/3\
             ?wait=2&environment=Live&purpose=pay&timeout=1s&sentinel_password=s%26",
        );
        let login = |username: Option<&str>, password: &str| Login {
            username: username.map(Into::into),
            password: Some(password.into()),
        };
        let hosts = [("a", 26379), ("::1", 7), ("b", 8)];
        let expected = Url {
            shape: Shape::Sentinel { primary: "main".into() },
            is_secure: true,
            hosts: hosts.map(|(host, port)| Address { host: host.into(), port }).into(),
            db: 3,
            login: login(Some("app"), "p@ss:w@rd"),
            sentinel_login: login(None, "s&"),
        };
        assert_eq!(url, expected);
        let expected = Options {
            durability: NonZeroU8::new(2).map(Durability::Wait),
            environment: "live".parse().ok(),
            purpose: "pay".parse().ok(),
            timeout: Some(std::time::Duration::from_secs(1)),
            tls: TlsFiles::default(),
        };
        assert_eq!(options, expected);
    }

    #[test]
    fn spelling_does_not_count() {
        let clean = parse("redis://host:6379/0?durability=replicas&wait=1");
        for url in [
            " REDIS://host/?WAIT=1&Durability=Replicas\r\n",
            "valkey://host?wait=1",
            "redis://host?wait=1&sentinel_username=&sentinel_password=",
            "redis://:@host/0/?&wait=1&wait=1&",
        ] {
            assert_eq!(parse(url), clean, "{url}");
        }
    }
}
