//! Reading a child's lists, page by page, into the catalogue.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::json;

use super::child::{Child, Chore};
use super::from_child::describe;
use super::loops::marks_in;
use super::servers::Owner;
use super::subscriptions::News;
use super::{Action, InstanceId, Router, View};
use crate::catalogue::{Kind, Listing, PerKind};
use crate::config::Scope;
use crate::config::units::show_duration;
use crate::supervisor::life::Reason;
use crate::wire::{Code, Failure, Object, Outcome, RpcError};

const MAX_PAGES: usize = 10_000;
const MAX_ITEMS: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;
/// For any list but the tools of a child that is starting, which have `startup_timeout`.
const LIST_TIMEOUT: Duration = Duration::from_secs(15);
/// A child that keeps announcing changes is asked again only this often.
const PAUSE: Duration = Duration::from_millis(100);
/// A list is taken to be fresh for this long, whatever its `ttlMs`.
const LEAST_TTL: Duration = Duration::from_secs(5);

/// The stateless era calls this a cursor like any other. Many servers mean the end by it, and
/// answer it with their first page or an error.
const EMPTY_CURSOR: &str = "\"\"";

#[derive(Default)]
pub struct Fetch {
    pub is_wanted: bool,
    not_before: Option<Instant>,
    /// From the `ttlMs` of a child that does not announce its changes.
    stale_at: Option<Instant>,
    reading: Option<Reading>,
}

#[derive(Default)]
struct Reading {
    deadline: Option<Instant>,
    items: Vec<Bytes>,
    pages: usize,
    bytes: usize,
    cursor: Option<Bytes>,
}

impl Fetch {
    pub fn wake_at(&self) -> Option<Instant> {
        match &self.reading {
            Some(reading) => reading.deadline,
            None => self.not_before.filter(|_| self.is_wanted),
        }
    }
}

impl Child {
    pub fn announces(&self, kind: Kind) -> bool {
        let identity = self.identity.as_ref();
        identity.is_some_and(|it| it.capabilities[kind.capability()]["listChanged"] == true)
    }

    fn has_read_each_list(&self) -> bool {
        Kind::ALL.iter().all(|kind| self.fetches[*kind].not_before.is_some())
    }
}

impl Router {
    pub(super) fn want_list(&mut self, id: InstanceId, kind: Kind) {
        if let Some(child) = self.child_mut(id).filter(|child| child.identity.is_some()) {
            child.fetches[kind].is_wanted = true;
            self.mark(id);
        }
    }

    /// Reads again what has outlived its `ttlMs`. Nobody waits: a change is announced.
    pub(super) fn want_stale_lists(&mut self, view: &View) {
        for (id, instance) in &mut self.instances {
            let Some(child) = &mut instance.child else { continue };
            for kind in Kind::ALL {
                let fetch = &mut child.fetches[kind];
                if fetch.stale_at.is_some_and(|at| at <= self.now)
                    && self.catalogue.covers(view, &instance.server.name)
                {
                    (fetch.stale_at, fetch.is_wanted) = (None, true);
                    self.marked.push(*id);
                }
            }
        }
    }

    /// Has every list read anew, as if for the first time.
    pub(super) fn want_fresh_lists(&mut self, id: InstanceId) {
        for kind in Kind::ALL {
            if let Some(child) = self.child_mut(id).filter(|it| it.fetches[kind].reading.is_none())
            {
                child.fetches[kind].not_before = None;
                self.want_list(id, kind);
            }
        }
    }

    /// Asks for the lists that are wanted. While a child starts, only its tools hold up the calls.
    pub(super) fn fetch_lists(&mut self, id: InstanceId) {
        for kind in Kind::ALL {
            let Some(instance) = self.instances.get(&id) else { return };
            let Some((child, identity)) = instance.greeted() else { return };
            let (fetch, is_starting) = (&child.fetches[kind], instance.life.is_starting());
            let is_due = fetch.is_wanted
                && fetch.reading.is_none()
                && fetch.not_before.is_none_or(|at| at <= self.now);
            if !is_due || is_starting && kind != Kind::Tools {
                continue;
            }
            // Small servers often declare nothing, and have tools all the same.
            let declares_lists = Kind::ALL.iter().any(|kind| identity.offers(kind.capability()));
            let is_offered =
                identity.offers(kind.capability()) || kind == Kind::Tools && !declares_lists;
            let timeout = LIST_TIMEOUT.min(instance.server.timing.startup_timeout);
            let deadline = (!is_starting).then_some(self.now + timeout);
            let Some(fetch) = self.child_mut(id).map(|child| &mut child.fetches[kind]) else {
                return;
            };
            (fetch.is_wanted, fetch.reading) =
                (false, Some(Reading { deadline, ..Reading::default() }));
            if is_offered {
                self.ask_child(id, Some(Chore::List(kind)), kind.list_method(), Object::default());
            } else {
                self.list_ended(id, kind, Some(Vec::new()));
            }
        }
    }

