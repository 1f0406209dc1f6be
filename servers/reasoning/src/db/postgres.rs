//! The PostgreSQL engine.

use std::error::Error;
use std::time::Duration;

use mcpvisor_kit::ToolError;
use serde_json::Value;
use tokio::runtime::Runtime;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config};

use super::postgres_tls::Tls;
use super::schema::Migration;
use super::{Access, Connection, PATIENCE, Param, Row, Time, Transaction, boolean_query, params};
use crate::error::{Code, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A sequential scan looks cheap under a `LIMIT`, and then reads every record to find no match.
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL enable_seqscan = off; \
     SET LOCAL jit = off";

/// Writers take turns, as they do in SQLite. One whose machine freezes loses its turn. A commit
/// waits for the disk, even where the database's default is not to.
const BEGIN_WRITE: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
     SET LOCAL idle_in_transaction_session_timeout = '20s'; SET LOCAL lock_timeout = '25s'; \
     SELECT set_config('synchronous_commit', 'local', true) \
     WHERE current_setting('synchronous_commit') = 'off'; \
     SELECT pg_advisory_xact_lock(1296257106, 1)";

pub struct Address {
    config: Config,
    tls: Tls,
}

impl Address {
    /// The error never quotes `url`, which holds a password.
    pub fn parse(url: &str) -> std::result::Result<Self, String> {
        let advice = "write it as postgres://USER:PASSWORD@HOST:5432/DATABASE, or unset it to use \
                      SQLite";
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(format!("DATABASE_URL is not a PostgreSQL URL; {advice}"));
        }
        let (url, tls) = Tls::take_from(url).map_err(|cause| format!("DATABASE_URL: {cause}"))?;
        let mut config: Config = url
            .parse()
            .map_err(|error| format!("DATABASE_URL: {}; {advice}", with_causes(&error)))?;
        if config.get_application_name().is_none() {
            config.application_name("mcpvisor-reasoning");
        }
        Ok(Self { config, tls })
    }
}

/// Drives its socket on the calling thread, so that a statement costs no thread switch.
pub struct Postgres {
    client: Client,
    runtime: Runtime,
    has_schema: bool,
    /// Set once the server has failed to answer, so that nothing more waits for it.
    is_silent: bool,
    is_closed: bool,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(ToolError::internal)?;
        let patience = address.config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let connecting = address.config.connect(address.tls.connector().map_err(unavailable)?);
        let (client, socket) = runtime
            .block_on(async { tokio::time::timeout(patience, connecting).await })
            .map_err(|_| unavailable(format!("no answer within {} s", patience.as_secs())))?
            .map_err(|error| unavailable(with_causes(&error)))?;
        mcpvisor_kit::check_postgres_version(socket.parameter("server_version"))
            .map_err(unavailable)?;
        runtime.spawn(socket);
        Ok(Self { client, runtime, has_schema: false, is_silent: false, is_closed: false })
    }

    fn wait<T>(
        &mut self,
        request: impl AsyncFnOnce(&Client) -> std::result::Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let limited = async { tokio::time::timeout(PATIENCE, request(&self.client)).await.ok() };
        let answer = if self.is_silent { None } else { self.runtime.block_on(limited) };
        self.is_silent = answer.is_none();
        let silence = || unavailable(format!("no answer within {} s", PATIENCE.as_secs()));
        answer.ok_or_else(silence)?.map_err(|error| {
            let severity = error.as_db_error().and_then(DbError::parsed_severity);
            self.is_closed = severity != Some(Severity::Error);
            if error.code() == Some(&SqlState::UNTRANSLATABLE_CHARACTER) {
                let mut error = unavailable(with_causes(&error));
                error.hint =
                    "Point DATABASE_URL at a database created with ENCODING 'UTF8'.".into();
                return error;
            }
            let state = error.code().map_or("", |state| state.code());
            // Bad data, a broken constraint or bad SQL is our fault; a missing privilege is not.
            let is_ours = ["22", "23", "42"].iter().any(|class| state.starts_with(class));
            if is_ours && state != "42501" {
                ToolError::internal(format!("PostgreSQL: {}", with_causes(&error)))
            } else {
                unavailable(with_causes(&error))
            }
        })
    }
}

impl Connection for Postgres {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.script(if access == Access::Write { BEGIN_WRITE } else { BEGIN_READ })
    }

    fn script(&mut self, sql: &str) -> Result<()> {
        self.wait(async |client| client.batch_execute(sql).await)
    }

    /// Unnamed statements take one round trip, and pass through PgBouncer.
    fn rows(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let typed: Vec<(&(dyn ToSql + Sync), Type)> = params
            .iter()
            .map(|param| match param {
                Param::Integer(number) => (number as _, Type::INT8),
                Param::Text(text) => (text as _, Type::TEXT),
            })
            .collect();
        self.wait(async |client| {
            client.query_typed(sql, &typed).await?.iter().map(to_row).collect()
        })
    }

    fn is_lost(&self) -> bool {
        self.is_silent || self.is_closed
    }

    fn now(&mut self) -> Result<Time> {
        let sql = "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)";
        Transaction(self).value(sql, params![])
    }

    fn schema_version(&mut self) -> Result<i64> {
        // A query sees a table that another process has just made; `to_regclass` may not yet.
        let exists = "SELECT count(*) FROM pg_tables WHERE tablename = 'reasoning_versions' \
                      AND schemaname = ANY (current_schemas(false))";
        self.has_schema = self.has_schema || Transaction(self).value::<i64>(exists, params![])? > 0;
        if !self.has_schema {
            return Ok(0);
        }
        let sql = "SELECT version FROM reasoning_versions WHERE name = 'schema'";
        Transaction(self).value(sql, params![])
    }

    fn migrate(&mut self, step: &Migration, version: i64) -> Result<()> {
        let serial = "BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY";
        self.script(&step.shared.replace("{serial}", serial))?;
        self.script(step.postgres)?;
        let sql = "INSERT INTO reasoning_versions VALUES ('schema', $1) \
                   ON CONFLICT (name) DO UPDATE SET version = $1";
        Transaction(self).execute(sql, params![version])
    }

    fn each(&self, json_array: &str) -> String {
        format!("json_array_elements_text(CAST({json_array} AS JSON))")
    }

    fn full_text(&self, any_of: &[Vec<&str>]) -> (&'static str, String) {
        let source = "FROM reasoning_records r WHERE r.search @@ CAST($1 AS TSQUERY)";
        (source, boolean_query(any_of, " & ", " | "))
    }
}

fn to_row(row: &tokio_postgres::Row) -> std::result::Result<Row, tokio_postgres::Error> {
    let cell = |(at, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => Value::from(row.try_get::<_, Option<i64>>(at)?),
            _ => Value::from(row.try_get::<_, Option<String>>(at)?),
        };
        Ok((column.name().to_owned(), value))
    };
    row.columns().iter().enumerate().map(cell).collect()
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

fn unavailable(cause: String) -> ToolError {
    Code::DbUnavailable.error(
        format!("Cannot use the PostgreSQL database: {cause}."),
        "Check that the server is up and that DATABASE_URL is right, then call again.",
    )
}
