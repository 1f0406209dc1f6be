//! What the daemon tells a client of itself, in either era.

use std::sync::Arc;

use serde_json::{Value, json};

use super::Router;
use super::clients::{Introduction, Request};
use super::detours::TASKS_EXTENSION;
use super::requests::{Decision, Disposal, required};
use crate::wire::{Object, Revision};

impl Router {
    pub(super) fn greet(&mut self, request: &Request) -> Decision {
        let view = &request.peer.view;
        let waits = self.discovery_delays_greeting(view);
        let mut result = json!({"capabilities": capabilities()});
        if request.method == "initialize" {
            let asked = required(&request.params, "protocolVersion")?;
            let revision = Revision::parse(&asked).filter(|revision| !revision.is_stateless());
            let revision = revision.unwrap_or(Revision::HANDSHAKE);
            let Some(client) = self.clients.get_mut(&request.client) else {
                return Ok(Disposal::Taken);
            };
            let (capabilities, info) =
                (request.params.get("capabilities"), request.params.get("clientInfo"));
            client.session = Arc::new(Introduction::new(revision, capabilities, info));
            (client.is_held, client.has_handshake) = (waits, !waits);
            result["protocolVersion"] = json!(revision);
            if revision >= Revision::V2025_11_25 {
                result["capabilities"]["tasks"] =
                    json!({"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}});
            }
            result["serverInfo"] = own_info();
        } else {
            result["supportedVersions"] = json!(Revision::ALL);
            result["capabilities"]["extensions"] =
                json!({TASKS_EXTENSION: {}, "io.modelcontextprotocol/ui": {}});
        }
        if waits {
            return Ok(Disposal::Defer);
        }
        let broken = self.never_started(view).join(", ");
        let notice = format!(
            "These servers could not be started, so their tools are missing: {broken}. \
             The user can run `mcpvisor doctor` to learn why."
        );
        let notice = Some(notice).filter(|_| !broken.is_empty());
        let instructions: Vec<_> =
            notice.into_iter().chain(self.catalogue.instructions(view)).collect();
        if !instructions.is_empty() {
            result["instructions"] = instructions.join("\n\n").into();
        }
        Ok(Disposal::Answer(Object::of(&result)))
    }
}

pub fn own_info() -> Value {
    json!({"name": "mcpvisor", "version": crate::VERSION})
}

/// Everything, always: a server that offers it may be added at any time.
fn capabilities() -> Value {
    json!({
        "tools": {"listChanged": true},
        "prompts": {"listChanged": true},
        "resources": {"listChanged": true, "subscribe": true},
        "completions": {},
        "logging": {},
    })
}