    pub(super) fn page_came(&mut self, id: InstanceId, kind: Kind, outcome: Outcome) {
        let marks = outcome.as_ref().ok().filter(|_| kind == Kind::Tools).map(marks_in);
        if marks.as_ref().is_some_and(|marks| self.refuse_loop(id, marks)) {
            return;
        }
        let now = self.now;
        let Some(child) = self.child_mut(id) else { return };
        if let Some((identity, marks)) = child.identity.as_mut().zip(marks) {
            identity.behind = marks;
        }
        let is_declared = child.identity.as_ref().is_some_and(|it| it.offers(kind.capability()));
        let ttl = outcome.as_ref().ok().and_then(|page| page.read("ttlMs"));
        if let Some(ttl) = ttl.filter(|_| !child.announces(kind)).map(Duration::from_millis) {
            child.fetches[kind].stale_at = now.checked_add(ttl.max(LEAST_TTL));
        }
        let Some(reading) = &mut child.fetches[kind].reading else { return };
        let follows_empty_cursor = reading.cursor.as_ref().is_some_and(|it| it == EMPTY_CURSOR);
        let page = match outcome {
            Ok(page) => page,
            Err(_) if follows_empty_cursor => Object::default(),
            Err(error)
                if !is_declared || error.read("code") == Some(RpcError::METHOD_NOT_FOUND) =>
            {
                Object::default()
            }
            Err(error) => return self.list_refused(id, kind, &describe(&error)),
        };
        let items = match page
            .get(kind.list_key())
            .filter(|items| *items != "null")
            .map(Object::elements)
        {
            Some(None) => return self.list_refused(id, kind, "the reply holds no array"),
            items => items.flatten().unwrap_or_default(),
        };
        if follows_empty_cursor && items.first() == reading.items.first() {
            let items = std::mem::take(&mut reading.items);
            return self.list_ended(id, kind, Some(items));
        }
        reading.pages += 1;
        reading.bytes += page.size();
        reading.items.extend(items);
        let is_cursor = |it: &&Bytes| {
            it.starts_with(b"\"") && (*it != EMPTY_CURSOR || child.revision.is_stateless())
        };
        let cursor = page.get("nextCursor").filter(is_cursor).cloned();
        if reading.items.len() > MAX_ITEMS || reading.bytes > MAX_BYTES {
            return self.list_refused(
                id,
                kind,
                "the list is past the limit of 100000 items or 64 MiB",
            );
        }
        let Some(cursor) = cursor else {
            let items = std::mem::take(&mut reading.items);
            return self.list_ended(id, kind, Some(items));
        };
        if reading.cursor.replace(cursor.clone()).is_some_and(|last| last == cursor)
            || reading.pages == MAX_PAGES
        {
            return self.list_refused(id, kind, "its pages never end (the limit is 10000)");
        }
        let mut params = Object::default();
        params.set_raw("cursor", cursor);
        self.ask_child(id, Some(Chore::List(kind)), kind.list_method(), params);
    }

    pub(super) fn expire_fetches(&mut self, id: InstanceId) {
        let now = self.now;
        for kind in Kind::ALL {
            let Some(child) = self.child_mut(id) else { return };
            if child.fetches[kind]
                .reading
                .as_ref()
                .is_some_and(|it| it.deadline.is_some_and(|at| at <= now))
            {
                child.chores.retain(|_, chore| *chore != Chore::List(kind));
                self.list_refused(
                    id,
                    kind,
                    &format!("no answer within at most {}", show_duration(LIST_TIMEOUT)),
                );
            }
        }
    }

    fn list_refused(&mut self, id: InstanceId, kind: Kind, reason: &str) {
        let Some(name) = self.instances.get(&id).map(|it| it.server.name.clone()) else { return };
        let message = format!("{} of server {name} failed: {reason}", kind.list_method());
        let hint = format!("This is a fault in the server; `mcpvisor logs {name}` may say more.");
        self.list_failed(id, kind, Failure::new(Code::StartFailed, message, hint));
    }

