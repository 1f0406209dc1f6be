//! The built-in `reasoning` server.
