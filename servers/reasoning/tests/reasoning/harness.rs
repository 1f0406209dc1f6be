//! A fresh database on either engine, and servers on it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use mcpvisor_test_support::{Client, Postgres, ToolResult};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Makes each function that takes a `&Database` into a test on each engine.
macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[test] fn $test() { super::$test(&crate::harness::Database::sqlite()) })*
        }
        mod postgres {
            $(#[test] fn $test() { super::$test(&crate::harness::Database::postgres()) })*
        }
    };
}
pub(crate) use on_both_engines;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);

pub enum Database<'a> {
    Sqlite(TempDir),
    Postgres(&'a Postgres, String),
}

impl<'a> Database<'a> {
    pub fn sqlite() -> Self {
        Self::Sqlite(tempfile::tempdir().unwrap())
    }

    pub fn postgres() -> Self {
        Self::on(&POSTGRES)
    }

    pub fn on(postgres: &'a Postgres) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        postgres.create_database(&name);
        Self::Postgres(postgres, name)
    }

    pub fn file(&self) -> PathBuf {
        let Self::Sqlite(folder) = self else { panic!("only SQLite has a file") };
        folder.path().join("reasoning.db")
    }

    pub fn server(&self) -> Server {
        match self {
            Self::Sqlite(folder) => {
                Server::start(command().env("MCPVISOR_DATA_DIR", folder.path()))
            }
            Self::Postgres(postgres, name) => {
                Server::start(command().env("DATABASE_URL", postgres.url(name)))
            }
        }
    }

    pub fn execute(&self, script: &str) {
        match self {
            Self::Sqlite(_) => {
                rusqlite::Connection::open(self.file()).unwrap().execute_batch(script).unwrap();
            }
            Self::Postgres(postgres, name) => drop(postgres.psql(name, script)),
        }
    }

    /// Changes with every write, even one that leaves a row's values as they were.
    pub fn state(&self) -> Vec<u8> {
        let Self::Postgres(postgres, name) = self else {
            let read =
                |ending| std::fs::read(self.file().with_extension(ending)).unwrap_or_default();
            return [read("db"), read("db-wal")].concat();
        };
        let every_row = "SELECT format('SELECT xmin, t FROM %I t', tablename) FROM pg_tables \
                         WHERE schemaname = 'public' ORDER BY 1 \\gexec";
        postgres.psql(name, every_row).into()
    }
}

pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mcpvisor-reasoning"));
    command.env_remove("DATABASE_URL").env_remove("MCPREASONING_PATH");
    command
}

/// Dropping it is a `kill -9`.
pub struct Server(pub Client);

impl Server {
    pub fn start(command: &mut Command) -> Self {
        Self(Client::start(command))
    }

    #[track_caller]
    pub fn ok(&mut self, tool: &str, arguments: Value) -> Value {
        let result = self.0.call(tool, arguments);
        assert!(!result.is_error, "{tool}: {}", result.text);
        assert_eq!(result.structured["success"], true);
        assert_eq!(body(&result), result.structured);
        result.structured
    }

    #[track_caller]
    pub fn fails(&mut self, tool: &str, arguments: Value, code: &str) -> Value {
        let result = self.0.call(tool, arguments);
        let error = body(&result);
        assert!(result.is_error && error["error"] == code, "{tool}: wanted {code}, got {error}");
        assert!(!text(&error["message"]).is_empty() && !text(&error["hint"]).is_empty());
        error
    }

    /// Stores a solution with `extra` arguments, and returns its id.
    pub fn store(&mut self, problem: &str, summary: &str, mut extra: Value) -> String {
        extra["problem_statement"] = problem.into();
        extra["solution_summary"] = summary.into();
        text(&self.ok("store_reasoning", extra)["reasoning_id"])
    }

    pub fn resolve(&mut self, problem: &str) -> Value {
        self.ok("resolve_reasoning", json!({"problem_statement": problem}))
    }

    /// The ids in a tool's `results`.
    pub fn ids(&mut self, tool: &str, arguments: Value) -> Vec<String> {
        column(&self.ok(tool, arguments)["results"], "reasoning_id")
    }

    pub fn create_task(&mut self, problem: &str) -> String {
        text(&self.ok("create_task", json!({"problem": problem}))["task_id"])
    }

    pub fn claim(&mut self, task: &str, agent: &str) -> String {
        text(&self.ok("claim_task", json!({"task_id": task, "agent_id": agent}))["execution_id"])
    }
}

pub fn body(result: &ToolResult) -> Value {
    serde_json::from_str(&result.text).unwrap()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}")).to_owned()
}

pub fn column(rows: &Value, name: &str) -> Vec<String> {
    rows.as_array().unwrap().iter().map(|row| text(&row[name])).collect()
}
