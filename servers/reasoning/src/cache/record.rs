//! A stored solution or failure, and the form in which lists show it.

use mcpvisor_kit::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::db::{self, Param, Time, Transaction, params};
use crate::error::{Code, Result};
use crate::{ids, ratio};

/// All of a record but its `solution_content`, which can be long.
#[derive(Deserialize)]
pub struct Record {
    pub seq: i64,
    pub id: String,
    pub problem_key: String,
    pub domain: Option<String>,
    pub difficulty: Option<String>,
    #[serde(deserialize_with = "db::flag")]
    pub solved: bool,
    pub successes: i64,
    pub attempts: i64,
    pub created_at: Time,
    pub retracted_at: Option<Time>,
    #[serde(deserialize_with = "db::list")]
    pub tags: Vec<String>,
    pub problem_statement: String,
    /// For a failure, what was tried.
    pub solution_summary: String,
    #[serde(deserialize_with = "db::list")]
    pub key_insights: Vec<String>,
    pub failure_type: Option<String>,
    pub failure_description: Option<String>,
    pub retraction_reason: Option<String>,
}

impl Record {
    /// The records `r` that meet `condition`, which may end in an order and a limit.
    pub fn select(tx: &mut Transaction, condition: &str, params: &[Param]) -> Result<Vec<Self>> {
        let sql = format!(
            "SELECT seq, id, problem_key, domain, difficulty, solved, successes, attempts, \
             created_at, retracted_at, tags, problem_statement, solution_summary, key_insights, \
             failure_type, failure_description, retraction_reason \
             FROM reasoning_records r WHERE {condition}"
        );
        tx.all(&sql, params)
    }

    /// Retracted or not.
    pub fn find(tx: &mut Transaction, id: &str) -> Result<Self> {
        Self::select(tx, "id = $1", params![id])?
            .pop()
            .ok_or_else(|| not_found(format!("No record has the id {id:?}.")))
    }

    pub fn find_standing(tx: &mut Transaction, id: &str) -> Result<Self> {
        let record = Self::find(tx, id)?;
        let Some(time) = record.retracted_at else { return Ok(record) };
        let message = format!("The record {id} was retracted at {}.", String::from(time));
        Err(not_found(message).with("retracted", true).with("reason", record.retraction_reason))
    }

    /// Everything but the problem: what was done, and what came of it.
    pub fn notes(&self) -> String {
        let failure = self.failure_type.iter().chain(&self.failure_description);
        let rest = failure.chain(&self.key_insights).chain(&self.tags).chain(&self.domain);
        rest.fold(self.solution_summary.clone(), |notes, note| notes + "\n" + note)
    }

    pub fn full_text(&self) -> String {
        format!("{}\n{}", self.problem_statement, self.notes())
    }
}

fn not_found(message: String) -> ToolError {
    Code::ReasoningNotFound.error(message, "Take a reasoning_id from search_reasoning.")
}

/// The same for statements that differ only in case, spacing and closing punctuation.
pub fn problem_key(statement: &str) -> String {
    let statement = statement.to_lowercase();
    ids::derived("", statement.trim_end_matches(['.', '?', ' ']).split_whitespace())
}

/// What a search is narrowed to.
#[derive(Default)]
pub struct Filter {
    pub domain: Option<String>,
    /// Whether a record without a domain belongs to every domain.
    pub or_no_domain: bool,
    pub difficulty: Option<String>,
    pub min_success_rate: f64,
}

impl Filter {
    /// A condition on the records `r`, which leaves `$1` to its caller. It excludes retracted ones.
    pub const SQL: &str = "r.retracted_at IS NULL \
        AND ($2 IS NULL OR r.domain = $2 OR ($3 = 1 AND r.domain IS NULL)) \
        AND ($4 IS NULL OR r.difficulty = $4) \
        AND ($5 <= 0 OR r.successes * 1000 >= $5 * r.attempts - r.attempts / 2)";

    pub fn params(&self, first: impl Into<Param>) -> [Param; 5] {
        // In thousandths, and rounded as `success_rate` is shown.
        let rate = (self.min_success_rate * 1000.0).round() as i64;
        let (domain, difficulty) = (self.domain.clone(), self.difficulty.clone());
        [first.into(), domain.into(), self.or_no_domain.into(), difficulty.into(), rate.into()]
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Summary {
    reasoning_id: String,
    /// The same as reasoning_id.
    id: String,
    problem_statement: String,
    /// False for a failed approach.
    has_solution: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    solution_summary: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure_description: Option<String>,
    key_insights: Vec<String>,
    tags: Vec<String>,
    domain: Option<String>,
    difficulty: Option<String>,
    /// Of all attempts at this problem, from 0 to 1.
    success_rate: f64,
    total_attempts: i64,
    created_at: Time,
}

impl From<Record> for Summary {
    fn from(record: Record) -> Self {
        Self {
            reasoning_id: record.id.clone(),
            id: record.id,
            problem_statement: record.problem_statement,
            has_solution: record.solved,
            solution_summary: record.solved.then_some(record.solution_summary),
            failure_type: record.failure_type,
            failure_description: record.failure_description,
            key_insights: record.key_insights,
            tags: record.tags,
            domain: record.domain,
            difficulty: record.difficulty,
            success_rate: ratio::of(record.successes, record.attempts),
            total_attempts: record.attempts,
            created_at: record.created_at,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Results<T> {
    pub results: Vec<T>,
}
