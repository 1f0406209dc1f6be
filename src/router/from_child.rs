//! One run of a server, and what it sends.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use super::clients::Introduction;
use super::handshake::{Handshake, client_capabilities};
use super::instances::Instance;
use super::lists::Fetch;
use super::requests::{Decision, Disposal, own_info};
use super::servers::Owner;
use super::{About, Action, CallId, ChildId, ClientId, InstanceId, Router, clients::Request};
use crate::catalogue::{Identity, Kind, PerKind};
use crate::config::Scope;
use crate::text::clip;
use crate::wire::{
    Code, Failure, Fault, Frame, Id, Incoming, LogLevel, Message, Object, Outcome, Rejected,
    Revision, RpcError, meta,
};

/// How long a child is taken to work on after a cancellation, unless it answers.
const ABANDONED_FOR: Duration = Duration::from_secs(30);
const ABANDONED_KEPT: usize = 64;

/// A request of the router's own, whose reply matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    Discover,
    Initialize,
    List(Kind),
    Listen,
}

pub struct Child {
    pub id: ChildId,
    pub pid: Option<u32>,
    /// That of the definition that it was started with.
    pub fingerprint: String,
    /// It was told to stop, and nothing that it says counts any more.
    pub is_dismissed: bool,
    pub handshake: Handshake,
    /// The revision in use, once `identity` is set.
    pub revision: Revision,
    pub identity: Option<Identity>,
    pub chores: BTreeMap<u64, Chore>,
    pub fetches: PerKind<Fetch>,
    pub is_listing_saved: bool,
    pub subscribed: BTreeSet<Arc<str>>,
    pub listen_again_at: Option<Instant>,
    pub log_level: Option<LogLevel>,
    pub users: Users,
    pub abandoned: Abandoned,
}

/// Who has called this child so far.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Users {
    Nobody,
    Only(ClientId),
    Several,
}

/// Calls that were given up, which the child may still be working on.
#[derive(Default)]
pub struct Abandoned(VecDeque<(CallId, ClientId, Instant)>);

impl Abandoned {
    pub fn note(&mut self, call: CallId, client: ClientId, now: Instant) {
        if self.0.len() == ABANDONED_KEPT {
            // Another of the same client goes first, so that no client is forgotten in a flood.
            let same = self.0.iter().position(|(_, known, _)| *known == client);
            self.0.remove(same.unwrap_or(0));
        }
        self.0.push_back((call, client, now + ABANDONED_FOR));
    }

    fn clients(&self, now: Instant) -> impl Iterator<Item = ClientId> {
        self.0.iter().filter(move |(_, _, until)| *until > now).map(|(_, client, _)| *client)
    }
}

/// Whom something from a child is for.
#[derive(Debug, Clone, Copy)]
pub struct Addressee {
    pub client: ClientId,
    /// A call of that client to attach it to.
    pub call: Option<CallId>,
}

impl Child {
    pub fn new(id: ChildId, fingerprint: String) -> Self {
        Self {
            id,
            pid: None,
            fingerprint,
            is_dismissed: false,
            handshake: Handshake::default(),
            revision: Revision::STATELESS,
            identity: None,
            chores: BTreeMap::new(),
            fetches: PerKind::default(),
            is_listing_saved: true,
            subscribed: BTreeSet::new(),
            listen_again_at: None,
            log_level: None,
            users: Users::Nobody,
            abandoned: Abandoned::default(),
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let fetches = Kind::ALL.into_iter().filter_map(|kind| self.fetches[kind].wake_at());
        fetches
            .chain(self.handshake.patience_ends)
            .chain(self.listen_again_at)
            .min()
            .filter(|_| !self.is_dismissed)
    }
}

impl Instance {
    pub fn note_user(&mut self, client: ClientId) {
        if let Some(child) = &mut self.child {
            let is_only = child.users == Users::Nobody || child.users == Users::Only(client);
            child.users = if is_only { Users::Only(client) } else { Users::Several };
        }
    }
}

impl Introduction {
    /// The handshake era leaves it to the server until a level is set; the stateless era is silent.
    pub fn wanted_log_level(&self) -> Option<LogLevel> {
        self.log_level.or((!self.revision.is_stateless()).then_some(LogLevel::Debug))
    }
}

impl Router {
    pub(super) fn child_mut(&mut self, instance: InstanceId) -> Option<&mut Child> {
        self.instances.get_mut(&instance)?.child.as_mut().filter(|child| !child.is_dismissed)
    }

    pub(super) fn tell_child(&mut self, instance: InstanceId, message: Message) {
        if let Some(child) = self.child_mut(instance).map(|child| child.id) {
            self.actions.push(Action::ToChild { child, message });
        }
    }

