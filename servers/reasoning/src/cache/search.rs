//! Ranks records by how much they have to do with a problem.

use mcpvisor_kit::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index::{self, Field};
use super::record::{Filter, Record, Results, Summary};
use crate::db::Transaction;
use crate::error::Result;
use crate::input::{Label, Limit, Passage, limit_or};
use crate::matching::{Statement, compare, coverage};
use crate::ratio;

/// The index's order is rough, so this many more than were asked for are compared.
const SPARE_CANDIDATES: usize = 25;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// A problem or some keywords, as plain text.
    problem_statement: Passage,
    /// Only records of this domain.
    #[serde(default)]
    domain: Label,
    /// Only records of this difficulty.
    #[serde(default)]
    difficulty: Label,
    /// Only problems where at least this share of the attempts succeeded.
    #[schemars(range(min = 0, max = 1))]
    min_success_rate: Option<f64>,
    /// True for solutions only, false for failures only.
    has_solution: Option<bool>,
    /// How many to return; 5 by default.
    limit: Option<Limit>,
}

#[derive(Serialize, JsonSchema)]
pub struct Found {
    /// Relevance, from 0 to 1.
    score: f64,
    #[serde(flatten)]
    summary: Summary,
}

pub fn search(tx: &mut Transaction, arguments: Arguments) -> Result<Results<Found>> {
    let min_success_rate = arguments.min_success_rate.unwrap_or(0.0);
    if !(0.0..=1.0).contains(&min_success_rate) {
        let hint = "Give it as a fraction, such as 0.8 for 80%.";
        return Err(ToolError::invalid("min_success_rate", "expected a number from 0 to 1", hint));
    }
    let (domain, difficulty) = (arguments.domain.category(), arguments.difficulty.category());
    let filter = Filter { domain, or_no_domain: false, difficulty, min_success_rate };
    let fields: &[Field] = match arguments.has_solution {
        Some(true) => &[Field::SolvedProblem, Field::SolutionNotes],
        Some(false) => &[Field::Failure],
        None => &[Field::SolvedProblem, Field::SolutionNotes, Field::Failure],
    };
    let asked = Statement::new(arguments.problem_statement.trimmed());
    let limit = limit_or(arguments.limit, 5) as usize;

    let mut records = Vec::new();
    for &field in fields {
        records.extend(index::candidates(tx, field, &asked, &filter, limit + SPARE_CANDIDATES)?);
    }
    // Among equals, solutions come first and then the newest.
    records.sort_by_key(|record| (!record.solved, -record.seq));
    records.dedup_by_key(|record| record.seq);
    let found = |record| Some(Found { score: score(&asked, &record)?, summary: record.into() });
    let mut results: Vec<Found> = records.into_iter().filter_map(found).collect();
    results.sort_by(|a, b| b.score.total_cmp(&a.score));
    results.truncate(limit);
    Ok(Results { results })
}

/// `None` if a few common words are all that they share.
fn score(asked: &Statement, record: &Record) -> Option<f64> {
    let (mentioned, telling) = coverage(asked, &Statement::new(&record.full_text()));
    let comparison = compare(asked, &Statement::new(&record.problem_statement));
    let likeness = comparison.similarity * if comparison.conflict.is_some() { 0.7 } else { 1.0 };
    (telling > 0 || mentioned == 1.0).then(|| ratio::rounded(0.6 * likeness + 0.4 * mentioned))
}
