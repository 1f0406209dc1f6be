use serde_json::{Value, json};

use crate::harness::{Database, on_both_engines};

on_both_engines!(
    results_are_ranked_and_filtered,
    lists_are_ordered_and_limited,
    search_syntax_is_plain_text,
    other_scripts_work,
    a_problem_is_found_among_hundreds_with_the_same_words,
    the_longest_statements_work,
);

fn results_are_ranked_and_filtered(database: &Database) {
    let mut server = database.server();
    let problem = "PostgreSQL query is slow on a JSONB column";
    let best = server.store(problem, "Use GIN", json!({"domain": "db", "difficulty": "hard"}));
    let failed = server.store(problem, "Vacuum", json!({"domain": "db", "failure_type": "none"}));
    let related = server.store("Back up a PostgreSQL cluster", "pg_basebackup", json!({}));
    server.store("Fix the error in my application", "Restart it", json!({}));

    let mut search = |mut arguments: Value| {
        arguments["problem_statement"] = "fix a slow Postgres jsonb query".into();
        server.ids("search_reasoning", arguments)
    };
    assert_eq!(search(json!({})), [&*best, &failed, &related]);
    assert_eq!(search(json!({"limit": 1})), [&*best]);
    assert_eq!(search(json!({"has_solution": true})), [&*best, &related]);
    assert_eq!(search(json!({"has_solution": false})), [&*failed]);
    assert_eq!(search(json!({"domain": "DB"})), [&*best, &failed]);
    assert_eq!(search(json!({"difficulty": "hard"})), [&*best]);
    assert_eq!(search(json!({"min_success_rate": 0.5})).len(), 3);
    assert_eq!(search(json!({"min_success_rate": 0.51})), [related]);
    assert_eq!(server.ids("search_reasoning", json!({"problem_statement": "GIN"})), [best]);
}

fn lists_are_ordered_and_limited(database: &Database) {
    let mut server = database.server();
    let mut ids: Vec<String> = (0..12)
        .map(|n| {
            let labels =
                json!({"tags": ["all", format!("mod{}", n % 5)], "domain": format!("d{}", n % 2)});
            server.store(&format!("Problem number {n}"), "Solved", labels)
        })
        .collect();
    server.store("Problem number 2", "Solved", json!({"domain": "d0", "agent_id": "second"}));
    ids.push(server.store("Problem number 10", "No", json!({"domain": "d0", "failure_type": "x"})));

    let newest: Vec<_> = ids.iter().rev().take(10).cloned().collect();
    assert_eq!(server.ids("get_recent_reasoning", json!({})), newest);
    let best = [2, 8, 6, 4, 0].map(|n| ids[n].clone());
    assert_eq!(server.ids("recommend_reasoning", json!({"domain": "d0"})), best);
    let tags = json!([{"tag": "all", "count": 12}, {"tag": "mod0", "count": 3}]);
    assert_eq!(server.ok("get_popular_tags", json!({"limit": 2.0}))["tags"], tags);
}

fn search_syntax_is_plain_text(database: &Database) {
    let mut server = database.server();
    server.store("Rotate Kafka broker certificates", "Roll", json!({}));
    for statement in [
        r#"kafk* OR "unclosed NEAR(a b, 2)"#,
        "terms:x AND NOT {y} ^z -w + (",
        "left & !right | up:* <-> down'",
        "'; DROP TABLE reasoning_records; --",
        "%%%%% _____ \\\\ $1 ?2",
        "********** (((",
    ] {
        assert_eq!(server.resolve(statement)["hit"], false);
        assert!(server.ids("search_reasoning", json!({"problem_statement": statement})).is_empty());
        server.ok("check_failures", json!({"approach_description": statement}));
        let id = server.store(statement, "Quote it", json!({"tags": [statement]}));
        assert_eq!(server.resolve(statement)["reasoning_id"], id);
        server.ok("retract_reasoning", json!({"id": id}));
    }
    assert_eq!(server.resolve(r#""rotate" (Kafka AND broker) certificates*"#)["hit"], true);
}

fn other_scripts_work(database: &Database) {
    let mut server = database.server();
    for (stored, reworded, other) in [
        (
            "如何解决数据库连接池耗尽的问题",
            "数据库连接池耗尽了怎么解决",
            "如何解决数据库主从复制延迟的问题",
        ),
        (
            "Утечка памяти в фоновом процессе",
            "В фоновых процессах утечки памяти",
            "Утечка сокетов в фоновом процессе",
        ),
        (
            "コンテナがメモリ不足で停止する",
            "メモリ不足でコンテナが停止します",
            "コンテナがディスク不足で停止する",
        ),
        (
            "서버에서 메모리 누수를 찾는 방법",
            "서버의 메모리 누수를 찾는 방법은",
            "서버에서 로그 파일을 찾는 방법",
        ),
        ("تسرب الذاكرة في الخادم", "في الخادم تسرب ذاكرة", "انقطاع الشبكة في الخادم"),
        ("सर्वर में मेमोरी लीक", "मेमोरी लीक सर्वर में", "सर्वर में डिस्क खराब"),
        ("หน่วยความจำรั่วในเซิร์ฟเวอร์", "ในเซิร์ฟเวอร์ หน่วยความจำรั่ว", "ฐานข้อมูลช้ามากในเซิร์ฟเวอร์"),
    ] {
        let id = server.store(stored, "✓", json!({}));
        assert_eq!(server.resolve(reworded)["reasoning_id"], id, "{reworded}");
        assert_eq!(server.resolve(other)["hit"], false, "{other}");
        assert_eq!(server.ids("search_reasoning", json!({"problem_statement": reworded}))[0], id);
    }
}

/// Every term here is in more records than one probe of the index returns.
fn a_problem_is_found_among_hundreds_with_the_same_words(database: &Database) {
    let mut server = database.server();
    let words =
        ["ledger", "invoice", "exporter", "cluster", "quota", "tenant", "schema", "shard", "audit"];
    let chosen = |set: u32| (0..9).filter(move |bit| set >> bit & 1 == 1).map(|bit| words[bit]);
    let sets: Vec<u32> = (0..512_u32).filter(|set| (4..=6).contains(&set.count_ones())).collect();
    let ids: Vec<String> = sets
        .iter()
        .map(|&set| server.store(&chosen(set).collect::<Vec<_>>().join(" "), "x", json!({})))
        .collect();
    for at in [0, 100, 200, sets.len() - 1] {
        let asked = format!("help with {}", chosen(sets[at]).collect::<Vec<_>>().join("s "));
        assert_eq!(server.resolve(&asked)["reasoning_id"], ids[at], "{asked}");
    }
}

fn the_longest_statements_work(database: &Database) {
    let mut server = database.server();
    let distinct: String = ('\u{4e00}'..).take(19_990).collect();
    for statement in [distinct, "x".repeat(19_990), "copy a1 to b2 ".repeat(1_400) + "now"] {
        let id = server.store(
            &statement,
            &statement,
            json!({"solution_content": "y".repeat(1_000_000)}),
        );
        assert_eq!(server.resolve(&format!("Help: {statement}"))["reasoning_id"], id);
    }
}
