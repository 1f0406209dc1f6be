//! What clients send: checks each frame, answers what the daemon can, and routes the rest.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use serde_json::{Value, json};

use super::clients::{Batch, Client, Introduction, MAX_OPEN_REQUESTS, Open, Request};
use super::detours::TASKS_EXTENSION;
use super::search_mode::Via;
use super::{About, ClientId, Router, View};
use crate::catalogue::{Kind, Route};
use crate::mirror;
use crate::text::clip;
use crate::wire::{
    Code, Failure, Fault, Frame, Id, Incoming, Message, Object, Outcome, Rejected, Revision,
    RpcError, meta,
};

/// Room for the id, the cursor and the rest around a list.
const ENVELOPE: usize = 4096;

/// What becomes of a request that is not refused.
pub enum Disposal {
    Answer(Object),
    Forward(Route),
    Fail(Failure),
    /// It waits for servers that are being discovered.
    Defer,
    /// Whoever returned this has seen to it.
    Taken,
}

pub type Decision = Result<Disposal, RpcError>;

impl Router {
    pub(super) fn client_sent(&mut self, id: ClientId, incoming: Incoming) {
        match incoming {
            Incoming::Frame(frame) => self.frame_from_client(id, Ok(frame), None),
            Incoming::Rejected(rejected) => self.frame_from_client(id, Err(rejected), None),
            Incoming::Batch(frames) => self.batch_from_client(id, frames),
        }
    }

    fn batch_from_client(&mut self, id: ClientId, frames: Vec<Result<Frame, Rejected>>) {
        let key = self.next_serial();
        let Some(client) = self.clients.get_mut(&id) else { return };
        let first = frames.iter().find_map(|frame| match frame {
            Ok(Frame::Request { id, .. }) => Some(id.clone()),
            _ => None,
        });
        let revision = client.session.revision;
        if revision > Revision::V2025_03_26
            && (client.has_handshake || client.peer.revision.is_some())
        {
            let refusal =
                format!("MCP {} has no batches; send one frame at a time", revision.as_str());
            let error = RpcError::new(RpcError::INVALID_REQUEST, refusal);
            let message = Message::response(None, &Err(error.into()));
            return self.send(id, message, first.map_or(About::Connection, About::Reply));
        }
        client.batches.insert(key, Batch { first, unanswered: 1, replies: Vec::new() });
        for frame in frames {
            self.frame_from_client(id, frame, Some(key));
        }
        self.add_to_batch(id, key, None);
    }

    fn frame_from_client(
        &mut self,
        from: ClientId,
        frame: Result<Frame, Rejected>,
        batch: Option<u64>,
    ) {
        let (id, error) = match frame {
            Ok(Frame::Notification { method, params }) => {
                return self.notified(from, &method, &params);
            }
            Ok(Frame::Response { id, outcome }) => return self.client_answered(from, id, outcome),
            Ok(Frame::Request { id, method, params }) => {
                match self.open_request(from, id.clone(), method, params, batch) {
                    Ok(()) => return,
                    Err(error) => (Some(id), error),
                }
            }
            Err(rejected) if rejected.is_response => {
                let error = rejected.error().into();
                return self.client_answered(from, rejected.id, Err(error));
            }
            Err(rejected) => (rejected.id.clone(), refusal(&rejected)),
        };
        let message = Message::response(id.as_ref(), &Err(error.into()));
        match batch {
            Some(batch) => {
                self.expect_in_batch(from, batch);
                self.add_to_batch(from, batch, Some(message));
            }
            None => self.send(from, message, id.map_or(About::Connection, About::Reply)),
        }
    }

    fn expect_in_batch(&mut self, client: ClientId, batch: u64) {
        if let Some(batch) = self.clients.get_mut(&client).and_then(|it| it.batches.get_mut(&batch))
        {
            batch.unanswered += 1;
        }
    }

