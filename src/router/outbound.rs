//! A call as its child sees it: the child's own names, the router's ids, and the child's era.

use super::calls::Call;
use super::detours::Detour;
use super::greeting::own_info;
use super::{CallId, Router};
use crate::wire::{Message, Object, Revision, RpcError, meta};

impl Router {
    pub(super) fn outbound(
        &self,
        id: CallId,
        call: &Call,
        child: Revision,
    ) -> Result<Message, RpcError> {
        let method = call.detour.method().unwrap_or(&call.request.method);
        let mut params = match call.detour.task() {
            Some(task) => Object::of(&serde_json::json!({"taskId": task})),
            None => renamed(call),
        };
        if child.is_stateless() {
            params.remove("task");
        } else if call.detour == Detour::AsTask {
            params.set_raw("task", Object::default().to_bytes());
        }
        self.add_input(call, &mut params, child)?;
        respell_meta(id, call, &mut params, child);
        Ok(Message::request(&id.into(), method, &params))
    }
}

fn renamed(call: &Call) -> Object {
    let (mut params, own) = (call.request.params.clone(), &call.route.own);
    match call.request.method.split('/').next() {
        Some("completion") => {
            let mut reference = params.object("ref").unwrap_or_default();
            let is_uri = reference.text("type").is_some_and(|kind| kind == "ref/resource");
            reference.set(if is_uri { "uri" } else { "name" }, own);
            params.set_or_remove("ref", &reference);
        }
        Some("resources") => params.set("uri", own),
        Some("tasks") => params.set("taskId", own),
        _ => params.set("name", own),
    }
    params
}

fn respell_meta(id: CallId, call: &Call, params: &mut Object, child: Revision) {
    let fields = params.object("_meta");
    if fields.is_none() && !child.is_stateless() {
        return;
    }
    let mut fields = fields.unwrap_or_default();
    // Two clients may well choose the same token.
    if fields.get(meta::PROGRESS_TOKEN).is_some() {
        fields.set(meta::PROGRESS_TOKEN, &id);
    }
    for key in [meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL] {
        while fields.remove(key).is_some() {}
    }
    if child.is_stateless() {
        let introduction = &call.request.introduction;
        fields.set(meta::VERSION, &child);
        fields.set_raw(meta::CAPABILITIES, call.capabilities());
        let info = introduction.info.clone().unwrap_or_else(|| own_info().to_string().into());
        fields.set_raw(meta::CLIENT_INFO, info);
        if let Some(level) = introduction.wanted_log_level() {
            fields.set(meta::LOG_LEVEL, &level);
        }
    }
    params.set_or_remove("_meta", &fields);
}
