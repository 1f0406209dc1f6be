//! Answers a problem from the cache, or says why it cannot.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::failures::{MOST_WARNINGS, Warning};
use super::index::{self, Field};
use super::record::{Filter, Record, problem_key};
use crate::db::{Transaction, params};
use crate::error::Result;
use crate::input::{Label, Problem};
use crate::matching::{Comparison, Statement, compare};
use crate::ratio;

/// How many of the index's best candidates are compared in full.
const COMPARED: usize = 12;

const BYTES_PER_TOKEN: i64 = 4;

/// Working a solution out is taken to cost this many times the tokens of writing it down.
const EFFORT_FACTOR: i64 = 3;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// The problem in a sentence or two, naming the tools, versions and errors that set it apart.
    problem_statement: Problem,
    /// Rules out solutions stored under another domain.
    #[serde(default)]
    domain: Label,
    /// Chooses between equally good solutions.
    #[serde(default)]
    difficulty: Label,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolution {
    hit: bool,
    #[serde(flatten)]
    solution: Option<Solution>,
    #[serde(flatten)]
    miss: Option<Miss>,
    /// Approaches that have failed on this problem.
    warnings: Vec<Warning>,
}

#[derive(Serialize, JsonSchema)]
struct Solution {
    reasoning_id: String,
    /// The same as reasoning_id.
    reasoning_object_id: String,
    /// The problem as it was stored.
    problem_statement: String,
    solution_summary: String,
    key_insights: Vec<String>,
    similarity: f64,
    success_rate: f64,
    estimated_token_savings: i64,
    /// "recorded" if the savings are the stored tokens_used, or else "estimated".
    token_savings_basis: &'static str,
}

#[derive(Serialize, JsonSchema)]
struct Miss {
    /// "no_match", "near_miss" or "only_failures".
    reason: &'static str,
    message: String,
}

pub fn resolve(tx: &mut Transaction, arguments: Arguments) -> Result<Resolution> {
    let text = arguments.problem_statement.trimmed();
    let (asked, key) = (Statement::new(text), problem_key(text));
    let filter =
        Filter { domain: arguments.domain.category(), or_no_domain: true, ..Filter::default() };

    let verbatim = format!(
        "problem_key = $1 AND {} ORDER BY solved DESC, seq DESC LIMIT {COMPARED}",
        Filter::SQL
    );
    let mut records = Record::select(tx, &verbatim, &filter.params(key.as_str()))?;
    if !records.iter().any(|record| record.solved) {
        records.extend(index::candidates(tx, Field::SolvedProblem, &asked, &filter, COMPARED)?);
    }
    records.extend(index::candidates(tx, Field::Failure, &asked, &filter, COMPARED)?);
    records.sort_by_key(|record| -record.seq);
    records.dedup_by_key(|record| record.seq);

    let judge = |record: Record| match record.problem_key == key {
        true => (Comparison { similarity: 1.0, conflict: None }, record),
        false => (compare(&asked, &Statement::new(&record.problem_statement)), record),
    };
    let mut alike: Vec<_> = records.into_iter().map(judge).filter(|(c, _)| c.is_alike()).collect();
    let difficulty = arguments.difficulty.category();
    let fits = |record: &Record| difficulty.is_some() && record.difficulty == difficulty;
    // The sort is stable, so the newest of equals stays first.
    alike.sort_by(|(a, x), (b, y)| {
        b.similarity.total_cmp(&a.similarity).then(fits(y).cmp(&fits(x)))
    });

    let (same, near): (Vec<_>, Vec<_>) = alike.into_iter().partition(|(c, _)| c.is_same_problem());
    let (solved, failed): (Vec<_>, Vec<_>) = same.into_iter().partition(|(_, r)| r.solved);
    let warning = |(c, record): (Comparison, Record)| Warning::new(record, c.similarity);
    let warnings: Vec<_> = failed.into_iter().take(MOST_WARNINGS).map(warning).collect();
    let solution = solved.into_iter().next().map(|(c, record)| serve(tx, record, c.similarity));
    let solution = solution.transpose()?;
    let conflict = near.into_iter().find_map(|(comparison, _)| comparison.conflict);
    let miss = solution.is_none().then(|| explain_miss(!warnings.is_empty(), conflict));
    Ok(Resolution { hit: solution.is_some(), solution, miss, warnings })
}

fn serve(tx: &mut Transaction, record: Record, similarity: f64) -> Result<Solution> {
    let sql = "SELECT tokens_used FROM reasoning_attempts \
               WHERE record = $1 AND tokens_used IS NOT NULL ORDER BY seq LIMIT 1";
    let (estimated_token_savings, token_savings_basis) = match tx.value(sql, params![record.seq])? {
        Some(recorded) => (recorded, "recorded"),
        None => (estimate_tokens(tx, &record)?, "estimated"),
    };
    Ok(Solution {
        reasoning_id: record.id.clone(),
        reasoning_object_id: record.id,
        problem_statement: record.problem_statement,
        solution_summary: record.solution_summary,
        key_insights: record.key_insights,
        similarity: ratio::rounded(similarity),
        success_rate: ratio::of(record.successes, record.attempts),
        estimated_token_savings,
        token_savings_basis,
    })
}

fn estimate_tokens(tx: &mut Transaction, record: &Record) -> Result<i64> {
    let sql = "SELECT CAST(COALESCE(octet_length(solution_content), 0) AS BIGINT) \
               FROM reasoning_records WHERE seq = $1";
    let content: i64 = tx.value(sql, params![record.seq])?;
    let rest: usize =
        record.key_insights.iter().chain([&record.solution_summary]).map(String::len).sum();
    Ok(EFFORT_FACTOR * ((content + rest as i64 + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN))
}

fn explain_miss(has_failures: bool, conflict: Option<String>) -> Miss {
    let (reason, finding) = match conflict {
        _ if has_failures => (
            "only_failures",
            "Only failed attempts at this problem are stored; see warnings.".into(),
        ),
        Some(conflict) => ("near_miss", format!("The closest stored problem differs: {conflict}.")),
        None => ("no_match", "No stored problem is close enough.".into()),
    };
    let message = format!(
        "{finding} search_reasoning finds related problems. Once you have solved this one, call \
         store_reasoning."
    );
    Miss { reason, message }
}
