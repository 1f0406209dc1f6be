//! The only place with Linux-only calls or `unsafe`. Each has a plain Unix fallback beside it.

pub mod descriptor;
pub mod detach;
pub mod pipe;
pub mod process;
pub mod sandbox;
pub mod socket;
