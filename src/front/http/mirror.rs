//! Headers that repeat parts of the body for proxies to route by. They must not disagree with it.

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::Refusal;
use crate::text::clip;
use crate::wire::{Object, Revision, RpcError, meta};

/// The revision that the request declares, if any.
pub fn revision(headers: &HeaderMap, meta: &Object) -> Result<Option<Revision>, Refusal> {
    let name = "mcp-protocol-version";
    let declared = single(headers, name)?;
    if let Some(in_body) = meta.text(meta::VERSION) {
        agree(name, declared, &in_body)?;
    }
    let known = declared.map(|declared| {
        Revision::parse(declared).ok_or_else(|| {
            let error =
                RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version");
            let versions = json!({"supported": Revision::ALL, "requested": declared});
            Refusal::of(StatusCode::BAD_REQUEST, error.data(versions))
        })
    });
    known.transpose()
}

/// Checks the headers that every stateless request carries.
pub fn check(headers: &HeaderMap, method: &str, params: &Object) -> Result<(), Refusal> {
    agree("mcp-method", single(headers, "mcp-method")?, method)?;
    let (key, is_required) = match method {
        "tools/call" | "prompts/get" => ("name", true),
        "resources/read" => ("uri", true),
        _ if method.starts_with("tasks/") => ("taskId", false),
        _ => return Ok(()),
    };
    let named = single(headers, "mcp-name")?;
    // A body that names nothing is for the router to refuse.
    let Some(in_body) = params.text(key).filter(|_| is_required || named.is_some()) else {
        return Ok(());
    };
    let named =
        named.map(|value| decode(value).ok_or_else(|| mismatch("mcp-name", "is not valid Base64")));
    agree("mcp-name", named.transpose()?.as_deref(), &in_body)
}

fn decode(value: &str) -> Option<String> {
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.into()),
    }
}

/// A header that is sent twice could show a proxy one value and us another.
fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>, Refusal> {
    let mut values = headers.get_all(name).iter();
    let Some(first) = values.next() else { return Ok(None) };
    if values.any(|other| other != first) {
        return Err(mismatch(name, "is repeated with different values"));
    }
    first.to_str().map(Some).map_err(|_| mismatch(name, "holds characters beyond ASCII"))
}

fn agree(name: &str, in_header: Option<&str>, in_body: &str) -> Result<(), Refusal> {
    let fault = match in_header {
        Some(value) if value == in_body => return Ok(()),
        Some(value) => format!("says {:?}", clip(value, 200)),
        None => "is missing".into(),
    };
    Err(mismatch(name, &format!("{fault}, and the body says {:?}", clip(in_body, 200))))
}

fn mismatch(name: &str, fault: &str) -> Refusal {
    let message = format!("Header mismatch: {name} {fault}");
    Refusal::of(StatusCode::BAD_REQUEST, RpcError::new(RpcError::HEADER_MISMATCH, message))
}