    /// Sends a request of the router's own. Without a `chore`, its reply is ignored.
    pub(super) fn ask_child(
        &mut self,
        instance: InstanceId,
        chore: Option<Chore>,
        method: &str,
        mut params: Object,
    ) {
        let id = self.next_serial();
        let Some(child) = self.child_mut(instance) else { return };
        child.chores.extend(chore.map(|chore| (id, chore)));
        if child.revision.is_stateless() && chore != Some(Chore::Initialize) {
            let mut capabilities = client_capabilities(false);
            capabilities["extensions"][super::detours::TASKS_EXTENSION] = json!({});
            let fields = json!({
                meta::VERSION: child.revision,
                meta::CAPABILITIES: capabilities,
                meta::CLIENT_INFO: own_info(),
            });
            params.set("_meta", &fields);
        }
        self.tell_child(instance, Message::request(&id.into(), method, &params));
    }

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
        let number = request.as_ref().and_then(Id::number).unwrap_or_default();
        if instance.sent.contains(&number) {
            let revision = child.revision;
            return self.child_replied(number, outcome, revision);
        }
        match child.chores.remove(&number) {
            Some(Chore::Discover) => self.discovered(id, outcome),
            Some(Chore::Initialize) => self.initialized(id, outcome),
            Some(Chore::List(kind)) => self.page_came(id, kind, outcome),
            Some(Chore::Listen) if outcome.is_ok() => self.listen_broke(id),
            Some(Chore::Listen) => {}
            // A late reply, or one that was not needed.
            None if (1..=self.serial).contains(&number) => {
                child.abandoned.0.retain(|it| it.0 != number)
            }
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
            Some(Chore::Listen) => self.listen_broke(id),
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
            "notifications/cancelled" => self.child_withdrew(id, &params),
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

    fn child_logged(&mut self, id: InstanceId, params: Object, during: Option<u64>) {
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

    pub(super) fn has_handshake(&self, client: ClientId) -> bool {
        self.clients.get(&client).is_some_and(|client| client.has_handshake)
    }

    pub(super) fn about(&self, to: Addressee) -> About {
        let call = to.call.and_then(|call| self.calls.get(&call));
        call.map_or(About::Connection, |call| About::Request(call.request.id.clone()))
    }

    /// The one client that something from this child can belong to, if there is just one.
    pub(super) fn addressee(&self, id: InstanceId, during: Option<u64>) -> Option<Addressee> {
        let instance = self.instances.get(&id)?;
        let child = instance.child.as_ref()?;
        let client_of = |call: &CallId| self.calls.get(call).map(|call| call.request.client);
        if let Some(call) = during.filter(|request| !child.chores.contains_key(request)) {
            let client = client_of(&call).filter(|_| instance.sent.contains(&call))?;
            return Some(Addressee { client, call: Some(call) });
        }
        let working = instance
            .sent
            .iter()
            .filter_map(client_of)
            .chain(self.running_tasks(id).map(|it| it.client));
        let mut clients = working.chain(child.abandoned.clients(self.now));
        let client = match (clients.next(), &instance.owner, child.users) {
            // Such a client comes anew for each request, and its token is all that it is known by.
            (Some(first), Owner::Caller(_), _) if instance.server.scope == Scope::Client => first,
            (Some(first), ..) => clients.all(|other| other == first).then_some(first)?,
            (None, Owner::Client(client), _) => *client,
            (None, _, Users::Only(client)) => client,
            (None, ..) => return None,
        };
        let is_open =
            |call: &&CallId| self.calls.get(call).is_some_and(|call| call.parking.is_none());
        let call = instance.sent.iter().rev().find(is_open).or(instance.sent.last()).copied();
        let client = call.as_ref().and_then(client_of).unwrap_or(client);
        let is_allowed = |it: &super::clients::Client| {
            self.catalogue.covers(&it.peer.view, &instance.server.name)
        };
        (call.is_some() || self.clients.get(&client).is_some_and(is_allowed))
            .then_some(Addressee { client, call })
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

    /// After a timeout, gives the child a cheap way to show that it lives.
    pub(super) fn suspect_frozen(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let is_stateless =
            instance.greeted().is_some_and(|(child, _)| child.revision.is_stateless());
        if instance.life.timed_out(self.now) {
            self.ask_child(
                id,
                None,
                if is_stateless { "server/discover" } else { "ping" },
                Object::default(),
            );
        }
    }
}

/// A JSON-RPC error, in words.
pub fn describe(error: &Object) -> String {
    let (code, message) = (error.read::<i64>("code"), error.text("message"));
    format!("{} (error {})", clip(&message.unwrap_or_default(), 64 << 10), code.unwrap_or_default())
}
