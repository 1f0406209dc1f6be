#![allow(clippy::unwrap_used)]

mod cypher;
mod damage;
mod durability;
mod entities;
mod format;
mod harness;
mod indexes;
mod limits;
mod resources;
mod sql;
mod tck;
mod transfer;
