//! Every limit holds, and the server lives on.

use serde_json::{Value, json};

use crate::harness::Server;

const MIB: usize = 1 << 20;
const ENDLESS_SQL: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
const ENDLESS_CYPHER: &str = "WITH range(1, 10000) AS l UNWIND l AS a UNWIND l AS b UNWIND l AS c";

fn nested(depth: usize) -> Value {
    (1..depth).fold(json!({}), |inner, _| json!({"a": inner}))
}

#[test]
fn keys_and_values_fit_up_to_their_limits() {
    let mut server = Server::new();
    let sized = |bytes: usize| json!({"a": "x".repeat(bytes - r#"{"a":""}"#.len())});
    server.put(&"k".repeat(1024), sized(2 * MIB));
    server.put("deep", nested(100));
    assert_eq!(
        server.rows("cypher", "MATCH (n {key: 'deep'}) RETURN properties(n)")[0][0],
        nested(100)
    );
    for (code, key, value) in [
        ("validation_failed", "k".repeat(1025), json!({})),
        ("validation_failed", "k".into(), nested(101)),
        ("too_large", "k".into(), sized(2 * MIB + 1)),
    ] {
        server.fails(code, "put_entity", json!({"key": key, "value": value}));
    }
    server.fails(
        "too_large",
        "put_entity",
        json!({"key": "k".repeat(1024), "value": {"b": 1}, "merge": true}),
    );
    server.fails("too_large", "batch", json!({"operations": vec![json!({}); 10_001]}));

    server.put("second", sized(MIB + 1));
    assert_eq!(server.ok("list_entities", json!({}))["next_cursor"], "second");
    let answer = server.ok("query", json!({"query": "MATCH (n) RETURN n"}));
    assert_eq!((&answer["row_count"], &answer["truncated"]), (&json!(2), &json!(true)));
    server.refuses("cypher", "MATCH (n) RETURN collect(n)", "too_large", "One row");
}

#[test]
fn an_entity_shows_only_so_many_edges() {
    let mut server = Server::new();
    server.put("hub", json!({}));
    let edge = |number| json!({"op": "put_edge", "from": "hub", "type": format!("T{number}"), "to": "hub"});
    server.ok("batch", json!({"operations": (0..1000).map(edge).collect::<Value>()}));
    assert_eq!(server.get("hub")["edges_truncated"], false);
    server.ok("batch", json!({"operations": [edge(1000)]}));
    let hub = server.get("hub");
    assert_eq!(
        (hub["edges"].as_array().unwrap().len(), &hub["edges_truncated"]),
        (1000, &json!(true))
    );
}

#[test]
fn rows_stop_at_the_limit_and_say_so() {
    let mut server = Server::new();
    for (language, query, truncated) in [
        ("cypher", format!("{ENDLESS_CYPHER} RETURN c AS i"), true),
        ("cypher", "UNWIND range(200, 1, -1) AS i RETURN i ORDER BY i".into(), true),
        ("cypher", "UNWIND [2, 1] AS i RETURN i ORDER BY i".into(), false),
        ("sql", format!("{ENDLESS_SQL} SELECT i FROM n"), true),
        ("sql", format!("{ENDLESS_SQL} SELECT i FROM n LIMIT 2"), false),
    ] {
        let answer =
            server.ok("query", json!({"query": query, "language": language, "max_rows": 2}));
        assert_eq!(answer["results"], json!([{"i": 1}, {"i": 2}]), "{query}");
        assert_eq!(answer["truncated"], truncated, "{query}");
    }
    server.fails("validation_failed", "query", json!({"query": "RETURN 1", "max_rows": 100_001}));
}

fn endless() -> [Value; 2] {
    [
        json!({"query": format!("{ENDLESS_CYPHER} RETURN count(*)")}),
        json!({"query": format!("{ENDLESS_SQL} SELECT count(*) FROM n"), "language": "sql"}),
    ]
}

#[test]
fn a_query_stops_at_its_timeout() {
    let mut server = Server::new();
    for mut arguments in endless() {
        arguments["timeout_ms"] = 50.into();
        server.fails("timeout", "query", arguments);
    }
}

#[test]
fn long_queries_block_no_write_and_stop_when_cancelled() {
    let mut server = Server::new();
    for mut arguments in endless() {
        // Longer than the client waits, and enough of them to take every turn.
        arguments["timeout_ms"] = 240_000.into();
        let call = json!({"name": "query", "arguments": arguments});
        let ids = [(); 4].map(|()| server.client.send("tools/call", call.clone()));
        server.put("a", json!({}));
        for id in ids {
            server.client.notify("notifications/cancelled", json!({"requestId": id}));
        }
        assert_eq!(server.rows("cypher", "RETURN 1"), json!([[1]]));
    }
}

#[test]
fn a_query_stops_at_its_memory_limit() {
    let mut server = Server::new();
    let megabyte = "WITH reduce(s = 'x', i IN range(1, 20) | s + s) AS s";
    for query in [
        "RETURN range(0, 9223372036854775807)".to_owned(),
        "RETURN reduce(s = 'x', i IN range(1, 99) | s + s)".to_owned(),
        "RETURN reduce(l = [1], i IN range(1, 99) | [l, l])".to_owned(),
        format!("{megabyte} RETURN replace(s, 'x', s)"),
        format!("{megabyte} UNWIND range(1, 999) AS i RETURN s + i AS t ORDER BY i"),
        format!("{megabyte} UNWIND range(1, 999) AS i RETURN count(DISTINCT i + s)"),
    ] {
        server.refuses("cypher", &query, "memory_limit", "128 MiB");
    }
    let columns: Vec<_> =
        (0..20).map(|it| format!("max(zeroblob(15000000 + {it}) || '')")).collect();
    server.refuses("sql", &format!("SELECT {}", columns.join(", ")), "memory_limit", "128 MiB");
    server.refuses("sql", "SELECT zeroblob(1e9)", "too_large", "16 MiB");
    assert_eq!(server.rows("sql", "SELECT 1"), json!([[1]]));
}

#[test]
fn no_nesting_overflows_the_stack() {
    let mut server = Server::new();
    let wrap = |open: &str, close: &str, times| {
        format!("RETURN {}1{}", open.repeat(times), close.repeat(times))
    };
    assert_eq!(server.rows("cypher", &wrap("(", ")", 32)), json!([[1]]));
    assert_eq!(server.rows("cypher", &wrap("", "+1", 998)), json!([[999]]));
    assert_eq!(
        server.rows("cypher", &("WITH*".to_owned() + &" SKIP 0 WITH*".repeat(1000) + " RETURN 1")),
        json!([[1]])
    );
    for (query, words) in [
        (wrap("[", "]", 33), "brackets"),
        (wrap("", "+1", 32_000), "operators"),
        (wrap("-", "", 65_000), "operators"),
        (wrap("CASE WHEN 1 THEN ", " END", 3000), "operators"),
        (format!("MATCH (){} RETURN 1", "--()".repeat(200)), "nodes"),
        ("RETURN reduce(l = [], i IN range(1, 99999) | [l])".to_owned(), "nests"),
        (wrap(" ", "", 70_000), "bytes"),
    ] {
        server.refuses("cypher", &query, "too_large", words);
    }
    server.refuses(
        "cypher",
        &format!("MATCH (n:{}a) RETURN n", "!".repeat(60_000)),
        "syntax_error",
        "!",
    );
    server.refuses(
        "sql",
        &format!("SELECT 1{}", "+1".repeat(30_000)),
        "invalid_query",
        "too large",
    );
}
