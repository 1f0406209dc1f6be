//! Progress: back under the client's own token, and a reason to wait longer.

use super::calls::{Call, Clock};
use super::{About, CallId, InstanceId, Router};
use crate::wire::{Id, Object, meta};

const METHOD: &str = "notifications/progress";

impl Call {
    pub fn clients_token(&self) -> Option<Id> {
        Id::parse(self.request.params.object("_meta")?.get(meta::PROGRESS_TOKEN)?)
    }
}

impl Router {
    pub(super) fn progressed(&mut self, from: InstanceId, mut params: Object) {
        let Some((token, instance)) =
            params.read::<CallId>(meta::PROGRESS_TOKEN).zip(self.instances.get(&from))
        else {
            return;
        };
        // A call's later requests have higher ids than the token that it began with.
        let mut later =
            instance.sent.range(token..).filter_map(|id| Some((*id, self.calls.get(id)?)));
        let Some((id, call)) = later.find(|(_, call)| call.token == token) else {
            return self.task_progressed(from, token, params);
        };
        let Some(token) = call.clients_token().filter(|_| call.parking.is_none()) else { return };
        params.set_raw(meta::PROGRESS_TOKEN, token.to_bytes());
        let (client, about) = (call.request.client, About::Request(call.request.id.clone()));
        self.extend(id);
        self.inform(client, METHOD, &params, about);
    }

    fn task_progressed(&mut self, from: InstanceId, token: CallId, mut params: Object) {
        let task = self.running_tasks(from).find_map(|task| {
            let (_, clients_token) = task.progress.clone().filter(|it| it.0 == token)?;
            Some((task.client, clients_token, task.route.own.clone()))
        });
        let Some((client, token, own)) = task else { return };
        for call in self.calls_awaiting(from, &own).collect::<Vec<_>>() {
            self.extend(call);
        }
        if self.has_handshake(client) {
            params.set_raw(meta::PROGRESS_TOKEN, token.to_bytes());
            self.inform(client, METHOD, &params, About::Connection);
        }
    }

    fn extend(&mut self, id: CallId) {
        let is_timed = |call: &Call| matches!(call.clock, Clock::Until(_)) && !call.is_answered();
        if let Some(call) = self.calls.get(&id).filter(|call| is_timed(call))
            && let Some(instance) = self.instances.get(&call.instance)
        {
            let extended = call.cap.min(self.now + instance.server.timing.call_timeout);
            self.set_clock(id, Clock::Until(extended));
        }
    }
}
