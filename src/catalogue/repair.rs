//! Mends tools that would make a client reject the whole list, where their meaning is plain.

use bytes::Bytes;
use serde_json::{Map, Value, json};

type Schema = Map<String, Value>;

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const HOLDS_SCHEMAS_BY_NAME: [&str; 4] =
    ["properties", "patternProperties", "$defs", "definitions"];
const HOLDS_SCHEMAS: [&str; 11] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "allOf",
    "anyOf",
    "oneOf",
];

/// The tool, with the same bytes if nothing was wrong, or why it must be withheld.
pub fn tool(json: &Bytes) -> Result<Bytes, String> {
    let original: Schema = serde_json::from_slice(json)
        .map_err(|error| format!("its definition cannot be read: {error}"))?;
    let mut tool = original.clone();
    tool.retain(|key, value| match key.as_str() {
        "description" | "title" => value.is_string(),
        "annotations" | "execution" | "_meta" | "outputSchema" => value.is_object(),
        "icons" => value.as_array().is_some_and(|icons| icons.iter().all(is_icon)),
        _ => true,
    });
    if let Some(Value::Object(annotations)) = tool.get_mut("annotations") {
        annotations.retain(|key, value| match key.as_str() {
            "title" => value.is_string(),
            _ => value.is_boolean() || !key.ends_with("Hint"),
        });
    }
    if let Some(Value::Object(execution)) = tool.get_mut("execution") {
        let is_known = |it: &Value| ["forbidden", "optional", "required"].iter().any(|k| it == k);
        execution.retain(|key, value| key != "taskSupport" || is_known(value));
    }
    input_schema(tool.entry("inputSchema").or_insert(Value::Null))?;
    // A tool works without an output schema, so a broken one is only left out.
    if tool.get_mut("outputSchema").is_some_and(|schema| !output_schema(schema)) {
        tool.shift_remove("outputSchema");
    }
    Ok(if tool == original { json.clone() } else { Value::Object(tool).to_string().into() })
}

fn is_icon(icon: &Value) -> bool {
    icon["src"].is_string() && icon.as_object().is_some_and(|it| !it.values().any(Value::is_null))
}

fn input_schema(schema: &mut Value) -> Result<(), String> {
    if matches!(schema, Value::Null | Value::Bool(true)) {
        *schema = json!({"type": "object", "properties": {}});
    }
    let whole = schema.clone();
    let root = schema.as_object_mut().ok_or("its inputSchema is not a JSON object")?;
    if !root.contains_key("type") && root.contains_key("$ref") {
        let target =
            resolve(&whole, &whole).ok_or("its inputSchema is a $ref that leads nowhere")?;
        root.shift_remove("$ref");
        root.extend(target.clone());
    }
    for combinator in COMBINATORS {
        if let Some(branches) = root.shift_remove(combinator) {
            flatten(root, combinator, &branches, &whole)?;
        }
    }
    if !allows_object(root) {
        return Err(format!("its inputSchema has the type {}, not \"object\"", root["type"]));
    }
    root.insert("type".into(), "object".into());
    mend(schema);
    if has_schemas_as_properties(schema) {
        return Ok(());
    }
    Err("its inputSchema has a property that is not a schema".into())
}

fn output_schema(schema: &mut Value) -> bool {
    mend(schema);
    schema["type"] == "object" && has_schemas_as_properties(schema) && refs_resolve(schema, schema)
}

fn allows_object(schema: &Schema) -> bool {
    match schema.get("type") {
        None | Some(Value::Null) => true,
        Some(Value::Array(types)) => types.contains(&json!("object")),
        Some(only) => only == "object",
    }
}

fn has_schemas_as_properties(schema: &Value) -> bool {
    let all_objects =
        |it: &Value| it.as_object().is_some_and(|it| it.values().all(Value::is_object));
    schema.get("properties").is_none_or(all_objects)
}

fn resolve<'a>(schema: &'a Value, whole: &'a Value) -> Option<&'a Schema> {
    match schema["$ref"].as_str() {
        Some(reference) => whole.pointer(reference.strip_prefix('#')?)?.as_object(),
        None => schema.as_object(),
    }
}

