//! The parts of a request that the stateless era repeats in HTTP headers.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::wire::Object;

const ANNOTATION: &str = "x-mcp-header";
/// Keywords whose keys are names that the schema's author chose.
const SCHEMA_MAPS: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// Keywords that hold data and no schema.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];

/// An argument that is repeated in a header.
#[derive(Debug)]
struct Mirror {
    header: HeaderName,
    path: Vec<String>,
}

/// The mirrored arguments of each tool that has any.
#[derive(Debug, Default)]
pub struct Mirrors(HashMap<String, Vec<Mirror>>);

impl Mirrors {
    /// Reads a page of `tools/list`, and takes out the tools whose annotations are invalid, as the
    /// specification demands. Gives a line for the log about each of those.
    pub fn learn(&mut self, page: &mut Object, is_first_page: bool) -> Vec<String> {
        let is_annotated = |json: &Bytes| memchr::memmem::find(json, b"x-mcp-header").is_some();
        let listed = page.get("tools").filter(|it| !self.0.is_empty() || is_annotated(it));
        let Some(mut tools) = listed.and_then(Object::elements) else { return Vec::new() };
        if is_first_page && page.text("nextCursor").is_none() {
            self.0.clear();
        }
        let mut complaints = Vec::new();
        tools.retain(|tool| {
            let fields = Object::parse(tool).unwrap_or_default();
            let Some(name) = fields.text("name") else { return true };
            self.0.remove(&name);
            let schema = if is_annotated(tool) { fields.read("inputSchema") } else { None };
            let mut mirrors = Vec::new();
            if let Err(fault) = collect(&schema.unwrap_or(Value::Null), Some(&[]), &mut mirrors) {
                complaints.push(format!("tool {name:?} is left out: its {ANNOTATION} {fault}"));
                return false;
            }
            if !mirrors.is_empty() {
                self.0.insert(name, mirrors);
            }
            true
        });
        if !complaints.is_empty() {
            page.set_raw("tools", Object::array(tools));
        }
        complaints
    }

    pub fn add_headers(&self, method: &str, params: &Object, headers: &mut HeaderMap) {
        headers.insert("mcp-method", encode(method));
        let name = match method {
            "tools/call" | "prompts/get" => params.text("name"),
            "resources/read" => params.text("uri"),
            "tasks/get" | "tasks/update" | "tasks/cancel" => params.text("taskId"),
            _ => None,
        };
        let Some(name) = name else { return };
        headers.insert("mcp-name", encode(&name));
        let Some(mirrors) = self.0.get(&name).filter(|_| method == "tools/call") else { return };
        let arguments = params.object("arguments").unwrap_or_default();
        for mirror in mirrors {
            if let Some(value) = argument(&arguments, &mirror.path) {
                headers.insert(mirror.header.clone(), encode(&value));
            }
        }
    }
}

/// `path` is `None` where anything but `properties` led to this schema.
fn collect(
    schema: &Value,
    path: Option<&[String]>,
    found: &mut Vec<Mirror>,
) -> Result<(), &'static str> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        if keyword == ANNOTATION {
            let path = path.filter(|it| !it.is_empty()).ok_or("is not on a plain property")?;
            let header = header_for(value, &schema["type"])?;
            if found.iter().any(|mirror| mirror.header == header) {
                return Err("names one header twice");
            }
            found.push(Mirror { header, path: path.into() });
        } else if SCHEMA_MAPS.contains(&keyword.as_str()) {
            let path = path.filter(|_| keyword == "properties");
            for (name, schema) in value.as_object().into_iter().flatten() {
                let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                collect(schema, path.as_deref(), found)?;
            }
        } else if !DATA.contains(&keyword.as_str()) {
            collect(value, None, found)?;
        }
    }
    Ok(())
}

fn header_for(annotation: &Value, kind: &Value) -> Result<HeaderName, &'static str> {
    let is_primitive = |it: &Value| ["string", "integer", "boolean"].iter().any(|kind| it == kind);
    let fits = match kind {
        Value::Null => true,
        Value::Array(kinds) => kinds.iter().all(|kind| is_primitive(kind) || kind == "null"),
        kind => is_primitive(kind),
    };
    if !fits {
        return Err("is on a property that is no string, integer or boolean");
    }
    let name = annotation.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| format!("mcp-param-{name}").parse().ok());
    header.ok_or("is not a header name")
}

fn argument(object: &Object, path: &[String]) -> Option<String> {
    let (key, rest) = path.split_first()?;
    if !rest.is_empty() {
        return argument(&object.object(key)?, rest);
    }
    let json = object.get(key)?;
    match json.first()? {
        b'"' => object.text(key),
        b'{' | b'[' | b'n' => None,
        _ => {
            let text = str::from_utf8(json).ok()?;
            // `42.0` and `4.2e1` are integers too.
            let spelled_out = text.parse::<f64>().ok().filter(|_| text.contains(['.', 'e', 'E']));
            Some(spelled_out.map_or(text.into(), |number| number.to_string()))
        }
    }
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let value =
        if is_plain { text.into() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) };
    HeaderValue::try_from(value).unwrap_or(HeaderValue::from_static(""))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn page(properties: Value) -> Object {
        Object::of(&json!({"tools": [{"name": "t", "inputSchema": {"properties": properties}}]}))
    }

    #[test]
    fn annotated_arguments_are_mirrored_until_the_tool_changes() {
        let marked = |kind, name| json!({"type": kind, ANNOTATION: name});
        let mut mirrors = Mirrors::default();
        let mut listed = page(json!({
            "a": {"properties": {"b": marked("integer", "Deep")}},
            "line": marked("string", "Line"),
            "odd": marked("string", "Odd"),
            "none": marked("boolean", "None"),
            ANNOTATION: {"default": {ANNOTATION: 1}},
        }));
        assert!(mirrors.learn(&mut listed, true).is_empty());
        let arguments =
            json!({"a": {"b": 42.0}, "line": "a\nb", "odd": "=?base64??=", "none": null});
        let call = Object::of(&json!({"name": "t", "arguments": arguments}));
        let headers_of = |mirrors: &Mirrors| {
            let mut headers = HeaderMap::new();
            mirrors.add_headers("tools/call", &call, &mut headers);
            headers
        };
        let headers = headers_of(&mirrors);
        assert_eq!(headers["mcp-param-deep"], "42");
        assert_eq!(headers["mcp-param-line"], "=?base64?YQpi?=");
        assert_eq!(headers["mcp-param-odd"], "=?base64?PT9iYXNlNjQ/Pz0=?=");
        assert_eq!(headers.len(), 5);

        mirrors.learn(&mut page(json!({})), true);
        assert_eq!(headers_of(&mirrors).len(), 2);
    }

    #[test]
    fn a_tool_with_an_invalid_annotation_is_left_out() {
        for properties in [
            json!({"a": {"type": "number", ANNOTATION: "A"}}),
            json!({"a": {ANNOTATION: "two words"}}),
            json!({"a": {ANNOTATION: "A"}, "b": {ANNOTATION: "a"}}),
            json!({"a": {"items": {"properties": {"b": {ANNOTATION: "B"}}}}}),
            json!({"a": {"anyOf": [{ANNOTATION: "A"}]}}),
        ] {
            let mut listed = page(properties.clone());
            assert_eq!(Mirrors::default().learn(&mut listed, true).len(), 1, "{properties}");
            assert_eq!(listed.get("tools").unwrap(), "[]");
        }
    }
}
