use serde_json::json;

use crate::harness::{Database, column, on_both_engines, text};

on_both_engines!(
    a_rewording_hits_and_a_near_miss_does_not,
    the_same_content_gives_the_same_id,
    a_failure_warns_and_is_never_a_solution,
    a_record_shows_every_attempt_at_its_problem,
    a_retracted_record_leaves_every_answer,
    savings_are_recorded_or_estimated,
    domain_rules_out_and_difficulty_breaks_ties,
    provenance_keeps_text_as_text,
);

const PROBLEM: &str = "Docker container runs out of memory during npm install";
const REWORDED: &str = "npm install gets OOM killed inside my Docker container";

fn a_rewording_hits_and_a_near_miss_does_not(database: &Database) {
    let mut server = database.server();
    assert_eq!(server.resolve(PROBLEM)["reason"], "no_match");
    let id = server.store(PROBLEM, "Raise the limit", json!({"key_insights": ["npm is greedy"]}));

    let hit = server.resolve(REWORDED);
    assert_eq!(hit["hit"], true);
    assert_eq!([&hit["reasoning_id"], &hit["reasoning_object_id"]], [&json!(id); 2]);
    assert_eq!(hit["solution_summary"], "Raise the limit");
    assert_eq!(hit["key_insights"], json!(["npm is greedy"]));

    for (asked, reason) in [
        ("Docker container runs out of memory during pip install", "near_miss"),
        ("My printer runs out of paper during a long job", "no_match"),
    ] {
        let miss = server.resolve(asked);
        assert_eq!((&miss["hit"], &miss["reason"]), (&json!(false), &json!(reason)));
        assert!(miss.get("solution_summary").is_none());
    }
    let vague = server.store("What is it that this does?", "Nothing", json!({}));
    assert_eq!(server.resolve("what is it  that this does")["reasoning_id"], vague);
}

fn the_same_content_gives_the_same_id(database: &Database) {
    let mut server = database.server();
    let first = json!({"agent_id": "a", "tags": ["Docker"], "tokens_used": 9});
    let id = server.store(PROBLEM, "Raise the limit", first.clone());
    assert_eq!(
        id, "rsn_5877ab5ff2241123b4883aee26c25db7",
        "ids are the same on every engine and in every release"
    );
    let before = database.state();
    assert_eq!(server.store(PROBLEM, "Raise the limit", first), id);
    assert!(database.state() == before, "a repeat wrote something");

    let second = json!({"agent_id": "b", "tags": ["docker", "heap"]});
    assert_eq!(database.server().store(PROBLEM, " Raise the limit\n", second), id);
    let record = server.ok("get_reasoning", json!({"id": id}));
    assert_eq!(record["tags"], json!(["docker", "heap"]));
    assert_eq!(column(&record["attempts"], "agent_id"), ["a", "b"]);
    assert_eq!(server.ids("search_reasoning", json!({"problem_statement": "heap"})), [&*id]);
    assert_ne!(server.store(PROBLEM, "Add swap", json!({})), id);
}

fn a_failure_warns_and_is_never_a_solution(database: &Database) {
    let mut server = database.server();
    let approach = "Delete node_modules and clear the npm cache";
    let failure = json!({"failure_type": "no_effect", "failure_description": "Killed again"});
    let id = server.store(PROBLEM, approach, failure);

    for asked in [PROBLEM, REWORDED] {
        let miss = server.resolve(asked);
        assert_eq!((&miss["hit"], &miss["reason"]), (&json!(false), &json!("only_failures")));
        assert_eq!(column(&miss["warnings"], "failure_type"), ["no_effect"]);
        assert!(!miss.to_string().contains(approach));
    }
    assert!(server.ids("recommend_reasoning", json!({})).is_empty());
    let found = server.ok("search_reasoning", json!({"problem_statement": PROBLEM}));
    assert_eq!(found["results"][0]["has_solution"], false);
    assert!(!found.to_string().contains(approach));

    let mut check = |plan| server.ok("check_failures", json!({"approach_description": plan}));
    let risk = check("I will wipe the npm cache and remove node_modules");
    assert_eq!(risk["risk_level"], "high");
    assert_eq!(column(&risk["warnings"], "reasoning_id"), [id]);
    assert_eq!(risk["warnings"][0]["failed_approach"], approach);
    let safe = check("Delete the old Terraform workspace and run the plan again");
    assert_eq!(
        safe,
        json!({"success": true, "risk_level": "low", "risk_score": 0.0, "warnings": []})
    );

    let solution = server.store(PROBLEM, "Raise the limit", json!({}));
    let hit = server.resolve(REWORDED);
    assert_eq!(hit["reasoning_id"], solution);
    assert_eq!(column(&hit["warnings"], "failure_description"), ["Killed again"]);
}

