//! Text to a syntax tree, with its nesting bounded first.

use open_cypher::ast::{Query, StatementKind};
use open_cypher::{Diagnostic, TokenKind};

use crate::error::{self, Error, Result, excerpt};
use crate::limits::QUERY_NESTING;

/// Words that start what other dialects have and the grammar lacks.
const FOREIGN_CLAUSES: [&str; 11] = [
    "FOREACH", "LOAD", "SHOW", "DROP", "USE", "USING", "PROFILE", "INSERT", "LET", "FILTER",
    "FINISH",
];

/// Takes a leading `EXPLAIN`, which the grammar lacks, off the query.
pub fn strip_explain(query: &str) -> (bool, &str) {
    match query.trim_start().split_once(char::is_whitespace) {
        Some((first, rest)) if first.eq_ignore_ascii_case("explain") => (true, rest),
        _ => (false, query),
    }
}

pub fn parse(source: &str) -> Result<Query> {
    check_nesting(source)?;
    let mut program = match open_cypher::parse(source) {
        Ok(parsed) => parsed.program,
        Err(errors) => return Err(refusal(source, &errors.diagnostics()[0])),
    };
    match program.statements.pop().map(|statement| statement.kind) {
        Some(StatementKind::Query(statement)) => Ok(statement.query),
        _ => Err(error::invalid_query("The query has no statement.", "Try MATCH (n) RETURN n.")),
    }
}

fn check_nesting(source: &str) -> Result<()> {
    let mut depth = 0_usize;
    for token in open_cypher::lex(source).tokens {
        match token.kind {
            TokenKind::LeftParen | TokenKind::LeftBracket | TokenKind::LeftBrace => depth += 1,
            TokenKind::RightParen | TokenKind::RightBracket | TokenKind::RightBrace => {
                depth = depth.saturating_sub(1);
            }
            _ => {}
        }
        if depth > QUERY_NESTING {
            let message = format!("The query nests brackets more than {QUERY_NESTING} deep.");
            let hint = "Name inner parts with WITH, or pass nested data in `parameters`.";
            return Err(Error::new("too_large", message, hint));
        }
    }
    Ok(())
}

fn refusal(source: &str, diagnostic: &Diagnostic) -> Error {
    let start = source.floor_char_boundary(diagnostic.primary_span.start);
    let word = diagnostic.primary_span.text(source).unwrap_or_default().to_uppercase();
    if FOREIGN_CLAUSES.contains(&word.as_str()) {
        return error::unsupported(word, super::compile::SUPPORTED_CLAUSES);
    }
    let opening: Vec<_> = source.split_whitespace().take(2).map(str::to_uppercase).collect();
    let hint = match opening.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["CREATE", kind @ ("INDEX" | "CONSTRAINT")] => {
            return error::read_only(format!("CREATE {kind}"));
        }
        ["SELECT", ..] => r#"This looks like SQL: set `language` to "sql"."#,
        _ => diagnostic.help.as_deref().unwrap_or("examples://queries has queries that run."),
    };
    let (before, after) = source.split_at(start);
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|letter| *letter != '\n').count() + 1;
    let place =
        if after.is_empty() { "the end".to_owned() } else { format!("`{}`", excerpt(after)) };
    let message = format!("Line {line}, column {column}, at {place}: {}.", diagnostic.message);
    Error::new("syntax_error", message, hint)
}
