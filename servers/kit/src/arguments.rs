//! Turns a call's arguments into a typed value, or into an error that names the field.

use rmcp::model::JsonObject;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{ToolError, input_schema};

/// Parses a call's arguments. An argument that is `null` counts as left out.
///
/// Avoid `#[serde(flatten)]` and `#[serde(untagged)]` around numbers in `T`: they lose the field's
/// name, and cannot read every number under serde_json's `arbitrary_precision`.
pub fn parse_arguments<T>(arguments: Option<JsonObject>) -> Result<T, ToolError>
where
    T: DeserializeOwned + JsonSchema,
{
    let mut arguments = arguments.unwrap_or_default();
    arguments.retain(|_, value| !value.is_null());
    accept_whole_floats::<T>(&mut arguments);
    serde_path_to_error::deserialize(Value::Object(arguments)).map_err(|error| {
        let mut problem = error.inner().to_string();
        if problem.starts_with("invalid number") {
            problem = "expected a whole number within the range that the schema gives".into();
        }
        let path = error.path().to_string();
        let field = match missing_field(&problem) {
            Some(name) if path == "." => name.to_owned(),
            Some(name) => format!("{path}.{name}"),
            None if path == "." => "arguments".to_owned(),
            None => path,
        };
        ToolError::invalid(&field, problem, usage(&input_schema::<T>()))
    })
}

/// JSON Schema counts `5.0` as an integer, and some clients write every number that way.
fn accept_whole_floats<T: JsonSchema>(arguments: &mut JsonObject) {
    for (name, value) in arguments {
        let digits = value.as_number().and_then(|number| number.as_str().strip_suffix(".0"));
        if let Some(whole) = digits.and_then(|digits| digits.parse::<i64>().ok())
            && input_schema::<T>()["properties"][name]["type"] == "integer"
        {
            *value = whole.into();
        }
    }
}

/// serde reports a missing field at its parent, and names it only in the message.
fn missing_field(problem: &str) -> Option<&str> {
    problem.strip_prefix("missing field `")?.strip_suffix('`')
}

fn usage(schema: &JsonObject) -> String {
    let required = schema.get("required").and_then(Value::as_array);
    let properties = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
    let arguments: Vec<String> = properties
        .map(|(name, property)| {
            let is_required = required.is_some_and(|names| names.iter().any(|n| n == name));
            let need = if is_required { "required" } else { "optional" };
            match accepted(property) {
                Some(kind) => format!("{name} ({kind}, {need})"),
                None => format!("{name} ({need})"),
            }
        })
        .collect();
    if arguments.is_empty() {
        return "This tool takes no arguments.".into();
    }
    format!("This tool takes: {}.", arguments.join(", "))
}

/// What a property takes, in a few words: its choices, its type, or its alternatives' types.
fn accepted(property: &Value) -> Option<String> {
    let options: Vec<String> = if let Some(choices) = property["enum"].as_array() {
        choices.iter().map(Value::to_string).collect()
    } else if let Some(alternatives) = property["anyOf"].as_array() {
        alternatives.iter().map(accepted).collect::<Option<_>>()?
    } else {
        vec![property["type"].as_str()?.to_owned()]
    };
    Some(options.join(" or "))
}
