//! The tools that store and fetch by key.

use serde_json::{Value, json};

use crate::harness::{Server, parse};

#[test]
fn a_value_comes_back_exactly_even_after_a_restart() {
    let text = r#"{"z":1.10,"a":123456789012345678901234567890,"minus":-0.0,"tiny":1e-400,"whole":2.0,"text":"é\u0000\n\"😀","":null,"deep":{"b":[],"a":[0.1000000000000000055]}}"#;
    let mut server = Server::new();
    server.put("thing:1", parse(text));
    let mut server = Server::on(server.kill());
    assert_eq!(server.get("thing:1")["value"].to_string(), text);
    assert_eq!(server.ok("list_entities", json!({}))["entities"][0]["value"].to_string(), text);
    assert_eq!(server.rows("sql", "SELECT _value FROM thing")[0][0].to_string(), text);
    assert_eq!(server.rows("cypher", "MATCH (n) RETURN n")[0][0]["properties"].to_string(), text);
    assert_eq!(server.rows("cypher", "MATCH (n) RETURN properties(n)")[0][0].to_string(), text);
    let operations = json!([{"op": "put_entity", "key": "thing:2", "value": parse(text)}]);
    server.ok("batch", json!({"operations": operations}));
    assert_eq!(server.get("thing:2")["value"].to_string(), text);
}

