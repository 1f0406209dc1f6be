//! Valid SQL that `sqlparser` does not know, restated for it in words that it does.
//!
//! Only the parser's copy changes. Nothing hidden from it can name a table, and the token checks
//! still see every word.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::words::listed;
use crate::dialect::Dialect;

pub fn bridge(input: &mut Vec<TokenWithSpan>, dialect: Dialect) {
    let mut words: Vec<String> =
        input.iter().map(|it| it.token.to_string().to_ascii_uppercase()).collect();
    let mut at = 1;
    while at < input.len() {
        if let Some((length, replacement)) = gap(&words[..at], &words[at..], dialect) {
            let span = input[at].span;
            let word = |word: &&str| TokenWithSpan::new(Token::make_keyword(word), span);
            input.splice(at..at + length, replacement.iter().map(word));
            words.splice(at..at + length, replacement.iter().map(|word| (*word).to_owned()));
            if replacement.is_empty() {
                continue;
            }
        }
        at += 1;
    }
}

/// How many words at the start of `rest` to replace, and by what.
fn gap(
    seen: &[String],
    rest: &[String],
    dialect: Dialect,
) -> Option<(usize, &'static [&'static str])> {
    use Dialect::{Postgres, SqlServer, Sqlite};
    let word = |index: usize| rest.get(index).map_or("", String::as_str);
    let position = |wanted: &str| rest.iter().position(|word| word == wanted);
    let before = seen.last()?.as_str();
    let after_parenthesis = seen.iter().nth_back(1).is_some_and(|word| word == ")");
    let ends_frame = listed("PRECEDING FOLLOWING ROW", before);
    Some(match (dialect, before, word(0), word(1)) {
        (_, _, "EXCLUDE", "GROUP" | "TIES") if ends_frame => (2, &[]),
        (_, _, "EXCLUDE", "CURRENT" | "NO") if ends_frame && listed("ROW OTHERS", word(2)) => {
            (3, &[])
        }
        (Sqlite | Postgres, _, "ISNULL", next) if next != "(" && !listed("AS .", before) => {
            (1, &["IS", "NULL"])
        }
        (Sqlite, "NOT", "GLOB" | "MATCH", next) if next.starts_with('\'') => (1, &["LIKE"]),
        (Sqlite, "AS", "MATERIALIZED", "(") => (1, &[]),
        (Sqlite, "AS", "NOT", "MATERIALIZED") => (2, &[]),
        (Postgres, "BETWEEN", "SYMMETRIC" | "ASYMMETRIC", _) => (1, &[]),
        (Postgres, "(" | ",", "VARIADIC", _) => (1, &[]),
        // Read as a field whose name is `*`.
        (Postgres, ".", "*", _) if after_parenthesis => (1, &["*"]),
        // Read as one more function around the others.
        (Postgres, "FROM" | "JOIN" | "LATERAL" | ",", "ROWS", "FROM") if word(2) == "(" => {
            (2, &["rows_from"])
        }
        (Postgres, _, "SEARCH", "DEPTH" | "BREADTH") if word(2) == "FIRST" => {
            (names_only(rest, position("SET")? + 2)?, &[])
        }
        (Postgres, ")", "CYCLE", _) if position("SET")? < position("USING")? => {
            (names_only(rest, position("USING")? + 2)?, &[])
        }
        (SqlServer, _, "OPTION", "(") if rest.last()? == ")" && position("SELECT").is_none() => {
            (rest.len(), &[])
        }
        (SqlServer, "INNER" | "OUTER" | "LEFT" | "RIGHT" | "FULL", hint, "JOIN")
            if listed("HASH LOOP MERGE", hint) =>
        {
            (1, &[])
        }
        _ => return None,
    })
}

/// `length`, if that many words are surely no part of a query or of a call.
fn names_only(rest: &[String], length: usize) -> Option<usize> {
    let is_structural = |word: &String| listed("( ) SELECT FROM JOIN TABLE ORDER", word);
    (!rest.get(..length)?.iter().any(is_structural)).then_some(length)
}
