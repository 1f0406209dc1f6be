//! The `.env` file.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use super::expand::is_variable_name;
use crate::problem::{Problem, Result};

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets(BTreeMap<String, String>);

impl Secrets {
    /// Reads `NAME=value` lines, with comments, `export` and quotes. Nothing in a value expands.
    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut values = BTreeMap::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            if rest.starts_with('#') {
                rest = split_line(rest).1.trim_start();
                continue;
            }
            // The line itself stays out of the error: it probably holds a secret.
            let (name, value, after) = assignment(rest).ok_or_else(|| {
                let line = 1 + text[..text.len() - rest.len()].matches('\n').count();
                Problem::new(format!("{}:{line}: expected NAME=value", path.display()))
                    .hint("A name has letters, digits and `_`, and a quote must be closed.")
            })?;
            values.insert(name.to_owned(), value);
            rest = after.trim_start();
        }
        Ok(Self(values))
    }

    /// The line that [`Secrets::parse`] reads back as this name and value.
    pub fn line(name: &str, value: &str) -> String {
        if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=/.:@,".contains(c)) {
            return format!("{name}={value}\n");
        }
        let escaped = value.replace('\\', "\\\\").replace('"', "\\\"");
        format!("{name}=\"{}\"\n", escaped.replace('\n', "\\n").replace('\r', "\\r"))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn insert(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, rest) = text.strip_prefix("export ").unwrap_or(text).split_once('=')?;
    let name = Some(name.trim_matches([' ', '\t'])).filter(|name| is_variable_name(name))?;
    let start = rest.trim_start_matches([' ', '\t']);
    let (value, after) = if let Some(quoted) = start.strip_prefix('\'') {
        quoted.split_once('\'').map(|(value, after)| (value.to_owned(), after))?
    } else if let Some(quoted) = start.strip_prefix('"') {
        double_quoted(quoted)?
    } else {
        let (line, after) = split_line(rest);
        let end = [" #", "\t#"].iter().filter_map(|comment| line.find(comment)).min();
        return Some((name, line[..end.unwrap_or(line.len())].trim().to_owned(), after));
    };
    let (trailing, after) = split_line(after);
    let trailing = trailing.trim();
    (trailing.is_empty() || trailing.starts_with('#')).then_some((name, value, after))
}

fn double_quoted(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut characters = text.chars();
    loop {
        match characters.next()? {
            '"' => return Some((value, characters.as_str())),
            '\\' => match characters.next()? {
                'n' => value.push('\n'),
                'r' => value.push('\r'),
                escaped @ ('"' | '\\' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}
