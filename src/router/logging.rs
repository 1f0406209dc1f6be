//! Log messages from children, and the level that each client wants.

use std::sync::Arc;

use serde_json::json;

use super::addressee::Users;
use super::child::Child;
use super::clients::{Introduction, Request};
use super::requests::{Decision, Disposal};
use super::{InstanceId, Router};
use crate::wire::{LogLevel, Object, RpcError};

impl Introduction {
    /// The handshake era leaves it to the server until a level is set; the stateless era is silent.
    pub fn wanted_log_level(&self) -> Option<LogLevel> {
        self.log_level.or((!self.revision.is_stateless()).then_some(LogLevel::Debug))
    }
}

impl Router {
    pub(super) fn child_logged(&mut self, id: InstanceId, params: Object, during: Option<u64>) {
        let Some(name) = self.instances.get(&id).map(|it| it.server.name.clone()) else { return };
        let level = params.read::<LogLevel>("level");
        let Some(to) = self.addressee(id, during) else {
            let data = params
                .get("data")
                .filter(|it| it.len() <= 64 << 10)
                .map(|it| String::from_utf8_lossy(it));
            return self
                .log(&name, &format!("logged: {}", data.unwrap_or("a large message".into())));
        };
        let call =
            to.call.and_then(|call| self.calls.get(&call)).filter(|call| call.parking.is_none());
        let introduction = match (call, self.clients.get(&to.client)) {
            (_, Some(client)) if client.has_handshake => &client.session,
            (Some(call), _) => &call.request.introduction,
            _ => return,
        };
        if level.zip(introduction.wanted_log_level()).is_some_and(|(level, wanted)| level >= wanted)
        {
            self.inform(to.client, "notifications/message", &self.masked(params), self.about(to));
        }
    }

    /// A log message is a log, so secrets are masked in it.
    fn masked(&self, params: Object) -> Object {
        let json = params.to_bytes();
        match self.settings.redactor.mask(&String::from_utf8_lossy(&json)) {
            std::borrow::Cow::Borrowed(_) => params,
            masked => Object::parse(&masked.into_owned().into()).unwrap_or_else(|_| {
                Object::of(&json!({"level": params.read::<LogLevel>("level"), "data": "***"}))
            }),
        }
    }

    pub(super) fn set_log_level(&mut self, request: &Request) -> Decision {
        let level = request.params.read("level");
        let level =
            level.ok_or_else(|| RpcError::invalid_params("The params need a known \"level\""))?;
        if let Some(client) = self.clients.get_mut(&request.client) {
            Arc::make_mut(&mut client.session).log_level = Some(level);
        }
        let used =
            |child: &Child| [Users::Only(request.client), Users::Several].contains(&child.users);
        let running = self.instances.iter().filter(|(_, it)| it.child.as_ref().is_some_and(used));
        for id in running.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.lower_log_level(id, Some(level));
        }
        Ok(Disposal::Answer(Object::default()))
    }

    /// An old child has one level for everyone: the lowest asked for. Each client gets its share.
    pub(super) fn lower_log_level(&mut self, id: InstanceId, level: Option<LogLevel>) {
        let Some((level, child)) = level.and_then(|level| Some((level, self.child_mut(id)?)))
        else {
            return;
        };
        let logs = child.identity.as_ref().is_some_and(|identity| identity.offers("logging"));
        if logs && !child.revision.is_stateless() && child.log_level.is_none_or(|set| level < set) {
            child.log_level = Some(level);
            self.ask_child(id, None, "logging/setLevel", Object::of(&json!({"level": level})));
        }
    }
}
