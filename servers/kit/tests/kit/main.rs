#![allow(clippy::unwrap_used)]

mod secrets;
mod settings;
mod tools;
