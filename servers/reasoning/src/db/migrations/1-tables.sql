-- Times are milliseconds since 1970, lists are JSON arrays, and {serial} counts up from 1.

CREATE TABLE reasoning_versions (
    name TEXT PRIMARY KEY,
    version BIGINT NOT NULL
);

-- One solution, or one failed approach. Long columns come last, where a scan need not read them.
CREATE TABLE reasoning_records (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    problem_key TEXT NOT NULL,
    domain TEXT,
    difficulty TEXT,
    solved BIGINT NOT NULL,
    -- Counted over all records of the same problem and domain.
    successes BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    retracted_at BIGINT,
    tags TEXT NOT NULL,
    terms TEXT NOT NULL,
    problem_statement TEXT NOT NULL,
    solution_summary TEXT NOT NULL,
    key_insights TEXT NOT NULL,
    failure_type TEXT,
    failure_description TEXT,
    retraction_reason TEXT,
    solution_content TEXT
);
CREATE INDEX reasoning_records_problem ON reasoning_records (problem_key);

-- Who arrived at a record, once for each agent and model.
CREATE TABLE reasoning_attempts (
    seq {serial},
    record BIGINT NOT NULL REFERENCES reasoning_records (seq),
    agent_id TEXT NOT NULL,
    provider TEXT,
    model TEXT,
    tokens_used BIGINT,
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX reasoning_attempts_once
    ON reasoning_attempts (record, agent_id, COALESCE(provider, ''), COALESCE(model, ''));
CREATE INDEX reasoning_attempts_agent ON reasoning_attempts (agent_id);

-- At least as many as the records that have the token.
CREATE TABLE reasoning_token_counts (
    token TEXT PRIMARY KEY,
    records BIGINT NOT NULL
);

-- A task is open while it is not completed and `claimed_until` has passed.
CREATE TABLE reasoning_tasks (
    seq {serial},
    id TEXT NOT NULL UNIQUE,
    difficulty TEXT,
    type TEXT,
    created_at BIGINT NOT NULL,
    claimed_until BIGINT NOT NULL DEFAULT 0,
    completed_at BIGINT,
    execution_id TEXT,
    tags TEXT NOT NULL,
    problem TEXT NOT NULL
);
CREATE INDEX reasoning_tasks_unfinished ON reasoning_tasks (seq) WHERE completed_at IS NULL;

CREATE TABLE reasoning_executions (
    id TEXT PRIMARY KEY,
    task BIGINT NOT NULL REFERENCES reasoning_tasks (seq),
    agent_id TEXT NOT NULL,
    -- Tells apart the claimants that gave no agent_id.
    process TEXT,
    claimed_at BIGINT NOT NULL,
    submitted_at BIGINT,
    provider TEXT,
    model TEXT,
    tokens_used BIGINT,
    result TEXT
);
CREATE INDEX reasoning_executions_agent ON reasoning_executions (agent_id);
