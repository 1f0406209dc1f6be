//! The built-in `sql` server.
