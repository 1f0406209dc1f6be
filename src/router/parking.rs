//! `requestState`: parking an old child's call while a new client gathers input, and binding a new
//! child's own state to the caller that received it.

use serde_json::json;

use super::calls::{Call, Clock};
use super::clients::Request;
use super::input::INPUT_WAIT;
use super::requests::subject;
use super::{CallId, LOCAL, Router};
use crate::catalogue::Route;
use crate::text::sha256_hex;
use crate::wire::{Object, Outcome, Revision, RpcError};

const RETRIES_KEPT: usize = 1024;

pub struct Parking {
    /// Random, and good for one retry.
    pub state: String,
    /// The clock as it stood.
    clock: Clock,
    /// How the call ended, if it did while it was parked.
    pub outcome: Option<(Outcome, Revision)>,
}

impl Router {
    /// Answers a call's request with its open questions, and keeps the call itself running.
    pub(super) fn park(&mut self, id: CallId) {
        let serial = self.next_serial();
        let state = self.sign(&["parked", &serial.to_string()]);
        let Some(call) = self.calls.get_mut(&id).filter(|call| call.parking.is_none()) else {
            return;
        };
        let questions = self.questions.iter().filter(|(_, question)| question.call == Some(id));
        let requests = questions.filter_map(|(key, question)| {
            let (method, mut params) = question.request.clone()?;
            params.remove("elicitationId");
            let mut request = Object::of(&json!({"method": method}));
            request.set_raw("params", params.to_bytes());
            Some((key.to_string(), request.to_bytes()))
        });
        let mut result =
            Object::of(&json!({"resultType": "input_required", "requestState": state}));
        result
            .set_raw("inputRequests", Object::of_members(&requests.collect::<Vec<_>>()).to_bytes());
        call.parking = Some(Parking { state: state.clone(), clock: call.clock, outcome: None });
        let request = call.request.clone();
        self.parked.insert(state, id);
        self.set_clock(id, Clock::Until(self.now + INPUT_WAIT));
        self.reply(&request, Ok(result), Revision::STATELESS);
    }

    /// Gives the outcome back, unless the call is parked and must keep it for the retry.
    pub(super) fn keep_if_parked(
        &mut self,
        id: CallId,
        outcome: Outcome,
        from: Revision,
    ) -> Option<Outcome> {
        let call = self.calls.get_mut(&id)?;
        let Some(parking) = &mut call.parking else { return Some(outcome) };
        parking.outcome.get_or_insert((outcome, from));
        let instance = call.instance;
        if let Some(instance) = self.instances.get_mut(&instance) {
            instance.sent.remove(&id);
        }
        // Its questions stay open: they may well be for another call of the same client.
        self.mark(instance);
        None
    }

    /// If `retry` continues a parked call, hands its answers to the child and returns true.
    pub(super) fn resume(&mut self, retry: &Request) -> Result<bool, RpcError> {
        let Some(state) = retry.params.text("requestState") else { return Ok(false) };
        let Some(&id) = self.parked.get(&state) else { return Ok(false) };
        let Some(call) = self.calls.get_mut(&id) else { return Ok(false) };
        let first = &call.request;
        let is_same = (&first.peer.caller, &first.peer.view, &first.method)
            == (&retry.peer.caller, &retry.peer.view, &retry.method)
            && subject(&first.method, &first.params).ok()
                == subject(&retry.method, &retry.params).ok();
        if !is_same
            || !retry.introduction.revision.is_stateless()
            || !self.catalogue.covers(&retry.peer.view, &call.route.server)
        {
            return Err(bad_state());
        }
        let Some(parking) = call.parking.take() else { return Ok(false) };
        self.parked.remove(&state);
        call.request = retry.clone();
        let instance = call.instance;
        if let Some(open) =
            self.clients.get_mut(&retry.client).and_then(|it| it.open.get_mut(&retry.id))
        {
            open.call = Some(id);
        }
        self.set_clock(id, parking.clock);
        let responses = retry.params.object("inputResponses").unwrap_or_default();
        let mut answers = Vec::new();
        for (key, question) in self.questions.iter_mut().filter(|(_, it)| it.call == Some(id)) {
            question.client = retry.client;
            answers.push((*key, responses.object(&key.to_string())));
        }
        let is_complete = answers.iter().all(|(_, answer)| answer.is_some());
        for (key, answer) in answers.into_iter().filter_map(|(key, answer)| Some((key, answer?))) {
            self.answer_question(key, Ok(answer));
        }
        self.pause_clocks(instance);
        match parking.outcome {
            Some((outcome, from)) => self.finish(id, outcome, from),
            None if !is_complete => self.park(id),
            None => {}
        }
        Ok(true)
    }

