//! mcpvisor's entity store. This is not a public API: it is a library only for its own tests.
//!
//! Calls move one way: `server` → `query` → `cypher` or `sql` → `storage`.

mod cypher;
mod error;
mod json;
mod limits;
mod os;
pub mod query;
pub mod server;
mod sql;
pub mod storage;
pub mod transfer;
