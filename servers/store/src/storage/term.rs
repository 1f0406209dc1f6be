//! Index terms: bytes that sort as the values that they stand for.
//!
//! A term may blur its value (a long integer, a long text, `true` and `1`), but never reorders
//! two. So a [`Span`] finds every match and perhaps more, and the query checks each row again.

use super::layout::past;
use crate::error::{self, Result};
use crate::json::{self, Kind};

const NUMBER: u8 = 1;
const TEXT: u8 = 2;
const TEXT_BYTES_KEPT: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Term(Vec<u8>);

impl Term {
    pub fn number(number: f64) -> Self {
        // Adding zero turns -0 into 0.
        let bits = (number + 0.0).to_bits();
        let sortable = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
        Self([&[NUMBER][..], &sortable.to_be_bytes()].concat())
    }

    pub fn text(text: &[u8]) -> Self {
        let mut bytes = text_prefix(text);
        bytes.push(0);
        Self(bytes)
    }

    /// Booleans, arrays and objects are indexed as SQL sees them. Null is not indexed.
    pub(super) fn of_json(json: &str) -> Result<Option<Self>> {
        Ok(Some(match Kind::of(json) {
            Kind::Null => return Ok(None),
            Kind::Boolean => Self::number(u8::from(json == "true").into()),
            Kind::Integer | Kind::Float => Self::number(json.parse().map_err(error::corrupt)?),
            Kind::String => Self::text(json::string(json)?.as_bytes()),
            Kind::Array | Kind::Object => Self::text(json.as_bytes()),
        }))
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// What follows the term at the start of `entry`.
    pub(super) fn skip(entry: &[u8]) -> Option<&[u8]> {
        match entry.first()? {
            &NUMBER => entry.get(1 + size_of::<f64>()..),
            _ => entry.splitn(2, |byte| *byte == 0).nth(1),
        }
    }
}

fn text_prefix(text: &[u8]) -> Vec<u8> {
    let kept = text.iter().take(TEXT_BYTES_KEPT).take_while(|byte| **byte != 0);
    std::iter::once(TEXT).chain(kept.copied()).collect()
}

/// A range of terms. All numbers sort before all text.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub(super) start: Vec<u8>,
    pub(super) end: Vec<u8>,
}

impl Span {
    pub fn all() -> Self {
        Self { start: vec![NUMBER], end: vec![TEXT + 1] }
    }

    /// All numbers or all text, whichever `term` is.
    pub fn kind_of(term: &Term) -> Self {
        Self { start: vec![term.0[0]], end: vec![term.0[0] + 1] }
    }

    pub fn only(term: &Term) -> Self {
        Self::all().at_least(term).at_most(term)
    }

    pub fn starting_with(text: &str) -> Self {
        let start = text_prefix(text.as_bytes());
        Self { end: past(&start), start }
    }

    pub fn at_least(self, term: &Term) -> Self {
        Self { start: self.start.max(term.0.clone()), ..self }
    }

    pub fn at_most(self, term: &Term) -> Self {
        Self { end: self.end.min(past(&term.0)), ..self }
    }

    /// The same terms in order and without overlap, so that no entry is found twice.
    pub(super) fn disjoint(mut spans: Vec<Self>) -> Vec<Self> {
        spans.retain(|span| span.start < span.end);
        spans.sort();
        spans.dedup_by(|next, kept| {
            let overlaps = next.start <= kept.end;
            if overlaps && next.end > kept.end {
                kept.end.clone_from(&next.end);
            }
            overlaps
        });
        spans
    }
}
