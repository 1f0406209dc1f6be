//! The five tools: what they take, and what they do with a session.

use std::sync::LazyLock;
use std::time::Instant;

use mcpvisor_kit::{Effect, ToolResult, blocking, parse_arguments, success_with_text, tool};
use rmcp::model::{JsonObject, Tool};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::dialect::Dialect;
use crate::error::{Result, ToolError};
use crate::guard::{self, Analysis};
use crate::policy::{self, Policy, ResultMask, Snapshot};
use crate::provider::Session;
use crate::rows::{Rows, Truncation, display};
use crate::schema::{self, Description, TableList};

#[derive(Deserialize, JsonSchema)]
struct ListTables {
    /// Only names that match this glob, such as `order*` or `sales.*`.
    pattern: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct DescribeTable {
    /// A table or view, as `name` or `schema.name`.
    table: String,
}

#[derive(Deserialize, JsonSchema)]
struct RunQuery {
    /// One SELECT or WITH statement, of up to 20,000 characters.
    sql: String,
    /// The most rows to return. A number above the server's limit is capped.
    #[serde(default = "rows::<100>")]
    #[schemars(range(min = 1))]
    max_rows: u64,
}

#[derive(Deserialize, JsonSchema)]
struct SampleRows {
    /// A table or view, as `name` or `schema.name`.
    table: String,
    /// How many rows to return. A number above the server's limit is capped.
    #[serde(default = "rows::<5>")]
    #[schemars(range(min = 1))]
    n: u64,
}

#[derive(Deserialize, JsonSchema)]
struct ExplainQuery {
    /// One SELECT or WITH statement. It is planned, not run.
    sql: String,
}

fn rows<const COUNT: u64>() -> u64 {
    COUNT
}

#[derive(Serialize, JsonSchema)]
struct QueryResult {
    columns: Vec<String>,
    /// An array for each row. Decimals and integers beyond 2^53 are strings, to stay exact.
    rows: Vec<Vec<Value>>,
    /// Whether the query has more rows than these.
    truncated: bool,
}

#[derive(Serialize, JsonSchema)]
struct Plan {
    plan: String,
    truncated: bool,
}

pub static DEFINITIONS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    vec![
        tool::<ListTables, TableList>(
            "list_tables",
            "List the database's tables and views with their row counts, and name its SQL \
             dialect. Start here.",
            Effect::ReadOnly,
        ),
        tool::<DescribeTable, Description>(
            "describe_table",
            "Show a table's columns with type, nullability and default, and its primary key, \
             foreign keys and indexes.",
            Effect::ReadOnly,
        ),
        tool::<RunQuery, QueryResult>(
            "run_query",
            "Run one read-only SELECT or WITH statement in the database's dialect. Values are cut \
             at 200 characters and the result at about 50,000, so aggregate and filter in SQL.",
            Effect::ReadOnly,
        ),
        tool::<SampleRows, QueryResult>(
            "sample_rows",
            "Show the first rows of a table or view, to see what its values look like.",
            Effect::ReadOnly,
        ),
        tool::<ExplainQuery, Plan>(
            "explain_query",
            "Show the database's plan for a SELECT or WITH statement, without running it.",
            Effect::ReadOnly,
        ),
    ]
});

/// A call whose arguments are valid and whose SQL has passed the guard.
pub enum Request {
    List { pattern: String },
    Describe { table: String },
    Query { query: Analysis, limit: RowLimit },
    Sample { table: String, limit: RowLimit },
    Explain { query: Analysis },
}

#[derive(Clone, Copy)]
pub struct RowLimit {
    rows: usize,
    /// Whether asking for more would not help.
    is_maximum: bool,
}

impl RowLimit {
    fn new(argument: &str, wanted: u64, maximum: usize) -> Result<Self> {
        if wanted == 0 {
            return Err(ToolError::invalid(argument, "it is 0", "Ask for 1 row or more."));
        }
        let rows = usize::try_from(wanted).unwrap_or(maximum).min(maximum);
        Ok(Self { rows, is_maximum: rows == maximum })
    }
}

