//! Helpers shared by the built-in servers.
