//! What a child sends: each frame goes to the call, the chore or the client that it is for.

use std::time::Duration;

use super::child::Chore;
use super::{ChildId, InstanceId, Router};
use crate::catalogue::Kind;
use crate::text::clip;
use crate::wire::{Code, Failure, Fault, Frame, Id, Incoming, Object, Outcome, Rejected};

impl Router {
    pub(super) fn child_sent(&mut self, child: ChildId, incoming: Incoming, during: Option<u64>) {
        let Some(&id) = self.children.get(&child) else { return };
        match incoming {
            Incoming::Frame(frame) => self.frame_from_child(id, Ok(frame), during),
            Incoming::Rejected(rejected) => self.frame_from_child(id, Err(rejected), during),
            Incoming::Batch(frames) => {
                frames.into_iter().for_each(|it| self.frame_from_child(id, it, during))
            }
        }
        self.mark(id);
    }

    fn frame_from_child(
        &mut self,
        id: InstanceId,
        frame: Result<Frame, Rejected>,
        during: Option<u64>,
    ) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if instance.child.as_ref().is_none_or(|child| child.is_dismissed) {
            return;
        }
        if frame.is_ok() {
            instance.life.showed_life();
        }
        match frame {
            Ok(Frame::Response { id: request, outcome }) => self.response(id, request, outcome),
            Ok(Frame::Notification { method, params }) => {
                self.child_notified(id, &method, params, during)
            }
            Ok(Frame::Request { id: asks, method, mut params }) => {
                let during = self.call_awaiting_task(id, &mut params).or(during);
                self.child_asks(id, asks, method, params, during)
            }
            Err(rejected) => self.skip(id, rejected),
        }
    }

    fn response(&mut self, id: InstanceId, request: Option<Id>, outcome: Outcome) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(child) = &mut instance.child else { return };
        if outcome.is_ok()
            && std::mem::take(&mut instance.is_cut_off)
            && let Some(supervised) = self.servers.get_mut(&instance.server.name)
        {
            supervised.history.last_error = None;
        }
        let number = request.as_ref().and_then(Id::number).unwrap_or_default();
        if instance.sent.contains(&number) {
            let revision = child.revision;
            return self.child_replied(number, outcome, revision);
        }
        match child.chores.remove(&number) {
            Some(Chore::Discover) => self.discovered(id, outcome),
            Some(Chore::Initialize) => self.initialized(id, outcome),
            Some(Chore::List(kind)) => self.page_came(id, kind, outcome),
            Some(Chore::Listen) => self.listen_answered(id, outcome),
            // A late reply, or one that was not needed.
            None if (1..=self.serial).contains(&number) => child.abandoned.forget(number),
            None => {
                let (name, request) =
                    (instance.server.name.clone(), request.map(|it| it.to_string()));
                let error =
                    outcome.err().map(|it| format!(": {}", describe(&it))).unwrap_or_default();
                self.log(
                    &name,
                    &format!(
                        "skipped a reply with the unknown id {}{error}",
                        request.as_deref().unwrap_or("null")
                    ),
                );
            }
        }
    }

    /// Logs what is not a frame, and fails the request that it was clearly meant to answer.
    fn skip(&mut self, id: InstanceId, rejected: Rejected) {
        let Some(name) = self.instances.get(&id).map(|it| it.server.name.clone()) else { return };
        self.log(&name, &format!("skipped output ({}): {}", rejected.fault, rejected.excerpt));
        let Some(request) = rejected.id.and_then(|it| it.number()).filter(|_| rejected.is_response)
        else {
            return;
        };
        let (code, hint) = match rejected.fault {
            Fault::TooLarge { .. } => (Code::TooLarge, "Ask for less at a time."),
            Fault::OverBudget => (Code::Overloaded, "The call ran. Try again shortly."),
            _ => (Code::BadReply, "This is a fault in the server. The call may have run."),
        };
        let message = format!("the reply of server {name} was refused: {}", rejected.fault);
        self.unanswered(id, request, Failure::new(code, message, hint));
    }

    pub(super) fn unanswered(&mut self, id: InstanceId, request: u64, failure: Failure) {
        self.mark(id);
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(child) = instance.child.as_mut().filter(|child| !child.is_dismissed) else {
            return;
        };
        if instance.sent.contains(&request) {
            let name = instance.server.name.clone();
            if matches!(failure.code, Code::AuthRequired | Code::Unreachable)
                && !std::mem::replace(&mut instance.is_cut_off, true)
            {
                self.note(&name, &failure.message);
            }
            if let Some(history) = self.history(&name) {
                history.last_error = Some(failure.for_status());
            }
            return self.fail_call(request, &failure);
        }
        match child.chores.remove(&request) {
            Some(Chore::Discover | Chore::Initialize) if child.identity.is_none() => {
                self.give_up(id, failure)
            }
            Some(Chore::List(kind)) => self.list_failed(id, kind, failure),
            Some(Chore::Listen) => {
                self.listen_broke(id, failure.retry_after_seconds.map(Duration::from_secs))
            }
            _ => {}
        }
    }

    fn child_notified(
        &mut self,
        id: InstanceId,
        method: &str,
        params: Object,
        during: Option<u64>,
    ) {
        match method {
            "notifications/progress" => self.progressed(id, params),
            "notifications/tasks/status" => self.task_changed(id, params),
            "notifications/resources/updated" => self.resource_updated(id, params),
            "notifications/cancelled" => {
                self.child_withdrew(id, &params);
                self.listen_cancelled(id, &params);
            }
            "notifications/subscriptions/acknowledged" => self.listen_acknowledged(id),
            "notifications/message" => self.child_logged(id, params, during),
            "notifications/elicitation/complete" => {
                if let Some(to) =
                    self.addressee(id, during).filter(|to| self.has_handshake(to.client))
                {
                    self.inform(to.client, method, &params, self.about(to));
                }
            }
            _ => {
                for kind in Kind::ALL.into_iter().filter(|kind| kind.changed_method() == method) {
                    self.want_list(id, kind);
                }
            }
        }
    }
}

/// A JSON-RPC error, in words.
pub fn describe(error: &Object) -> String {
    let (code, message) = (error.read::<i64>("code"), error.text("message"));
    format!("{} (error {})", clip(&message.unwrap_or_default(), 64 << 10), code.unwrap_or_default())
}
