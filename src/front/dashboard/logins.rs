//! One-time links, and the sessions that they are traded for.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::policy::tokens::random_secret;
use crate::problem::Result;
use crate::text::sha256_hex;

pub const LINK_LIFE: Duration = Duration::from_secs(10 * 60);
/// A session that is not used for this long ends.
const SESSION_LIFE: Duration = Duration::from_secs(24 * 3600);
/// An open page is heard from far more often, even in a background tab.
const SILENCE: Duration = Duration::from_secs(10 * 60);
/// Of links, and of sessions. One more ends the one that is longest unused.
const MAX_KEYS: usize = 64;

/// When each key was made or last used. Keys are hashed, so a lookup's time says nothing of them.
type Keys = HashMap<String, Instant>;

#[derive(Default)]
pub struct Logins {
    links: Keys,
    sessions: Keys,
}

impl Logins {
    /// The code of a new link.
    pub fn invite(&mut self, now: Instant) -> Result<String> {
        add(&mut self.links, now)
    }

    /// Spends a link's code. If it was good, this is the key of a new session.
    pub fn redeem(&mut self, code: &[u8], now: Instant) -> Result<Option<String>> {
        let made = self.links.remove(&sha256_hex(code)).filter(|made| now < *made + LINK_LIFE);
        made.map(|_| add(&mut self.sessions, now)).transpose()
    }

    /// Whether this is a session's key. Using it prolongs it.
    pub fn admit(&mut self, key: &[u8], now: Instant) -> bool {
        let used = self.sessions.get_mut(&sha256_hex(key));
        used.filter(|used| now < **used + SESSION_LIFE).map(|used| *used = now).is_some()
    }

    pub fn sign_out(&mut self, key: &[u8]) {
        self.sessions.remove(&sha256_hex(key));
    }

    /// Until when a link may be opened, or a page may still be open.
    pub fn needed_until(&self) -> Option<Instant> {
        let links = self.links.values().map(|made| *made + LINK_LIFE);
        links.chain(self.sessions.values().map(|used| *used + SILENCE)).max()
    }
}

fn add(keys: &mut Keys, now: Instant) -> Result<String> {
    let key = random_secret()?;
    if keys.len() >= MAX_KEYS
        && let Some(oldest) = keys.iter().min_by_key(|(_, at)| **at).map(|(hash, _)| hash.clone())
    {
        keys.remove(&oldest);
    }
    keys.insert(sha256_hex(key.as_bytes()), now);
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_and_sessions_expire_and_the_listener_is_needed_only_so_long() {
        let (mut logins, start) = (Logins::default(), Instant::now());
        let [late, timely] = [(); 2].map(|()| logins.invite(start).unwrap());
        assert_eq!(logins.needed_until(), Some(start + LINK_LIFE));
        assert_eq!(logins.redeem(late.as_bytes(), start + LINK_LIFE).unwrap(), None);
        let key = logins.redeem(timely.as_bytes(), start).unwrap().unwrap();
        let used = start + SESSION_LIFE / 2;
        assert!(logins.admit(key.as_bytes(), used));
        assert_eq!(logins.needed_until(), Some(used + SILENCE));
        assert!(!logins.admit(key.as_bytes(), used + SESSION_LIFE));
        assert!(logins.admit(key.as_bytes(), start + SESSION_LIFE));
    }

    #[test]
    fn one_link_too_many_ends_the_oldest() {
        let (mut logins, start) = (Logins::default(), Instant::now());
        let times = (0..=MAX_KEYS as u64).map(|at| start + Duration::from_secs(at));
        let codes: Vec<_> = times.map(|now| logins.invite(now).unwrap()).collect();
        assert!(logins.redeem(codes[0].as_bytes(), start).unwrap().is_none());
        assert!(logins.redeem(codes[1].as_bytes(), start).unwrap().is_some());
    }
}
