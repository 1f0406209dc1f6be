//! Runs the real binary in scratch homes. One module a topic.
#![allow(clippy::unwrap_used)]

pub mod harness;