    fn open_request(
        &mut self,
        from: ClientId,
        id: Id,
        method: String,
        params: Object,
        batch: Option<u64>,
    ) -> Result<(), RpcError> {
        let Some(client) = self.clients.get_mut(&from) else { return Ok(()) };
        let introduction = introduction(client, &method, &params)?;
        let Entry::Vacant(slot) = client.open.entry(id.clone()) else {
            let message = format!("The id {id} belongs to a request that is still in flight");
            return Err(RpcError::new(RpcError::INVALID_REQUEST, message));
        };
        slot.insert(Open { call: None, batch });
        let is_over = client.open.len() > MAX_OPEN_REQUESTS;
        let request = Request {
            client: from,
            peer: client.peer.clone(),
            introduction,
            id,
            method,
            params,
            via: Via::Name,
        };
        if let Some(batch) = batch {
            self.expect_in_batch(from, batch);
        }
        if is_over {
            let message =
                format!("this client has its limit of {MAX_OPEN_REQUESTS} requests in flight");
            self.fail(&request, &Failure::new(Code::Overloaded, message, "Wait for some replies."));
        } else {
            self.dispatch(request);
        }
        Ok(())
    }

    pub(super) fn dispatch(&mut self, mut request: Request) {
        let outcome = match self.decide(&mut request) {
            Ok(Disposal::Answer(mut result)) => {
                if request.introduction.revision.is_stateless() {
                    result.set("_meta", &json!({meta::SERVER_INFO: own_info()}));
                }
                self.add_marks(&request, &mut result);
                Ok(result)
            }
            Ok(Disposal::Fail(failure)) => failure.outcome(&request.method),
            Err(error) => Err(error.into()),
            Ok(Disposal::Forward(route)) => return self.accept(request, route),
            Ok(Disposal::Defer) => return self.defer(request),
            Ok(Disposal::Taken) => return,
        };
        self.settle_here(&request, outcome);
    }

    /// Answers a request that reaches no server.
    fn settle_here(&mut self, request: &Request, outcome: Outcome) {
        let own =
            request.params.text("name").map(|name| clip(&name, 256).into()).unwrap_or_default();
        self.record(request, &Route { server: "".into(), own }, self.now, Some(&outcome));
        self.reply(request, outcome, Revision::HANDSHAKE);
    }

    pub(super) fn fail(&mut self, request: &Request, failure: &Failure) {
        self.settle_here(request, failure.outcome(&request.method));
    }

    fn decide(&mut self, request: &mut Request) -> Decision {
        let is_stateless = request.introduction.revision.is_stateless();

        if request.method != "initialize"
            && self.clients.get(&request.client).is_some_and(|it| it.is_held)
        {
            return Ok(Disposal::Defer);
        }
        if let Some(disposal) = self.search_mode_call(request) {
            return Ok(disposal);
        }
        let (request, method) = (&*request, request.method.as_str());
        match (method, is_stateless) {
            ("tools/call" | "prompts/get" | "resources/read", _) => match self.resume(request)? {
                true => Ok(Disposal::Taken),
                false => self.route(request),
            },
            ("completion/complete", _) | ("resources/subscribe", false) => self.route(request),
            ("tasks/get" | "tasks/cancel", _)
            | ("tasks/result", false)
            | ("tasks/update", true) => self.route_task(request),
            ("tasks/list", false) => self.list_tasks(request),
            ("resources/unsubscribe", false) => self.unsubscribe_request(request),
            ("subscriptions/listen", true) => self.listen(request),
            ("initialize", false) | ("server/discover", true) => self.greet(request),
            ("logging/setLevel", false) => self.set_log_level(request),
            ("ping", false) => Ok(Disposal::Answer(Object::default())),
            _ => match Kind::ALL.into_iter().find(|kind| kind.list_method() == method) {
                Some(kind) => self.list(request, kind),
                None => Err(RpcError::method_not_found(method)),
            },
        }
    }

    fn greet(&mut self, request: &Request) -> Decision {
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
        if let Some(instructions) = self.catalogue.instructions(view) {
            result["instructions"] = instructions.into();
        }
        Ok(Disposal::Answer(Object::of(&result)))
    }

