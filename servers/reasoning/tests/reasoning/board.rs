use mcpvisor_test_support::{Postgres, ToolResult};
use serde_json::{Value, json};

use crate::harness::{Database, Server, body, column, on_both_engines, text};

on_both_engines!(
    a_task_goes_from_open_to_completed,
    open_tasks_are_filtered_and_counted,
    only_the_claimant_can_submit,
    a_claim_lapses_after_seven_days,
    nameless_claimants_differ_by_process,
);

fn a_task_goes_from_open_to_completed(database: &Database) {
    let (mut owner, mut worker) = (database.server(), database.server());
    let task = owner.create_task("Review the parser");
    owner.fails("get_scorecard", json!({"agent_id": "w"}), "agent_not_found");
    owner.fails("claim_task", json!({"task_id": "task_0"}), "task_not_found");

    let execution = worker.claim(&task, "w");
    assert_eq!(database.server().claim(&task, "w"), execution);
    assert_eq!(owner.ok("list_open_tasks", json!({}))["total"], 0);
    assert_eq!(owner.ok("get_task", json!({"task_id": task}))["status"], "claimed");

    database.execute("UPDATE reasoning_executions SET claimed_at = claimed_at - 90000");
    let result = |result| json!({"execution_id": execution, "result": result});
    let done = worker.ok("submit_result", result("Looks right"));
    assert_eq!(done["status"], "completed");
    assert!((90_000..3_600_000).contains(&done["duration_ms"].as_i64().unwrap()));
    worker.fails("submit_result", result("Looks right"), "duplicate_result");
    worker.fails("submit_result", result("Looks wrong"), "execution_not_submittable");
    worker.fails("claim_task", json!({"task_id": task, "agent_id": "w"}), "task_not_open");
    let read = owner.ok("get_task", json!({"task_id": task}));
    assert_eq!((&read["result"], &read["agent_id"]), (&json!("Looks right"), &json!("w")));

    let unfinished = owner.create_task("Review the lexer");
    worker.claim(&unfinished, "w");
    let expected = json!({
        "success": true, "agent_id": "w", "tasks_completed": 1, "total_attempts": 2,
        "success_rate": 0.5, "avg_duration_ms": done["duration_ms"], "reasoning_stored": 0,
    });
    assert_eq!(owner.ok("get_scorecard", json!({"agent_id": "w"})), expected);
}

fn open_tasks_are_filtered_and_counted(database: &Database) {
    let mut server = database.server();
    for n in 0..12 {
        let (kind, difficulty) = (["Review", "fix"][n % 2], ["easy", "hard", "hard"][n % 3]);
        let task =
            json!({"problem": n.to_string(), "type": kind, "difficulty": difficulty, "tags": "t"});
        server.ok("create_task", task);
    }
    let all = server.ok("list_open_tasks", json!({}));
    assert_eq!((column(&all["tasks"], "problem").len(), &all["total"]), (10, &json!(12)));
    assert_eq!(all["tasks"][0]["tags"], json!(["t"]));
    let some =
        server.ok("list_open_tasks", json!({"type": "review", "difficulty": "hard", "limit": 3}));
    assert_eq!(column(&some["tasks"], "problem"), ["2", "4", "8"]);
    assert_eq!(some["total"], 4);
}

fn only_the_claimant_can_submit(database: &Database) {
    let mut server = database.server();
    let task = server.create_task("Review the parser");
    let execution = server.claim(&task, "holder");
    let submission =
        |id: &str, agent| json!({"execution_id": id, "result": "r", "agent_id": agent});

    let seen_by_others = [
        server.fails("claim_task", json!({"task_id": task, "agent_id": "b"}), "task_not_open"),
        server.fails("claim_task", json!({"task_id": task}), "task_not_open"),
        server.fails("submit_result", submission(&execution, "b"), "not_claimant"),
        server.fails("submit_result", submission(&task, "holder"), "execution_not_found"),
        server.ok("list_open_tasks", json!({})),
        server.ok("get_task", json!({"task_id": task})),
    ];
    let seen = Value::from(seen_by_others.to_vec()).to_string();
    assert!(!seen.contains(&execution) && !seen.contains("holder"), "{seen}");
    let card = server.ok("get_scorecard", json!({"agent_id": "holder"}));
    assert!(!card.to_string().contains(&execution));
    server.ok("submit_result", submission(&execution, "holder"));
}

