//! The call log: the table `mcp_usage` in `usage.db`.

mod database;
mod recorder;
mod row;
mod summary;
#[cfg(test)]
mod tests;

pub use database::read;
pub use recorder::Recorder;
pub use row::Row;
pub use summary::{Group, Grouping, Summary};