impl Request {
    /// `name` is one of [`DEFINITIONS`].
    pub async fn parse(
        name: &str,
        arguments: Option<JsonObject>,
        dialect: Dialect,
        max_rows: usize,
    ) -> Result<Self> {
        Ok(match name {
            "list_tables" => {
                let ListTables { pattern } = parse_arguments(arguments)?;
                Self::List { pattern: pattern.filter(|it| !it.is_empty()).unwrap_or("*".into()) }
            }
            "describe_table" => {
                Self::Describe { table: parse_arguments::<DescribeTable>(arguments)?.table }
            }
            "sample_rows" => {
                let SampleRows { table, n } = parse_arguments(arguments)?;
                Self::Sample { table, limit: RowLimit::new("n", n, max_rows)? }
            }
            "explain_query" => {
                let ExplainQuery { sql } = parse_arguments(arguments)?;
                Self::Explain { query: analyse(sql, dialect).await? }
            }
            _ => {
                let RunQuery { sql, max_rows: wanted } = parse_arguments(arguments)?;
                let limit = RowLimit::new("max_rows", wanted, max_rows)?;
                Self::Query { query: analyse(sql, dialect).await?, limit }
            }
        })
    }

    pub async fn perform(self, session: &mut Session, policy: &Policy) -> ToolResult {
        match self {
            Self::List { pattern } => {
                let list = schema::list(session, policy, &pattern).await?;
                success_with_text(list.to_markdown(), &list)
            }
            Self::Describe { table } => {
                let table = schema::find(session, policy, &table).await?;
                let description = schema::describe(session, policy, table).await?;
                success_with_text(description.to_markdown(), &description)
            }
            Self::Query { query, limit } => run(session, policy, &query, limit).await,
            Self::Sample { table, limit } => {
                let table = schema::find(session, policy, &table).await?;
                let sql = session.dialect().first_rows(&table.schema, &table.name, limit.rows);
                let query = analyse(sql, session.dialect()).await?;
                run(session, policy, &query, limit).await
            }
            Self::Explain { query } => explain(session, policy, &query).await,
        }
    }
}

async fn analyse(sql: String, dialect: Dialect) -> Result<Analysis> {
    blocking(move || guard::analyse(&sql, dialect)).await
}

/// The checks that need the catalog, made in the transaction that then runs the query.
async fn admit(session: &mut Session, policy: &Policy, query: &Analysis) -> Result<ResultMask> {
    let mut mask = ResultMask::default();
    if policy.is_active() {
        let names = query.outline.sources.iter().filter_map(|source| source.name.last().cloned());
        let snapshot = Snapshot::load(session, names.collect()).await?;
        let (policy, query) = (policy.clone(), query.clone());
        mask = blocking(move || policy::check(&policy, &snapshot, &query)).await?;
    }
    session.vet(query, policy.is_active()).await?;
    Ok(mask)
}

async fn run(
    session: &mut Session,
    policy: &Policy,
    query: &Analysis,
    limit: RowLimit,
) -> ToolResult {
    let mask = admit(session, policy, query).await?;
    let started = Instant::now();
    let result = session.stream(&query.sql, Rows::limited(limit.rows, mask)).await?;
    let (count, elapsed) = (result.rows.len(), started.elapsed().as_millis());
    let truncated = result.truncation.is_some();
    let advice = match result.truncation {
        None => "",
        Some(Truncation::Rows) if limit.is_maximum => {
            "\nThere are more rows than the server's limit. Filter with WHERE, aggregate, or page \
             with ORDER BY."
        }
        Some(Truncation::Rows) => {
            "\nThere are more rows. Raise max_rows, filter with WHERE, or aggregate."
        }
        Some(Truncation::Size) => {
            "\nThe result reached the limit of about 50,000 characters. Select fewer columns, \
             filter with WHERE, or aggregate."
        }
    };
    let noun = if count == 1 { "row" } else { "rows" };
    let note = if truncated { " (truncated)" } else { "" };
    let text = format!("{count} {noun}{note} in {elapsed} ms.\n\n{}{advice}", result.to_markdown());
    success_with_text(text, &QueryResult { columns: result.columns, rows: result.rows, truncated })
}

async fn explain(session: &mut Session, policy: &Policy, query: &Analysis) -> ToolResult {
    admit(session, policy, query).await?;
    let result = session.explain(&query.sql).await?;
    let lines: Vec<_> = result.rows.iter().filter_map(|row| row.first()).map(display).collect();
    let plan = lines.join("\n").replace(|c: char| c.is_control() && c != '\n', " ");
    let truncated = result.truncation.is_some();
    // No run of backticks in a name or literal may close the fence.
    let longest_run = plan.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let note = if truncated { "\nThe plan is truncated." } else { "" };
    success_with_text(format!("{fence}\n{plan}\n{fence}{note}"), &Plan { plan, truncated })
}
