//! The inside of the `mcpvisor` binary. This is no API: it may change in any release.
#![doc(hidden)]

pub mod catalogue;
pub mod cli;
pub mod client;
pub mod config;
pub mod control;
pub mod daemon;
pub mod files;
pub mod front;
pub mod home;
pub mod hub;
pub mod manage;
pub mod mirror;
pub mod os;
pub mod policy;
pub mod problem;
pub mod router;
pub mod shim;
pub mod supervisor;
pub mod systemd;
pub mod text;
pub mod upstream;
pub mod usage;
pub mod wire;

#[cfg(test)]
mod testing;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
