//! Identifiers: 128 bits in hexadecimal, after a prefix that tells their kind.

use mcpvisor_kit::ToolError;
use sha2::{Digest, Sha256};

use crate::error::Result;

const BYTES: usize = 16;

pub fn random(prefix: &str) -> Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| ToolError::internal(format!("No random numbers: {error}")))?;
    Ok(spell(prefix, &bytes))
}

/// The same for the same `parts`, on every machine and in every release.
pub fn derived<'a>(prefix: &str, parts: impl IntoIterator<Item = &'a str>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    spell(prefix, &hash.finalize()[..BYTES])
}

fn spell(prefix: &str, bytes: &[u8]) -> String {
    bytes.iter().fold(prefix.to_owned(), |id, byte| format!("{id}{byte:02x}"))
}