fn a_record_shows_every_attempt_at_its_problem(database: &Database) {
    let mut server = database.server();
    let content = "    indented\r\n'quoted' \\ $1 🦀\n";
    server.store(PROBLEM, "Retry", json!({"failure_description": "Same again", "agent_id": "a"}));
    let id = server.store(PROBLEM, "Add swap", json!({"solution_content": content, "model": "m"}));
    let record = server.ok("get_reasoning", json!({"id": id}));
    assert_eq!(record["solution_content"], content);
    assert_eq!(record["success_rate"], 0.5);
    assert_eq!(column(&record["attempts"], "outcome"), ["failure", "success"]);
    assert_eq!(column(&record["attempts"], "approach"), ["Retry", "Add swap"]);
    assert_eq!(record["attempts"][1]["model"], "m");
    server.fails("get_reasoning", json!({"id": "rsn_0"}), "reasoning_not_found");
}

fn a_retracted_record_leaves_every_answer(database: &Database) {
    let mut server = database.server();
    let wrong = server.store(PROBLEM, "Delete the kernel", json!({"tags": ["bad"]}));
    let failure = server.store(PROBLEM, "Add swap space", json!({"failure_type": "slow"}));
    let retraction = server.ok("retract_reasoning", json!({"id": wrong, "reason": "harmful"}));
    assert_eq!(server.ok("retract_reasoning", json!({"id": wrong})), retraction);
    server.ok("retract_reasoning", json!({"id": failure}));
    let again = json!({"problem_statement": PROBLEM, "solution_summary": "Delete the kernel"});
    assert_eq!(server.ok("store_reasoning", again)["retracted"], true);

    assert_eq!(server.resolve(PROBLEM)["reason"], "no_match");
    assert!(server.ids("search_reasoning", json!({"problem_statement": PROBLEM})).is_empty());
    assert!(server.ids("recommend_reasoning", json!({})).is_empty());
    assert!(server.ids("get_recent_reasoning", json!({})).is_empty());
    assert_eq!(server.ok("get_popular_tags", json!({}))["tags"], json!([]));
    let risk = server.ok("check_failures", json!({"approach_description": "Add swap space"}));
    assert_eq!(risk["warnings"], json!([]));
    let gone = server.fails("get_reasoning", json!({"id": wrong}), "reasoning_not_found");
    assert_eq!(gone["reason"], "harmful");
    server.fails("get_provenance", json!({"reasoning_id": wrong}), "reasoning_not_found");
    server.fails("retract_reasoning", json!({"id": "rsn_0"}), "reasoning_not_found");

    let right = server.store(PROBLEM, "Raise the limit", json!({}));
    let record = server.ok("get_reasoning", json!({"id": right}));
    assert_eq!(column(&record["attempts"], "reasoning_id"), [right]);
    assert_eq!(record["success_rate"], 1.0);
}

fn savings_are_recorded_or_estimated(database: &Database) {
    let mut server = database.server();
    let content = json!({"solution_content": "é".repeat(196)});
    server.store(PROBLEM, "Add swap", content.clone());
    let savings = |hit: serde_json::Value| {
        (hit["estimated_token_savings"].as_i64().unwrap(), text(&hit["token_savings_basis"]))
    };
    assert_eq!(savings(server.resolve(PROBLEM)), (300, "estimated".into()));
    let mut measured = content;
    measured["tokens_used"] = 4321.into();
    server.store(PROBLEM, "Add swap", measured);
    assert_eq!(savings(server.resolve(PROBLEM)), (4321, "recorded".into()));
}

fn domain_rules_out_and_difficulty_breaks_ties(database: &Database) {
    let mut server = database.server();
    let easy = server.store(PROBLEM, "Flag", json!({"domain": "DevOps", "difficulty": "easy"}));
    let hard = server.store(PROBLEM, "Cgroup", json!({"domain": "devops", "difficulty": "hard"}));
    let anywhere = server.store("Rotate Kafka broker certificates", "Roll", json!({}));
    let mut resolve = |problem, domain, difficulty| {
        let asked =
            json!({"problem_statement": problem, "domain": domain, "difficulty": difficulty});
        server.ok("resolve_reasoning", asked)["reasoning_id"].clone()
    };
    assert_eq!(resolve(REWORDED, "devops", "Easy"), easy);
    assert_eq!(resolve(REWORDED, "", "medium"), hard);
    assert!(resolve(PROBLEM, "cooking", "easy").is_null());
    assert_eq!(resolve("Rotating the certs of a Kafka broker", "security", ""), anywhere);
}

fn provenance_keeps_text_as_text(database: &Database) {
    let mut server = database.server();
    let author = json!({"agent_id": "a\n# b", "provider": "lab", "model": "m1"});
    let id = server.store("Why `x`\n\n<img src=y>?", "Because", author);
    server.store("Why `x`\n\n<img src=y>?", "Because", json!({"agent_id": "later"}));
    let cited = server.ok("get_provenance", json!({"reasoning_id": id}));
    let time = text(&cited["created_at"]);
    assert!(time.parse::<jiff::Timestamp>().unwrap() > "2020-01-01T00:00:00Z".parse().unwrap());
    assert_eq!(cited["compact"], format!("Solution {id}, stored by a # b (lab m1) at {time}"));
    let markdown = text(&cited["markdown_block"]);
    assert!(markdown.lines().all(|line| line.starts_with('>')), "{markdown}");
    assert!(markdown.contains("`` Why `x` <img src=y>? ``") && markdown.contains(&time));
}
