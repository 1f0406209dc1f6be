//! One way to run SQL on both engines. Statements are written once, with `$1` parameters and only
//! 64-bit integers and text; what the engines spell differently is a method of [`Connection`].

mod columns;
mod postgres;
mod postgres_tls;
mod schema;
mod sqlite;

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use mcpvisor_kit::ToolError;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub(crate) use columns::params;
pub use columns::{Param, Time, flag, list};

use crate::error::Result;

/// How long a statement may take, or wait for another writer.
const PATIENCE: Duration = Duration::from_secs(30);

const UNKNOWN_OUTCOME: &str = "The connection was lost during the commit, so the change may have \
    been saved. Any call is safe to repeat except create_task: look in list_open_tasks first.";

type Row = Map<String, Value>;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// One snapshot, in which a write is an error.
    Read,
    /// Alone among all writers of all processes, so that what it reads stays true until it commits.
    Write,
}

trait Connection: Send {
    fn begin(&mut self, access: Access) -> Result<()>;
    fn script(&mut self, sql: &str) -> Result<()>;
    fn rows(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>>;
    /// Whether the last failure was of the connection itself, and not an answer.
    fn is_lost(&self) -> bool {
        false
    }
    /// The time by a clock that all who share the database agree on.
    fn now(&mut self) -> Result<Time>;
    /// 0 for an empty database.
    fn schema_version(&mut self) -> Result<i64>;
    fn migrate(&mut self, step: &schema::Migration, version: i64) -> Result<()>;
    fn each(&self, json_array: &str) -> String;
    fn full_text(&self, any_of: &[Vec<&str>]) -> (&'static str, String);
}

pub struct Transaction<'a>(&'a mut dyn Connection);

impl Transaction<'_> {
    /// Columns fill the fields of the same name.
    pub fn all<T: DeserializeOwned>(&mut self, sql: &str, params: &[Param]) -> Result<Vec<T>> {
        self.0.rows(sql, params)?.into_iter().map(|row| decode(row.into())).collect()
    }

    pub fn first<T: DeserializeOwned>(&mut self, sql: &str, params: &[Param]) -> Result<Option<T>> {
        Ok(self.all(sql, params)?.into_iter().next())
    }

    /// The first column of the first row. No row reads as `NULL`.
    pub fn value<T: DeserializeOwned>(&mut self, sql: &str, params: &[Param]) -> Result<T> {
        let row = self.0.rows(sql, params)?.into_iter().next();
        decode(row.and_then(|row| row.into_values().next()).unwrap_or_default())
    }

    pub fn execute(&mut self, sql: &str, params: &[Param]) -> Result<()> {
        self.0.rows(sql, params).map(drop)
    }

    pub fn now(&mut self) -> Result<Time> {
        self.0.now()
    }

    /// A table whose column `value` holds the strings of the SQL expression `json_array`.
    pub fn each(&self, json_array: &str) -> String {
        self.0.each(json_array)
    }

    /// The `FROM … WHERE …` of the records `r` that have every token of at least one group, and its
    /// parameter `$1`. Tokens must be ASCII letters and digits.
    pub fn full_text(&self, any_of: &[Vec<&str>]) -> (&'static str, String) {
        self.0.full_text(any_of)
    }
}

fn decode<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value)
        .map_err(|error| ToolError::internal(format!("A stored row is not readable: {error}")))
}

fn boolean_query(any_of: &[Vec<&str>], and: &str, or: &str) -> String {
    any_of.iter().map(|all| format!("({})", all.join(and))).collect::<Vec<_>>().join(or)
}

pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<postgres::Address>),
}

impl Location {
    pub fn from_environment() -> std::result::Result<Self, String> {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        if let Some(url) = variable("DATABASE_URL") {
            let address = postgres::Address::parse(url.to_string_lossy().trim())?;
            return Ok(Self::Postgres(Box::new(address)));
        }
        let path = match variable("MCPREASONING_PATH") {
            Some(path) => mcpvisor_kit::expand_home(path),
            None => mcpvisor_kit::data_dir("reasoning").map_err(|error| error.to_string())?,
        };
        // An absolute path is never read as `:memory:` or as a URI.
        let path = std::path::absolute(path).map_err(|e| format!("MCPREASONING_PATH: {e}"))?;
        Ok(Self::Sqlite(if path.is_dir() { path.join("reasoning.db") } else { path }))
    }
}

/// Brings derived data up to date, and tells whether it is so. With `Access::Read` it only tells.
pub type Refresh = fn(&mut Transaction, Access) -> Result<bool>;

/// Connects on demand, so that an outage fails the calls made during it and no others.
pub struct Database {
    location: Location,
    refresh: Refresh,
    idle: Mutex<Vec<Box<dyn Connection>>>,
}

impl Database {
    pub fn new(location: Location, refresh: Refresh) -> Self {
        Self { location, refresh, idle: Mutex::default() }
    }

    /// Runs `work` as one transaction, which is durable by the time this returns.
    pub fn transact<T>(
        &self,
        access: Access,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.begin(access)?;
        // A newer release may have migrated the database since this connection was made.
        let outcome =
            schema::check(&mut *connection).and_then(|_| work(&mut Transaction(&mut *connection)));
        let mut ended = connection.script(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" });
        match &mut ended {
            Ok(()) => self.idle().push(connection),
            Err(error) if access == Access::Write && connection.is_lost() => {
                error.hint = UNKNOWN_OUTCOME.into();
            }
            Err(_) => {}
        }
        outcome.and_then(|value| ended.map(|()| value))
    }

    fn begin(&self, access: Access) -> Result<Box<dyn Connection>> {
        let reused = self.idle().pop();
        if let Some(mut connection) = reused {
            match connection.begin(access) {
                Ok(()) => return Ok(connection),
                // The server may have closed it while it lay idle.
                Err(_) if connection.is_lost() => {}
                Err(error) => return Err(error),
            }
        }
        let mut connection: Box<dyn Connection> = match &self.location {
            Location::Sqlite(path) => Box::new(sqlite::Sqlite::open(path)?),
            Location::Postgres(address) => Box::new(postgres::Postgres::connect(address)?),
        };
        schema::prepare(&mut *connection, self.refresh)?;
        connection.begin(access)?;
        Ok(connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Box<dyn Connection>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