    fn list(&mut self, request: &Request, kind: Kind) -> Decision {
        self.retry_discovery(&request.peer.view);
        if self.discovery_delays_list(&request.peer.view, kind) {
            return Ok(Disposal::Defer);
        }
        if let Some(client) = self.clients.get_mut(&request.client) {
            client.has_listed = true;
        }
        let (view, cursor) =
            (self.view_of(request), request.params.text("cursor").filter(|it| !it.is_empty()));
        let whole = match kind == Kind::Tools && self.is_searched(&view) {
            true => return Ok(Disposal::Answer(self.search_mode_list(&view))),
            false => self.catalogue.list(kind, &view),
        };
        // Some clients read only the first page, so there are pages only where a line would be too long.
        let limit = self.settings.config.limits.max_result;
        let room = limit - ENVELOPE.min(limit / 4);
        let first = match (cursor.map(|cursor| cursor.parse()), whole.size() <= room) {
            (None, true) => return Ok(Disposal::Answer(whole)),
            (None, false) => 0,
            (Some(Ok(first)), false) => first,
            _ => return Err(RpcError::invalid_params("Unknown cursor; list again without one")),
        };
        Ok(Disposal::Answer(self.catalogue.page(kind, &view, first, room)))
    }

    /// Finds the server for a request that names a tool, a prompt or a resource.
    pub(super) fn route(&self, request: &Request) -> Decision {
        let (kind, name) = subject(&request.method, &request.params)?;
        let view = &self.view_of(request);
        let is_named = matches!(kind, Kind::Tools | Kind::Prompts);
        let route = match is_named {
            true => self.catalogue.route(kind, view, &name),
            false => self.catalogue.route_uri(
                view,
                &name,
                self.links.server(&request.peer.caller, &name),
            ),
        };
        let entry = is_named.then(|| self.catalogue.entry(kind, view, &name)).flatten();
        if let (Kind::Tools, Some(tool), Some(headers)) = (kind, entry, &request.peer.mirrored) {
            mirror::check_arguments(&tool.json, &request.params, headers)?;
        }
        if entry.is_none()
            && let Some(disposal) = self.undiscovered(view, kind, &name, route.is_some())
        {
            return Ok(disposal);
        }
        let route = route.ok_or_else(|| self.unknown(kind, view, &name))?;
        let is_guarded = request.via == Via::CallReadTool;
        let refusal = is_guarded.then(|| self.refuse_unless_read_only(view, &name)).flatten();
        Ok(refusal.map_or(Disposal::Forward(route), Disposal::Fail))
    }

    fn unknown(&self, kind: Kind, view: &View, name: &str) -> RpcError {
        let shown = clip(name, 200);
        let noun = match kind {
            Kind::Tools => "tool",
            Kind::Prompts => "prompt",
            Kind::Resources | Kind::Templates => {
                let error = RpcError::new(
                    RpcError::RESOURCE_NOT_FOUND,
                    format!("Resource not found: {shown}"),
                );
                return error.data(json!({"uri": clip(name, 8192)}));
            }
        };
        if let Some(reason) = self.catalogue.withheld(view, name).filter(|_| kind == Kind::Tools) {
            return RpcError::invalid_params(format!("The tool {shown} is withheld: {reason}"));
        }
        let nearest = self.catalogue.nearest(kind, view, name);
        let advice = match nearest.is_empty() {
            true => format!("{} shows what there is.", kind.list_method()),
            false => format!("Did you mean {}?", nearest.join(" or ")),
        };
        RpcError::invalid_params(format!("Unknown {noun}: {shown}. {advice}"))
            .data(json!({"nearest": nearest}))
    }

    fn notified(&mut self, client: ClientId, method: &str, params: &Object) {
        match method {
            "notifications/cancelled" => {
                if let Some(id) = params.get("requestId").and_then(|id| Id::parse(id)) {
                    self.cancel(client, &id, params.text("reason"));
                }
            }
            "notifications/roots/list_changed" => self.roots_changed(client),
            _ if method.starts_with("notifications/") => {}
            _ => {
                tracing::warn!("a client sent {:?} without an id; it was not run", clip(method, 80))
            }
        }
    }

