//! Everything that the router hears from the world, and everything that it asks of it.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::HeaderMap;
use serde_json::Value;

use crate::catalogue::{Listing, Owned, Pins};
use crate::config::{Server, Settings};
use crate::wire::{Failure, Gauge, Id, Incoming, Message, Outcome, Revision};

/// One connection or session of a client. Never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientId(pub u64);

/// One run of a server: a process, or a connection to a remote one. Never reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChildId(pub u64);

/// The caller on the socket, and on HTTP without authentication.
pub const LOCAL: &str = "local";

/// The part of the catalogue that a client sees. With both set, it sees what both allow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct View {
    /// Once this profile is gone, the client sees nothing.
    pub profile: Option<String>,
    /// One server, under its own names.
    pub server: Option<String>,
    /// The client's own instances, whose lists stand in for their servers'. The router fills it in.
    pub instances: Vec<u64>,
}

impl View {
    pub fn new(profile: Option<String>, server: Option<String>) -> Self {
        Self { profile, server, instances: Vec::new() }
    }
}

/// What the front knows of a client.
#[derive(Debug, Clone)]
pub struct Peer {
    /// The token's name, or [`LOCAL`]. Rate limits, tasks and `requestState` belong to it.
    pub caller: Arc<str>,
    pub view: View,
    pub cwd: Option<PathBuf>,
    pub ip: Option<IpAddr>,
    /// The revision that the transport declared, as an HTTP header does.
    pub revision: Option<Revision>,
    /// It makes one request and leaves, so `scope = "client"` goes by `caller` instead.
    pub transient: bool,
    /// The `Mcp-Param-*` headers of its one request, where the transport demands them.
    pub mirrored: Option<HeaderMap>,
}

impl Peer {
    pub fn local(view: View, cwd: Option<PathBuf>) -> Self {
        Self {
            caller: LOCAL.into(),
            view,
            cwd,
            ip: None,
            revision: None,
            transient: false,
            mirrored: None,
        }
    }
}

/// How a child ended, or why it never began.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// It ran, and is gone.
    Exited {
        /// Completes "the server …": "exited with status 3", "was killed by SIGKILL".
        cause: String,
        /// Its last lines, masked.
        stderr: Vec<String>,
    },
    /// No process was made, or the remote server could not be used.
    Unusable(Failure),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

#[derive(Debug)]
pub enum Query {
    Tools(View),
    Check(Arc<str>),
    Restart(Arc<str>),
}

#[derive(Debug)]
pub enum Event {
    /// `backlog` counts the bytes that wait to be written to the client.
    Connected {
        client: ClientId,
        peer: Peer,
        backlog: Gauge,
    },
    FromClient {
        client: ClientId,
        incoming: Incoming,
    },
    Disconnected {
        client: ClientId,
    },
    /// The server's own process exists.
    Spawned {
        child: ChildId,
        pid: u32,
    },
    /// `during` is our request on whose response stream this came, where a transport knows that.
    FromChild {
        child: ChildId,
        incoming: Incoming,
        during: Option<u64>,
    },
    /// One request will get no reply, though the child lives on.
    Unanswered {
        child: ChildId,
        request: u64,
        failure: Failure,
    },
    /// A remote server forgot its session without running these requests. The link ends here; the
    /// router starts another and sends them again.
    SessionExpired {
        child: ChildId,
        not_run: Vec<u64>,
    },
    /// The child's tree holds more than `max_memory`.
    OverMemory {
        child: ChildId,
        bytes: u64,
    },
    /// The last event of every child, after all that it wrote.
    Ended {
        child: ChildId,
        ending: Ending,
    },
    /// New settings, with the cached listings of the servers that are new or changed.
    Configured {
        settings: Arc<Settings>,
        cached: HashMap<Arc<str>, Listing>,
    },
    /// A question from a command, which gets one `Action::Answer`.
    Asked {
        ticket: Ticket,
        query: Query,
    },
    /// The owner has approved tools, and these pins are on the disk.
    Approved {
        server: Arc<str>,
        pins: Pins,
    },
    /// Finish what is in flight, refuse the rest, and stop every child.
    Drain,
    /// The time that the router asked to be woken at has come.
    Tick,
}

/// What a frame for a client belongs to, for fronts that give each request a stream of its own.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum About {
    /// Nothing in particular.
    Connection,
    /// It comes before the reply to this request.
    Request(Id),
    /// The reply to this request. A batch has one reply, to its first request.
    Reply(Id),
}

#[derive(Debug)]
pub enum Action {
    ToClient {
        client: ClientId,
        message: Message,
        about: About,
    },
    ToChild {
        child: ChildId,
        message: Message,
    },
    /// `project` is the client's working directory, for a server that is not shared.
    Start {
        child: ChildId,
        server: Arc<Server>,
        project: Option<PathBuf>,
    },
    /// `at_once` skips the grace period, for a child that no longer responds.
    Stop {
        child: ChildId,
        at_once: bool,
    },
    /// A line for this server's log, already masked.
    Log {
        server: Arc<str>,
        line: String,
    },
    Record(CallRecord),
    /// The client has left too much unread, and the router has forgotten it.
    Disconnect {
        client: ClientId,
    },
    Answer {
        ticket: Ticket,
        answer: Result<Value, Failure>,
    },
    SaveListing {
        server: Arc<str>,
        listing: Arc<Listing>,
    },
    SavePins {
        server: Arc<str>,
        pins: Pins,
    },
    SaveNames {
        server: Arc<str>,
        owned: Owned,
    },
}

/// A finished tool call, for the call log.
#[derive(Debug)]
pub struct CallRecord {
    pub server: Arc<str>,
    /// The server's own name for the tool.
    pub tool: Arc<str>,
    pub caller: Arc<str>,
    pub client_name: Option<Arc<str>>,
    pub ip: Option<IpAddr>,
    pub duration: Duration,
    /// `None` if the call was cancelled. It shares the memory of a frame of any size.
    pub outcome: Option<Outcome>,
    /// Only with `usage.arguments`, and not yet masked.
    pub arguments: Option<Bytes>,
}