fn a_claim_lapses_after_seven_days(database: &Database) {
    let mut server = database.server();
    let task = server.create_task("Review the parser");
    let first = server.claim(&task, "slow");
    let pass_hours = |hours: i64| {
        let earlier = format!("claimed_until - {}", hours * 3_600_000);
        database.execute(&format!("UPDATE reasoning_tasks SET claimed_until = {earlier}"));
    };
    pass_hours(7 * 24 - 1);
    assert_eq!(server.ok("list_open_tasks", json!({}))["total"], 0);
    pass_hours(1);
    let before = database.state();
    assert_eq!(column(&server.ok("list_open_tasks", json!({}))["tasks"], "task_id"), [&*task]);
    assert!(database.state() == before, "listing wrote something");

    let late = json!({"execution_id": first, "result": "late"});
    server.fails("submit_result", late.clone(), "execution_expired");
    let second = server.claim(&task, "quick");
    server.fails("submit_result", late, "execution_expired");
    server.ok("submit_result", json!({"execution_id": second, "result": "done"}));
    let card = server.ok("get_scorecard", json!({"agent_id": "slow"}));
    assert_eq!((&card["total_attempts"], &card["success_rate"]), (&json!(1), &json!(0.0)));
}

fn nameless_claimants_differ_by_process(database: &Database) {
    let mut server = database.server();
    let claim = json!({"task_id": server.create_task("Review the parser")});
    assert_eq!(server.ok("claim_task", claim.clone()), server.ok("claim_task", claim.clone()));
    database.server().fails("claim_task", claim, "task_not_open");
}

/// Sends every server its call before it waits for any.
fn race(servers: &mut [Server], tool: &str, arguments: impl Fn(usize) -> Value) -> Vec<Value> {
    let call = |n| json!({"name": tool, "arguments": arguments(n)});
    let ids: Vec<_> =
        servers.iter_mut().enumerate().map(|(n, s)| s.0.send("tools/call", call(n))).collect();
    let answer = |(server, id): (&mut Server, _)| ToolResult::from_response(&server.0.response(id));
    servers.iter_mut().zip(ids).map(answer).map(|result| body(&result)).collect()
}

/// The processes also race to create the schema.
fn one_of_fifty_processes_wins(database: &Database) {
    let mut servers: Vec<Server> = std::thread::scope(|scope| {
        let starting: Vec<_> = (0..50).map(|_| scope.spawn(|| database.server())).collect();
        starting.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let sole_winner = |answers: Vec<Value>, refusal: &str| {
        let (won, lost): (Vec<_>, Vec<_>) =
            answers.into_iter().partition(|it| it["success"] == true);
        assert_eq!(column(&lost.into(), "error"), [refusal; 49]);
        won[0].clone()
    };
    for _ in 0..3 {
        let task = servers[0].create_task("Review the parser");
        let claims = race(
            &mut servers,
            "claim_task",
            |n| json!({"task_id": task, "agent_id": n.to_string()}),
        );
        let execution = text(&sole_winner(claims, "task_not_open")["execution_id"]);
        let results = race(
            &mut servers,
            "submit_result",
            |n| json!({"execution_id": execution, "result": n.to_string()}),
        );
        sole_winner(results, "execution_not_submittable");
    }
    let record =
        json!({"problem_statement": "Rotate Kafka certificates", "solution_summary": "Roll"});
    let stored = race(&mut servers, "store_reasoning", |_| record.clone());
    assert!(stored.iter().all(|it| it["success"] == true), "{stored:?}");
    assert_eq!(stored.iter().filter(|it| it["created"] == true).count(), 1);
    assert_eq!(servers.iter().map(|server| server.0.stderr()).collect::<String>(), "");
}

#[test]
fn one_of_fifty_processes_wins_on_sqlite() {
    one_of_fifty_processes_wins(&Database::sqlite());
}

#[test]
fn one_of_fifty_processes_wins_on_postgres() {
    // Its own server, since it takes half of the connections that one allows.
    one_of_fifty_processes_wins(&Database::on(&Postgres::start()));
}
