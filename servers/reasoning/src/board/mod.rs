//! The task board. A task's status follows from its times, so a claim lapses without any write.

mod claims;
mod scorecard;
mod tasks;

pub use claims::{claim, submit};
pub use scorecard::scorecard;
pub use tasks::{create, get, list_open};
