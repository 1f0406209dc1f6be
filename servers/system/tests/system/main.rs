//! Drives the real server over its standard input and output.

#![allow(clippy::unwrap_used)]

mod client;
mod facts;
mod processes;
mod protocol;
