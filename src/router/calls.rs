//! A request on its way through a child: accepted, delivered, and finished exactly once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::clients::{Request, buffers_full};
use super::detours::Detour;
use super::input::Round;
use super::parking::Parking;
use super::requests::Disposal;
use super::servers::removed;
use super::{Action, CallId, CallRecord, InstanceId, Router, Timer};
use crate::catalogue::Route;
use crate::config::units::show_duration;
use crate::wire::{Charge, Code, Failure, Message, Object, Outcome, Revision, RpcError, translate};

const MAX_CALLS_OF_INSTANCE: usize = 16_384;
const MAX_BYTES_OF_INSTANCE: usize = 256 << 20;
/// Progress extends a call to at most this many times `call_timeout`.
const PROGRESS_CAP: u32 = 10;

pub struct Call {
    /// For a parked call, the request that was last answered.
    pub request: Request,
    pub route: Route,
    pub instance: InstanceId,
    pub accepted: Instant,
    pub clock: Clock,
    /// The latest deadline that progress can earn.
    pub cap: Instant,
    pub round: Round,
    pub parking: Option<Parking>,
    /// What a new client is told in place of an old child's error, having lacked a capability.
    pub lack: Option<Box<RpcError>>,
    pub detour: Detour,
    /// The progress token that the child was given, which a task keeps through later requests.
    pub token: CallId,
    /// The keys of its task's input requests that the client was asked already.
    pub answered_keys: Vec<String>,
    /// It was sent once before, to a session that had expired.
    pub is_resent: bool,
    _bytes: Charge,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Until(Instant),
    /// The user is being asked; the question has a deadline of its own.
    Paused {
        left: Duration,
        since: Instant,
    },
}

impl Router {
    pub(super) fn accept(&mut self, request: Request, route: Route) {
        let (instance, bytes) = match self.admit(&request, &route) {
            Ok(admitted) => admitted,
            Err(failure) => {
                let outcome = failure.outcome(&request.method);
                self.record(&request, &route, self.now, Some(&outcome));
                return self.reply(&request, outcome, Revision::HANDSHAKE);
            }
        };
        let id = self.next_serial();
        let clock = Clock::Paused { left: Duration::ZERO, since: self.now };
        let (accepted, cap, round) = (self.now, self.now, Round::default());
        let call = Call {
            request,
            route,
            instance,
            accepted,
            clock,
            cap,
            round,
            parking: None,
            lack: None,
            detour: Detour::None,
            token: id,
            answered_keys: Vec::new(),
            is_resent: false,
            _bytes: bytes,
        };
        self.enqueue(id, Box::new(call));
    }

    fn admit(&mut self, request: &Request, route: &Route) -> Result<(InstanceId, Charge), Failure> {
        if self.is_draining {
            return Err(Failure::new(Code::Stopped, "mcpvisor is stopping", "Try again shortly."));
        }
        if let Some(failure) = self.clients.get(&request.client).and_then(|it| it.overload()) {
            return Err(failure);
        }
        let size = request.params.size();
        if size > 64 << 10 && !self.budget.budget_allows(size) {
            return Err(buffers_full());
        }
        let id = match self.task_instance(request) {
            Some(id) => id,
            None => self.instance_for(&route.server, Some((request.client, &request.peer)))?,
        };
        self.mark(id);
        let is_counted = request.method == "tools/call" && !self.is_expected_retry(request, route);
        let instance = self.instances.get(&id).ok_or_else(|| removed(&route.server))?;
        if instance.waiting.len() + instance.sent.len() >= MAX_CALLS_OF_INSTANCE
            || instance.bytes.bytes() > MAX_BYTES_OF_INSTANCE
        {
            let limits = format!("{MAX_CALLS_OF_INSTANCE} calls or 256 MiB of arguments");
            let message = format!("server {} has its limit of {limits} in flight", route.server);
            return Err(Failure::new(Code::Overloaded, message, "Try again shortly."));
        }
        if is_counted {
            self.rates.admit(self.now, &request.peer.caller, &instance.server, &route.own)?;
        }
        Ok((id, instance.bytes.charge(size)))
    }

    /// Delivers a call under this id, or has it wait for its child.
    pub(super) fn enqueue(&mut self, id: CallId, call: Box<Call>) {
        let Some(instance) = self.instances.get_mut(&call.instance) else { return };
        let client = self.clients.get_mut(&call.request.client);
        if let Some(open) = client.and_then(|client| client.open.get_mut(&call.request.id)) {
            open.call = Some(id);
        }
        self.marked.push(call.instance);
        let is_under_way = call.cap > call.accepted && instance.life.is_running();
        self.calls.insert(id, call);
        let timing = instance.server.timing;
        if is_under_way
            || instance.waiting.is_empty() && instance.life.takes_calls(self.now, &timing)
        {
            return self.deliver(id);
        }
        instance.waiting.insert(id);
        // It may wait for the calls of a child that is being replaced, and then for the start.
        self.set_clock(id, Clock::Until(self.now + timing.call_timeout + timing.startup_timeout));
    }

