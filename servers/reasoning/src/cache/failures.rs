//! Warns of approaches that have failed before.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index::{self, Field};
use super::record::{Filter, Record};
use crate::db::{Time, Transaction};
use crate::error::Result;
use crate::input::{Label, Passage};
use crate::matching::{Statement, coverage};
use crate::ratio;

pub const MOST_WARNINGS: usize = 5;
const COMPARED: usize = 50;

/// A needless warning costs little, so this is far below what a hit needs.
const LEAST_RELEVANCE: f64 = 0.35;

/// The chance that an approach fails again when it has failed once, exactly as described.
const RECURRENCE: f64 = 0.9;
const HIGH_RISK: f64 = 0.7;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// What you are about to try, and to what end.
    approach_description: Passage,
    /// Rules out failures stored under another domain.
    #[serde(default)]
    domain: Label,
}

#[derive(Serialize, JsonSchema)]
pub struct Risk {
    /// "low" without warnings, otherwise "medium" or "high".
    risk_level: &'static str,
    /// From 0 to 1.
    risk_score: f64,
    warnings: Vec<Warning>,
}

#[derive(Serialize, JsonSchema)]
pub struct Warning {
    reasoning_id: String,
    problem_statement: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_approach: Option<String>,
    failure_type: Option<String>,
    failure_description: Option<String>,
    relevance: f64,
    created_at: Time,
}

impl Warning {
    /// Without the approach, which could be mistaken for an answer where one was asked for.
    pub fn new(record: Record, relevance: f64) -> Self {
        Self {
            reasoning_id: record.id,
            problem_statement: record.problem_statement,
            failed_approach: None,
            failure_type: record.failure_type,
            failure_description: record.failure_description,
            relevance: ratio::rounded(relevance),
            created_at: record.created_at,
        }
    }
}

pub fn check_failures(tx: &mut Transaction, arguments: Arguments) -> Result<Risk> {
    let asked = Statement::new(arguments.approach_description.trimmed());
    let filter =
        Filter { domain: arguments.domain.category(), or_no_domain: true, ..Filter::default() };
    let mut warnings: Vec<Warning> =
        index::candidates(tx, Field::Failure, &asked, &filter, COMPARED)?
            .into_iter()
            .map(|record| (relevance(&asked, &record), record))
            .filter(|(relevance, _)| *relevance >= LEAST_RELEVANCE)
            .map(|(relevance, record)| Warning {
                failed_approach: Some(record.solution_summary.clone()),
                ..Warning::new(record, relevance)
            })
            .collect();
    warnings.sort_by(|a, b| {
        b.relevance.total_cmp(&a.relevance).then(b.created_at.0.cmp(&a.created_at.0))
    });
    warnings.truncate(MOST_WARNINGS);

    let safety: f64 = warnings.iter().map(|w| 1.0 - RECURRENCE * w.relevance).product();
    let risk_score = ratio::rounded(1.0 - safety);
    let risk_level = match risk_score {
        _ if warnings.is_empty() => "low",
        HIGH_RISK.. => "high",
        _ => "medium",
    };
    Ok(Risk { risk_level, risk_score, warnings })
}

/// How much of the plan the failure mentions, or how much of the failed approach the plan does.
fn relevance(asked: &Statement, failure: &Record) -> f64 {
    let both_ways = [
        coverage(asked, &Statement::new(&failure.full_text())),
        coverage(&Statement::new(&failure.solution_summary), asked),
    ];
    let counts = |&(share, telling): &(f64, usize)| telling >= 2 || telling == 1 && share >= 0.8;
    both_ways.into_iter().filter(counts).map(|(share, _)| share).fold(0.0, f64::max)
}
