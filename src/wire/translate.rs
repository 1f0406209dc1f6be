//! What two revisions spell differently in a reply.

use bytes::Bytes;
use serde_json::json;

use super::{Object, Outcome, Revision, RpcError, meta};

const URL_ELICITATION_REQUIRED: i64 = -32042;
const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// Rewrites a reply to `method`, written in revision `from`, for a reader of revision `to`.
pub fn reply(outcome: &mut Outcome, method: &str, from: Revision, to: Revision) {
    match outcome {
        Ok(result) if to.is_stateless() => mark_complete(result, method),
        Ok(result) => {
            if from.is_stateless() {
                drop_stateless_fields(result);
            }
            if to < from && to < Revision::V2025_06_18 {
                simplify_content(result, to);
            }
        }
        Err(error) if to.is_stateless() => match error.read("code") {
            Some(RpcError::RESOURCE_NOT_FOUND) => error.set("code", &RpcError::INVALID_PARAMS),
            Some(URL_ELICITATION_REQUIRED) => spell_out_links(error),
            _ => {}
        },
        Err(_) => {}
    }
}

/// The stateless era forbids this error, so its links go where any client shows them.
fn spell_out_links(error: &mut Object) {
    let asked = error.object("data").and_then(|data| Object::elements(data.get("elicitations")?));
    let links: Vec<_> =
        asked.iter().flatten().filter_map(|it| Object::parse(it).ok()?.text("url")).collect();
    if !links.is_empty() {
        let said = error.text("message").unwrap_or_default();
        let (said, links) = (said.trim_end_matches('.'), links.join(" and "));
        error.set("message", &format!("{said}. Open {links} and try again."));
    }
    error.set("code", &RpcError::INTERNAL);
}

fn mark_complete(result: &mut Object, method: &str) {
    match result.get("resultType") {
        None => result.set_raw("resultType", Bytes::from_static(b"\"complete\"")),
        Some(kind) if kind != "\"complete\"" => return,
        Some(_) => {}
    }
    if CACHEABLE.contains(&method) {
        // Nothing is known of how long it stays true, and what a caller sees depends on its token.
        if result.get("ttlMs").is_none() {
            result.set("ttlMs", &0);
        }
        if result.get("cacheScope").is_none() {
            result.set("cacheScope", "private");
        }
    }
}

fn drop_stateless_fields(result: &mut Object) {
    for key in ["resultType", "ttlMs", "cacheScope"] {
        result.remove(key);
    }
    if let Some(mut fields) = result.object("_meta")
        && fields.remove(meta::SERVER_INFO).is_some()
    {
        result.set_or_remove("_meta", &fields);
    }
    // The handshake revisions allow only an object here; the text content says the same.
    if result.get("structuredContent").is_some_and(|content| !content.starts_with(b"{")) {
        result.remove("structuredContent");
    }
}

/// Turns the kinds of content that `to` does not know into text.
fn simplify_content(result: &mut Object, to: Revision) {
    edit_each(result, "content", |block| as_text(block, to));
    edit_each(result, "messages", |message| {
        let mut message = message.clone();
        let text = as_text(&message.object("content")?, to)?;
        message.set_raw("content", text.to_bytes());
        Some(message)
    });
}

fn as_text(block: &Object, to: Revision) -> Option<Object> {
    let text = match block.text("type")?.as_str() {
        "resource_link" => {
            format!("Resource {}: {}", block.text("name").unwrap_or_default(), block.text("uri")?)
        }
        "audio" if to < Revision::V2025_03_26 => {
            format!("Audio that a client of MCP {} cannot receive", to.as_str())
        }
        _ => return None,
    };
    Some(Object::of(&json!({"type": "text", "text": text})))
}

/// Replaces each object in the array at `key` for which `edit` gives another.
pub fn edit_each(
    parent: &mut Object,
    key: &'static str,
    mut edit: impl FnMut(&Object) -> Option<Object>,
) {
    let Some(mut elements) = parent.get(key).and_then(Object::elements) else { return };
    let mut changed = false;
    for element in &mut elements {
        if let Some(edited) = Object::parse(element).ok().as_ref().and_then(&mut edit) {
            *element = edited.to_bytes();
            changed = true;
        }
    }
    if changed {
        parent.set_raw(key, Object::array(elements));
    }
}
