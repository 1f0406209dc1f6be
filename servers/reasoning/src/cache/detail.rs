//! One record in full, and where it came from.

use mcpvisor_kit::ToolError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::record::{Record, Summary};
use crate::db::{Time, Transaction, params};
use crate::error::Result;
use crate::input::Id;

/// The longest that a citation quotes a problem, in characters.
const QUOTED: usize = 200;

#[derive(Deserialize, JsonSchema)]
pub struct GetArguments {
    /// The reasoning_id.
    id: Id,
}

#[derive(Serialize, JsonSchema)]
pub struct Detail {
    #[serde(flatten)]
    summary: Summary,
    #[serde(skip_serializing_if = "Option::is_none")]
    solution_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failed_content: Option<String>,
    /// Every attempt at this problem, oldest first, including those stored as other records.
    attempts: Vec<Attempt>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
struct Attempt {
    reasoning_id: String,
    /// "success" or "failure".
    outcome: String,
    approach: String,
    failure_type: Option<String>,
    failure_description: Option<String>,
    agent_id: String,
    provider: Option<String>,
    model: Option<String>,
    tokens_used: Option<i64>,
    created_at: Time,
}

fn attempts(tx: &mut Transaction, record: &Record) -> Result<Vec<Attempt>> {
    tx.all(
        "SELECT r.id AS reasoning_id, \
         CASE r.solved WHEN 1 THEN 'success' ELSE 'failure' END AS outcome, \
         r.solution_summary AS approach, r.failure_type, r.failure_description, \
         a.agent_id, a.provider, a.model, a.tokens_used, a.created_at \
         FROM reasoning_records r JOIN reasoning_attempts a ON a.record = r.seq \
         WHERE r.problem_key = $1 AND COALESCE(r.domain, '') = $2 AND r.retracted_at IS NULL \
         ORDER BY a.seq",
        params![record.problem_key.as_str(), record.domain.as_deref().unwrap_or_default()],
    )
}

pub fn get(tx: &mut Transaction, arguments: GetArguments) -> Result<Detail> {
    let record = Record::find_standing(tx, arguments.id.trimmed())?;
    let sql = "SELECT solution_content FROM reasoning_records WHERE seq = $1";
    let content: Option<String> = tx.value(sql, params![record.seq])?;
    let (solution_content, failed_content) =
        if record.solved { (content, None) } else { (None, content) };
    let attempts = attempts(tx, &record)?;
    Ok(Detail { summary: record.into(), solution_content, failed_content, attempts })
}

#[derive(Deserialize, JsonSchema)]
pub struct ProvenanceArguments {
    /// The record to cite.
    reasoning_id: Id,
}

#[derive(Serialize, JsonSchema)]
pub struct Provenance {
    reasoning_id: String,
    agent_id: String,
    provider: Option<String>,
    model: Option<String>,
    created_at: Time,
    markdown_block: String,
    /// One line of plain text.
    compact: String,
}

pub fn provenance(tx: &mut Transaction, arguments: ProvenanceArguments) -> Result<Provenance> {
    let record = Record::find_standing(tx, arguments.reasoning_id.trimmed())?;
    let first = attempts(tx, &record)?.into_iter().find(|it| it.reasoning_id == record.id);
    let Attempt { agent_id, provider, model, created_at, .. } =
        first.ok_or_else(|| ToolError::internal("The record has lost its first attempt."))?;

    let engine: Vec<&str> = provider.iter().chain(&model).map(String::as_str).collect();
    let author = match engine.as_slice() {
        [] => one_line(&agent_id),
        engine => one_line(&format!("{agent_id} ({})", engine.join(" "))),
    };
    let (id, time) = (&record.id, String::from(created_at));
    let kind = if record.solved { "Solution" } else { "Failed approach" };
    let mut problem = one_line(&record.problem_statement);
    if let Some((cut, _)) = problem.char_indices().nth(QUOTED) {
        problem.replace_range(cut.., "…");
    }
    let markdown_block = format!(
        "> **{kind}** `{id}`\n>\n> - Problem: {}\n> - Stored by: {}\n> - Stored at: {time}\n\
         > - Attempts at this problem: {}, of which {} succeeded",
        code_span(&problem),
        code_span(&author),
        record.attempts,
        record.successes,
    );
    let compact = format!("{kind} {id}, stored by {author} at {time}");
    Ok(Provenance {
        reasoning_id: record.id,
        agent_id,
        provider,
        model,
        created_at,
        markdown_block,
        compact,
    })
}

fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// Markdown shows a code span as it is, links and HTML included.
fn code_span(line: &str) -> String {
    let longest = line.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{line}{pad}{fence}")
}
