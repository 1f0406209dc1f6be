#![allow(clippy::unwrap_used)]

mod secrets;
mod tools;
