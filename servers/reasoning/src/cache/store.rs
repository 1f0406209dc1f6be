//! Adds and retracts records.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::index;
use super::record::{Record, problem_key};
use crate::db::{Time, Transaction, params};
use crate::error::Result;
use crate::ids;
use crate::input::{
    ANONYMOUS, Attachment, Id, Insights, Label, Note, Passage, Problem, Tags, Tokens,
};

#[derive(Deserialize, JsonSchema)]
pub struct StoreArguments {
    /// The problem in a sentence or two, naming the tools, versions and errors that set it apart.
    problem_statement: Problem,
    /// The solution in brief. For a failure, what was tried.
    solution_summary: Passage,
    /// The whole solution, such as code or steps.
    #[serde(default)]
    solution_content: Attachment,
    /// What the next agent should know first.
    #[serde(default)]
    key_insights: Insights,
    /// Keywords to find it by.
    #[serde(default)]
    tags: Tags,
    /// The field, such as "devops" or "database".
    #[serde(default)]
    domain: Label,
    /// Such as "beginner", "intermediate" or "advanced".
    #[serde(default)]
    difficulty: Label,
    /// Your name.
    #[serde(default)]
    agent_id: Label,
    /// Who runs your model.
    #[serde(default)]
    provider: Label,
    /// Your model.
    #[serde(default)]
    model: Label,
    /// What solving it cost, which a later hit reports as saved.
    tokens_used: Option<Tokens>,
    /// Only for an approach that failed: the kind of failure, such as "timeout" or "data_loss".
    #[serde(default)]
    failure_type: Label,
    /// Only for an approach that failed: what went wrong.
    #[serde(default)]
    failure_description: Note,
}

impl StoreArguments {
    /// Made from what a record says, and not from who says it or how it is labelled.
    fn id(&self) -> String {
        let domain = self.domain.category().unwrap_or_default();
        let parts = [
            self.problem_statement.trimmed(),
            self.solution_summary.trimmed(),
            self.solution_content.trimmed(),
            &domain,
            self.failure_type.trimmed(),
            self.failure_description.trimmed(),
        ];
        ids::derived(
            "rsn_",
            parts.into_iter().chain(self.key_insights.0.iter().map(String::as_str)),
        )
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Stored {
    reasoning_id: String,
    /// False if this content was there already.
    created: bool,
    /// False if it was stored as a failure.
    has_solution: bool,
    /// True if this very content has been retracted. It stays so.
    retracted: bool,
}

pub fn store(tx: &mut Transaction, arguments: StoreArguments) -> Result<Stored> {
    let (id, now) = (arguments.id(), tx.now()?);
    let created = insert(tx, &id, &arguments, now)?;
    let mut record = Record::find(tx, &id)?;
    let retracted = record.retracted_at.is_some();
    if !retracted {
        let tags = arguments.tags.added_to(record.tags.clone());
        let difficulty = record.difficulty.clone().or(arguments.difficulty.category());
        if created || tags != record.tags || difficulty != record.difficulty {
            let sql = "UPDATE reasoning_records SET tags = $2, difficulty = $3 WHERE seq = $1";
            tx.execute(sql, params![record.seq, tags.as_slice(), difficulty])?;
            record.tags = tags;
            index::add(tx, &record)?;
        }
        if add_attempt(tx, &record, &arguments, now)? {
            recount(tx, &record)?;
        }
    }
    Ok(Stored { reasoning_id: id, created, has_solution: record.solved, retracted })
}

/// Returns whether the record is new.
fn insert(tx: &mut Transaction, id: &str, arguments: &StoreArguments, now: Time) -> Result<bool> {
    let failure = (arguments.failure_type.given(), arguments.failure_description.given());
    let seq: Option<i64> = tx.value(
        "INSERT INTO reasoning_records (id, problem_key, domain, solved, created_at, tags, terms, \
         problem_statement, solution_summary, key_insights, failure_type, failure_description, \
         solution_content) VALUES ($1, $2, $3, $4, $5, '[]', '', $6, $7, $8, $9, $10, $11) \
         ON CONFLICT DO NOTHING RETURNING seq",
        params![
            id,
            problem_key(arguments.problem_statement.trimmed()),
            arguments.domain.category(),
            failure == (None, None),
            now,
            arguments.problem_statement.trimmed(),
            arguments.solution_summary.trimmed(),
            arguments.key_insights.0.as_slice(),
            failure.0,
            failure.1,
            arguments.solution_content.verbatim(),
        ],
    )?;
    Ok(seq.is_some())
}

/// Returns whether anything changed.
fn add_attempt(
    tx: &mut Transaction,
    record: &Record,
    arguments: &StoreArguments,
    now: Time,
) -> Result<bool> {
    let seq: Option<i64> = tx.value(
        "INSERT INTO reasoning_attempts (record, agent_id, provider, model, tokens_used, \
         created_at) VALUES ($1, $2, $3, $4, $5, $6) \
         ON CONFLICT (record, agent_id, COALESCE(provider, ''), COALESCE(model, '')) \
         DO UPDATE SET tokens_used = $5 \
         WHERE reasoning_attempts.tokens_used IS NULL AND $5 IS NOT NULL RETURNING seq",
        params![
            record.seq,
            arguments.agent_id.given().unwrap_or(ANONYMOUS),
            arguments.provider.given(),
            arguments.model.given(),
            arguments.tokens_used.map(|tokens| tokens.0),
            now,
        ],
    )?;
    Ok(seq.is_some())
}

/// Brings the success rate of every record of this problem up to date.
fn recount(tx: &mut Transaction, record: &Record) -> Result<()> {
    tx.execute(
        "UPDATE reasoning_records SET (successes, attempts) = ( \
             SELECT COALESCE(sum(r.solved), 0), count(*) \
             FROM reasoning_records r JOIN reasoning_attempts a ON a.record = r.seq \
             WHERE r.problem_key = $1 AND COALESCE(r.domain, '') = $2 AND r.retracted_at IS NULL) \
         WHERE problem_key = $1 AND COALESCE(domain, '') = $2",
        params![record.problem_key.as_str(), record.domain.as_deref().unwrap_or_default()],
    )
}

#[derive(Deserialize, JsonSchema)]
pub struct RetractArguments {
    /// The reasoning_id.
    id: Id,
    /// What is wrong with it.
    #[serde(default)]
    reason: Note,
}

#[derive(Serialize, JsonSchema)]
pub struct Retracted {
    reasoning_id: String,
    retracted: bool,
    retracted_at: Time,
}

pub fn retract(tx: &mut Transaction, arguments: RetractArguments) -> Result<Retracted> {
    let record = Record::find(tx, arguments.id.trimmed())?;
    let retracted_at = match record.retracted_at {
        Some(earlier) => earlier,
        None => {
            let now = tx.now()?;
            tx.execute(
                "UPDATE reasoning_records SET retracted_at = $2, retraction_reason = $3 \
                 WHERE seq = $1",
                params![record.seq, now, arguments.reason.given()],
            )?;
            recount(tx, &record)?;
            now
        }
    };
    Ok(Retracted { reasoning_id: record.id, retracted: true, retracted_at })
}