/// Model APIs refuse a combinator at the root. The merged schema accepts all that the original
/// did, and the server still checks the rest.
fn flatten(
    root: &mut Schema,
    combinator: &str,
    branches: &Value,
    whole: &Value,
) -> Result<(), String> {
    let branches = branches.as_array().into_iter().flatten();
    let branches: Option<Vec<_>> = branches.map(|branch| resolve(branch, whole)).collect();
    let mut branches = branches.ok_or(format!("its inputSchema has an unclear {combinator}"))?;
    let offered = branches.len();
    branches.retain(|branch| allows_object(branch));
    if branches.is_empty() && offered > 0 {
        return Err(format!("no branch of its inputSchema's {combinator} is an object"));
    }
    let members = |schema: &Schema, key| schema.get(key).cloned().unwrap_or_default();
    let mut variants: Vec<(String, Vec<Value>)> = Vec::new();
    for branch in &branches {
        for (name, schema) in
            branch.get("properties").and_then(Value::as_object).into_iter().flatten()
        {
            match variants.iter_mut().find(|(known, _)| known == name) {
                Some((_, schemas)) if schemas.contains(schema) => {}
                Some((_, schemas)) => schemas.push(schema.clone()),
                None => variants.push((name.clone(), vec![schema.clone()])),
            }
        }
    }
    let mut properties = members(root, "properties").as_object().cloned().unwrap_or_default();
    let joiner = if combinator == "allOf" { "allOf" } else { "anyOf" };
    for (name, mut schemas) in variants {
        let merged = if schemas.len() == 1 { schemas.remove(0) } else { json!({joiner: schemas}) };
        properties.entry(name).or_insert(merged);
    }
    root.insert("properties".into(), properties.into());

    let required =
        |schema: &Schema| members(schema, "required").as_array().cloned().unwrap_or_default();
    let mut names = required(root);
    for name in branches.iter().flat_map(|branch| required(branch)) {
        let always = joiner == "allOf" || branches.iter().all(|it| required(it).contains(&name));
        if always && !names.contains(&name) {
            names.push(name);
        }
    }
    if !names.is_empty() {
        root.insert("required".into(), names.into());
    }
    Ok(())
}

/// Respells, at every level, what some client cannot read.
fn mend(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, value| match key.as_str() {
        "required" => value.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        // PHP writes an empty map as an empty array.
        "properties" => !value.is_null() && *value != json!([]),
        "description" | "title" | "items" | "type" | "$schema" => !value.is_null(),
        _ => true,
    });
    let is_array = |kind: &Value| {
        kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array")))
    };
    if schema.get("type").is_some_and(is_array) {
        schema.entry("items").or_insert(json!({}));
    }
    for (key, value) in schema {
        match value {
            Value::Object(named) if HOLDS_SCHEMAS_BY_NAME.contains(&key.as_str()) => {
                for inner in named.values_mut() {
                    if let Value::Bool(allows) = *inner {
                        *inner = if allows { json!({}) } else { json!({"not": {}}) };
                    }
                    mend(inner);
                }
            }
            _ if !HOLDS_SCHEMAS.contains(&key.as_str()) => {}
            Value::Array(inner) => inner.iter_mut().for_each(mend),
            inner => mend(inner),
        }
    }
}

fn refs_resolve(value: &Value, whole: &Value) -> bool {
    match value {
        Value::Array(values) => values.iter().all(|inner| refs_resolve(inner, whole)),
        Value::Object(members) => {
            let leads_somewhere =
                |it: &str| it.strip_prefix('#').and_then(|it| whole.pointer(it)).is_some();
            value["$ref"].as_str().is_none_or(leads_somewhere)
                && members.values().all(|inner| refs_resolve(inner, whole))
        }
        _ => true,
    }
}

/// A prompt, resource or template, without the nulls and missing name that clients trip over.
pub fn other(json: &Bytes, own: &str) -> Bytes {
    let Ok(original) = serde_json::from_slice::<Schema>(json) else { return json.clone() };
    let mut item = original.clone();
    item.retain(|_, value| !value.is_null());
    item.entry("name").or_insert(own.into());
    let arguments = item.get_mut("arguments").and_then(Value::as_array_mut).into_iter().flatten();
    for argument in arguments.filter_map(Value::as_object_mut) {
        argument.retain(|_, value| !value.is_null());
    }
    if item == original { json.clone() } else { Value::Object(item).to_string().into() }
}
