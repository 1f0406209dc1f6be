//! The inside of the `mcpvisor` binary. This is no API: it may change in any release.
#![doc(hidden)]

mod catalogue;
mod cli;
mod client;
mod config;
mod control;
mod daemon;
mod files;
mod front;
mod home;
mod hub;
mod manage;
mod mirror;
mod os;
mod policy;
mod problem;
mod router;
mod shim;
mod supervisor;
mod systemd;
#[cfg(test)]
mod testing;
mod text;
mod upstream;
mod usage;
mod wire;

pub use cli::main;

/// What the end-to-end tests need to watch a daemon, and to hold the docs against the code.
pub mod for_tests {
    pub use crate::cli::Cli;
    pub use crate::client::{Control, lock_holder, open};
    pub use crate::config::clients::{Client as Agent, ClientFile};
    pub use crate::config::{Builtin, Config};
    pub use crate::control::{Command as ControlCommand, Status};
    pub use crate::files::{Durability, replace};
    pub use crate::home::Home;
    pub use crate::router::{ServerStatus, State, View};
    pub use crate::wire::{Revision, meta};
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