    /// A child that cannot list its tools has not started. Any other list stays as it was.
    pub(super) fn list_failed(&mut self, id: InstanceId, kind: Kind, failure: Failure) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if instance.life.is_starting() {
            return self.give_up(id, failure);
        }
        let name = instance.server.name.clone();
        if kind == Kind::Tools {
            let message = self.settings.redactor.mask(&failure.message).into();
            let failure = Failure { message, ..failure.clone() };
            let answer = |ticket| Action::Answer { ticket, answer: Err(failure.clone()) };
            self.actions.extend(instance.checks.drain(..).map(answer));
        }
        self.note(&name, &failure.message);
        self.list_ended(id, kind, None);
    }

    fn list_ended(&mut self, id: InstanceId, kind: Kind, items: Option<Vec<Bytes>>) {
        self.mark(id);
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(child) = &mut instance.child else { return };
        (child.fetches[kind].reading, child.fetches[kind].not_before) =
            (None, Some(self.now + PAUSE));
        let name = instance.server.name.clone();
        if instance.life.is_starting() {
            instance.life.ready(self.now);
        }
        // What a child of an earlier definition lists is out of date already.
        if self
            .servers
            .get(&name)
            .is_some_and(|it| it.is_enabled && it.fingerprint == child.fingerprint)
        {
            if instance.owner != Owner::Everyone {
                return self.publish_private(id, &name, kind, items);
            }
            self.publish(id, &name, kind, items);
            self.answer_checks(id, &name);
        }
    }

    fn publish(&mut self, id: InstanceId, name: &Arc<str>, kind: Kind, items: Option<Vec<Bytes>>) {
        let Some(child) = self.instances.get_mut(&id).and_then(|it| it.child.as_mut()) else {
            return;
        };
        let Some(identity) = child.identity.clone() else { return };
        let old = self.catalogue.listing(name);
        let is_first = old.is_none_or(|old| old.fingerprint.is_empty());
        let mut listing = Listing {
            fingerprint: old.map(|old| old.fingerprint.clone()).unwrap_or_default(),
            identity,
            items: old.map_or_else(PerKind::default, |old| old.items.clone()),
        };
        if let Some(items) = items {
            listing.replace(kind, items);
        }
        let is_whole = child.has_read_each_list();
        if is_whole {
            listing.fingerprint.clone_from(&child.fingerprint);
        }
        let differs = old.is_none_or(|old| **old != listing);
        let before = old.cloned();
        let listing = Arc::new(listing);
        child.is_listing_saved &= !differs;
        if is_whole && !std::mem::replace(&mut child.is_listing_saved, true) {
            self.actions
                .push(Action::SaveListing { server: name.clone(), listing: listing.clone() });
        }
        if let Some(before) =
            before.filter(|it| it.items[Kind::Tools] != listing.items[Kind::Tools])
        {
            self.note_tool_changes(name, &before.items[Kind::Tools], &listing.items[Kind::Tools]);
        }
        if differs {
            let changes = self.catalogue.update(name, listing);
            self.announce(&changes, if is_first { News::First } else { News::Later });
        }
        if self.discovery.listed(name, kind, is_whole) {
            self.release_listed(id);
        }
    }

    /// What one project's or client's child lists is for them alone, and is not cached.
    fn publish_private(
        &mut self,
        id: InstanceId,
        name: &Arc<str>,
        kind: Kind,
        items: Option<Vec<Bytes>>,
    ) {
        let identity = self.child_mut(id).and_then(|child| child.identity.clone());
        let (shared, own) = (self.catalogue.listing(name), self.catalogue.private_listing(id));
        let Some((identity, before)) = identity.zip(own.or(shared).cloned()) else { return };
        let is_new = own.is_none();
        if is_new && identity.version != before.identity.version {
            self.discovery.add(name.clone(), self.now, false);
        }
        let mut listing = Listing { identity, ..Listing::clone(&before) };
        items.into_iter().for_each(|items| listing.replace(kind, items));
        if before.items[Kind::Tools] != listing.items[Kind::Tools] {
            self.note_tool_changes(name, &before.items[Kind::Tools], &listing.items[Kind::Tools]);
        }
        if is_new || *before != listing {
            let changes = self.catalogue.update_private(id, name, Arc::new(listing));
            self.announce(&changes, News::Private(id));
        }
    }

    /// Lets a child go that was started only to be listed, unless it is worth keeping for a call.
    fn release_listed(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.get(&id) else { return };
        let Some((child, identity)) = instance.greeted() else { return };
        let is_useless =
            instance.server.scope != Scope::Shared || child.revision != identity.protocol;
        let is_asked_for = instance.life.has_served()
            || !instance.waiting.is_empty()
            || !instance.checks.is_empty();
        let is_on_demand = instance.server.start == crate::config::Start::OnDemand;
        if instance.owner == Owner::Everyone
            && !is_asked_for
            && (is_useless || is_on_demand && self.discovery.is_crowded())
        {
            self.retire(id, Reason::Listed, None);
        }
    }

    fn answer_checks(&mut self, id: InstanceId, name: &str) {
        let Some(instance) = self.instances.get_mut(&id).filter(|it| !it.checks.is_empty()) else {
            return;
        };
        // A child that is being replaced leaves the answer to its successor.
        let is_staying = instance.life.takes_calls(self.now, &instance.server.timing);
        if is_staying && instance.child.as_ref().is_some_and(Child::has_read_each_list) {
            let tickets = std::mem::take(&mut instance.checks);
            let checked = json!(self.checked(name));
            self.actions.extend(
                tickets
                    .into_iter()
                    .map(|ticket| Action::Answer { ticket, answer: Ok(checked.clone()) }),
            );
        }
    }
}
