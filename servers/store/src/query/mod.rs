//! Runs a query in either language, within its limits.

mod answer;
mod budget;
mod workers;

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use answer::Answer;
pub(crate) use answer::unique_name;
pub(crate) use budget::Budget;
pub use budget::Cancel;
pub(crate) use workers::on_worker;

use crate::error::{Error, Result};
use crate::json::Object;
use crate::limits;
use crate::storage::View;
use crate::{cypher, sql};

#[derive(Debug, Default, Clone, Copy, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    #[default]
    #[serde(alias = "Cypher", alias = "CYPHER")]
    Cypher,
    #[serde(alias = "SQL")]
    Sql,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Request {
    /// One read-only statement.
    pub query: String,
    #[serde(default)]
    pub language: Language,
    /// Values for `$name` in either language, or `:name` in SQL. For SQL's `?`, name them "1", "2".
    #[serde(default, deserialize_with = "named_or_positional")]
    pub parameters: Object,
    /// The most rows to return. Default 1000.
    #[schemars(range(min = 1, max = limits::ROWS))]
    pub max_rows: Option<usize>,
    /// Default 30000.
    #[schemars(range(min = 1, max = limits::TIMEOUT.as_millis() as u64))]
    pub timeout_ms: Option<usize>,
    /// Return the plan instead of running the query.
    #[serde(default)]
    pub explain: bool,
}

fn named_or_positional<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Object, D::Error> {
    match Value::deserialize(input)? {
        Value::Object(named) => Ok(named),
        Value::Array(values) => Ok((1..).map(|at: usize| at.to_string()).zip(values).collect()),
        _ => Err(serde::de::Error::custom("expected an object of names and values")),
    }
}

/// An optional argument that must lie between 1 and `most`.
pub(crate) fn bounded(
    field: &str,
    given: Option<usize>,
    default: usize,
    most: usize,
) -> Result<usize> {
    match given.unwrap_or(default) {
        value if (1..=most).contains(&value) => Ok(value),
        value => {
            let hint = format!("Use a number from 1 to {most}, or leave it out for {default}.");
            Err(Error::invalid(field, format!("{value} is out of range"), hint))
        }
    }
}

/// Blocks until the query ends, is cancelled or reaches a limit. A deep query needs the stack
/// that `on_worker` gives.
pub fn run(view: View, request: &Request, cancel: &Cancel) -> Result<Answer> {
    let max_rows = bounded("max_rows", request.max_rows, limits::DEFAULT_ROWS, limits::ROWS)?;
    let [default, most] = [limits::DEFAULT_TIMEOUT, limits::TIMEOUT].map(|it| it.as_millis() as _);
    let timeout = bounded("timeout_ms", request.timeout_ms, default, most)?;
    check_text(&request.query)?;
    let budget = Budget::start(Duration::from_millis(timeout as u64), cancel.clone());
    let answer = Answer::new(max_rows);
    match request.language {
        Language::Cypher => cypher::run(&view, request, &budget, answer),
        Language::Sql => sql::run(view, request, &budget, answer),
    }
}

fn check_text(query: &str) -> Result<()> {
    if query.len() > limits::QUERY_BYTES {
        let (size, limit) = (query.len(), limits::QUERY_BYTES);
        let message = format!("The query has {size} bytes, and the limit is {limit}.");
        return Err(Error::new("too_large", message, "Pass long lists and texts in `parameters`."));
    }
    let problem = if query.trim().is_empty() {
        "it is empty"
    } else if query.contains('\0') {
        "it contains a NUL character"
    } else {
        return Ok(());
    };
    Err(Error::invalid("query", problem, "The resource examples://queries has queries to try."))
}
