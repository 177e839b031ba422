//! Which store a command works on, and `idem schema`.

use std::{
    io::{Write, stdout},
    str::FromStr,
    sync::Arc,
};

use clap::ValueEnum;
use idem_core::{
    Error, Guard,
    identity::{Namespace, Secret},
    keys,
    store::{Store, StoreError},
};
use idem_sql::{
    MySqlStore, PgStore, SqlStore, SqliteStore, Table,
    sqlx::{Database, MySql, Postgres, Sqlite},
};

use crate::{
    stop::{Stop, explain},
    text::tell,
};

// All are plain strings and hidden from the help: any of them may hold a password by mistake.
#[derive(clap::Args)]
#[command(next_help_heading = "The store")]
pub(crate) struct StoreArgs {
    /// The URL that the service uses: Redis, PostgreSQL, MySQL or SQLite
    #[arg(long, global = true, env = "IDEM_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    /// The service's namespace
    #[arg(
        long,
        global = true,
        env = "IDEM_NAMESPACE",
        hide_env_values = true,
        value_name = "NAME"
    )]
    namespace: Option<String>,
    /// The SQL table of records, if it is not `idem_records`
    #[arg(long, global = true, env = "IDEM_TABLE", hide_env_values = true, value_name = "NAME")]
    table: Option<String>,
    /// The service's secret, to find a record by its key. Prefer the variable: others can see flags
    #[arg(
        long,
        global = true,
        env = "IDEM_SECRET",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    secret: Option<String>,
    /// The secret, in hex
    #[arg(
        long,
        global = true,
        env = "IDEM_SECRET_HEX",
        hide_env_values = true,
        value_name = "HEX"
    )]
    secret_hex: Option<String>,
}

#[derive(clap::Args)]
pub(crate) struct Schema {
    /// The database [default: that of the store's URL]
    #[arg(ignore_case = true)]
    dialect: Option<Dialect>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
    Sqlite,
}

impl StoreArgs {
    /// Opens the store and creates nothing, so that a mistyped name does not pass for a store with
    /// nothing to settle.
    pub(crate) async fn open(&self) -> Result<Guard, Stop> {
        let url = self.url().ok_or_else(|| Stop::usage("give --store, or set IDEM_STORE"))?;
        let (namespace, table, secret) = (self.namespace()?, self.table()?, self.secret()?);

        let store = match Dialect::of(url) {
            Some(Dialect::Postgres) => attach::<Postgres>(url, namespace, table).await?,
            Some(Dialect::Mysql) => attach::<MySql>(url, namespace, table).await?,
            Some(Dialect::Sqlite) => attach::<Sqlite>(url, namespace, table).await?,
            None if scheme(url) == "memory" => {
                return Err(Stop::usage("a memory store is out of reach outside its own process"));
            }
            None => idem_cli::open(url, namespace).await.map_err(|error| match error {
                idem_cli::OpenError::Store(error) => error.into(),
                error => Stop::Usage(explain(&error)),
            })?,
        };
        if is_unused(&store).await? {
            tell(&format!("warning: no call was ever made in namespace {}", store.namespace()));
        }
        Ok(secret.into_iter().fold(Guard::builder(store), idem_core::GuardBuilder::secret).build())
    }

    fn url(&self) -> Option<&str> {
        trimmed(self.store.as_ref())
    }

    fn namespace(&self) -> Result<Namespace, Stop> {
        let name = trimmed(self.namespace.as_ref());
        let name = name.ok_or_else(|| Stop::usage("give --namespace, or set IDEM_NAMESPACE"))?;
        parse_name("--namespace", name)
    }

    fn table(&self) -> Result<Table, Stop> {
        trimmed(self.table.as_ref())
            .map_or(Ok(Table::default()), |name| parse_name("--table", name))
    }

    fn secret(&self) -> Result<Option<Secret>, Stop> {
        let secret = match (given(self.secret.as_ref()), given(self.secret_hex.as_ref())) {
            (None, None) => return Ok(None),
            (Some(text), None) => Secret::new(text),
            (None, Some(hex)) => Secret::new(
                hex::decode(hex.trim()).map_err(|_| Stop::usage("the hex secret is not hex"))?,
            ),
            (Some(_), Some(_)) => {
                return Err(Stop::usage("give the secret as text or as hex, not both"));
            }
        };
        secret.map(Some).map_err(|error| Stop::Usage(error.to_string()))
    }
}

async fn attach<DB: idem_sql::Dialect>(
    url: &str,
    namespace: Namespace,
    table: Table,
) -> Result<Arc<dyn Store>, StoreError> {
    let builder = SqlStore::<DB>::builder(namespace).table(table);
    Ok(Arc::new(builder.create_schema(false).purge_every(None).connect(url).await?))
}

/// The error has `subject` where it would quote the name.
fn parse_name<T: FromStr<Err: ToString>>(subject: &str, name: &str) -> Result<T, Stop> {
    let unquoted = |error: T::Err| error.to_string().replace(&format!("{name:?}"), subject);
    name.parse().map_err(|error| Stop::Usage(unquoted(error)))
}

/// A file of variables may leave a space or a carriage return on each.
fn trimmed(value: Option<&String>) -> Option<&str> {
    value.map(|value| value.trim()).filter(|value| !value.is_empty())
}

/// An empty variable counts as unset.
fn given(value: Option<&String>) -> Option<&str> {
    value.map(String::as_str).filter(|value| !value.is_empty())
}

/// A namespace's first call binds it to a secret, so only an unused one accepts a random secret.
async fn is_unused(store: &Arc<dyn Store>) -> Result<bool, Error> {
    let random = Secret::new(keys::random()).expect("a UUID is long enough");
    match Guard::builder(store.clone()).secret(random).build().verify_secret().await {
        Ok(()) => Ok(true),
        Err(Error::SecretMismatch { .. } | Error::Unreadable { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}

fn scheme(url: &str) -> String {
    url.split_once(':').map_or(url, |(scheme, _)| scheme).to_ascii_lowercase()
}

impl Dialect {
    fn of(url: &str) -> Option<Self> {
        let scheme = scheme(url);
        [
            (Self::Postgres, Postgres::URL_SCHEMES),
            (Self::Mysql, MySql::URL_SCHEMES),
            (Self::Sqlite, Sqlite::URL_SCHEMES),
        ]
        .into_iter()
        .find_map(|(dialect, schemes)| schemes.contains(&&*scheme).then_some(dialect))
    }
}

impl Schema {
    pub(crate) fn run(self, store: &StoreArgs) -> Result<(), Stop> {
        let sql = match self.dialect.or_else(|| Dialect::of(store.url()?)) {
            Some(Dialect::Postgres) => PgStore::schema(&store.table()?),
            Some(Dialect::Mysql) => MySqlStore::schema(&store.table()?),
            Some(Dialect::Sqlite) => SqliteStore::schema(&store.table()?),
            None => {
                return Err(Stop::usage(
                    "only SQL stores have a schema: name postgres, mysql or sqlite",
                ));
            }
        };
        Ok(stdout().write_all(sql.as_bytes())?)
    }
}
