//! What a client has set up, which a new daemon has to be told.

use std::collections::BTreeSet;

use serde_json::json;

use super::lines::append;
use crate::wire::{Message, Object, Revision};

/// More than a daemon accepts from one client.
const MAX_SUBSCRIPTIONS: usize = 16_384;

#[derive(Default)]
pub struct Session {
    /// The parameters of `initialize`, and the capabilities that came back.
    handshake: Option<(Object, Object)>,
    revision: Option<Revision>,
    log_level: Option<Object>,
    subscriptions: BTreeSet<String>,
}

impl Session {
    pub fn is_changed_by(method: &str) -> bool {
        matches!(
            method,
            "initialize" | "logging/setLevel" | "resources/subscribe" | "resources/unsubscribe"
        )
    }

    pub fn has_handshake(&self) -> bool {
        self.handshake.is_some()
    }

    pub fn refuses_batches(&self) -> bool {
        self.revision > Some(Revision::V2025_03_26)
    }

    /// Takes note of a request that succeeded.
    pub fn remember(&mut self, method: &str, params: Object, result: &Object) {
        match (method, params.text("uri")) {
            ("initialize", _) => {
                self.revision = result.read("protocolVersion");
                self.handshake = Some((params, result.object("capabilities").unwrap_or_default()));
            }
            ("logging/setLevel", _) => self.log_level = Some(params),
            ("resources/subscribe", Some(uri)) if self.subscriptions.len() < MAX_SUBSCRIPTIONS => {
                self.subscriptions.insert(uri);
            }
            ("resources/unsubscribe", Some(uri)) => drop(self.subscriptions.remove(&uri)),
            _ => {}
        }
    }

    /// The requests that set the same up again.
    pub fn requests(&self) -> Vec<(&'static str, Object)> {
        let handshake = self.handshake.iter().map(|(params, _)| ("initialize", params.clone()));
        let level = self.log_level.iter().map(|params| ("logging/setLevel", params.clone()));
        let subscribe = |uri| ("resources/subscribe", Object::of(&json!({"uri": uri})));
        handshake.chain(level).chain(self.subscriptions.iter().map(subscribe)).collect()
    }

    /// Tells the client to read its lists again: they may have changed while no daemon could say so.
    pub fn announcements(&self) -> Vec<u8> {
        let mut lines = Vec::new();
        for list in ["tools", "prompts", "resources"] {
            let declared = self.handshake.as_ref().and_then(|(_, offered)| offered.object(list));
            if declared.is_some_and(|declared| declared.is_true("listChanged")) {
                let method = format!("notifications/{list}/list_changed");
                append(&mut lines, Message::notification(&method, &Object::default()));
            }
        }
        lines
    }
}
