//! Wires everything together.

mod claim;
mod engine;
mod log;
mod start;
mod watch;

pub use engine::{Engine, check_alone, status_alone, tools_alone};
pub use start::run;
