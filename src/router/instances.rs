//! An instance is a server as run for one owner. It has one child at a time, or none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use super::child::Child;
use super::exits::exit_failure;
use super::servers::{Owner, removed};
use super::subscriptions::Subscriber;
use super::{Action, CallId, ChildId, Ending, InstanceId, Router, Ticket, Timer};
use crate::catalogue::{Identity, Kind};
use crate::config::units::show_duration;
use crate::config::{Scope, Server, Start};
use crate::supervisor::life::{Demand, Life, Reason, Step};
use crate::text::clip;
use crate::wire::{Code, Failure, Gauge};

pub struct Instance {
    pub server: Arc<Server>,
    pub owner: Owner,
    pub project: Option<PathBuf>,
    pub life: Life,
    /// Until it has ended, also while it is being stopped.
    pub child: Option<Child>,
    pub waiting: BTreeSet<CallId>,
    pub sent: BTreeSet<CallId>,
    /// The arguments of those calls.
    pub bytes: Gauge,
    /// By the server's own URI. They outlast the child, so that the next one is subscribed too.
    pub subscribers: BTreeMap<Arc<str>, Vec<Subscriber>>,
    pub subscribers_changed: bool,
    /// Commands that wait for fresh lists.
    pub checks: Vec<Ticket>,
    /// Its server was out of reach or refused the login, and has answered nothing since.
    pub is_cut_off: bool,
    /// Its next start counts as a restart.
    is_interrupted: bool,
    wake_at: Option<Instant>,
}

impl Instance {
    pub fn new(server: Arc<Server>, owner: Owner, project: Option<PathBuf>, bytes: Gauge) -> Self {
        Self {
            server,
            owner,
            project,
            life: Life::default(),
            child: None,
            waiting: BTreeSet::new(),
            sent: BTreeSet::new(),
            bytes,
            subscribers: BTreeMap::new(),
            subscribers_changed: false,
            checks: Vec::new(),
            is_cut_off: false,
            is_interrupted: false,
            wake_at: None,
        }
    }

    fn has_chores(&self) -> bool {
        let has_some = |child: &Child| {
            child.wake_at().is_some() || Kind::ALL.iter().any(|kind| child.fetches[*kind].is_wanted)
        };
        self.subscribers_changed || self.child.as_ref().is_some_and(has_some)
    }

    /// The child, from its handshake until it is told to stop.
    pub fn greeted(&self) -> Option<(&Child, &Identity)> {
        let child = self.child.as_ref().filter(|child| !child.is_dismissed)?;
        Some((child, child.identity.as_ref()?))
    }
}

