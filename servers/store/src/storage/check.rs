//! What may be stored.

use serde_json::Value;

use crate::error::{self, Error, Result};
use crate::json::{self, Kind, Object};
use crate::limits::{MIB, NAME_BYTES, VALUE_BYTES, VALUE_DEPTH};

/// Checks a key, an edge type, or the label or property of an index.
pub fn name(field: &str, name: &str) -> Result<()> {
    let problem = if name.is_empty() {
        "it is empty".to_owned()
    } else if name.len() > NAME_BYTES {
        format!("it has {} bytes, and the limit is {NAME_BYTES}", name.len())
    } else if let Some(control) = name.chars().find(|letter| letter.is_control()) {
        format!("it contains the control character U+{:04X}", u32::from(control))
    } else {
        return Ok(());
    };
    let hint = format!("Use 1 to {NAME_BYTES} bytes of text without control characters.");
    Err(Error::invalid(field, problem, hint))
}

pub fn object(field: &str, value: Value) -> Result<Object> {
    let depth = json::depth(&value);
    match value {
        _ if depth > VALUE_DEPTH => {
            let problem = format!("it nests {depth} levels deep, and the limit is {VALUE_DEPTH}");
            Err(Error::invalid(field, problem, "Flatten it, or split it into several entities."))
        }
        Value::Object(object) => Ok(object),
        other => {
            let kind = Kind::of(&other.to_string()).name();
            let hint = r#"Pass the object itself, such as {"name": "Ada"}, not a string of JSON."#;
            Err(Error::invalid(field, format!("it must be a JSON object, not {kind}"), hint))
        }
    }
}

/// The text to store for an object.
pub fn encode(field: &str, object: &Object) -> Result<String> {
    let json = serde_json::to_string(object).map_err(error::storage)?;
    if json.len() > VALUE_BYTES {
        let (size, limit) = (json.len(), VALUE_BYTES / MIB);
        let message = format!("`{field}` has {size} bytes of JSON, and the limit is {limit} MiB.");
        return Err(Error::new("too_large", message, "Split it into several entities."));
    }
    Ok(json)
}
