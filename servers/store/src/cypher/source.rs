//! A query's text, with words added where the parser would misread it.
//!
//! - `EXISTS { (a)-->(:L) }` gains `MATCH`, or the label is taken for a test.
//! - `[x IN l WHERE x:L | y]` gains `AND true`, or `L | y` is taken for a choice of labels.
//! - `a<-1` gains a space, or `<-` is taken for an arrow.

use open_cypher::{Span, Token, TokenKind};

use crate::error::{Error, Result};
use crate::limits::QUERY_NESTING;

pub struct Source<'a> {
    pub written: &'a str,
    /// What the parser reads, and its spans refer to.
    pub mended: String,
    /// In order, by position in `written`.
    additions: Vec<(usize, &'static str)>,
}

/// An open bracket, and what has stood directly within it.
#[derive(Default)]
struct Bracket {
    is_list: bool,
    has_where: bool,
    has_label_test: bool,
    last_bar: Option<usize>,
}

impl<'a> Source<'a> {
    /// Also bounds the nesting, before the parser sees it.
    pub fn new(written: &'a str) -> Result<Self> {
        let mut tokens = open_cypher::lex(written).tokens;
        tokens.retain(|token| !token.is_trivia());
        let mut additions = additions(written, &tokens)?;
        additions.sort_unstable();
        let (mut mended, mut copied) = (String::new(), 0);
        for (position, words) in &additions {
            mended.extend([&written[copied..*position], words]);
            copied = *position;
        }
        mended.push_str(&written[copied..]);
        Ok(Self { written, mended, additions })
    }

    /// Where a position of the mended text lies in the written one.
    pub fn position(&self, mut mended: usize) -> usize {
        for (position, words) in &self.additions {
            if mended > *position {
                mended = mended.saturating_sub(words.len()).max(*position);
            }
        }
        self.written.floor_char_boundary(mended)
    }

    pub fn text(&self, span: Span) -> &'a str {
        self.written.get(self.position(span.start)..self.position(span.end)).unwrap_or_default()
    }
}

fn additions(text: &str, tokens: &[Token]) -> Result<Vec<(usize, &'static str)>> {
    use TokenKind::{Colon, Equal, LeftArrow, LeftBrace, LeftBracket, LeftParen, Minus, Pipe};
    let kind = |at: usize| tokens.get(at).map(|token| token.kind);
    let is_word = |at: usize, word: &str| {
        tokens.get(at).and_then(|it| it.text(text)).is_some_and(|it| it.eq_ignore_ascii_case(word))
    };
    let mut additions = Vec::new();
    let mut open: Vec<Bracket> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let before = at.wrapping_sub(1);
        match (token.kind, open.last_mut()) {
            (LeftParen | LeftBracket | LeftBrace, _) => {
                if token.kind == LeftBrace
                    && (is_word(before, "exists") || is_word(before, "count"))
                    && (kind(at + 1) == Some(LeftParen) || kind(at + 2) == Some(Equal))
                {
                    additions.push((token.span.end, " MATCH "));
                }
                let is_edge = matches!(kind(before), Some(Minus | LeftArrow));
                open.push(Bracket {
                    is_list: token.kind == LeftBracket && !is_edge,
                    ..Bracket::default()
                });
            }
            (TokenKind::RightParen | TokenKind::RightBracket | TokenKind::RightBrace, _) => {
                let bar = open.pop().filter(|it| it.is_list).and_then(|it| it.last_bar);
                additions.extend(bar.map(|bar| (bar, " AND true ")));
            }
            (LeftArrow, _) if !matches!(kind(at + 1), Some(LeftBracket | Minus)) => {
                additions.push((token.span.end - 1, " "));
            }
            (Colon, Some(bracket)) => bracket.has_label_test = bracket.has_where,
            (Pipe, Some(bracket)) if bracket.has_label_test => {
                bracket.last_bar = Some(token.span.start)
            }
            (_, Some(bracket)) => bracket.has_where |= is_word(at, "where"),
            _ => {}
        }
        if open.len() > QUERY_NESTING {
            let message = format!("The query nests brackets more than {QUERY_NESTING} deep.");
            let hint = "Name inner parts with WITH, or pass nested data in `parameters`.";
            return Err(Error::new("too_large", message, hint));
        }
    }
    Ok(additions)
}
