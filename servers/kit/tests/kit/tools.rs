use mcpvisor_kit::{Effect, NoArguments, ToolError, input_schema, output_schema, parse_arguments};
use rmcp::model::CallToolResult;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    name: String,
    count: Option<u64>,
    #[serde(default)]
    lines: Vec<Line>,
    #[serde(default)]
    note: Value,
}

#[derive(Debug, Deserialize, Serialize, JsonSchema)]
struct Line {
    cells: Vec<Value>,
}

fn parse(arguments: Value) -> Result<Order, ToolError> {
    parse_arguments(arguments.as_object().cloned())
}

#[test]
fn input_schemas_keep_to_what_strict_clients_accept() {
    let line = json!({
        "type": "object",
        "properties": {"cells": {"type": "array", "items": {}}},
        "required": ["cells"],
    });
    let expected = json!({
        "type": "object",
        "properties": {
            "name": {"type": "string"},
            "count": {"type": "integer", "minimum": 0},
            "lines": {"type": "array", "items": line, "default": []},
            "note": {},
        },
        "additionalProperties": false,
        "required": ["name"],
    });
    assert_eq!(json!(input_schema::<Order>()), expected);
    assert_eq!(json!(input_schema::<NoArguments>()), json!({"type": "object", "properties": {}}));
}

#[test]
fn output_schemas_allow_the_nulls_that_are_written() {
    let schema = output_schema::<Order>();
    assert_eq!(schema["properties"]["count"], json!({"type": ["integer", "null"], "minimum": 0}));
    assert_eq!(json!(output_schema::<Value>()), json!({"type": "object", "properties": {}}));
}

#[test]
fn bad_arguments_name_the_field() {
    for (arguments, field, problem) in [
        (json!(null), "name", "missing"),
        (json!({"name": 5}), "name", "expected a string"),
        (json!({"name": "a", "count": -1}), "count", "whole number"),
        (json!({"name": "a", "count": 1.5}), "count", "whole number"),
        (json!({"name": "a", "cuont": 1}), "cuont", "unknown field"),
        (json!({"name": "a", "lines": [{}]}), "lines[0].cells", "missing"),
        (json!({"name": "a", "count": "é".repeat(100_000)}), "count", "expected u64"),
    ] {
        let error = parse(arguments).unwrap_err();
        assert_eq!(error.code, "validation_failed");
        assert_eq!(error.to_json()["field"], field);
        assert!(error.message.contains(field) && error.message.contains(problem), "{error}");
        assert!(error.message.len() < 1000);
        assert!(error.hint.contains("name (string, required), count (integer, optional)"));
    }
}

#[test]
fn null_is_absent_and_a_whole_float_is_an_integer_only_where_one_is_wanted() {
    let order = parse(json!({"name": "a", "lines": null, "count": 5.0, "note": 5.0})).unwrap();
    assert_eq!((order.count, order.note.to_string().as_str()), (Some(5), "5.0"));
}

#[test]
fn a_success_carries_its_data_twice_and_a_failure_only_as_text() {
    let data = json!({"id": 9_007_199_254_740_993_u64});
    let success = json!(mcpvisor_kit::success(&data).unwrap());
    assert_eq!(success["content"][0]["text"], r#"{"id":9007199254740993}"#);
    assert_eq!(success["structuredContent"], data);

    let table = json!(mcpvisor_kit::success_with_text("| id |", &data).unwrap());
    assert_eq!(table["content"][0]["text"], "| id |");
    assert_eq!(table["structuredContent"], data);

    let failure = json!(CallToolResult::from(ToolError::new("gone", "m", "h").with("key", "k")));
    let text = r#"{"error":"gone","message":"m","hint":"h","key":"k"}"#;
    assert_eq!(failure["content"][0]["text"], text);
    assert_eq!((&failure["isError"], failure.get("structuredContent")), (&json!(true), None));
}

#[test]
fn annotations_follow_the_effect() {
    for (effect, expected) in [
        (Effect::ReadOnly, [true, false, true]),
        (Effect::Additive { idempotent: false }, [false, false, false]),
        (Effect::Destructive { idempotent: true }, [false, true, true]),
    ] {
        let hints = effect.annotations();
        let actual = [hints.read_only_hint, hints.destructive_hint, hints.idempotent_hint];
        assert_eq!(actual, expected.map(Some));
    }
}

#[tokio::test]
async fn a_panic_in_blocking_work_fails_only_its_call() {
    let error = mcpvisor_kit::blocking::<()>(|| panic!("on purpose")).await.unwrap_err();
    assert_eq!(error.code, "internal_error");
}