    /// An old child may well do without, so this counts only if the call then ends in an error.
    pub(super) fn note_missing_capability(&mut self, call: Option<CallId>, method: &str) {
        let Some(call) = call.and_then(|id| self.calls.get_mut(&id)) else { return };
        let (client, name) =
            (&call.request.introduction, method.split('/').next().unwrap_or(method));
        if client.revision.is_stateless() && client.capability(name).is_none() {
            let message =
                format!("Server {} needs the client's {name} capability", call.route.server);
            let error = RpcError::new(RpcError::MISSING_CAPABILITY, message);
            call.lack = Some(Box::new(error.data(json!({"requiredCapabilities": {name: {}}}))));
        }
    }

    /// The machine's own user needs no protection from themselves, and sees the state unchanged.
    pub(super) fn seal_state(&self, call: &Call, result: &mut Object) {
        if let Some(state) =
            result.text("requestState").filter(|_| *call.request.peer.caller != *LOCAL)
        {
            result.set("requestState", &format!("{}.{state}", self.seal(call, &state)));
        }
    }

    pub(super) fn unseal_state(
        &self,
        call: &Call,
        params: &mut Object,
        child: Revision,
    ) -> Result<(), RpcError> {
        if params.get("requestState").is_none_or(|state| state == "null") {
            return Ok(());
        }
        // It is no parked call's, and an old child would run the tool a second time.
        if !child.is_stateless() {
            return Err(bad_state());
        }
        if *call.request.peer.caller != *LOCAL {
            let sealed = params.text("requestState").unwrap_or_default();
            let (seal, state) = sealed.split_once('.').ok_or_else(bad_state)?;
            // Comparing digests tells nothing of where two seals differ.
            if sha256_hex(seal.as_bytes()) != sha256_hex(self.seal(call, state).as_bytes()) {
                return Err(bad_state());
            }
            params.set("requestState", state);
        }
        Ok(())
    }

    /// Lets the retry of a call that a new child interrupted pass the rate limits, once.
    pub(super) fn expect_retry(&mut self, id: CallId, result: &Object) {
        let Some(call) = self.calls.get(&id) else { return };
        let key = self.retry_key(&call.request, &call.route, result);
        if self.expected_retries.len() == RETRIES_KEPT {
            self.expected_retries.pop_front();
        }
        self.expected_retries.push_back(key);
    }

    pub(super) fn is_expected_retry(&mut self, request: &Request, route: &Route) -> bool {
        if request.params.get("requestState").or(request.params.get("inputResponses")).is_none() {
            return false;
        }
        let key = self.retry_key(request, route, &request.params);
        let at = self.expected_retries.iter().position(|expected| *expected == key);
        at.and_then(|at| self.expected_retries.remove(at)).is_some()
    }

    fn retry_key(&self, request: &Request, route: &Route, holder: &Object) -> String {
        let state = holder.text("requestState").unwrap_or_default();
        self.sign(&["retry", &request.peer.caller, &route.server, &route.own, &state])
    }

    fn seal(&self, call: &Call, state: &str) -> String {
        self.sign(&["sealed", &call.request.peer.caller, &call.route.server, state])
    }

    /// A keyed digest. It is cut in half, so that it cannot be extended.
    fn sign(&self, parts: &[&str]) -> String {
        let mut digest = sha256_hex(&[&self.secret, json!(parts).to_string().as_bytes()].concat());
        digest.truncate(32);
        digest
    }
}

fn bad_state() -> RpcError {
    RpcError::invalid_params(
        "The requestState is unknown, used, expired or another request's. Start the request again.",
    )
}