    /// Sends the child a call's next request, which must have an id of its own.
    pub(super) fn send_again(&mut self, id: CallId) {
        if let Some(mut call) = self.remove_call(id) {
            call.round.is_gathering = false;
            let id = self.next_serial();
            self.enqueue(id, call);
        }
    }

    /// Delivers a call that waited, unless the lists or filters have changed under it.
    pub(super) fn deliver_waiting(&mut self, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        let (request, server) = (&call.request, &call.route.server);
        let refusal = match (request.method == "tools/call").then(|| self.route(request)) {
            Some(Ok(Disposal::Forward(route))) if route == call.route => return self.deliver(id),
            None if self.catalogue.shows(&request.peer.view, server) => return self.deliver(id),
            Some(Ok(Disposal::Fail(failure))) => return self.fail_call(id, &failure),
            Some(Err(error)) => error,
            _ => RpcError::invalid_params(
                "The catalogue changed while the server started; list it again",
            ),
        };
        self.finish(id, Err(refusal.into()), Revision::HANDSHAKE);
    }

    fn deliver(&mut self, id: CallId) {
        self.plan_detour(id);
        let Some(call) = self.calls.get(&id) else { return };
        let (instance_id, wanted_level) = (call.instance, call.request.introduction.log_level);
        let Some(instance) = self.instances.get(&instance_id) else { return };
        let Some((child, identity)) = instance.greeted() else { return };
        let (child, revision, timeout) =
            (child.id, child.revision, instance.server.timing.call_timeout);
        let prepared = match call.request.method.as_str() {
            "resources/subscribe" if !instance.must_forward_subscription(&call.route.own) => {
                Err(Ok(Object::default()))
            }
            // Before 2025-03-26 a server could complete without saying so.
            "completion/complete"
                if !identity.offers("completions") && revision > Revision::V2024_11_05 =>
            {
                Err(Ok(Object::of(&json!({"completion": {"values": []}}))))
            }
            _ => self.outbound(id, call, revision).map_err(|error| Err(error.into())),
        };
        let message = match prepared {
            Ok(message) => message,
            Err(outcome) => return self.finish(id, outcome, Revision::HANDSHAKE),
        };
        let client = call.request.client;
        self.lower_log_level(instance_id, wanted_level);
        self.actions.push(Action::ToChild { child, message });
        if let Some(instance) = self.instances.get_mut(&instance_id) {
            instance.waiting.remove(&id);
            instance.sent.insert(id);
            instance.life.used(self.now);
            instance.note_user(client);
        }
        if let Some(call) = self.calls.get_mut(&id).filter(|call| call.detour.task().is_none()) {
            (call.cap, call.token) = (self.now + timeout * PROGRESS_CAP, id);
        }
        self.set_clock(id, Clock::Until(self.now + timeout));
    }