impl Router {
    /// Does whatever an instance's present state calls for.
    pub(super) fn review(&mut self, id: InstanceId) {
        // Most reviews follow a call, and find none of this to do.
        let has_chores = self.instances.get(&id).is_some_and(Instance::has_chores);
        if has_chores {
            self.review_chores(id);
            self.sync_subscriptions(id);
        }
        while let Some(instance) = self.instances.get_mut(&id)
            && instance.life.takes_calls(self.now, &instance.server.timing)
            && let Some(call) = instance.waiting.pop_first()
        {
            self.deliver_waiting(call);
        }
        if has_chores {
            self.fetch_lists(id);
        }

        let Some(instance) = self.instances.get(&id) else { return };
        let (name, timing) = (&instance.server.name, instance.server.timing);
        let demand = self.demand(id, instance);
        match instance.life.next(self.now, demand, &timing) {
            Step::Rest(until) => return self.rest(id, until),
            Step::Start if self.is_draining => {
                let failure =
                    Failure::new(Code::Stopped, "mcpvisor is stopping", "Try again shortly.");
                self.fail_waiting(id, &failure);
            }
            Step::Start if !self.servers.get(name).is_some_and(|it| it.is_enabled) => {
                self.fail_waiting(id, &removed(name))
            }
            Step::Start => self.start(id),
            Step::Refuse(failure) => self.fail_waiting(id, &failure),
            // It would outgrow the limit again at once, so it must meet the backoff.
            Step::Stop(Reason::Memory(bytes)) if !instance.life.has_served() => {
                let message = format!(
                    "server {name} held {} MiB before any call, which is past max_memory",
                    bytes >> 20
                );
                self.give_up(id, Failure::new(Code::StartFailed, message, "Raise `max_memory`."));
            }
            Step::Stop(reason) => self.stop(id, reason),
            Step::StartTimedOut => {
                let is_greeted = instance.greeted().is_some();
                let step = if is_greeted { "list its tools" } else { "answer the handshake" };
                let message = format!(
                    "server {name} did not {step} within {}",
                    show_duration(timing.startup_timeout)
                );
                let hint = format!(
                    "Check that it is an MCP server (`mcpvisor logs {name}`), or raise `startup_timeout`."
                );
                if !is_greeted && let Some(history) = self.history(&name.clone()) {
                    history.doubts_era = !history.doubts_era;
                }
                self.give_up(id, Failure::new(Code::StartFailed, message, hint));
            }
            Step::Frozen => {
                let message = format!(
                    "server {name} was replaced: three calls in a row timed out, with no sign of life"
                );
                let hint = "The call may have run. The next call starts the server again.";
                self.give_up(id, Failure::new(Code::Crashed, message, hint));
            }
        }
        self.mark(id);
    }

    fn demand(&self, id: InstanceId, instance: &Instance) -> Demand {
        let server = &instance.server;
        let is_open =
            || !self.is_draining && self.servers.get(&server.name).is_some_and(|it| it.is_enabled);
        let has_client =
            matches!(instance.owner, Owner::Client(it) if self.clients.contains_key(&it));
        let is_common = instance.owner == Owner::Everyone;
        let is_always = server.start == Start::Always;
        Demand {
            waiting: !instance.waiting.is_empty() || !instance.checks.is_empty(),
            busy: !instance.sent.is_empty(),
            wanted: (!instance.subscribers.is_empty()
                || is_common && is_always && server.scope == Scope::Shared
                || is_common && self.discovery.is_underway(&server.name))
                && is_open(),
            held: has_client || self.running_tasks(id).next().is_some() || is_always && !is_common,
        }
    }

    fn rest(&mut self, id: InstanceId, mut until: Option<Instant>) {
        let Some(instance) = self.instances.get(&id) else { return };
        let is_orphan = instance.child.is_none()
            && match instance.owner {
                Owner::Client(client) => !self.clients.contains_key(&client),
                _ => !self.servers.get(&instance.server.name).is_some_and(|it| it.is_enabled),
            };
        // Every call that names the instance is charged to its bytes, also one that is parked.
        let is_unused = instance.child.is_none()
            && instance.bytes.bytes() == 0
            && instance.subscribers.is_empty();
        let is_missed = || {
            self.catalogue.is_distinct(id) && self.clients.keys().any(|it| self.is_owner(*it, id))
        };
        if is_unused
            && until.is_none()
            && (is_orphan || instance.owner != Owner::Everyone && !is_missed())
        {
            until = instance.life.remembers_until().filter(|at| !is_orphan && *at > self.now);
            if until.is_none() {
                return self.remove_instance(id);
            }
        }
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let chore = instance.child.as_ref().and_then(Child::wake_at).filter(|at| *at > self.now);
        // An earlier timer is left to run out, which spares every call from moving it.
        if let Some(at) = until.into_iter().chain(chore).min()
            && instance.wake_at.is_none_or(|armed| at < armed)
        {
            if let Some(armed) = instance.wake_at.replace(at) {
                self.timers.remove(&(armed, Timer::Instance(id)));
            }
            self.timers.insert((at, Timer::Instance(id)));
        }
    }

    pub(super) fn instance_woke(&mut self, id: InstanceId) {
        if let Some(instance) = self.instances.get_mut(&id) {
            instance.wake_at = None;
            self.mark(id);
        }
    }

