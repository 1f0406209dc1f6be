//! JSON Schemas in the subset that the strictest clients and model APIs accept.

use std::sync::Arc;

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

/// The formats that every validator knows; Ajv warns of or refuses others, such as `uint64`.
const KNOWN_FORMATS: [&str; 5] = ["date-time", "date", "time", "uri", "uuid"];

/// The `inputSchema` for arguments of type `T`. An `Option` is optional rather than nullable.
pub fn input_schema<T: JsonSchema>() -> Arc<JsonObject> {
    let mut schema = generate::<T>(SchemaSettings::draft2020_12().for_deserialize());
    drop_null_alternatives(&mut schema);
    finish(schema)
}

/// The `outputSchema` for results of type `T`, which must serialize as an object.
pub fn output_schema<T: JsonSchema>() -> Arc<JsonObject> {
    finish(generate::<T>(SchemaSettings::draft2020_12().for_serialize()))
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    settings.inline_subschemas = true;
    // A draft-07 validator refuses a schema that declares 2020-12, which is MCP's default anyway.
    settings.meta_schema = None;
    settings.into_generator().into_root_schema_for::<T>()
}

fn finish(mut schema: Schema) -> Arc<JsonObject> {
    make_portable(&mut schema);
    let mut root = std::mem::take(schema.ensure_object());
    // Model APIs refuse alternatives at the root, and the Rust type's name and doc are noise.
    for keyword in ["title", "description", "anyOf", "oneOf", "allOf"] {
        root.shift_remove(keyword);
    }
    root.insert("type".into(), "object".into());
    root.entry("properties").or_insert_with(|| json!({}));
    Arc::new(root)
}

fn make_portable(schema: &mut Schema) {
    if schema.as_bool() == Some(false) {
        return;
    }
    let keywords = schema.ensure_object();
    let format = keywords.get("format").and_then(Value::as_str);
    if format.is_some_and(|format| !KNOWN_FORMATS.contains(&format)) {
        keywords.shift_remove("format");
    }
    if allows_type(keywords, "array") {
        keywords.entry("items").or_insert_with(|| json!({}));
    }
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = unwrap_lines(description);
    }
    transform_subschemas(&mut make_portable, schema);
}

fn allows_type(keywords: &JsonObject, name: &str) -> bool {
    match keywords.get("type") {
        Some(Value::Array(names)) => names.iter().any(|allowed| allowed == name),
        other => other.is_some_and(|allowed| allowed == name),
    }
}

/// Doc comments are wrapped for the source file, not for the reader of a schema.
fn unwrap_lines(text: &str) -> String {
    let paragraphs: Vec<_> = text.split("\n\n").map(|lines| lines.replace('\n', " ")).collect();
    paragraphs.join("\n\n")
}

fn drop_null_alternatives(schema: &mut Schema) {
    transform_subschemas(&mut drop_null_alternatives, schema);
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.get("default").is_some_and(Value::is_null) {
        keywords.shift_remove("default");
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(only) = sole_survivor(keywords, "type", |name| name != "null") {
        keywords.insert("type".into(), only);
    }
    if let Some(Value::Object(only)) = sole_survivor(keywords, "anyOf", |it| it["type"] != "null") {
        keywords.shift_remove("anyOf");
        for (keyword, value) in only {
            keywords.entry(keyword).or_insert(value);
        }
    }
}

/// Filters the list under `keyword`, and returns what is left if that is a single item.
fn sole_survivor(
    keywords: &mut JsonObject,
    keyword: &str,
    keep: impl FnMut(&Value) -> bool,
) -> Option<Value> {
    let items = keywords.get_mut(keyword)?.as_array_mut()?;
    items.retain(keep);
    (items.len() == 1).then(|| items[0].clone())
}