    pub(super) fn child_replied(&mut self, id: CallId, outcome: Outcome, from: Revision) {
        let Some(call) = self.calls.get(&id).filter(|call| !call.is_answered()) else { return };
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.life.answered();
        }
        let (Ok(payload) | Err(payload)) = &outcome;
        let (size, limit) = (payload.size(), self.settings.config.limits.max_result);
        // The limit is on the line that the client reads, envelope and all.
        if size + call.request.id.as_json().len() + 64 > limit {
            let message = format!(
                "the reply of {} has {size} bytes, and the limit is {limit}",
                call.route.server
            );
            let hint = "Ask for less at a time, or raise limits.max_result in mcpvisor's config.";
            return self.fail_call(id, &Failure::new(Code::TooLarge, message, hint));
        }
        let Some(outcome) = self.follow_detour(id, outcome, from) else { return };
        match outcome {
            Ok(result)
                if from.is_stateless()
                    && result.get("resultType").is_some_and(|it| it == "\"input_required\"") =>
            {
                self.input_required(id, result);
            }
            outcome => self.finish(id, outcome, from),
        }
    }

    pub(super) fn call_expired(&mut self, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        if call.parking.is_some() {
            return self.abandon(id, "the client never came back with the input");
        }
        if call.is_due_for_poll(self.now) {
            return self.send_again(id);
        }
        let Some(instance) = self.instances.get(&call.instance) else { return };
        let (instance_id, name) = (call.instance, &call.route.server);
        let was_sent = instance.sent.contains(&id);
        let is_silent = was_sent && !call.is_answered();
        let timeout = show_duration(instance.server.timing.call_timeout);
        let message = match was_sent {
            true if self.now >= call.cap => format!(
                "server {name} kept working, but gave no answer within {PROGRESS_CAP} times {timeout}"
            ),
            true => format!(
                "server {name} did not answer within {timeout}; the call may still have run"
            ),
            false => format!("server {name} was not ready in time; the call was not run"),
        };
        let hint = format!(
            "Raise `call_timeout` if it needs longer; `mcpvisor logs {name}` may say more."
        );
        self.cancel_in_child(id, "timed out");
        self.fail_call(id, &Failure::new(Code::Timeout, message, hint));
        if is_silent {
            self.suspect_frozen(instance_id);
        }
    }

    pub(super) fn fail_call(&mut self, id: CallId, failure: &Failure) {
        if let Some(call) = self.calls.get(&id) {
            self.finish(id, failure.outcome(&call.request.method), Revision::HANDSHAKE);
        }
    }

    pub(super) fn finish(&mut self, id: CallId, outcome: Outcome, from: Revision) {
        let Some(mut outcome) = self.keep_if_parked(id, outcome, from) else { return };
        let Some(call) = self.remove_call(id) else { return };
        if let (Err(error), Some(lack)) = (&mut outcome, &call.lack) {
            *error = Object::of(lack);
        }
        if let Ok(result) = &mut outcome {
            match call.request.method.as_str() {
                "resources/subscribe" if self.subscribed(&call) => {}
                "resources/subscribe" => {
                    let refusal = "This client has its limit of 10000 subscriptions";
                    outcome = Err(RpcError::new(RpcError::INVALID_REQUEST, refusal).into());
                }
                "resources/read" => restore_uri(&call, result),
                _ => {
                    self.track_task(&call, result);
                    self.links.note(&call.request.peer.caller, &call.route.server, result);
                }
            }
        }
        self.record(&call.request, &call.route, call.accepted, Some(&outcome));
        self.reply(&call.request, outcome, from);
    }

    /// Ends a call whose reply nobody wants any more.
    pub(super) fn abandon(&mut self, id: CallId, reason: &str) {
        self.cancel_in_child(id, reason);
        if let Some(call) = self.remove_call(id) {
            self.record(&call.request, &call.route, call.accepted, None);
        }
    }

    fn cancel_in_child(&mut self, id: CallId, reason: &str) {
        self.cancel_detour(id);
        let Some(call) = self.calls.get(&id).filter(|call| !call.is_answered()) else { return };
        let instance = self.instances.get_mut(&call.instance).filter(|it| it.sent.contains(&id));
        let Some(child) = instance.and_then(|instance| instance.child.as_mut()) else { return };
        child.abandoned.note(id, call.request.client, self.now);
        let params = Object::of(&json!({"requestId": id, "reason": reason}));
        let message = Message::notification("notifications/cancelled", &params);
        self.actions.push(Action::ToChild { child: child.id, message });
    }

    pub(super) fn remove_call(&mut self, id: CallId) -> Option<Box<Call>> {
        let call = self.calls.remove(&id)?;
        if let Clock::Until(deadline) = call.clock {
            self.timers.remove(&(deadline, Timer::Call(id)));
        }
        if let Some(parking) = &call.parking {
            self.parked.remove(&parking.state);
        }
        if let Some(instance) = self.instances.get_mut(&call.instance) {
            instance.waiting.remove(&id);
            if instance.sent.remove(&id) {
                instance.life.used(self.now);
            }
        }
        self.mark(call.instance);
        self.drop_questions(|question| question.call == Some(id), "the call has ended");
        Some(call)
    }

    pub(super) fn set_clock(&mut self, id: CallId, clock: Clock) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        if let Clock::Until(old) = std::mem::replace(&mut call.clock, clock) {
            self.timers.remove(&(old, Timer::Call(id)));
        }
        if let Clock::Until(deadline) = clock {
            self.timers.insert((deadline, Timer::Call(id)));
        }
    }

    pub(super) fn record(
        &mut self,
        request: &Request,
        route: &Route,
        accepted: Instant,
        outcome: Option<&Outcome>,
    ) {
        if request.method != "tools/call" {
            return;
        }
        let arguments =
            request.params.get("arguments").filter(|_| self.settings.config.usage.arguments);
        self.actions.push(Action::Record(CallRecord {
            server: route.server.clone(),
            tool: route.own.clone(),
            caller: request.peer.caller.clone(),
            client_name: request.introduction.name.as_ref().map(Arc::clone),
            ip: request.peer.ip,
            duration: self.now - accepted,
            outcome: outcome.cloned(),
            arguments: arguments.cloned(),
        }));
    }
}

impl Call {
    /// The child is done with it, and it waits only for the client.
    pub fn is_answered(&self) -> bool {
        self.round.is_gathering || self.parking.as_ref().is_some_and(|it| it.outcome.is_some())
    }
}

/// A resource that was read by its alias comes back under it.
fn restore_uri(call: &Call, result: &mut Object) {
    let Some(asked) = call.request.params.text("uri").filter(|uri| *uri != *call.route.own) else {
        return;
    };
    translate::edit_each(result, "contents", |content| {
        let mut content =
            content.text("uri").filter(|uri| *uri == *call.route.own).map(|_| content.clone())?;
        content.set("uri", &asked);
        Some(content)
    });
}