#[test]
fn only_the_mark_of_an_exponent_is_respelled() {
    let mut server = Server::new();
    server.ok("create_index", json!({"label": "n", "property": "zero"}));
    let value = r#"{"zero":-0,"more":[-0,0.0000001,1E5,1.50e5,1E-05,1e+5]}"#;
    let expected = r#"{"zero":-0,"more":[-0,0.0000001,1e+5,1.50e+5,1e-05,1e+5]}"#;
    let calls = [
        ("put_entity", r#"{"key":"n:1","value":VALUE}"#),
        ("batch", r#"{"operations":[{"op":"put_entity","key":"n:2","value":VALUE}]}"#),
        ("put_edge", r#"{"from":"n:1","type":"T","to":"n:2","properties":VALUE}"#),
    ];
    // As text, since the test's own parser would respell them first.
    for (id, (tool, arguments)) in (100..).zip(calls) {
        let params = format!(r#"{{"name":"{tool}","arguments":{arguments}}}"#);
        let call =
            format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#);
        server.client.write_raw(call.replace("VALUE", value) + "\n");
        server.client.response(id);
    }
    for key in ["n:1", "n:2"] {
        let text = server.client.call("get_entity", json!({"key": key})).text;
        assert_eq!(text.matches(expected).count(), 2, "the value and the edge in {text}");
    }
    assert_eq!(server.rows("sql", "SELECT count(*) FROM n WHERE zero = 0"), json!([[2]]));
    assert_eq!(server.rows("cypher", "MATCH (n:n {zero: 0}) RETURN count(*)"), json!([[2]]));
}

#[test]
fn an_absent_key_is_a_success() {
    let mut server = Server::new();
    let entity = server.get("user:1");
    assert_eq!((entity.get("value"), &entity["version"]), (Some(&Value::Null), &json!(0)));
    assert_eq!(server.ok("delete_entity", json!({"key": "user:1"}))["deleted"], false);
}

#[test]
fn merging_is_a_json_merge_patch() {
    let mut server = Server::new();
    server.put("a", json!({"keep": 1, "drop": 2, "inner": {"x": 1, "y": 2}, "list": [1]}));
    let patch = json!({"drop": null, "inner": {"y": 3}, "list": [2], "new": {"gone": null}});
    server.ok("put_entity", json!({"key": "a", "value": patch, "merge": true}));
    let merged = r#"{"keep":1,"inner":{"x":1,"y":3},"list":[2],"new":{}}"#;
    assert_eq!(server.get("a")["value"].to_string(), merged);
}

#[test]
fn if_version_catches_a_lost_update_even_across_a_delete() {
    let mut server = Server::new();
    let put = |version: u64| json!({"key": "a", "value": {"from": version}, "if_version": version});
    assert_eq!(server.ok("put_entity", put(0))["version"], 1);
    server.fails("version_conflict", "put_entity", put(0));
    server.ok("delete_entity", json!({"key": "a", "if_version": 1}));
    server.fails("version_conflict", "put_entity", put(1));
    assert_eq!(server.ok("put_entity", put(0))["version"], 2);
    let error = server.fails("version_conflict", "put_entity", put(1));
    assert_eq!((&error["key"], &error["current_version"]), (&json!("a"), &json!(2)));
    server.fails("version_conflict", "delete_entity", json!({"key": "a", "if_version": 1}));
    assert_eq!(server.get("a")["value"], json!({"from": 0}));
}

#[test]
fn bad_keys_and_values_are_refused_with_the_key() {
    let mut server = Server::new();
    for key in ["", "a\nb", "a\0b", "a\u{7f}", "a\u{85}"] {
        for tool in ["get_entity", "delete_entity"] {
            assert_eq!(server.fails("validation_failed", tool, json!({"key": key}))["key"], key);
        }
        let error =
            server.fails("validation_failed", "put_entity", json!({"key": key, "value": {}}));
        assert_eq!((&error["key"], &error["field"]), (&json!(key), &json!("key")));
    }
    for value in [json!([]), json!("{}"), json!(1), json!(true), json!(null)] {
        let error =
            server.fails("validation_failed", "put_entity", json!({"key": "a", "value": value}));
        assert_eq!((&error["key"], &error["field"]), (&json!("a"), &json!("value")));
    }
    server.fails(
        "validation_failed",
        "put_entity",
        json!({"key": "a", "value": {}, "if_verison": 1}),
    );
    assert_eq!(server.ok("get_stats", json!({}))["node_count"], 0);
}

#[test]
fn pages_cover_a_prefix_once_while_it_changes() {
    let mut server = Server::new();
    for key in ["a:1", "a:2", "a:3", "a:4", "a:5", "ab:1", "A:1", "b:1"] {
        server.put(key, json!({}));
    }
    let page =
        |cursor: &Value| json!({"prefix": "a:", "limit": 2, "keys_only": true, "cursor": cursor});
    let first = server.ok("list_entities", page(&Value::Null));
    assert_eq!((&first["keys"], first.get("entities")), (&json!(["a:1", "a:2"]), None));
    server.ok("delete_entity", json!({"key": "a:3"}));
    let second = server.ok("list_entities", page(&first["next_cursor"]));
    assert_eq!((&second["keys"], &second["next_cursor"]), (&json!(["a:4", "a:5"]), &Value::Null));
    server.fails("validation_failed", "list_entities", page(&json!("b:1")));
    server.fails("validation_failed", "list_entities", json!({"limit": 0}));
}

#[test]
fn edges_need_both_ends_and_go_with_either() {
    let mut server = Server::with_people();
    for (from, to) in [("user:1", "user:9"), ("user:9", "user:1")] {
        let error =
            server.fails("not_found", "put_edge", json!({"from": from, "type": "T", "to": to}));
        assert_eq!(error["key"], "user:9");
    }
    let own = json!({"from": "user:2", "type": "LIKES", "to": "user:2"});
    assert_eq!(server.ok("put_edge", own.clone())["created"], true);
    assert_eq!(server.ok("put_edge", own.clone())["created"], false);
    let edges = json!([
        {"from": "user:2", "type": "FOLLOWS", "to": "User:3", "properties": {"since": 2}},
        {"from": "user:2", "type": "LIKES", "to": "user:2", "properties": {}},
        {"from": "user:1", "type": "FOLLOWS", "to": "user:2", "properties": {"since": 1}},
    ]);
    assert_eq!(server.get("user:2")["edges"], edges);
    assert_eq!(server.ok("delete_entity", json!({"key": "user:2"}))["edges_deleted"], 3);
    assert_eq!(server.ok("delete_edge", own)["deleted"], false);
    let placed = json!({"from": "user:1", "type": "PLACED", "to": "order:1"});
    assert_eq!(server.ok("delete_edge", placed)["deleted"], true);
    assert_eq!(server.get("order:1")["edges"], json!([]));
    assert_eq!(
        server.rows("sql", "SELECT from_key, to_key FROM edges"),
        json!([["User:3", "user:1"]])
    );
    assert_eq!(server.ok("get_stats", json!({}))["edge_count"], 1);
}

#[test]
fn a_batch_sees_its_own_changes_and_is_all_or_nothing() {
    let mut server = Server::new();
    let mut operations = vec![
        json!({"op": "put_entity", "key": "a", "value": {"n": 1}}),
        json!({"op": "put_entity", "key": "b", "value": {}}),
        json!({"op": "put_entity", "key": "a", "value": {"m": 2}, "merge": true, "if_version": 1}),
        json!({"op": "put_edge", "from": "a", "type": "T", "to": "b"}),
        json!({"op": "delete_entity", "key": "b"}),
        json!({"op": "put_edge", "from": "a", "type": "T", "to": "b"}),
    ];
    let error = server.fails("not_found", "batch", json!({"operations": operations}));
    assert_eq!((&error["operation"], &error["key"]), (&json!(5), &json!("b")));
    server.fails(
        "validation_failed",
        "batch",
        json!({"operations": [operations[0], {"op": "drop"}]}),
    );
    assert_eq!(server.ok("get_schema", json!({}))["labels"], json!([]));

    operations.pop();
    let results = server.ok("batch", json!({"operations": operations}))["results"].take();
    assert_eq!(results[4], json!({"deleted": true, "edges_deleted": 1}));
    let entity = server.get("a");
    assert_eq!((&entity["value"], &entity["edges"]), (&json!({"n": 1, "m": 2}), &json!([])));
}

#[test]
fn the_schema_and_the_stats_follow_the_data() {
    let mut server = Server::with_people();
    server.ok("create_index", json!({"label": "USER", "property": "age"}));
    server.put("user:1", json!({"name": 1}));
    for key in ["user:2", "order:1", "note"] {
        server.ok("delete_entity", json!({"key": key}));
    }
    let schema = json!({
        "status": "success",
        "labels": [{"name": "user", "count": 3, "properties": [
            {"name": "age", "types": ["float"], "count": 1},
            {"name": "name", "types": ["integer", "string"], "count": 3},
        ]}],
        "edge_types": [{
            "name": "FOLLOWS",
            "count": 1,
            "ends": [{"from": "user", "to": "user"}],
            "properties": [{"name": "since", "types": ["integer"], "count": 1}],
        }],
        "indexes": [{"label": "user", "property": "age"}],
        "truncated": false,
    });
    assert_eq!(server.ok("get_schema", json!({})), schema);
    let stats = server.ok("get_stats", json!({}));
    let counts = json!([stats["database_connected"], stats["node_count"], stats["edge_count"]]);
    assert_eq!(counts, json!([true, 3, 1]));
    assert!(stats["storage_size_bytes"].as_u64() > Some(0));
    assert!(stats["rocksdb"]["cur_size_all_mem_tables"].as_u64() > Some(0));
}
