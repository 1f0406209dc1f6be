//! One run of a server, and what the router asks of it on its own account.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;

use super::addressee::{Abandoned, Users};
use super::child_news::Listening;
use super::detours::TASKS_EXTENSION;
use super::greeting::own_info;
use super::handshake::{Handshake, client_capabilities};
use super::lists::Fetch;
use super::{Action, ChildId, InstanceId, Router};
use crate::catalogue::{Identity, Kind, PerKind};
use crate::wire::{LogLevel, Message, Object, Revision, meta};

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
    pub listening: Listening,
    pub log_level: Option<LogLevel>,
    pub users: Users,
    pub abandoned: Abandoned,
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
            listening: Listening::default(),
            log_level: None,
            users: Users::Nobody,
            abandoned: Abandoned::default(),
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        let fetches = Kind::ALL.into_iter().filter_map(|kind| self.fetches[kind].wake_at());
        fetches
            .chain(self.handshake.patience_ends)
            .chain(self.listening.again_at)
            .min()
            .filter(|_| !self.is_dismissed)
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
            capabilities["extensions"][TASKS_EXTENSION] = json!({});
            let fields = json!({
                meta::VERSION: child.revision,
                meta::CAPABILITIES: capabilities,
                meta::CLIENT_INFO: own_info(),
            });
            params.set("_meta", &fields);
        }
        self.tell_child(instance, Message::request(&id.into(), method, &params));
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
