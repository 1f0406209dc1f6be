//! Decides whether two statements describe the same problem. It does no I/O and knows nothing of
//! what else is stored, so a pair gets the same verdict in a cache of one as in a cache of millions.

mod compare;
mod conflict;
mod lexicon;
mod statement;
mod tokens;

pub use compare::{Comparison, compare, coverage};
pub use statement::Statement;

/// Raise this with any change that gives a text other terms, so that stored indexes are rebuilt.
pub const INDEX_VERSION: i64 = 2;

#[cfg(test)]
mod tests;
