//! The built-in `system` server.
