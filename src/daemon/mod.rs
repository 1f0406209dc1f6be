//! Wires everything together.

mod engine;

pub use engine::{Engine, check_alone};