    pub(super) fn retire(&mut self, id: InstanceId, reason: Reason, deadline: Option<Instant>) {
        if let Some(instance) = self.instances.get_mut(&id) {
            instance.life.retire(self.now, reason, deadline);
            self.mark(id);
        }
    }

    fn start(&mut self, id: InstanceId) {
        let child = ChildId(self.next_serial());
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(supervised) = self.servers.get_mut(&instance.server.name) else { return };
        supervised.history.restarts += u64::from(std::mem::take(&mut instance.is_interrupted));
        instance.life.start(self.now);
        instance.child = Some(Child::new(child, supervised.fingerprint.clone()));
        instance.subscribers_changed = true;
        self.children.insert(child, id);
        let (server, project) = (instance.server.clone(), instance.project.clone());
        self.actions.push(Action::Start { child, server, project });
        self.begin_handshake(id);
    }

    pub(super) fn spawned(&mut self, child: ChildId, pid: u32) {
        let Some(instance) = self.children.get(&child).and_then(|id| self.instances.get_mut(id))
        else {
            return;
        };
        if let Some(child) = &mut instance.child {
            child.pid = Some(pid);
        }
        let name = instance.server.name.clone();
        self.log(&name, &format!("started as process {pid}"));
    }

    fn stop(&mut self, id: InstanceId, reason: Reason) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let (name, has_served) = (instance.server.name.clone(), instance.life.has_served());
        let why = match reason {
            Reason::Idle => "it was idle".into(),
            Reason::Listed => "it was started only to be listed".into(),
            Reason::Lifetime => "it reached max_lifetime".into(),
            Reason::Memory(bytes) => {
                format!("it held {} MiB, which is past max_memory", bytes >> 20)
            }
            Reason::Changed => "its definition changed".into(),
            Reason::Restart => "a restart was asked for".into(),
            Reason::Removed => "it was removed or disabled".into(),
            Reason::ClientLeft => "its client left".into(),
            Reason::Shutdown => "the daemon is stopping".into(),
        };
        instance.is_interrupted =
            matches!(reason, Reason::Lifetime | Reason::Memory(_) | Reason::Restart);
        if has_served {
            self.note(
                &name,
                &format!("stopped because {why}; any state that it kept in memory is lost"),
            );
        } else if reason == Reason::Listed {
            self.log(&name, &format!("stopped because {why}"));
        } else {
            self.note(&name, &format!("stopped because {why}"));
        }
        let message = format!("server {name} was stopped during the call, because {why}");
        let failure = Failure::new(
            Code::Stopped,
            message,
            "The call may have run; check before repeating it.",
        );
        self.dismiss(id, false, &failure);
    }

    /// Ends a child that is still there but of no use, and counts that as a failure.
    pub(super) fn give_up(&mut self, id: InstanceId, failure: Failure) {
        let failure = self.count_failure(id, failure);
        self.dismiss(id, true, &failure);
    }

    /// Tells the child to go, and fails the calls that it still has.
    fn dismiss(&mut self, id: InstanceId, at_once: bool, failure: &Failure) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(child) = &mut instance.child else { return };
        instance.life.stopping();
        child.is_dismissed = true;
        self.actions.push(Action::Stop { child: child.id, at_once });
        self.fail_sent(id, failure);
    }

    pub(super) fn ended(&mut self, child: ChildId, ending: Ending) {
        let Some(id) = self.children.remove(&child) else { return };
        self.mark(id);
        self.release_tasks(id);
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(child) = instance.child.take() else { return };
        let (name, was_starting) = (instance.server.name.clone(), instance.life.is_starting());
        let Some(history) = self.servers.get_mut(&name).map(|it| &mut it.history) else { return };
        if let Ending::Exited { stderr, .. } = &ending {
            history.last_stderr.clone_from(stderr);
        }
        match ending {
            _ if child.is_dismissed => {}
            Ending::Exited { .. } if child.died_of_probe() && !self.is_draining => {
                history.doubts_era = true;
                self.log(
                    &name,
                    "ended before it answered; starting it again with the older handshake",
                );
            }
            Ending::Exited { cause, stderr } => {
                let failure = exit_failure(&name, was_starting, &cause, &stderr);
                history.last_exit = Some(cause);
                if child.identity.is_none() {
                    history.doubts_era = !child.handshake.began_stateless && history.doubts_era;
                }
                let failure = self.count_failure(id, failure);
                self.fail_sent(id, &failure);
            }
            Ending::Unusable(failure) => {
                let failure = self.count_failure(id, failure);
                self.fail_sent(id, &failure);
            }
        }
        if let Some(instance) = self.instances.get_mut(&id) {
            instance.life.stopped();
        }
    }

    /// Records a failure, and fails those who waited for a start. Returns it masked.
    fn count_failure(&mut self, id: InstanceId, mut failure: Failure) -> Failure {
        failure.message = clip(&self.settings.redactor.mask(&failure.message), 4096).into();
        let Some(instance) = self.instances.get_mut(&id) else { return failure };
        let (name, was_starting) = (instance.server.name.clone(), instance.life.is_starting());
        let is_common = instance.owner == Owner::Everyone;
        instance.life.failed(self.now, failure.clone(), self.jitter.f64());
        instance.is_cut_off = failure.code == Code::AuthRequired;
        instance.is_interrupted = true;
        let wait = instance.life.wait(self.now);
        if let Some(wait) = wait {
            failure = failure.retry_after(wait);
        }
        self.note(&name, &failure.message);
        if let Some(history) = self.history(&name) {
            history.last_error = Some(failure.for_status());
        }
        if was_starting {
            self.fail_waiting(id, &failure);
        }
        if is_common {
            self.discovery.failed(&name, self.now, wait, &failure, !self.clients.is_empty());
        }
        failure
    }

    pub(super) fn fail_waiting(&mut self, id: InstanceId, failure: &Failure) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let answer = |ticket| Action::Answer { ticket, answer: Err(failure.clone()) };
        self.actions.extend(instance.checks.drain(..).map(answer));
        for call in std::mem::take(&mut instance.waiting) {
            self.fail_call(call, failure);
        }
    }

    fn fail_sent(&mut self, id: InstanceId, failure: &Failure) {
        let sent = self.instances.get_mut(&id).map(|instance| std::mem::take(&mut instance.sent));
        for call in sent.unwrap_or_default() {
            self.fail_call(call, failure);
        }
        self.drop_questions(|question| question.instance == id, "the server has stopped");
    }

    pub(super) fn over_memory(&mut self, child: ChildId, bytes: u64) {
        if let Some(&id) = self.children.get(&child) {
            self.retire(id, Reason::Memory(bytes), None);
        }
    }

    pub(super) fn session_expired(&mut self, child: ChildId, not_run: &[u64]) {
        let Some(&id) = self.children.get(&child) else { return };
        let Some(instance) = self.instances.get_mut(&id).filter(|it| it.greeted().is_some()) else {
            return;
        };
        let name = instance.server.name.clone();
        let message = format!("server {name} forgot its session");
        let failure = Failure::new(
            Code::Unreachable,
            message,
            "The call may have run. The next opens a new session.",
        );
        // A server that forgets every session at once must meet the backoff, not a loop.
        let is_hopeless = !instance.life.has_served();
        for call in not_run {
            if let Some(resent) = self.calls.get_mut(call).map(|it| &mut it.is_resent)
                && instance.sent.contains(call)
                && !std::mem::replace(resent, true)
            {
                instance.sent.remove(call);
                instance.waiting.insert(*call);
            }
        }
        self.mark(id);
        if is_hopeless {
            return self.give_up(id, failure);
        }
        self.note(&name, "its session expired; any state that it kept for it is lost");
        self.dismiss(id, true, &failure);
    }
}
