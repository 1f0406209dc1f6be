//! What must be true between any two events.

use super::super::calls::Clock;
use super::super::input::INPUT_WAIT;
use super::*;

impl World {
    /// The router's tables agree with each other, and whatever waits has a timer to end the wait.
    pub fn check_tables(&self) {
        let router = &self.router;
        assert!(router.children.keys().eq(self.children.keys()));
        for (id, call) in &router.calls {
            let instance = router.instances.get(&call.instance);
            let is_held =
                instance.is_some_and(|it| it.waiting.contains(id) != it.sent.contains(id));
            assert!(
                instance.is_some() && (is_held || call.is_answered()),
                "call {id} belongs to no instance"
            );
            match call.clock {
                Clock::Until(at) => assert!(router.timers.contains(&(at, Timer::Call(*id)))),
                Clock::Paused { .. } => {
                    assert!(
                        router.questions.values().any(|it| it.instance == call.instance),
                        "call {id} has no deadline"
                    );
                }
            }
            let open = router
                .clients
                .get(&call.request.client)
                .and_then(|it| it.open.get(&call.request.id));
            assert!(call.parking.is_some() || open.is_some_and(|open| open.call == Some(*id)));
        }
        for instance in router.instances.values() {
            assert!(
                instance
                    .waiting
                    .iter()
                    .chain(&instance.sent)
                    .all(|id| router.calls.contains_key(id))
            );
            assert!(instance.sent.is_empty() || instance.greeted().is_some());
        }
        for (id, client) in &self.clients {
            assert_eq!(router.clients.get(id).map_or(0, |it| it.open.len()), client.open.len());
        }
    }

    pub fn check_deadlines(&self) {
        // Discovery, then a predecessor's calls and the start, then the call itself.
        let plain = STARTUP_TIMEOUT + (CALL_TIMEOUT + STARTUP_TIMEOUT) + CALL_TIMEOUT;
        for client in self.clients.values() {
            let is_extended = client.open.values().any(|asked| asked.is_extended);
            let is_asked = self.router.questions.values().next().is_some();
            for asked in client.open.values() {
                let limit =
                    if is_extended || is_asked { plain * 10 + INPUT_WAIT * 4 } else { plain * 2 };
                assert!(
                    self.now <= asked.at + limit,
                    "{asked:?} has waited {:?}",
                    self.now - asked.at
                );
            }
        }
    }

    pub fn check_nothing_is_left(&self) {
        let router = &self.router;
        assert!(router.calls.is_empty() && router.questions.is_empty() && router.parked.is_empty());
        assert!(router.timers.is_empty(), "{:?}", router.timers);
        assert!(router.instances.len() <= SERVERS.len());
        assert!(
            router.instances.values().all(|it| it.subscribers.is_empty() && it.bytes.bytes() == 0)
        );
    }
}
