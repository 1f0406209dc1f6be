//! The crate's `unsafe` code: two adapters to interfaces that demand it.
#![allow(unsafe_code)]

pub mod meter;
pub mod vtab;
