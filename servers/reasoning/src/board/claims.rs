//! Claims and their results. Writers take turns, so no claim slips in between a check and its write.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tasks::{State, Status};
use crate::db::{Time, Transaction, params};
use crate::error::{Code, Result};
use crate::ids;
use crate::input::{ANONYMOUS, Document, Id, Label, Tokens};

const CLAIM_MILLISECONDS: i64 = 7 * 24 * 60 * 60 * 1000;

/// Who a claimant without an `agent_id` is taken to be.
static THIS_PROCESS: LazyLock<Result<String>> = LazyLock::new(|| ids::random(""));

#[derive(Deserialize)]
struct Execution {
    id: String,
    task_id: String,
    agent_id: String,
    process: Option<String>,
    claimed_at: Time,
    result: Option<String>,
}

impl Execution {
    fn find(tx: &mut Transaction, id: Option<&str>) -> Result<Option<Self>> {
        tx.first(
            "SELECT e.id, t.id AS task_id, e.agent_id, e.process, e.claimed_at, e.result \
             FROM reasoning_executions e JOIN reasoning_tasks t ON t.seq = e.task WHERE e.id = $1",
            params![id],
        )
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct ClaimArguments {
    /// From list_open_tasks.
    task_id: Id,
    /// A name that no other agent uses. Without it, all callers of this server count as one agent.
    #[serde(default)]
    agent_id: Label,
}

#[derive(Serialize, JsonSchema)]
pub struct Claim {
    execution_id: String,
    task_id: String,
    claimed_at: Time,
    expires_at: Time,
}

pub fn claim(tx: &mut Transaction, arguments: ClaimArguments) -> Result<Claim> {
    let task_id = arguments.task_id.trimmed().to_owned();
    let (task, now) = (State::find(tx, &task_id)?, tx.now()?);
    let agent_id = arguments.agent_id.given().unwrap_or(ANONYMOUS);
    let process = (agent_id == ANONYMOUS).then(|| THIS_PROCESS.clone()).transpose()?;
    let not_open = |why: String| {
        let hint = "Choose another from list_open_tasks.";
        Code::TaskNotOpen.error(format!("The task {task_id} {why}."), hint)
    };
    let (execution_id, claimed_at, expires_at) = match task.status(now) {
        Status::Completed => return Err(not_open("is completed".into())),
        Status::Claimed => {
            let until = String::from(task.claimed_until);
            let own = Execution::find(tx, task.execution_id.as_deref())?
                .filter(|held| held.agent_id == agent_id && held.process == process)
                .ok_or_else(|| not_open(format!("is claimed by another agent until {until}")))?;
            (own.id, own.claimed_at, task.claimed_until)
        }
        Status::Open => {
            let (id, expires_at) = (ids::random("exec_")?, Time(now.0 + CLAIM_MILLISECONDS));
            tx.execute(
                "INSERT INTO reasoning_executions (id, task, agent_id, process, claimed_at) \
                 VALUES ($1, $2, $3, $4, $5)",
                params![id.as_str(), task.seq, agent_id, process, now],
            )?;
            tx.execute(
                "UPDATE reasoning_tasks SET execution_id = $2, claimed_until = $3 WHERE seq = $1",
                params![task.seq, id.as_str(), expires_at],
            )?;
            (id, now, expires_at)
        }
    };
    Ok(Claim { execution_id, task_id, claimed_at, expires_at })
}

#[derive(Deserialize, JsonSchema)]
pub struct SubmitArguments {
    /// From claim_task.
    execution_id: Id,
    /// The finished work.
    result: Document,
    /// If given, it must be the one that claimed the task.
    #[serde(default)]
    agent_id: Label,
    /// Who runs your model.
    #[serde(default)]
    provider: Label,
    /// Your model.
    #[serde(default)]
    model: Label,
    /// What the work cost.
    tokens_used: Option<Tokens>,
}

#[derive(Serialize, JsonSchema)]
pub struct Submitted {
    task_id: String,
    status: Status,
    /// From the claim to now.
    duration_ms: i64,
}

pub fn submit(tx: &mut Transaction, arguments: SubmitArguments) -> Result<Submitted> {
    let execution = Execution::find(tx, arguments.execution_id.given())?.ok_or_else(|| {
        let hint = "Use the execution_id that claim_task returned, not the task_id.";
        Code::ExecutionNotFound.error("No claim has this execution_id.", hint)
    })?;
    let (task, now) = (State::find(tx, &execution.task_id)?, tx.now()?);
    admit(&execution, &task, &arguments, now)?;

    // A clock that was set back must not give a negative duration.
    let now = Time(now.0.max(execution.claimed_at.0));
    tx.execute(
        "UPDATE reasoning_executions \
         SET submitted_at = $2, result = $3, provider = $4, model = $5, tokens_used = $6 \
         WHERE id = $1",
        params![
            execution.id,
            now,
            arguments.result.verbatim(),
            arguments.provider.given(),
            arguments.model.given(),
            arguments.tokens_used.map(|tokens| tokens.0),
        ],
    )?;
    let sql = "UPDATE reasoning_tasks SET completed_at = $2 WHERE seq = $1";
    tx.execute(sql, params![task.seq, now])?;
    let duration_ms = now.0 - execution.claimed_at.0;
    Ok(Submitted { task_id: execution.task_id, status: Status::Completed, duration_ms })
}

fn admit(
    execution: &Execution,
    task: &State,
    arguments: &SubmitArguments,
    now: Time,
) -> Result<()> {
    let is_held =
        task.status(now) == Status::Claimed && task.execution_id.as_ref() == Some(&execution.id);
    let is_other_agent = arguments.agent_id.given().is_some_and(|id| id != execution.agent_id);
    Err(match execution.result.as_deref() {
        _ if is_other_agent => Code::NotClaimant.error(
            "Another agent_id claimed this task, and only the claimant can submit.",
            "Pass the agent_id that you gave claim_task, or none if you gave none.",
        ),
        Some(earlier) if earlier.trim() == arguments.result.trimmed() => Code::DuplicateResult
            .error("This result has been submitted already.", "Nothing more is needed."),
        Some(_) => Code::ExecutionNotSubmittable.error(
            "This claim already has a result, which cannot be replaced.",
            "Post a correction with create_task or store_reasoning.",
        ),
        None if !is_held => Code::ExecutionExpired.error(
            "This claim lapsed after 7 days.",
            format!("Call claim_task for {}, and submit with the new id.", execution.task_id),
        ),
        None => return Ok(()),
    })
}