    fn cancel(&mut self, from: ClientId, id: &Id, reason: Option<String>) {
        let Some(client) = self.clients.get_mut(&from) else { return };
        if client.is_held && self.discovery.is_handshake(from, id) {
            return;
        }
        let Some(open) = client.open.remove(id) else { return };
        self.discovery.forget_request(from, id);
        self.end_listen(from, id);
        if let Some(call) = open.call {
            self.abandon(call, &clip(reason.as_deref().unwrap_or("cancelled by the client"), 1024));
        }
        if let Some(batch) = open.batch {
            self.add_to_batch(from, batch, None);
        }
    }
}

/// A request with a stateless revision in its `_meta` stands alone; any other is of the session.
fn introduction(
    client: &Client,
    method: &str,
    params: &Object,
) -> Result<Arc<Introduction>, RpcError> {
    let fields = params.object("_meta").unwrap_or_default();
    let must_be_stateless = method == "server/discover" || client.session.revision.is_stateless();
    if fields.get(meta::VERSION).is_none() && !must_be_stateless {
        return Ok(client.session.clone());
    }
    let missing = |key| RpcError::invalid_params(format!("params._meta lacks a valid \"{key}\""));
    let asked = fields.text(meta::VERSION).ok_or_else(|| missing(meta::VERSION))?;
    let revision = match Revision::parse(&asked) {
        Some(revision) if revision.is_stateless() => revision,
        Some(_) if !must_be_stateless => return Ok(client.session.clone()),
        _ => {
            let error =
                RpcError::new(RpcError::UNSUPPORTED_VERSION, "Unsupported protocol version");
            return Err(
                error.data(json!({"supported": Revision::ALL, "requested": clip(&asked, 64)}))
            );
        }
    };
    let capabilities = fields.get(meta::CAPABILITIES).filter(|json| json.starts_with(b"{"));
    let capabilities = capabilities.ok_or_else(|| missing(meta::CAPABILITIES))?;
    let mut introduction =
        Introduction::new(revision, Some(capabilities), fields.get(meta::CLIENT_INFO));
    if fields.get(meta::LOG_LEVEL).is_some() {
        let level = fields.read(meta::LOG_LEVEL).ok_or_else(|| missing(meta::LOG_LEVEL))?;
        introduction.log_level = Some(level);
    }
    Ok(Arc::new(introduction))
}

fn refusal(rejected: &Rejected) -> RpcError {
    let (code, hint) = match rejected.fault {
        Fault::TooLarge { .. } => (Code::TooLarge, "Send less, or raise limits.max_frame."),
        Fault::OverBudget => (Code::Overloaded, "Try again shortly."),
        _ => return rejected.error(),
    };
    rejected.error().data(json!(Failure::new(code, rejected.fault.to_string(), hint)))
}

/// The kind and the name or URI of what a request is about.
pub fn subject(method: &str, params: &Object) -> Result<(Kind, String), RpcError> {
    let reference = params.object("ref").filter(|_| method == "completion/complete");
    let kind = match (method, reference.as_ref().and_then(|it| it.text("type")).as_deref()) {
        ("tools/call", _) => Kind::Tools,
        ("prompts/get", _) | (_, Some("ref/prompt")) => Kind::Prompts,
        ("completion/complete", kind) if kind != Some("ref/resource") => {
            return Err(RpcError::invalid_params(
                "params.ref must be a ref/prompt or a ref/resource",
            ));
        }
        _ => Kind::Resources,
    };
    Ok((kind, required(reference.as_ref().unwrap_or(params), kind.identity())?))
}

pub fn required(params: &Object, key: &str) -> Result<String, RpcError> {
    params
        .text(key)
        .ok_or_else(|| RpcError::invalid_params(format!("The params need \"{key}\", as a string")))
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
