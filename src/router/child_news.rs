//! Staying subscribed to a child, for all that its subscribers and the catalogue want.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::json;

use super::child::Chore;
use super::subscriptions::ANNOUNCED;
use super::{InstanceId, Router};
use crate::wire::{Id, Message, Object, Outcome, RpcError};

const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// A stream that lasts this long has worked, and the pauses begin anew.
const STEADY: Duration = Duration::from_secs(10);

/// A stateless child's `subscriptions/listen`, across its breaks.
#[derive(Default)]
pub struct Listening {
    pub again_at: Option<Instant>,
    opened: Option<Instant>,
    pause: Duration,
}

impl Router {
    /// Brings a running child's subscriptions into line with its subscribers.
    pub(super) fn sync_subscriptions(&mut self, id: InstanceId) {
        let now = self.now;
        if self
            .child_mut(id)
            .is_some_and(|it| it.listening.again_at.take_if(|at| *at <= now).is_some())
        {
            self.listen_to_child(id, false);
        }
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if !instance.life.is_running() || !std::mem::take(&mut instance.subscribers_changed) {
            return;
        }
        let Some(child) = &mut instance.child else { return };
        let wanted: BTreeSet<_> = instance.subscribers.keys().cloned().collect();
        let had = std::mem::replace(&mut child.subscribed, wanted.clone());
        if child.revision.is_stateless() {
            return self.listen_to_child(id, had != wanted);
        }
        let added = wanted.difference(&had).map(|uri| ("resources/subscribe", uri));
        for (method, uri) in
            added.chain(had.difference(&wanted).map(|uri| ("resources/unsubscribe", uri)))
        {
            self.ask_child(id, None, method, Object::of(&json!({"uri": uri})));
        }
    }

    /// Keeps one `subscriptions/listen` open to a stateless child, for all that anyone wants.
    fn listen_to_child(&mut self, id: InstanceId, has_changed: bool) {
        let now = self.now;
        let Some(child) = self.child_mut(id) else { return };
        let open =
            child.chores.iter().find(|(_, chore)| **chore == Chore::Listen).map(|(id, _)| *id);
        if open.is_some() && !has_changed {
            return;
        }
        let mut filter = Object::default();
        for kind in ANNOUNCED.into_iter().filter(|kind| child.announces(*kind)) {
            filter.set(kind.listen_key(), &true);
        }
        if !child.subscribed.is_empty() {
            filter.set("resourceSubscriptions", &child.subscribed);
        }
        child.listening.opened = Some(now);
        if let Some(open) = open {
            child.chores.remove(&open);
            let params = Object::of(&json!({"requestId": open}));
            self.tell_child(id, Message::notification("notifications/cancelled", &params));
        }
        if !filter.is_empty() {
            let mut params = Object::default();
            params.set_raw("notifications", filter.to_bytes());
            self.ask_child(id, Some(Chore::Listen), "subscriptions/listen", params);
        }
    }

    pub(super) fn listen_answered(&mut self, id: InstanceId, outcome: Outcome) {
        let code = outcome.err().and_then(|error| error.read("code"));
        // These two would only be said again.
        if !matches!(code, Some(RpcError::METHOD_NOT_FOUND | RpcError::INVALID_PARAMS)) {
            self.listen_broke(id, None);
        }
    }

    /// A stateless child cancels nothing but a listen.
    pub(super) fn listen_cancelled(&mut self, id: InstanceId, params: &Object) {
        let request = params.get("requestId").and_then(|it| Id::parse(it)?.number());
        if let Some((child, request)) = self.child_mut(id).zip(request)
            && child.chores.get(&request) == Some(&Chore::Listen)
        {
            child.chores.remove(&request);
            self.listen_broke(id, None);
        }
    }

    /// It is opened again after a pause, which grows while it keeps breaking.
    pub(super) fn listen_broke(&mut self, id: InstanceId, retry_after: Option<Duration>) {
        let (now, jitter) = (self.now, 1.0 - self.jitter.f64() / 4.0);
        let Some(listening) = self.child_mut(id).map(|it| &mut it.listening) else { return };
        let was_steady = listening.opened.is_some_and(|opened| now - opened >= STEADY);
        let pause = if was_steady { Duration::ZERO } else { listening.pause * 2 };
        listening.pause = pause.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        let asked = retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
        listening.again_at = Some(now + listening.pause.mul_f64(jitter).max(asked));
    }

    /// What changed before this moment was announced to nobody, even since the first lists.
    pub(super) fn listen_acknowledged(&mut self, id: InstanceId) {
        ANNOUNCED.into_iter().for_each(|kind| self.want_list(id, kind));
    }
}
